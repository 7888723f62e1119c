#include "server/store/redis_locks.h"

#include <absl/strings/str_replace.h>
#include <fmt/format.h>

#include <algorithm>
#include <bit>

#include "server/base/loop.h"

namespace lockbroker::store {
namespace {

using redis::Lane;

// Bounds the time for which a batch keeps Redis from its other clients. Two batches of this size
// also go faster than one of twice the size, since clients work on one while Redis has the other.
constexpr size_t kBatch = 128;
constexpr size_t kMostInFlight = 8;
// A near Redis that is given two batches runs both before the first answer is read. So it has one
// at a time, unless more than this many are waiting.
constexpr size_t kFewBatches = 2;
// A release overtakes a backlog of more batches than this.
constexpr size_t kBacklog = 8;
// Beyond this, waiting for a batch to come back costs more than sending a smaller one behind it.
constexpr Duration kLongTrip = std::chrono::microseconds(400);
constexpr Millis kOverdue{3};
constexpr uint8_t kMostRedirects = 8;

void fail_all(std::vector<Op>& ops, const Result& result) {
  for (const Op& op : ops) op.done(result);
}

}  // namespace

void RedisLocks::Queue::push(Op&& op) {
  if (batches.empty() || batches.back().size() == kBatch) {
    batches.emplace_back().reserve(usual_size);
  }
  batches.back().push_back(std::move(op));
}

std::vector<Op> RedisLocks::Queue::pop() {
  std::vector<Op> ops = std::move(batches.front());
  batches.pop_front();
  usual_size = std::bit_ceil(ops.size());
  return ops;
}

bool RedisLocks::Queue::has_large_batch() const {
  return !batches.empty() && batches.front().size() >= kBatch / 2;
}

struct RedisLocks::Flight {
  std::shared_ptr<Queue> queue;
  std::vector<Call> calls;
  Identity identity;
  Time sent;
  Time trusted_until;
  bool asking;
};

RedisLocks::RedisLocks(Loop& loop, Site& site, const Options& options, Stats& stats)
    : loop_(loop),
      site_(site),
      options_(options),
      stats_(stats),
      trip_overdue_(loop, [this] { end_trip(); }),
      gates_({.loop = loop,
              .site = site,
              .timing = options.timing,
              .allow_eviction = options.allow_eviction,
              .trust_first_master = options.trust_first_master,
              .stats = stats,
              .checked =
                  [this](bool closed) {
                    if (closed) events_.closed(Clock::now());
                    flush_soon();
                  }}),
      notices_(site.listen(
          fmt::format("{}broker:{}", site.layout().channel_prefix(), site.layout().instance()),
          false, [this](std::string_view message) {
            message.empty() ? events_.missed(Clock::now()) : deliver(message);
          })) {}

void RedisLocks::submit(Op&& op) {
  flush_soon();
  const redis::Node* master = site_.topology().master_of(site_.slot_of(op.key.text()));
  const Lane lane = op.background             ? Lane::kScan
                    : op.verb == Verb::kRenew ? Lane::kUpkeep
                                              : Lane::kMain;
  Queue* queue = queue_for(master, lane);
  if (queue == nullptr) return masterless_.push_back(std::move(op));
  // Not on a Redlock node, where the release's own acquire may be in the backlog.
  if (op.verb == Verb::kRelease && queue->batches.size() > kBacklog && !options_.quorum) {
    queue = queue_for(master, Lane::kUpkeep);
  }
  queue->push(std::move(op));
  if (queue->batches.back().size() < kBatch || site_.is_cluster()) return;
  // With no obstacle, draining answers nobody, which is not allowed within this call.
  if (const Time now = Clock::now(); gates_.obstacle(*queue->gate, now).outcome == Outcome::kDone) {
    drain(queue->shared_from_this(), now);
  }
}

size_t RedisLocks::short_trips_ahead() const {
  if (shortest_trip_ > kLongTrip || site_.is_cluster()) return 0;
  for (const auto& queue : queues_) {
    if (queue->lane != Lane::kMain || queue->in_flight == 0) continue;
    return queue->in_flight + (queue->has_large_batch() ? 1 : 0);
  }
  return 0;
}

void RedisLocks::after_trip(const std::function<void()>& work) {
  after_trip_.push_back(work);
  trip_overdue_.ring_by(Clock::now() + kOverdue);
}

void RedisLocks::end_trip() {
  for (auto& work : after_trip_) loop_.defer(std::move(work));
  after_trip_.clear();
}

void RedisLocks::flush_soon() {
  if (!std::exchange(flush_due_, true)) loop_.defer([this] { flush(); });
}

void RedisLocks::flush() {
  flush_due_ = false;
  for (const Op& op : std::exchange(masterless_, {})) {
    op.done(failure(Outcome::kUnavailable, site_.no_master()));
  }
  // By index, since draining one may add another.
  // NOLINTNEXTLINE(modernize-loop-convert)
  for (size_t i = 0; i < queues_.size(); ++i) drain(std::shared_ptr(queues_[i]), Clock::now());
  std::erase_if(queues_, [](const auto& queue) { return queue->gate->is_retired(); });
}

RedisLocks::Queue* RedisLocks::queue_for(const redis::Node* master, Lane lane) {
  for (const auto& queue : queues_) {
    if (queue->lane == lane && &queue->gate->node() == master && !queue->gate->is_retired())
      return queue.get();
  }
  auto gate = gates_.find(master);
  return gate ? queues_.emplace_back(std::make_shared<Queue>(std::move(gate), lane)).get()
              : nullptr;
}

void RedisLocks::drain(const std::shared_ptr<Queue>& queue, Time now) {
  const Gate& gate = *queue->gate;
  if (gate.is_retired()) {
    while (!queue->batches.empty()) {
      for (Op& op : queue->pop()) submit(std::move(op));
    }
    return;
  }
  if (gate.is_doubted() || gates_.is_starting()) return;
  while (!queue->batches.empty()) {
    const bool worth_it = queue->batches.size() > kFewBatches || shortest_trip_ > kLongTrip;
    if (queue->in_flight >= (worth_it ? kMostInFlight : 1)) return;
    auto calls = take_calls(*queue, now);
    if (!calls.empty()) send(queue, std::move(calls), false);
  }
}

// One call for each slot; what cannot be sent is answered here.
std::vector<RedisLocks::Call> RedisLocks::take_calls(Queue& queue, Time now) {
  const Gate& gate = *queue.gate;
  const Result obstacle = gates_.obstacle(gate, now);
  const bool broken = gate.fault().outcome != Outcome::kDone;
  std::vector<Call> calls;
  std::vector<Op> ops = queue.pop();
  if (!site_.is_cluster() && obstacle.outcome == Outcome::kDone) {
    calls.push_back({Batch(std::move(ops)), 0, gates_.closure(gate, 0)});
    return calls;
  }
  absl::flat_hash_map<redis::Slot, size_t> call_of_slot;
  for (Op& op : ops) {
    const redis::Slot slot = site_.slot_of(op.key.text());
    const bool acquires = op.verb == Verb::kAcquire;
    if (broken || (acquires && obstacle.outcome != Outcome::kDone)) {
      op.done(obstacle);
      continue;
    }
    if (acquires && site_.is_cluster() && gates_.came_unchecked(slot, now) &&
        gates_.closure(gate, slot).until <= now) {
      op.done(failure(Outcome::kInterrupted, "the lock's slot is changing masters"));
      continue;
    }
    const size_t index = call_of_slot.emplace(slot, calls.size()).first->second;
    if (index == calls.size()) calls.push_back({Batch({}), slot, gates_.closure(gate, slot)});
    calls[index].batch.ops().push_back(std::move(op));
  }
  return calls;
}

void RedisLocks::send(const std::shared_ptr<Queue>& queue, std::vector<Call> calls, bool asking) {
  const Gate& gate = *queue->gate;
  const Time now = Clock::now();
  BatchHeader header{.cluster = site_.is_cluster(),
                     .void_after = gate.redis_time(now + options_.timing.void_after()),
                     .fence_floor = gates_.context().highest_fence,
                     .quorum = options_.quorum,
                     .sharded = gate.has_shard_channels(),
                     .channels = gate.channels(),
                     .queue_limit = options_.queue_limit};
  redis::Request request{.run_id = gate.identity().run_id};
  size_t size = 0;
  for (Call& call : calls) {
    header.slot = call.slot;
    header.closed = now < call.closure.until;
    header.opens_at = call.closure.opens_at;
    header.with_source = std::exchange(queue->lacks_script, false);
    if (asking) request.add({"ASKING"});
    call.batch.write(site_.layout(), header, request);
    size += call.batch.ops().size();
  }
  // A master can fail over and back without dropping this connection.
  if (site_.topology().kind() != redis::Topology::Kind::kStandalone) {
    request.add({"INFO", "replication"});
  }
  stats_.batch_size.add(static_cast<double>(size));
  ++queue->in_flight;
  auto flight = std::make_shared<Flight>(
      Flight{queue, std::move(calls), gate.identity(), now, gates_.trusted_until(gate), asking});
  gate.node().send(queue->lane, std::move(request),
                   [this, flight](const redis::Response& response) {
                     land(*flight, response);
                     end_trip();
                   });
}

void RedisLocks::land(Flight& flight, const redis::Response& response) {
  Gate& gate = *flight.queue->gate;
  --flight.queue->in_flight;
  flush_soon();
  const size_t stride = flight.asking ? 2 : 1;
  const size_t info = flight.calls.size() * stride;
  if (!response.failure.empty() || gate.is_retired() ||
      (info < response.replies.size() && !flight.identity.continues_in(response[info].text()))) {
    ++stats_.redis_errors;
    gate.doubt();
    Result result = failure_of(response);
    if (response.failure.empty()) {
      result.may_have_run = true;
      result.detail = fmt::format("Redis at {} is changing roles", gate.node().address());
    }
    for (Call& call : flight.calls) fail_all(call.batch.ops(), result);
    return;
  }

  Result common{.now = Clock::now(), .sent = flight.sent, .trusted_until = flight.trusted_until};
  const Duration trip = common.now - flight.sent;
  stats_.redis_seconds.add(trip);
  // It creeps up, so as to follow a Redis that has moved further away.
  shortest_trip_ = trip < shortest_trip_ ? trip : shortest_trip_ + shortest_trip_ / 1024;
  // Redis need not idle while these results are handled.
  if (flight.queue->has_large_batch()) drain(flight.queue, common.now);
  Fence& highest_fence = gates_.context().highest_fence;
  for (size_t i = 0; Call & call : flight.calls) {
    const redis::Reply reply = response[++i * stride - 1];
    if (reply.is_error()) {
      redirect(flight.queue, call, reply.text());
      continue;
    }
    Millis opens_in{0};
    if (flight.sent < call.closure.until) {
      const Time shown = std::min(common.now, call.closure.until - Millis(1));
      opens_in = std::chrono::ceil<Millis>(call.closure.until - shown);
      common.detail = describe(call.closure, shown);
    }
    const Batch::Summary summary = call.batch.finish(reply, common, opens_in);
    gate.note_clock(summary.redis_now, flight.sent);
    highest_fence = std::max(highest_fence, summary.highest_fence);
    deliver(summary.notices);
  }
}

// Handles an error reply, which for all but Fault::kOther means that the script did nothing.
void RedisLocks::redirect(const std::shared_ptr<Queue>& queue, Call& call, std::string_view error) {
  const Fault fault = fault_of(error);
  const bool follows = fault == Fault::kMoved || fault == Fault::kAsk;
  const auto target = follows ? gates_.find(site_.topology().follow(error)) : nullptr;
  if (fault == Fault::kFlushed) queue->gate->doubt();
  if (fault == Fault::kNoScript) queue->lacks_script = true;
  if (fault == Fault::kOther) ++stats_.redis_errors;

  const bool alone = call.batch.ops().size() == 1;
  const auto send_alone = [&](const std::shared_ptr<Gate>& gate, Op op, bool asking) {
    std::vector<Call> calls;
    calls.push_back({Batch({}), call.slot, gates_.closure(*gate, call.slot)});
    calls.back().closure.include(call.closure);
    calls.back().batch.ops().push_back(std::move(op));
    send(queue_for(&gate->node(), queue->lane)->shared_from_this(), std::move(calls), asking);
  };
  for (Op& op : call.batch.ops()) {
    // An acquire names the fence counter too, so it must wait until its slot has moved.
    const bool can_go_alone = op.verb != Verb::kAcquire;
    const bool persists = op.redirects++ < kMostRedirects;
    if (persists && (fault == Fault::kNoScript || fault == Fault::kFlushed ||
                     (fault == Fault::kMoved && target))) {
      submit(std::move(op));
    } else if (persists && can_go_alone && !alone &&
               (fault == Fault::kAsk || fault == Fault::kTryAgain)) {
      send_alone(queue->gate, std::move(op), false);
    } else if (persists && can_go_alone && fault == Fault::kAsk && target &&
               !target->is_doubted() && target->fault().outcome == Outcome::kDone) {
      send_alone(target, std::move(op), true);
    } else {
      op.done(failure_of(error, site_, queue->gate->node()));
    }
  }
}

void RedisLocks::deliver(std::string_view notices) {
  if (notices.empty()) return;
  for_each_notice(notices, [this, now = Clock::now()](Notice notice, Serial serial) {
    events_.notice(notice, serial, now);
  });
}

bool RedisLocks::is_closed(std::string_view key, Time now) const {
  const redis::Slot slot = site_.slot_of(key);
  const auto gate = gates_.find(site_.topology().master_of(slot));
  return !gate || now < gates_.closure(*gate, slot).until;
}

Subscription RedisLocks::listen(Topic topic, std::string_view key,
                                std::function<void(Time)> heard) {
  const auto hear = [heard = std::move(heard)](std::string_view) { heard(Clock::now()); };
  if (topic == Topic::kHolders) {
    return site_.listen(site_.layout().watch_channel(site_.tag_of(key), key), true, hear);
  }
  return std::make_shared<std::array<Subscription, 2>>(
      std::array{site_.listen(Layout::redisson_channel("redisson_lock__channel", key), true, hear),
                 site_.listen(Layout::redisson_channel("redisson_rwlock", key), true, hear)});
}

void RedisLocks::scan(std::string_view prefix, ScanCursor cursor,
                      std::function<void(ScanPage, Time)> done) {
  const auto& masters = site_.topology().masters();
  if (cursor.master >= masters.size()) {
    return loop_.defer([this, done] { done({.failure = site_.no_master()}, Clock::now()); });
  }
  const std::string pattern =
      absl::StrReplaceAll(
          std::string(prefix),
          {{"\\", "\\\\"}, {"*", "\\*"}, {"?", "\\?"}, {"[", "\\["}, {"]", "\\]"}}) +
      "*";
  redis::Request request;
  request.add({"SCAN", cursor.position, "MATCH", pattern, "COUNT", "2000", "TYPE", "hash"});
  masters[cursor.master]->send(
      Lane::kScan, std::move(request),
      [cursor, count = masters.size(), done = std::move(done)](const redis::Response& response) {
        ScanPage page{.failure = response.failure, .next = cursor};
        if (page.failure.empty() && response[0].is_error()) page.failure = response[0].text();
        if (page.failure.empty()) {
          page.next.position = response[0][0].text();
          if (page.next.position == "0") page.last = ++page.next.master == count;
          for (size_t i = 0; i < response[0][1].size(); ++i) {
            const std::string_view key = response[0][1][i].text();
            if (!key.starts_with(kReservedPrefix)) page.keys.emplace_back(key);
          }
        }
        done(std::move(page), Clock::now());
      });
}

}  // namespace lockbroker::store
