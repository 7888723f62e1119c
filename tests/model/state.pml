/* The state of the model. Times are ticks, counted from now, so that a run can go on for ever in
 * finitely many states. A "ghost" is known to no broker: it serves only to state an assumption. */

#define BROKERS 3

#define max(a, b) ((a) > (b) -> (a) : (b))
#define count_down(timer) timer = max(timer - 1, 0)
#define count_up(age) age = (age < LONG -> age + 1 : LONG)

/* Master.record */
#define MISSING 0
#define OWN     1
#define FOREIGN 2 /* it names another process */

/* Master.absence */
#define NO_ABSENCE 0 /* or one that a broker has noticed */
#define LEFT       1 /* the address has left it */
#define RETURNED   2 /* and has come back */

typedef Master {
  unsigned key : 3;      /* for how long it keeps the lock's key */
  unsigned away : 3;     /* the age of the latest evidence: how long ago the address led here */
  bool whole;            /* the process that its record names could prove a handover */
  unsigned absence : 2;  /* ghost */
  bool told_late;        /* ghost: see NO_LATE_RESTART */

  unsigned record : 2;   /* the rest is the record's fields */
  unsigned opens_in : 3;
  unsigned lost_ago : 3;
  bool lists_long;
  bool wary;             /* until the next tick */
  bool deposed;
  bool handover;         /* one that can be proven; any other changes nothing */
  bool proven;
  unsigned prior_opens_in : 3;
  unsigned prior_lost_ago : 3
}

/* Broker.era: the one that it remembers, beside that in its master's record */
#define STOPPED 0 /* none: it is not running */
#define SAME    1
#define PRIOR   2 /* the one that a handover continued */
#define OTHER   3

/* Broker.sighting: when it last dialled its master, beside the eras of the other master */
#define EARLIER     0
#define SINCE_PRIOR 1
#define SINCE_ERA   2

typedef Broker {
  bit at;          /* the master that its connections lead to */
  unsigned era : 2;
  unsigned sighting : 2;
  bool heard_long;
  bool wary;
  bool doubts;
  bool saw_open;   /* all that it has to go by without BATCH_CHECK */
  bool attentive;  /* ghost: it has checked since the last tick */
  bool must_know   /* ghost: it has no excuse for not knowing the present hold's lease */
}

Master masters[2];
Broker brokers[BROKERS];
bit named;       /* the master that the address leads to */
bool has_flipped;
byte valid;      /* for how long a client relies on its hold */
bool long_hold;  /* ghost: that was promised under the long lease */
byte last_fault; /* kept only for GRANT_AFTER */

/* Scratch. Each has its first value again after every step, so that it adds no states. */
byte i = BROKERS, quiet;
bool is_new, began_before, listed_before, vouches;

#define current masters[named]
#define spare   masters[1 - named]

/* Within a broker's process. Broker 0 has the long lease. */
#define me         brokers[id]
#define master     masters[me.at]
#define is_long    (id == 0)
#define lease      (is_long -> LONG : SHORT)
#define knows_long (is_long || me.heard_long)

#define each_broker for (i : 0 .. BROKERS - 1)
#define when(condition, action) if :: condition -> action :: else fi
