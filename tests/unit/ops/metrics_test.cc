#include "server/ops/metrics.h"

#include <catch2/catch.hpp>

namespace lockbroker::ops {
namespace {

using Catch::Contains;

TEST_CASE("Histogram buckets are cumulative, and the last has no bound") {
  Snapshot snapshot;
  for (const double size : {1.0, 3.0, 4.0, 1e9}) snapshot.stats.batch_size.add(size);

  const std::string text = render_metrics(snapshot);
  CHECK_THAT(text, Contains("lockbroker_batch_size_bucket{le=\"1\"} 1\n"));
  CHECK_THAT(text, Contains("lockbroker_batch_size_bucket{le=\"4\"} 3\n"));
  CHECK_THAT(text, Contains("lockbroker_batch_size_bucket{le=\"4194304\"} 3\n"));
  CHECK_THAT(text, Contains("lockbroker_batch_size_bucket{le=\"+Inf\"} 4\n"));
  CHECK_THAT(text, Contains("lockbroker_batch_size_count 4\n"));
  CHECK_THAT(text, Contains("lockbroker_batch_size_sum 1000000008\n"));
}

TEST_CASE("Every cause has a series from the start, so that its first increase can be seen") {
  Snapshot snapshot;
  snapshot.stats.losses[static_cast<size_t>(Loss::kForced)] = 2;

  const std::string text = render_metrics(snapshot);
  CHECK_THAT(text, Contains("lockbroker_losses_total{cause=\"forced\"} 2\n"));
  CHECK_THAT(text, Contains("lockbroker_losses_total{cause=\"gone\"} 0\n"));
}

TEST_CASE("Durations are in seconds") {
  const std::string text =
      render_metrics({.readiness = {.opens_in = Millis{1500}}, .oldest_hold = Millis{250}});
  CHECK_THAT(text, Contains("lockbroker_quiet_period_remaining_seconds 1.5\n"));
  CHECK_THAT(text, Contains("lockbroker_oldest_hold_seconds 0.25\n"));
}

}  // namespace
}  // namespace lockbroker::ops
