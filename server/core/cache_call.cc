#include "server/core/cache_call.h"

#include <spdlog/spdlog.h>

#include "server/core/context.h"
#include "server/core/load.h"

namespace lockbroker::core {
namespace {

using store::CacheVerb;
using store::Outcome;

// An outage leaves every loaded value unstored, so only this many are sure of a line in the log.
constexpr uint64_t kAlwaysLogged = 100;

bool is_answer(Outcome outcome) { return outcome == Outcome::kDone || outcome == Outcome::kGone; }

}  // namespace

void note_unstored(Context& context, std::string_view key, std::string_view why) {
  const uint64_t count = ++context.stats.cache_unstored;
  if (count > kAlwaysLogged && count % kAlwaysLogged != 0) return;
  spdlog::warn("the value of \"{}\" was not stored: {} ({} so far)", key, why, count);
}

CacheCommand::CacheCommand(Context& context, store::Serial serial, Caller caller, store::CacheOp op)
    : Task(context, serial, caller), op_(std::move(op)) {
  op_.serial = serial;
  ++context_.releases;
  if (op_.value && stream() != nullptr) stream()->filling_bytes += op_.value->size();
}

CacheCommand::~CacheCommand() { --context_.releases; }

void CacheCommand::step(Time now) {
  if (awaits_redis()) return;
  started_ = std::min(started_, now);
  store::CacheOp op = op_;
  op.done = reply_to([this](const store::CacheResult& result) { on_result(result); });
  const Load::Turn* turn = Load::find_turn(context_, op_.key, op_.id);
  if (turn == nullptr || turn->is_in_redis) return context_.cache->submit(std::move(op));
  context_.defer([done = std::move(op.done), now, yields = op_.verb == CacheVerb::kYield] {
    done({{.outcome = yields ? Outcome::kDone : Outcome::kUnavailable,
           .now = now,
           .detail = "Redis was out of reach when its load began"}});
  });
}

void CacheCommand::on_result(const store::CacheResult& result) {
  const Time now = result.now;
  const Timing& timing = context_.timing;
  dropped_ += result.dropped;
  // A loader's caller is waiting for what it has loaded, and loses little if that is not stored.
  const bool holds_up_loader = op_.verb == CacheVerb::kFill || op_.verb == CacheVerb::kFail;
  if (result.outcome == Outcome::kInterrupted &&
      now < started_ + (holds_up_loader ? timing.timeout / 2 : timing.patience())) {
    return wake_at(now + timing.retry_period() / 4);
  }
  if (op_.value && stream() != nullptr) stream()->filling_bytes -= op_.value->size();
  answer(answer_to(result));
  if (store::invalidates(op_.verb)) return end();

  const Load::Turn* turn = Load::find_turn(context_, op_.key, op_.id);
  const bool may_last = is_fault(result.outcome) && (turn == nullptr || turn->is_in_redis);
  end_turn(result);
  if (!may_last || now > started_ + timing.lease) return end();
  // Other brokers' waiters should not have to sit out the turn's lease.
  op_.verb = CacheVerb::kYield;
  op_.value.reset();
  wake_at(now + timing.retry_period());
}

Event::Body CacheCommand::answer_to(const store::CacheResult& result) {
  const bool done = result.outcome == Outcome::kDone;
  const bool stores = op_.verb == CacheVerb::kPut || op_.verb == CacheVerb::kAdd;
  if (op_.verb == CacheVerb::kFill || (stores && result.outcome == Outcome::kFull)) {
    if (!done) {
      note_unstored(context_, op_.key,
                    result.outcome == Outcome::kGone
                        ? "the key was changed during the load, or the loader lost its turn"
                        : result.detail);
    }
    return Filled{done};
  }
  if (op_.verb == CacheVerb::kFail) {
    if (!result.stale) return Filled{};
    ++context_.stats.cache_stale_hits;
    return Filled{.stale = Cached{.value = result.stale->value, .stale = true}};
  }
  if (!is_answer(result.outcome)) return failed(result);
  if (stores) return Filled{done};
  if (op_.verb == CacheVerb::kYield) return Released{done};
  if (op_.verb == CacheVerb::kClear) return Cleared{dropped_};
  return Done{};
}

void CacheCommand::end_turn(const store::CacheResult& result) {
  const Load::Turn* found = Load::find_turn(context_, op_.key, op_.id);
  const Load::Turn turn = found != nullptr ? *found : Load::Turn{};
  const bool fails = op_.verb == CacheVerb::kFail;
  const bool fills = op_.verb == CacheVerb::kFill;
  std::optional<store::Handout> handout;
  if (result.outcome == (fails ? Outcome::kDone : Outcome::kFull)) {
    handout = {result.fence, fails, result.turn_is_takeover, op_.value};
  } else if (is_fault(result.outcome) && found != nullptr && (fails || (fills && !turn.is_void))) {
    handout = {turn.number, fails, turn.is_takeover, op_.value};
  }
  Load* const load = Load::find(context_, op_.key);
  if (load != nullptr && handout) load->hand_out(*handout, result.now);
  if (Actor* loader = context_.find(turn.loader)) {
    const bool stored = fills && result.outcome == Outcome::kDone;
    loader->on_notice(stored ? store::Notice::kStored : store::Notice::kUnstored, result.now);
  }
  Load::end_turn(context_, op_.key, op_.id, result.now);
}

void Fetch::step(Time now) {
  started_ = std::min(started_, now);
  if (!awaits_redis()) ask(CacheVerb::kRead);
}

void Fetch::ask(CacheVerb verb) {
  context_.cache->submit(
      {.verb = verb, .key = key_, .done = reply_to([this, verb](const store::CacheResult& result) {
                                    on_result(verb, result);
                                  })});
}

void Fetch::on_result(CacheVerb verb, const store::CacheResult& result) {
  const Timing& timing = context_.timing;
  if (result.outcome == Outcome::kInterrupted && result.now < started_ + timing.timeout / 2) {
    return wake_at(result.now + timing.retry_period() / 4);
  }
  if (result.outcome == Outcome::kBusy) return ask(CacheVerb::kRead);
  if (result.outcome == Outcome::kGone && verb == CacheVerb::kRead) return ask(CacheVerb::kPeek);
  if (result.value && stall(result.value->size())) return;
  if (result.outcome == Outcome::kDone) {
    ++context_.stats.cache_hits;
    answer(Got{Cached{result.value}});
  } else {
    result.outcome == Outcome::kGone ? answer(Got{}) : answer(failed(result));
  }
  end();
}

void Fetch::orphan(Ending /*ending*/, Time /*now*/) {
  leave_stream();
  end();
}

}  // namespace lockbroker::core
