#include "server/api/memory_guard.h"

#include <spdlog/spdlog.h>

#include <algorithm>

namespace lockbroker::api {
namespace {

// More than gRPC's one thread can read.
constexpr size_t kMostBytesPerMilli = size_t{2} << 20;
constexpr Millis kShortestPause{5};
constexpr Millis kLongestPause{1000};
constexpr Millis kReportPeriod{10'000};
// Less growth than this is no flood.
constexpr size_t kGrowth = size_t{64} << 10;

}  // namespace

MemoryGuard::MemoryGuard(Service& service, std::function<void()> cut_floods,
                         std::function<void()> trim)
    : service_(service),
      cut_floods_(std::move(cut_floods)),
      trim_(std::move(trim)),
      alarm_(service.loop, [this] { look(Clock::now()); }) {
  look(Clock::now());
}

void MemoryGuard::look(Time now) {
  MemoryBudget& memory = service_.memory;
  memory.measure();
  const size_t used = memory.used();
  // Since its last low, and not since the last look, or a slow broker would never see it grow.
  const size_t before = std::exchange(low_, std::min(low_, used));
  const bool grows = used > before + kGrowth;
  if (grows) low_ = used;
  const bool is_round = now >= trimmed_at_ + kLongestPause;
  if (is_round) trimmed_at_ = now;
  if (is_round || used > memory.budget() / 2) trim_();
  if (memory.is_full() && (grows || is_round)) {
    for (Call* call : service_.calls) call->shed(now);
  }
  // What the calls had taken is free by the next look, unless they were not the cause.
  if (grows && before > memory.ceiling()) cut_floods_();
  report(now);

  const size_t line = memory.is_full() ? memory.ceiling() : memory.budget();
  const Millis until_there((line - std::min(line, used)) / kMostBytesPerMilli);
  alarm_.ring_by(Clock::now() + std::clamp(until_there, kShortestPause, kLongestPause));
}

void MemoryGuard::report(Time now) {
  const MemoryBudget& memory = service_.memory;
  if (memory.refusals == refusals_reported_ || now < reported_at_ + kReportPeriod) return;
  reported_at_ = now;
  spdlog::warn("refused {} requests for lack of memory: {} MiB are in use, of a budget of {} MiB",
               memory.refusals - std::exchange(refusals_reported_, memory.refusals),
               memory.used() >> 20, memory.budget() >> 20);
}

}  // namespace lockbroker::api
