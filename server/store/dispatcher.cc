#include "server/store/dispatcher.h"

#include <fmt/format.h>

#include <algorithm>

#include "server/base/loop.h"
#include "server/store/redirect.h"

namespace lockbroker::store {
namespace {

using redis::Lane;

constexpr size_t kMostInFlight = 8;
// A near Redis that is given two batches runs both before the first answer is read. So it has one
// at a time, unless more than this many are waiting.
constexpr size_t kFewBatches = 2;
// A release, or an acquire whose turn has come, overtakes a backlog of more batches than this.
constexpr size_t kBacklog = 8;
// Beyond this, waiting for a batch to come back costs more than sending a smaller one behind it.
constexpr Duration kLongTrip = std::chrono::microseconds(400);

// Whether its answer tells a client for how long it may rely on a hold.
bool gives_validity(const Op& op) {
  return op.verb == Verb::kAcquire || (renews(op.verb) && !op.only_checks);
}

Lane lane_of(const Op& op) {
  if (op.background) return Lane::kScan;
  if (op.party.is_loan()) return Lane::kMain;  // in order with its release
  return (renews(op.verb) && !op.adopts) || op.verb == Verb::kRecheck ? Lane::kUpkeep : Lane::kMain;
}

void fail_all(std::vector<Op>& ops, const Result& result) {
  for (const Op& op : ops) op.done(result);
}

}  // namespace

struct Dispatcher::Flight {
  std::shared_ptr<Queue> queue;
  std::vector<Call> calls;
  std::shared_ptr<const Belief> belief;
  Time sent;
  Time trusted_until;
  bool asking;

  [[nodiscard]] size_t reply_index(size_t call) const { return asking ? 2 * call + 1 : call; }
};

Dispatcher::Dispatcher(Loop& loop, Deployment& deployment, Gates& gates, Stats& stats,
                       std::function<void(std::string_view)> deliver)
    : loop_(loop),
      deployment_(deployment),
      gates_(gates),
      options_(gates.context().options),
      stats_(stats),
      deliver_(std::move(deliver)),
      sweeper_(gates),
      unconfirmed_(gates.context()) {}

void Dispatcher::submit(Op&& op) {
  flush_soon();
  const redis::Node* master = deployment_.topology().master_of(deployment_.slot_of(op.key.text()));
  Queue* queue = queue_for(master, lane_of(op));
  if (queue == nullptr) return masterless_.push_back(std::move(op));
  // Not on a Redlock node, where the release's own acquire may be in the backlog. A lender's
  // operations and those of its loans keep their order too.
  const bool keeps_order = options_.quorum || op.party.lends || op.party.is_loan();
  const bool overtakes = (op.verb == Verb::kRelease || op.has_turn) && !keeps_order;
  if (overtakes && queue->waiting.batches() > kBacklog) {
    queue = queue_for(master, Lane::kUpkeep);
  }
  if (!queue->waiting.push(std::move(op))) return;
  // No callback may run within this call.
  if (const Time now = Clock::now(); sends_all(*queue->gate, now)) {
    drain(queue->shared_from_this(), now);
  }
}

void Dispatcher::flush_soon() {
  if (!std::exchange(flush_due_, true)) loop_.defer([this] { flush(); });
}

void Dispatcher::flush() {
  flush_due_ = false;
  for (const Op& op : std::exchange(masterless_, {})) {
    op.done(failure(Outcome::kUnavailable, deployment_.no_master()));
  }
  // By index, since draining one may add another.
  // NOLINTNEXTLINE(modernize-loop-convert)
  for (size_t i = 0; i < queues_.size(); ++i) drain(std::shared_ptr(queues_[i]), Clock::now());
  std::erase_if(queues_, [](const auto& queue) { return queue->gate->is_retired(); });
}

Dispatcher::Queue* Dispatcher::queue_for(const redis::Node* master, Lane lane) {
  for (const auto& queue : queues_) {
    if (queue->lane == lane && queue->gate->node().get() == master && !queue->gate->is_retired())
      return queue.get();
  }
  auto gate = gates_.find(master);
  return gate ? queues_.emplace_back(std::make_shared<Queue>(std::move(gate), lane)).get()
              : nullptr;
}

void Dispatcher::drain(const std::shared_ptr<Queue>& queue, Time now) {
  Gate& gate = *queue->gate;
  if (gate.is_retired()) {
    while (!queue->waiting.empty()) {
      for (Op& op : queue->waiting.pop()) submit(std::move(op));
    }
    return;
  }
  if (gate.is_doubted() || gates_.is_starting()) return;
  while (!queue->waiting.empty()) {
    const bool worth_it = queue->waiting.batches() > kFewBatches || shortest_trip_ > kLongTrip;
    if (queue->in_flight >= (worth_it ? kMostInFlight : 1)) return;
    if (gate.is_usable() && std::ranges::any_of(queue->waiting.front(), gives_validity) &&
        !gate.prepare_use(now)) {
      return;
    }
    auto calls = take_calls(*queue, now);
    if (!calls.empty()) send(queue, std::move(calls), false);
  }
}

bool Dispatcher::sends_all(const Gate& gate, Time now) const {
  return !deployment_.is_cluster() && now >= gate.quiet().until &&
         gate.obstacle(now).outcome == Outcome::kDone;
}

// One call for each slot; what cannot be sent is answered here.
std::vector<Dispatcher::Call> Dispatcher::take_calls(Queue& queue, Time now) {
  const Gate& gate = *queue.gate;
  std::vector<Call> calls;
  std::vector<Op> ops = queue.waiting.pop();
  if (sends_all(gate, now)) {
    calls.push_back({Batch(std::move(ops)), 0, gates_.quiet(gate, 0)});
    return calls;
  }
  const Result obstacle = gate.obstacle(now);
  const bool broken = gate.fault().outcome != Outcome::kDone;
  absl::flat_hash_map<redis::Slot, size_t> call_of_slot;
  for (Op& op : ops) {
    const redis::Slot slot = deployment_.slot_of(op.key.text());
    const bool acquires = op.verb == Verb::kAcquire;
    if (broken || (acquires && obstacle.outcome != Outcome::kDone)) {
      op.done(obstacle);
      continue;
    }
    if (gates_.holds_back(op.verb, gate, slot, now)) {
      op.done(failure(Outcome::kInterrupted, "the lock's slot is changing masters"));
      continue;
    }
    if (gives_validity(op) && !acquires && gate.is_too_early(op, now)) {
      op.done(failure(Outcome::kInterrupted, "Redis has only just become the master"));
      continue;
    }
    const size_t index = call_of_slot.emplace(slot, calls.size()).first->second;
    if (index == calls.size()) calls.push_back({Batch({}), slot, gates_.quiet(gate, slot)});
    calls[index].batch.ops().push_back(std::move(op));
  }
  return calls;
}

void Dispatcher::send(const std::shared_ptr<Queue>& queue, std::vector<Call> calls, bool asking) {
  const Gate& gate = *queue->gate;
  const Time now = Clock::now();
  BatchHeader header{.cluster = deployment_.is_cluster(),
                     .void_after = gate.clock().latest(now + options_.timing.void_after()),
                     .fence_floor = gates_.context().highest_fence,
                     .quorum = options_.quorum,
                     .sharded = gate.has_shard_channels(),
                     .channels = gate.channels(),
                     .queue_limit = options_.queue_limit,
                     .belief = gate.belief().get()};
  redis::Request request{.run_id = gate.belief()->run_id};
  size_t size = 0;
  for (Call& call : calls) {
    header.slot = call.slot;
    header.closed = now < call.quiet.until;
    header.opens_at = call.quiet.opens_at;
    // A slot that is moving has its counter on the other master.
    const bool keeps_counter = !gate.belief()->evicts_any_key && !asking;
    header.least_counter = keeps_counter ? gates_.context().counters[call.slot] : 0;
    if (gate.belief()->registers) sweeper_.note_use(call.slot);
    header.with_source = std::exchange(queue->lacks_script, false);
    if (asking) request.add({"ASKING"});
    call.batch.write(deployment_.layout(), header, request);
    size += call.batch.ops().size();
  }
  gate.belief()->append_checks(request);
  stats_.batch_size.add(static_cast<double>(size));
  ++queue->in_flight;
  auto flight = std::make_shared<Flight>(
      Flight{queue, std::move(calls), gate.belief(), now, gate.trusted_until(), asking});
  gate.node()->send(queue->lane, std::move(request),
                    [this, flight](const redis::Response& response) { land(*flight, response); });
}

// Whether Redis has borne out what the broker believed when it sent the flight.
bool Dispatcher::is_confirmed(const Flight& flight, const redis::Response& response, Time now) {
  Gate& gate = *flight.queue->gate;
  if (!response.failure.empty() || gate.is_retired()) {
    gate.doubt();
    return false;
  }
  // A script that ran after the end it was given has restored nothing. What it found missing may
  // yet be put back, if another broker has made the quiet period longer.
  bool closed = true;
  for (size_t i = 0; const Call& call : flight.calls) {
    const redis::Reply reply = response[flight.reply_index(i++)];
    closed = closed && flight.sent < call.quiet.until &&
             (reply.is_error() || Batch::time_of(reply) < call.quiet.opens_at);
  }
  const Belief::Finding finding = flight.belief->judge(response, closed);
  gate.note_finding(*flight.belief, finding, now);
  // The clock of a process that has been replaced since says nothing of the present one.
  if (!finding.holds || flight.belief->run_id != gate.belief()->run_id) return false;
  for (size_t i = 0; i < flight.calls.size(); ++i) {
    const redis::Reply reply = response[flight.reply_index(i)];
    if (!reply.is_error()) {
      if (!gate.note_clock(Batch::time_of(reply), flight.sent, now)) return false;
    } else if (fault_of(reply.text()) == Fault::kLost) {
      gate.suspect(*flight.belief, cause_of_loss(reply.text()));
      return false;
    }
  }
  return true;
}

void Dispatcher::land(Flight& flight, const redis::Response& response) {
  Gate& gate = *flight.queue->gate;
  --flight.queue->in_flight;
  flush_soon();
  Result common{.now = Clock::now(), .sent = flight.sent, .trusted_until = flight.trusted_until};
  if (!is_confirmed(flight, response, common.now)) {
    ++stats_.redis_errors;
    Result result = failure_of(response);
    if (response.failure.empty()) {
      result.may_have_run = true;
      result.detail = fmt::format("Redis at {} may have lost data, or is changing roles",
                                  gate.node()->address());
    }
    for (Call& call : flight.calls) fail_all(call.batch.ops(), result);
    return;
  }

  // The reply may have brought fresher evidence for the master.
  if (flight.belief->era == gate.belief()->era) common.trusted_until = gate.trusted_until();
  const Duration trip = common.now - flight.sent;
  stats_.redis_seconds.add(trip);
  // It creeps up, so as to follow a Redis that has moved further away.
  shortest_trip_ = trip < shortest_trip_ ? trip : shortest_trip_ + shortest_trip_ / 1024;
  // Redis need not idle while these results are handled.
  if (flight.queue->waiting.has_large_batch()) drain(flight.queue, common.now);
  GateContext& context = gates_.context();
  for (size_t i = 0; Call & call : flight.calls) {
    const redis::Reply reply = response[flight.reply_index(i++)];
    if (reply.is_error()) {
      redirect(flight.queue, call, reply.text(), flight.asking);
      continue;
    }
    Millis opens_in{0};
    if (flight.sent < call.quiet.until) {
      const Time shown = std::min(common.now, call.quiet.until - Millis(1));
      opens_in = std::chrono::ceil<Millis>(call.quiet.until - shown);
      common.detail = call.quiet.describe(shown);
    }
    if (gate.named_at() < unconfirmed_.needed_at(common.now)) {
      for (Op& op : call.batch.ops()) {
        if (op.verb == Verb::kAcquire) unconfirmed_.intercept(op, flight.queue->gate);
      }
    }
    const Batch::Summary summary = call.batch.finish(reply, common, opens_in);
    context.highest_fence = std::max(context.highest_fence, summary.highest_fence);
    if (flight.belief->era == gate.belief()->era) {
      context.counters[call.slot] = std::max(context.counters[call.slot], summary.counter);
    }
    if (!summary.notices.empty()) deliver_(summary.notices);
    for (const Key& key : summary.unfinished) tidy(key);
  }
}

// One slice at a time, so that other clients of Redis come in between. After a fault, the next
// operation on the lock finds the chores again.
void Dispatcher::tidy(const Key& key) {
  if (!tidying_.insert(key).second) return;
  submit({.verb = Verb::kTidy, .background = true, .key = key, .done = [this, key](const Result&) {
            tidying_.erase(key);
          }});
}

// Handles an error reply, which for all but Fault::kLost and kOther means that the script did
// nothing.
void Dispatcher::redirect(const std::shared_ptr<Queue>& queue, Call& call, std::string_view error,
                          bool asking) {
  const Fault fault = fault_of(error);
  const bool follows = is_redirection(fault);
  const auto target = follows ? gates_.find(deployment_.topology().follow(error)) : nullptr;
  // At once, or an operation that waits in the queue would overtake those on its lock.
  if (fault == Fault::kNoScript) {
    queue->lacks_script = true;
    std::vector<Call> calls;
    calls.push_back(std::move(call));
    return send(queue, std::move(calls), asking);
  }
  if (fault == Fault::kOther) ++stats_.redis_errors;

  const Refused refused{.fault = fault,
                        .denied = is_denial(error),
                        .alone = call.batch.ops().size() == 1,

                        .target_known = target != nullptr,
                        .target_ready = target && target->is_usable()};
  const auto send_alone = [&](const std::shared_ptr<Gate>& gate, Op op, bool asks) {
    std::vector<Call> calls;
    calls.push_back({Batch({}), call.slot, gates_.quiet(*gate, call.slot)});
    calls.back().quiet.include(call.quiet);
    calls.back().batch.ops().push_back(std::move(op));
    send(queue_for(gate->node().get(), queue->lane)->shared_from_this(), std::move(calls), asks);
  };
  for (Op& op : call.batch.ops()) {
    const Detour detour = detour_of(op, refused);
    ++op.redirects;
    switch (detour) {
      case Detour::kSubmitAgain:
        submit(std::move(op));
        break;
      case Detour::kSendAlone:
        send_alone(queue->gate, std::move(op), false);
        break;
      case Detour::kAskTarget:
        send_alone(target, std::move(op), true);
        break;
      case Detour::kFail:
        op.done(failure_of(error, deployment_, *queue->gate->node()));
    }
  }
}

}  // namespace lockbroker::store
