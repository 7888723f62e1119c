#pragma once

#include <absl/container/flat_hash_set.h>

#include "server/base/stats.h"
#include "server/config/settings.h"
#include "server/insight/board.h"
#include "server/insight/judge.h"
#include "server/insight/recorder.h"

namespace lockbroker::insight {

// Finds the fleet's deadlocks. A broker that has blocked callers reports them twice a second. One
// such broker is the judge: it alone reads all the reports, and posts the cycles for the others.
// So the cost grows with the number of brokers, and not with its square.
class Deadlocks {
 public:
  Deadlocks(Board& board, Recorder& recorder, const config::Settings& settings, Stats& stats,
            std::function<Survey(Time)> survey)
      : board_(board),
        recorder_(recorder),
        settings_(settings),
        stats_(stats),
        survey_(std::move(survey)) {}

  static constexpr Millis kPeriod{500};
  // Call it once a period.
  void tick(Time now);

  void read(Answer<std::vector<Cycle>> answer);

 private:
  // How many bytes its report may take, and for how long that counts.
  [[nodiscard]] size_t room() const;
  [[nodiscard]] Millis life() const { return kPeriod * (4 + 2 * ticks_between_); }
  void post();
  void on_posted(const std::vector<Board::Texts>& replies);
  // Logs and counts the cycles that this broker's waiters are newly in.
  void take_in(const std::vector<Cycle>& cycles);
  [[nodiscard]] std::string describe(const Cycle& cycle, size_t first) const;

  Board& board_;
  Recorder& recorder_;
  const config::Settings& settings_;
  Stats& stats_;
  std::function<Survey(Time)> survey_;

  Report report_;
  size_t ticks_between_ = 0;  // surveys, after a large one
  size_t ticks_to_skip_ = 0;
  size_t reporters_ = 0;  // in the fleet, as last heard
  bool is_posting_ = false;
  bool has_posted_ = false;  // Redis has its report, or takes it for the judge
  Judge judge_;
  std::optional<std::vector<Cycle>> verdict_;  // its own, while it is the judge
  absl::flat_hash_set<uint64_t> logged_;       // the serials of waiters
};

}  // namespace lockbroker::insight
