#include "client/cli/render.h"

#include <algorithm>
#include <functional>

#include "client/cli/duration.h"

namespace lockctl {
namespace {

using Parties = google::protobuf::RepeatedPtrField<v1::Party>;

std::string duration(int64_t milliseconds) { return format_duration(Millis(milliseconds)); }

std::string mode_name(const v1::Party& party) {
  if (party.mode() == v1::LOCK_MODE_SHARED) return "shared";
  return party.mode() == v1::LOCK_MODE_SEMAPHORE ? "semaphore" : "exclusive";
}

std::string mode_cell(const v1::Party& party, const v1::LockState& lock) {
  if (party.mode() != v1::LOCK_MODE_SEMAPHORE) return mode_name(party);
  return "semaphore " + std::to_string(party.permits()) + "/" + std::to_string(lock.capacity());
}

const v1::Party* oldest(const Parties& parties) {
  return parties.empty() ? nullptr : &*std::ranges::max_element(parties, {}, &v1::Party::age_ms);
}

int64_t oldest_age(const Parties& parties) {
  return parties.empty() ? 0 : oldest(parties)->age_ms();
}

Row list_row(const v1::LockState& lock) {
  const std::string holders = std::to_string(lock.holder_count());
  const std::string waiters = std::to_string(lock.waiter_count());
  const v1::Party* holder = oldest(lock.holders());
  if (holder == nullptr) {
    return {lock.name(), lock.foreign().empty() ? "-" : "foreign", holders, waiters, "-", "-"};
  }
  return {lock.name(),
          holder->kept() ? "kept" : mode_name(*holder),
          holders,
          waiters,
          duration(holder->age_ms()),
          holder->broker(),
          holder->label()};
}

Row list_heading() { return {"NAME", "MODE", "HOLDERS", "WAITERS", "HELD FOR", "BROKER", "LABEL"}; }

Row queue_row(const v1::LockState& lock) {
  const v1::Party* holder = oldest(lock.holders());
  return {lock.name(), std::to_string(lock.waiter_count()), duration(oldest_age(lock.waiters())),
          holder != nullptr ? holder->label() : lock.foreign()};
}

// The first `limit` of the locks that `has`, by falling `rank`.
std::vector<const v1::LockState*> ranked(const std::vector<v1::LockState>& locks, size_t limit,
                                         const std::function<bool(const v1::LockState&)>& has,
                                         const std::function<int64_t(const v1::LockState*)>& rank) {
  std::vector<const v1::LockState*> chosen;
  for (const v1::LockState& lock : locks) {
    if (has(lock)) chosen.push_back(&lock);
  }
  std::ranges::stable_sort(chosen, std::greater(), rank);
  chosen.resize(std::min(chosen.size(), limit));
  return chosen;
}

std::string top_table(const std::string& title, Row heading,
                      const std::vector<const v1::LockState*>& locks,
                      Row (*row_of)(const v1::LockState&), size_t columns) {
  if (locks.empty()) return title + ": none\n";
  std::vector<Row> rows{std::move(heading)};
  for (const v1::LockState* lock : locks) {
    rows.push_back(row_of(*lock));
    // One long name must not push every other column off the screen.
    rows.back().front() = clip(printable(lock->name()), columns * 2 / 5);
  }
  return title + "\n" + format_table(std::move(rows));
}

std::vector<JsonObject> to_json(const Parties& parties) {
  std::vector<JsonObject> objects;
  for (const v1::Party& party : parties) {
    objects.emplace_back()
        .text("label", party.label())
        .text("broker", party.broker())
        .text("mode", mode_name(party))
        .number("permits", party.permits())
        .number("fence", party.fence())
        .number("age_ms", party.age_ms())
        .number("expires_in_ms", party.expires_in_ms())
        .flag("kept", party.kept());
  }
  return objects;
}

}  // namespace

std::string party_phrase(const v1::Party& party) {
  const std::string who = party.label().empty() ? "a client" : party.label();
  const std::string time =
      party.kept() ? duration(party.expires_in_ms()) + " more" : duration(party.age_ms());
  return who + " (on " + party.broker() + ", for " + time + ")";
}

std::string holders_phrase(const v1::LockState& lock) {
  std::string phrase = "free";
  if (!lock.foreign().empty()) {
    phrase = "taken by a key that no broker wrote (" + lock.foreign() + ")";
  } else if (const v1::Party* holder = oldest(lock.holders())) {
    phrase = (holder->kept() ? "kept by " : "held by ") + party_phrase(*holder);
    if (lock.holder_count() > 1)
      phrase += " and " + std::to_string(lock.holder_count() - 1) + " more";
  }
  if (lock.waiter_count() > 0)
    phrase += ", with " + std::to_string(lock.waiter_count()) + " waiting";
  return phrase;
}

std::string granting_phrase(const v1::BrokerStatus& status) {
  return status.granting() ? "granting" : "not granting: " + status.detail();
}

std::string pattern_hint(const std::string& subject) {
  const size_t wildcard = subject.find_first_of("*?[");
  if (wildcard == std::string::npos) return {};
  const std::string prefix = subject.substr(0, wildcard);
  return "names and prefixes are plain text, not patterns; " +
         (prefix.empty() ? "`lockctl list` shows every lock"
                         : "list the prefix \"" + prefix + "\" to see all that begin with it");
}

bool is_unused(const v1::LockState& lock) {
  return lock.holder_count() + lock.waiter_count() == 0 && lock.foreign().empty();
}

std::string lock_table(const v1::LockState& lock) {
  std::string summary = printable(lock.name() + " is " + holders_phrase(lock)) + "\n";
  if (lock.holders().empty() && lock.waiters().empty()) return summary;
  std::vector<Row> rows{{"STATE", "MODE", "FOR", "EXPIRES IN", "FENCE", "BROKER", "LABEL"}};
  for (const v1::Party& holder : lock.holders()) {
    rows.push_back({holder.kept() ? "kept" : "holding", mode_cell(holder, lock),
                    duration(holder.age_ms()), duration(holder.expires_in_ms()),
                    std::to_string(holder.fence()), holder.broker(), holder.label()});
  }
  for (const v1::Party& waiter : lock.waiters()) {
    rows.push_back({"waiting", mode_cell(waiter, lock), duration(waiter.age_ms()), "-", "-",
                    waiter.broker(), waiter.label()});
  }
  const int64_t hidden =
      lock.holder_count() + lock.waiter_count() - lock.holders_size() - lock.waiters_size();
  return summary + "\n" + format_table(std::move(rows)) +
         (hidden > 0 ? "and " + std::to_string(hidden) + " more\n" : "");
}

std::string list_table(const std::vector<v1::LockState>& locks) {
  std::vector<Row> rows{list_heading()};
  for (const v1::LockState& lock : locks) rows.push_back(list_row(lock));
  return format_table(std::move(rows));
}

std::string status_table(const std::string& address, const v1::BrokerStatus& status) {
  std::vector<Row> rows{{"broker", status.id() + " at " + address},
                        {"version", status.version()},
                        {"topology", status.topology()},
                        {"state", granting_phrase(status)}};
  if (status.opens_in_ms() > 0) rows.push_back({"opens in", duration(status.opens_in_ms())});
  rows.insert(rows.end(), {{"lease", duration(status.lease_ms())},
                           {"streams", std::to_string(status.streams())},
                           {"holds", std::to_string(status.holds())},
                           {"waiters", std::to_string(status.waiters())}});
  return format_table(std::move(rows));
}

std::string top_tables(const std::vector<v1::LockState>& locks, size_t lines, size_t columns) {
  constexpr size_t kHeadingLines = 5;
  const size_t rows = std::max(lines, kHeadingLines + 3) - kHeadingLines;
  const auto queues = ranked(
      locks, rows / 3, [](const v1::LockState& lock) { return lock.waiter_count() > 0; },
      &v1::LockState::waiter_count);
  const auto holds = ranked(
      locks, rows - queues.size(),
      [](const v1::LockState& lock) { return !lock.holders().empty(); },
      [](const v1::LockState* lock) { return oldest_age(lock->holders()); });
  return top_table("Longest holds", list_heading(), holds, list_row, columns) + "\n" +
         top_table("Longest queues", {"NAME", "WAITERS", "LONGEST WAIT", "HELD BY"}, queues,
                   queue_row, columns);
}

JsonObject to_json(const v1::LockState& lock) {
  return JsonObject()
      .text("name", lock.name())
      .number("holder_count", lock.holder_count())
      .number("waiter_count", lock.waiter_count())
      .number("capacity", lock.capacity())
      .text("foreign", lock.foreign())
      .list("holders", to_json(lock.holders()))
      .list("waiters", to_json(lock.waiters()));
}

JsonObject to_json(const v1::BrokerStatus& status) {
  return JsonObject()
      .text("id", status.id())
      .text("version", status.version())
      .text("topology", status.topology())
      .flag("granting", status.granting())
      .text("detail", status.detail())
      .number("opens_in_ms", status.opens_in_ms())
      .number("lease_ms", status.lease_ms())
      .number("streams", status.streams())
      .number("holds", status.holds())
      .number("waiters", status.waiters());
}

JsonObject to_json(const v1::Grant& grant) {
  JsonObject extra_fences;
  for (const auto& [name, fence] : grant.extra_fences()) extra_fences.number(name, fence);
  return JsonObject()
      .text("token", grant.token())
      .number("fence", grant.fence())
      .number("valid_ms", grant.valid_ms())
      .object("extra_fences", extra_fences);
}

JsonObject to_json(const v1::Evicted& evicted) {
  return JsonObject().list("evicted", to_json(evicted.holders()));
}

}  // namespace lockctl
