#include "client/cli/lock_tables.h"

#include <algorithm>
#include <functional>

#include "client/cli/text.h"

namespace lockctl {
namespace {

using Parties = google::protobuf::RepeatedPtrField<v1::Party>;

std::string mode_cell(const v1::Party& party, const v1::LockState& lock) {
  if (party.mode() != v1::LOCK_MODE_SEMAPHORE) return mode_name(party.mode());
  return "semaphore " + std::to_string(party.permits()) + "/" + std::to_string(lock.capacity());
}

std::string owner_cell(const v1::Party& party) {
  return party.lender() ? "(lender)" : owner_phrase(party.owner());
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
          holder->kept() ? "kept" : mode_name(holder->mode()),
          holders,
          waiters,
          duration_phrase(holder->age_ms()),
          holder->broker(),
          owner_cell(*holder),
          holder->label()};
}

Row list_heading() {
  return {"NAME", "MODE", "HOLDERS", "WAITERS", "HELD FOR", "BROKER", "OWNER", "LABEL"};
}

Row queue_row(const v1::LockState& lock) {
  const v1::Party* holder = oldest(lock.holders());
  return {lock.name(), std::to_string(lock.waiter_count()),
          duration_phrase(oldest_age(lock.waiters())),
          holder != nullptr ? owner_cell(*holder) : lock.foreign(),
          holder != nullptr ? holder->label() : ""};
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

}  // namespace

std::string lock_table(const v1::LockState& lock) {
  std::string summary = printable(lock.name() + " is " + holders_phrase(lock)) + "\n";
  if (lock.holders().empty() && lock.waiters().empty()) return summary;
  std::vector<Row> rows{
      {"STATE", "MODE", "FOR", "EXPIRES IN", "FENCE", "BROKER", "OWNER", "LABEL"}};
  for (const v1::Party& holder : lock.holders()) {
    rows.push_back({holder.kept() ? "kept" : "holding", mode_cell(holder, lock),
                    duration_phrase(holder.age_ms()), duration_phrase(holder.expires_in_ms()),
                    std::to_string(holder.fence()), holder.broker(), owner_cell(holder),
                    holder.label()});
  }
  for (const v1::Party& waiter : lock.waiters()) {
    rows.push_back({"waiting", mode_cell(waiter, lock), duration_phrase(waiter.age_ms()), "-", "-",
                    waiter.broker(), owner_cell(waiter), waiter.label()});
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
         top_table("Longest queues", {"NAME", "WAITERS", "LONGEST WAIT", "HELD BY", "LABEL"},
                   queues, queue_row, columns);
}

}  // namespace lockctl
