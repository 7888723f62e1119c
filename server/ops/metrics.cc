#include "server/ops/metrics.h"

#include <prometheus/metric_family.h>
#include <prometheus/text_serializer.h>

#include <limits>
#include <span>
#include <vector>

namespace lockbroker::ops {
namespace {

using prometheus::ClientMetric;
using prometheus::MetricFamily;
using prometheus::MetricType;

MetricFamily family(const char* name, const char* help, MetricType type, ClientMetric metric) {
  return {.name = name, .help = help, .type = type, .metric = {std::move(metric)}};
}

MetricFamily gauge(const char* name, const char* help, double value,
                   std::vector<ClientMetric::Label> labels = {}) {
  return family(name, help, MetricType::Gauge, {.label = std::move(labels), .gauge = {value}});
}

MetricFamily counter(const char* name, const char* help, double value) {
  return family(name, help, MetricType::Counter, {.counter = {value}});
}

MetricFamily counters(const char* name, const char* help, const char* label,
                      std::span<const char* const> label_values, std::span<const uint64_t> counts) {
  MetricFamily result{.name = name, .help = help, .type = MetricType::Counter};
  for (size_t i = 0; i < counts.size(); ++i) {
    result.metric.push_back(
        {.label = {{label, label_values[i]}}, .counter = {static_cast<double>(counts[i])}});
  }
  return result;
}

MetricFamily histogram(const char* name, const char* help, const Histogram& source) {
  ClientMetric::Histogram result{.sample_sum = source.sum};
  double bound = source.first_bound;
  for (const uint64_t count : source.counts) {
    result.sample_count += count;
    result.bucket.push_back({.cumulative_count = result.sample_count, .upper_bound = bound});
    bound *= 4;
  }
  result.bucket.back().upper_bound = std::numeric_limits<double>::infinity();
  return family(name, help, MetricType::Histogram, {.histogram = std::move(result)});
}

double seconds(Duration duration) { return std::chrono::duration<double>(duration).count(); }

}  // namespace

std::string render_metrics(const Snapshot& snapshot) {
  const Stats& stats = snapshot.stats;
  return prometheus::TextSerializer().Serialize({
      gauge("lockbroker_info", "The broker's version and Redis topology.", 1,
            {{"version", LOCKBROKER_VERSION}, {"topology", snapshot.topology}}),
      gauge("lockbroker_granting", "1 while locks can be granted, else 0.",
            snapshot.readiness.granting ? 1 : 0),
      gauge("lockbroker_quiet_period_remaining_seconds", "Time until a quiet period ends, or 0.",
            seconds(snapshot.readiness.opens_in)),
      counter("lockbroker_quiet_periods_total", "Quiet periods seen.", stats.quiet_periods),
      counter("lockbroker_unmirrored_holds_total",
              "Long leases and keeps that the full index refused, which no other broker remembers.",
              stats.unmirrored_holds),

      counters("lockbroker_grants_total", "Holds granted.", "mode", kModeNames, stats.grants),
      counters("lockbroker_refusals_total", "Commands refused.", "cause", kRefusalNames,
               stats.refusals),
      counters("lockbroker_losses_total", "Holds lost before their release.", "cause", kLossNames,
               stats.losses),
      counter("lockbroker_renewals_total", "Leases renewed.", stats.renewals),
      counter("lockbroker_resumes_total", "Holds resumed on a new stream.", stats.resumes),
      counter("lockbroker_loans_total", "Grants that were lent from a sticky lock.", stats.loans),
      counter("lockbroker_recalls_total", "Times that another wanted a sticky lock.",
              stats.recalls),
      counter("lockbroker_deadlocks_total", "Deadlocks that a waiter on this broker was in.",
              stats.deadlocks),
      histogram("lockbroker_wait_seconds", "Time from an acquire to its grant.",
                stats.wait_seconds),
      histogram("lockbroker_hold_seconds", "Time from a grant to the end of its hold.",
                stats.hold_seconds),

      gauge("lockbroker_streams", "Open streams.", snapshot.streams),
      gauge("lockbroker_holds", "Holds on this broker.", snapshot.holds),
      gauge("lockbroker_waiters", "Waiters on this broker.", snapshot.waiters),
      gauge("lockbroker_oldest_hold_seconds", "Age of the oldest hold on this broker, or 0.",
            seconds(snapshot.oldest_hold)),

      gauge("lockbroker_memory_used_bytes", "Memory that counts toward the budget.",
            snapshot.memory_used),
      gauge("lockbroker_memory_budget_bytes", "Past this much memory, new work is refused.",
            snapshot.memory_budget),
      counter("lockbroker_memory_refusals_total",
              "Requests and connections refused for lack of memory.", snapshot.memory_refusals),

      counter("lockbroker_cache_hits_total", "Cache reads answered with a value or its absence.",
              stats.cache_hits),
      counter("lockbroker_cache_loads_total", "Callers given the turn to load a value.",
              stats.cache_loads),
      counter("lockbroker_cache_stale_hits_total", "Callers given a value that is past its TTL.",
              stats.cache_stale_hits),
      counter("lockbroker_cache_unstored_total", "Values that were loaded or put, and not stored.",
              stats.cache_unstored),

      histogram("lockbroker_batch_size", "Operations in one call to Redis.", stats.batch_size),
      histogram("lockbroker_redis_latency_seconds", "Round trip of one call to Redis.",
                stats.redis_seconds),
      counter("lockbroker_redis_errors_total", "Calls to Redis that failed.", stats.redis_errors),
      gauge("lockbroker_redis_connections_open", "Open connections to Redis.",
            snapshot.connections_open),
      gauge("lockbroker_redis_connections_busy", "Connections to Redis that await a reply.",
            snapshot.connections_busy),
  });
}

}  // namespace lockbroker::ops
