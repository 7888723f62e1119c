#include "client/cli/grammar.h"

#include <algorithm>
#include <functional>

#include "client/cli/options.h"
#include "client/cli/verbs.h"
#include "common/utf8.h"

namespace lockctl {
namespace {

using usage::Command;
using usage::Mistake;
using usage::Option;
using usage::Words;

template <class T>
std::vector<T> joined(std::vector<T> first, std::vector<T> second) {
  std::ranges::move(second, std::back_inserter(first));
  return first;
}

void settle_lock(Arguments& to) {
  lockbroker::LockOptions& lock = to.lock;
  if (lock.permits > 0 && lock.capacity == 0) throw Mistake("--permits needs --capacity");
  if (to.shared && lock.capacity > 0) throw Mistake("give either --shared or --capacity");
  if (to.shared) lock.mode = lockbroker::Mode::kShared;
  if (lock.capacity > 0) lock.mode = lockbroker::Mode::kSemaphore;
  if (lock.wait == Millis::max()) lock.wait.reset();
}

// Choosing the verb checks the words that are sent as text, and stores them.
auto chooses(Arguments& to, int (*verb)(const Arguments&)) {
  return [&to, verb](Words operands, Words command) {
    if (!std::ranges::all_of(joined(operands, {to.lock.label, to.lock.reentry_key, to.reason}),
                             lockbroker::detail::is_utf8)) {
      throw Mistake("names, keys, labels and reasons must be UTF-8");
    }
    if (!operands.empty()) {
      to.subject = operands.front();
      to.lock.extra_names.assign(operands.begin() + 1, operands.end());
    }
    settle_lock(to);
    to.command = std::move(command);
    to.verb = verb;
  };
}

std::vector<Option> global_options(Arguments& to) {
  lockbroker::ClientOptions& connection = to.connection;
  return {lettered('a', text("address", "ADDRESS", connection.address,
                             "host:port or unix:/path [LOCKBROKER_ADDRESS, else 127.0.0.1:7379]")),
          token_file(connection.token),
          text("ca", "FILE", connection.ca_file, "Use TLS, and trust this CA [LOCKBROKER_CA]"),
          text("cert", "FILE", connection.cert_file, "Client certificate [LOCKBROKER_CERT]"),
          text("key", "FILE", connection.key_file, "Its private key [LOCKBROKER_KEY]"),
          duration("timeout", to.timeout, "How long an answer may take [10s]"),
          flag("json", to.json, "Print JSON, one object on each line"),
          lettered('q', flag("quiet", to.quiet, "Print results and errors, but no progress"))};
}

std::vector<Option> lock_options(Arguments& to) {
  lockbroker::LockOptions& lock = to.lock;
  return {wait(lock.wait, "Queue this long, or `forever` [try once]"),
          lettered('s', flag("shared", to.shared, "Take a read lock")),
          count("capacity", "N", lock.capacity, "Use a semaphore of N permits"),
          count("permits", "N", lock.permits, "Take N of them [1]"),
          text("label", "TEXT", lock.label, "Shown to whoever inspects the lock"),
          text("reentry-key", "TEXT", lock.reentry_key, "Enter beside holds that have this key"),
          duration("lease", lock.lease, "How long the lock outlives its last renewal"),
          duration("max-hold", lock.max_hold, "Lose the lock this long after the grant")};
}

std::vector<Command> lock_verbs(Arguments& to) {
  const Option keep = duration("keep", to.keep, "Keep others out for this long after the release");
  return {
      {.name = "run",
       .operands = "NAME... -- COMMAND...",
       .summary = "Run a command while holding a lock",
       .options = joined(
           lock_options(to),
           {keep,
            {.name = "sticky",
             .help = "Let the broker lend the lock to its own callers, out of arrival order",
             .set = [&to](const std::string&) { to.lock.sticky = true; }},
            duration("grace", to.grace,
                     "For what COMMAND leaves behind: until SIGTERM, then until SIGKILL [5s]")}),
       .paragraphs = {"COMMAND gets the fence in LOCK_FENCE, and the signals that lockctl gets. If "
                      "the lock is lost, or lockctl is killed, its whole process group is killed. "
                      "The lock is freed once that group is dead.",
                      "Exit status: COMMAND's, or 128 + its signal; 75 if the lock is busy; 76 if "
                      "it was lost."},
       .choose = chooses(to, run)},
      {.name = "acquire",
       .operands = "NAME...",
       .summary = "Take a lock for one lease, and print its token",
       .options = lock_options(to),
       .choose = chooses(to, acquire)},
      {.name = "renew",
       .operands = "TOKEN",
       .summary = "Extend a lease",
       .options = {duration("lease", to.lock.lease, "The new lease [the broker's]")},
       .choose = chooses(to, renew)},
      {.name = "release",
       .operands = "TOKEN",
       .summary = "End a hold",
       .options = {keep},
       .choose = chooses(to, release)},
  };
}

std::vector<Command> operator_verbs(Arguments& to) {
  return {
      {.name = "list",
       .operands = "[PREFIX]",
       .summary = "List locks",
       .options = {duration("min-age", to.min_age, "Only locks held for at least this long",
                            Millis::max())},
       .paragraphs = {"PREFIX is plain text, not a pattern: write acct: and not acct:*."},
       .choose = chooses(to, list)},
      {.name = "inspect",
       .operands = "NAME",
       .summary = "Show a lock's holders and waiters",
       .choose = chooses(to, inspect)},
      {.name = "watch",
       .operands = "NAME",
       .summary = "Print a line whenever a lock changes hands",
       .choose = chooses(to, watch)},
      {.name = "top",
       .operands = "[PREFIX]",
       .summary = "Show the longest holds and queues and the busiest names, live",
       .options = {duration("interval", to.interval, "Between refreshes [2s]"),
                   flag("busiest", to.busiest,
                        "Only the busiest names, which takes no scan of Redis"),
                   flag("once", to.once, "Print once, as when the output is no terminal")},
       .choose = chooses(to, top)},
      {.name = "deadlocks",
       .summary = "Show the callers who wait for each other in a cycle",
       .paragraphs =
           {"It looks across all brokers, and evicts nobody. To break a cycle, stop one of its "
            "owners, or force-release one of its locks."},
       .choose = chooses(to, deadlocks)},
      {.name = "history",
       .operands = "[NAME]",
       .summary = "Show past holds that were slow, lost or forced",
       .paragraphs = {"It covers all brokers, newest first. A hold or a wait is slow if it took "
                      "over a second."},
       .choose = chooses(to, history)},
      {.name = "force-release",
       .operands = "NAME",
       .summary = "Evict a lock's holders, who may still be working",
       .options = {count("fence", "FENCE", to.fence, "Only the holder with this fence"),
                   text("reason", "TEXT", to.reason, "Written to the broker's log")},
       .choose = chooses(to, force_release)},
      {.name = "brokers",
       .summary = "List the brokers that use this Redis",
       .choose = chooses(to, brokers)},
      {.name = "status", .summary = "Show the broker's state", .choose = chooses(to, status)},
      {.name = "health",
       .summary = "Exit with 0 if the broker is ready to grant, else with 1",
       .options = {flag("live", to.live, "Ask only whether it is alive")},
       .choose = chooses(to, health)},
  };
}

void choose_get(Arguments& to, Words operands, Words command) {
  const lockbroker::LoadOptions& load = to.load;
  if (command.empty() &&
      (load.wait || load.ttl != lockbroker::kBrokersTtl || load.stale > Millis::zero())) {
    throw Mistake("--wait, --ttl and --stale are for a load; add -- COMMAND");
  }
  const auto choose = chooses(to, command.empty() ? cache_get : cache_load);
  choose(std::move(operands), std::move(command));
}

void choose_put(Arguments& to, Words operands, Words command) {
  to.value = operands.back();  // bytes, which need not be text
  operands.pop_back();
  chooses(to, cache_put)(std::move(operands), std::move(command));
}

std::vector<Command> cache_verbs(Arguments& to) {
  const Option stale =
      duration("stale", to.load.stale,
               "For this long after its TTL, serve the old value while one caller reloads it",
               Millis::max());
  return {
      {.name = "get",
       .operands = "KEY [-- COMMAND...]",
       .summary = "Print a cached value; with a command, load it if it is missing",
       .options = {wait(to.load.wait,
                        "For another caller's load, or `forever` [the broker's cache.wait]"),
                   ttl(to.load.ttl), stale},
       .paragraphs =
           {"On a miss, one caller in the whole fleet runs its COMMAND, whose output "
            "becomes the value. That is printed even if it cannot be stored. If COMMAND fails, "
            "one waiter takes over. If that one fails too, the other waiters are told why.",
            "If COMMAND exits with 66, \"does not exist\" is remembered briefly, and "
            "every caller exits with 66. Without a COMMAND, so does a miss."},
       .examples = {"lockctl cache get rates:eur --ttl 5m --stale 1h -- ./fetch-rates eur"},
       .choose = std::bind_front(choose_get, std::ref(to))},
      {.name = "put",
       .operands = "KEY VALUE",
       .summary = "Store a value",
       .options = {ttl(to.load.ttl), stale,
                   flag("if-absent", to.if_absent, "Leave a value that is there, and exit with 1")},
       .paragraphs = {"A VALUE of - is read from standard input."},
       .choose = std::bind_front(choose_put, std::ref(to))},
      {.name = "invalidate",
       .operands = "KEY",
       .summary = "Drop a cached value",
       .choose = chooses(to, cache_invalidate)},
      {.name = "clear",
       .operands = "PREFIX",
       .summary = "Drop every value whose key begins with a prefix",
       .paragraphs =
           {"PREFIX is plain text, not a pattern, and must not be empty. Every Redis string "
            "that begins with it is dropped, whoever wrote it."},
       .choose = chooses(to, cache_clear)},
  };
}

}  // namespace

Command grammar(Arguments& arguments) {
  const Command cache{.name = "cache",
                      .summary = "Read, load, store or drop cached values",
                      .verbs = cache_verbs(arguments)};
  return {
      .name = "lockctl",
      .summary = "Take and inspect distributed locks, through a lockbroker",
      .options = global_options(arguments),
      .paragraphs = {"Durations are written as 500ms, 30s, 5m or 1h30m.",
                     "Exit status: 64 bad input, 66 no such value, 69 broker unavailable, 75 busy, "
                     "76 lost, 77 denied, 1 anything else."},
      .examples = {"lockctl run nightly-report --keep 10m -- ./report.sh",
                   "lockctl run deploy --wait 5m -- make deploy", "lockctl inspect deploy",
                   "lockctl help run"},
      .verbs = joined(joined(lock_verbs(arguments), operator_verbs(arguments)), {cache}),
  };
}

}  // namespace lockctl
