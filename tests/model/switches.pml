/* What one run of the verifier checks. It is read from the environment, so that one build serves
 * all runs. test_model.py reads each list of names below. */

/* WITHOUT: the safeguard that is switched off; 0 for none. */
#define BATCH_CHECK          1  /* each batch checks the broker's belief */
#define MISSING_RECORD       2  /* a missing record counts as a loss */
#define NAMED_PROCESS        3  /* the record names its process */
#define LONGEST_LEASE        4  /* a quiet period lasts the fleet's longest lease */
#define LATE_LENGTHENING     5  /* a broker that arrives late lengthens the quiet period */
#define LATE_LISTING         6  /* and lists the lease that it remembers, lest it be shortened */
#define NEWCOMER_LENGTHENING 7  /* so does a broker that has just started */
#define LONGER_LEASE_WAIT    8  /* a broker with a longer lease waits before it grants */
#define WAIT_ON_RETURN       9  /* also if it is not new, but has been away */
#define OLD_CHECK_DOUBT      10 /* a broker that has not checked for a lease checks first */
#define LAPSING_TRUST        11 /* a hold counts for one lease from the latest evidence */
#define DEPOSING             12 /* a broker that finds a new master marks the old one */
#define OLDER_ERA            13 /* an era that began before the broker trusted another is a loss */
#define HANDOVER_PROOF       14 /* a failover must be proven to have lost nothing */
#define CARRY_OVER           15 /* a quiet period carries over such a failover */
#define PRIOR_ERA            16 /* the proof does not hide a loss that came before it */
#define RENEWAL_CAP          17 /* while a longer lease is news, renewals count for the shorter */
#define FRESH_EVIDENCE       18 /* a grant needs evidence from this tick */

/* WITHOUT may name an assumption instead. */
#define NO_UNHEARD_LEASE     20
#define NO_LATE_RESTART      21
#define NO_UNSEEN_RETURN     22

/* GRANT_AFTER: a fault. The run looks for a grant after it, by the master that is now named. */
#define EMPTYING             1
#define ROLLBACK             2
#define HANDOVER             3  /* before any time has passed, so only by the proof */
#define FAILOVER             4
#define FLIP                 5
#define FLIP_BACK            6

byte without, grant_after;
byte faults_left; /* FAULTS */
byte SHORT, LONG; /* the two leases, in ticks; at most 7 */

#define has(rule) (without != rule)

inline read_switches() {
  c_code {
    now.without = atoi(getenv("WITHOUT"));
    now.grant_after = atoi(getenv("GRANT_AFTER"));
    now.faults_left = atoi(getenv("FAULTS"));
    now.SHORT = atoi(getenv("SHORT"));
    now.LONG = atoi(getenv("LONG"));
  }
}
