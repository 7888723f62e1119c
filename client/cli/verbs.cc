// The verbs that are one call to the broker.
#include "client/cli/verbs.h"

#include <absl/strings/escaping.h>

#include "client/cli/broker.h"
#include "client/cli/fleet_tables.h"
#include "client/cli/json.h"
#include "client/cli/lock_tables.h"
#include "client/cli/report.h"
#include "client/cli/waiting.h"
#include "client/cpp/src/command.h"
#include "client/cpp/src/random.h"

namespace lockctl {
namespace {

// What stays the same while only time passes.
std::string occupancy(const v1::LockState& lock) {
  std::string text =
      std::to_string(lock.holder_count()) + (lock.foreign().empty() ? "" : "foreign");
  for (const v1::Party& holder : lock.holders()) {
    text += (holder.kept() ? " kept " : " ") + std::to_string(holder.fence());
  }
  return text;
}

// For a name or a prefix that matched nothing.
void hint_if_pattern(const Arguments& arguments) {
  const std::string hint = pattern_hint(arguments.subject);
  if (!arguments.quiet && !hint.empty()) say(hint);
}

// A line of JSON for each item, or else their table.
int show_each(const Arguments& arguments, const auto& items, const auto& table, const char* none) {
  if (arguments.json) {
    for (const auto& item : items) print(to_json(item).str() + "\n");
  } else if (!items.empty()) {
    print(table());
  } else if (!arguments.quiet) {
    say(none);
  }
  if (items.empty()) hint_if_pattern(arguments);
  return 0;
}

}  // namespace

int show(const Arguments& arguments, const JsonObject& json, const std::string& text) {
  print(arguments.json ? json.str() + "\n" : text);
  return 0;
}

int acquire(const Arguments& arguments) {
  const Broker broker(arguments);
  v1::AcquireRequest request;
  lockbroker::detail::write_acquire(arguments.subject, arguments.lock, request);
  request.set_label(label_of(arguments));
  // With this, a repeat finds a grant whose answer was lost.
  request.set_request_id(absl::BytesToHexString(lockbroker::detail::random_key()));
  v1::Grant grant;
  wait_for_lock(arguments, [&](std::optional<Millis> wait) {
    request.set_wait_ms(wait ? lockbroker::detail::to_wire(*wait) : -1);
    grant = broker.acquire(request);
  });
  if (!arguments.json && !arguments.quiet) {
    say("acquired " + arguments.subject + " with fence " + std::to_string(grant.fence()) +
        ", valid for " + format_duration(Millis(grant.valid_ms())));
  }
  return show(arguments, to_json(grant), printable(grant.token()) + "\n");
}

int renew(const Arguments& arguments) {
  const Millis valid(Broker(arguments).renew(arguments.subject, arguments.lock.lease).valid_ms());
  return show(arguments, JsonObject().number("valid_ms", valid.count()),
              "valid for " + format_duration(valid) + "\n");
}

int release(const Arguments& arguments) {
  const bool was_held = Broker(arguments).release(arguments.subject, arguments.keep).was_held();
  show(arguments, JsonObject().flag("was_held", was_held), was_held ? "released\n" : "");
  if (!was_held) say("the hold had already ended");
  return was_held ? 0 : kExitLost;
}

int list(const Arguments& arguments) {
  const auto locks = Broker(arguments).list(arguments.subject, arguments.min_age);
  return show_each(arguments, locks, [&] { return list_table(locks); }, "no locks found");
}

int inspect(const Arguments& arguments) {
  const v1::LockState lock = Broker(arguments).inspect(arguments.subject);
  if (is_unused(lock)) hint_if_pattern(arguments);
  return show(arguments, to_json(lock), lock_table(lock));
}

int watch(const Arguments& arguments) {
  std::string last;
  Broker(arguments).watch(arguments.subject, [&](const v1::LockState& lock) {
    const std::string current = occupancy(lock);
    if (std::exchange(last, current) == current) return;
    show(arguments, to_json(lock),
         format_time(std::chrono::system_clock::now(), "%T") + "  " +
             printable(holders_phrase(lock)) + "\n");
  });
  return 0;
}

int force_release(const Arguments& arguments) {
  v1::ForceReleaseRequest request;
  request.set_name(arguments.subject);
  request.set_fence(arguments.fence);
  request.set_reason(arguments.reason.empty() ? "lockctl, by " + label_of(arguments)
                                              : arguments.reason);
  const v1::Evicted evicted = Broker(arguments).force_release(request);
  std::string text = evicted.holders().empty() ? "nobody was evicted\n" : "";
  for (const v1::Party& holder : evicted.holders()) {
    text += "evicted " + printable(party_phrase(holder)) + "\n";
  }
  if (evicted.holders().empty()) hint_if_pattern(arguments);
  return show(arguments, to_json(evicted), text);
}

int deadlocks(const Arguments& arguments) {
  const v1::Deadlocks found = Broker(arguments).deadlocks();
  return show_each(
      arguments, found.deadlocks(), [&] { return deadlock_tables(found); }, "no deadlocks found");
}

int history(const Arguments& arguments) {
  const v1::History past = Broker(arguments).history(arguments.subject);
  return show_each(
      arguments, past.holds(), [&] { return history_table(past); },
      "nothing on record; only holds and waits of over a second, and lost or forced holds, are "
      "kept");
}

int brokers(const Arguments& arguments) {
  const v1::Fleet fleet = Broker(arguments).fleet();
  return show_each(
      arguments, fleet.brokers(), [&] { return fleet_table(fleet); },
      "no brokers are on record yet");
}

int status(const Arguments& arguments) {
  const Broker broker(arguments);
  const v1::BrokerStatus state = broker.status();
  return show(arguments, to_json(state), status_table(broker.address(), state));
}

int health(const Arguments& arguments) try {
  const bool serving = Broker(arguments).is_serving(arguments.live ? "liveness" : "");
  show(arguments, JsonObject().flag("serving", serving),
       std::string(serving ? "" : "not ") + (arguments.live ? "alive\n" : "ready\n"));
  return serving ? 0 : kExitFailure;
} catch (const lockbroker::Error& error) {
  report(error);
  return kExitFailure;  // the only failure that Docker's health checks allow
}

}  // namespace lockctl
