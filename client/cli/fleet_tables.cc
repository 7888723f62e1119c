#include "client/cli/fleet_tables.h"

#include <algorithm>

#include "client/cli/duration.h"
#include "client/cli/text.h"

namespace lockctl {
namespace {

std::string mebibytes(int64_t bytes) {
  const int64_t tenths = bytes / 1024 * 10 / 1024;
  return std::to_string(tenths / 10) + (tenths % 10 > 0 ? "." + std::to_string(tenths % 10) : "") +
         " MiB";
}

std::string memory_cell(const v1::BrokerStatus& status) {
  const bool refusing = status.memory_used_bytes() > status.memory_budget_bytes();
  return mebibytes(status.memory_used_bytes()) + " of a budget of " +
         mebibytes(status.memory_budget_bytes()) + (refusing ? ", so new work is refused" : "");
}

std::string deadlock_table(const v1::Deadlock& deadlock) {
  std::vector<Row> rows{{"OWNER", "BROKER", "HOLDS", "WAITS FOR", "WAITED"}};
  for (const v1::Deadlock::Step& step : deadlock.steps()) {
    rows.push_back({owner_phrase(step.owner()), step.broker(), step.holds(), step.awaits(),
                    duration_phrase(step.waited_ms())});
  }
  return (deadlock.only_possible()
              ? "Possible deadlock: another thread of these processes may yet release a lock\n"
              : "Deadlock: each of these waits for a lock that the next one holds\n") +
         format_table(std::move(rows));
}

Row history_row(const v1::PastHold& hold) {
  const bool granted = hold.ending() != v1::PastHold::ENDING_NOT_GRANTED;
  const std::chrono::system_clock::time_point ended(Millis(hold.ended_at_ms()));
  return {format_time(ended, "%F %T"),
          hold.name(),
          mode_name(hold.mode()),
          duration_phrase(hold.waited_ms()),
          granted ? duration_phrase(hold.held_ms()) : "-",
          granted ? std::to_string(hold.fence()) : "-",
          hold.broker(),
          owner_phrase(hold.owner()),
          hold.label().empty() ? "-" : hold.label(),
          ending_name(hold.ending()) + (hold.cause().empty() ? "" : ": " + hold.cause())};
}

}  // namespace

std::string status_table(const std::string& address, const v1::BrokerStatus& status) {
  std::vector<Row> rows{
      {"broker", status.id() + " at " + address},
      {"version", status.version()},
      {"topology", status.topology()},
      {"redis", status.redis() + ", database " + std::to_string(status.database()) +
                    (status.dev() ? " (private to this broker: --dev)" : "")},
      {"state", granting_phrase(status)}};
  if (status.opens_in_ms() > 0) rows.push_back({"opens in", duration_phrase(status.opens_in_ms())});
  rows.insert(rows.end(), {{"lease", duration_phrase(status.lease_ms())},
                           {"streams", std::to_string(status.streams())},
                           {"holds", std::to_string(status.holds())},
                           {"waiters", std::to_string(status.waiters())},
                           {"memory", memory_cell(status)}});
  return format_table(std::move(rows));
}

std::string fleet_table(const v1::Fleet& fleet) {
  std::vector<Row> rows{{"BROKER", "VERSION", "LEASE", "UP FOR"}};
  for (const v1::Fleet::Member& broker : fleet.brokers()) {
    rows.push_back({broker.id(), broker.version(), duration_phrase(broker.lease_ms()),
                    duration_phrase(broker.uptime_ms())});
  }
  return format_table(std::move(rows));
}

std::string deadlock_tables(const v1::Deadlocks& deadlocks) {
  std::string text;
  for (const v1::Deadlock& deadlock : deadlocks.deadlocks()) {
    text += (text.empty() ? "" : "\n") + deadlock_table(deadlock);
  }
  return text;
}

std::string history_table(const v1::History& history) {
  std::vector<Row> rows{
      {"ENDED", "NAME", "MODE", "WAITED", "HELD", "FENCE", "BROKER", "OWNER", "LABEL", "ENDING"}};
  for (const v1::PastHold& hold : history.holds()) rows.push_back(history_row(hold));
  return format_table(std::move(rows));
}

std::string busiest_table(const v1::Busiest& busiest, size_t names, size_t columns) {
  const std::string title =
      "Busiest on this broker in the last " + duration_phrase(busiest.window_ms());
  const int longer = std::max(busiest.by_grants_size(), busiest.by_waiting_size());
  if (longer == 0) return title + ": none\n";
  const auto name_of = [&](const v1::Busiest::Name& entry) {
    return clip(printable(entry.name()), columns * 3 / 8);
  };
  std::vector<Row> rows{{"BY GRANTS", "GRANTS", "BY WAITING", "WAITED"}};
  for (int rank = 0; rank < longer && rows.size() <= names; ++rank) {
    Row& row = rows.emplace_back(4);
    if (rank < busiest.by_grants_size()) {
      row[0] = name_of(busiest.by_grants(rank));
      row[1] = std::to_string(busiest.by_grants(rank).grants());
    }
    if (rank < busiest.by_waiting_size()) {
      row[2] = name_of(busiest.by_waiting(rank));
      row[3] = duration_phrase(busiest.by_waiting(rank).waited_ms());
    }
  }
  return title + "\n" + format_table(std::move(rows));
}

}  // namespace lockctl
