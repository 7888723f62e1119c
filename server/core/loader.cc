#include "server/core/loader.h"

#include "server/core/context.h"

namespace lockbroker::core {

using store::CacheVerb;
using store::Outcome;

store::CacheOp Loader::op(CacheVerb verb) const {
  return {.verb = verb,
          .key = std::string(hold_.members[0].key.text()),
          .id = hold_.party.id,
          .serial = serial(),
          .ttl = hold_.lease};
}

void Loader::renew(Reply done, Time /*now*/) {
  store::CacheOp renewal = op(CacheVerb::kRenew);
  renewal.done = std::move(done);
  context_.cache->submit(std::move(renewal));
}

void Loader::on_notice(store::Notice notice, Time /*now*/) {
  if (notice == store::Notice::kWake) return;
  answer(Filled{notice == store::Notice::kStored});
  end();
}

void Loader::release(const Parting& parting, Time now) {
  if (parting.refusal) answer(*parting.refusal);
  context_.start<CacheCommand>(serial(), now, pass_caller(), op(CacheVerb::kYield));
}

void Loader::fill(const store::Value& value, Millis ttl, Time now) {
  store::CacheOp filling = op(CacheVerb::kFill);
  filling.value = value;
  filling.ttl = ttl;
  context_.start<CacheCommand>(serial(), now, pass_caller(), std::move(filling));
}

// Even if the loader is unaware: its fill then stores nothing.
void Loader::orphan(Ending /*ending*/, Time now) {
  leave_stream();
  release({}, now);
}

void Loader::on_lost(Loss /*cause*/, Time now) { orphan(Ending::kLetGo, now); }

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
  op.done = reply_to([this](const store::Result& result) { on_result(result); });
  context_.cache->submit(std::move(op));
}

void CacheCommand::on_result(const store::Result& result) {
  const Time now = result.now;
  const bool done = result.outcome == Outcome::kDone;
  if (result.outcome == Outcome::kInterrupted && now < started_ + context_.timing.patience()) {
    return wake_at(now + context_.timing.retry_period() / 4);
  }
  if (op_.value && stream() != nullptr) stream()->filling_bytes -= op_.value->size();
  if (done || result.outcome == Outcome::kGone) {
    if (op_.verb == CacheVerb::kFill) answer(Filled{done});
    if (op_.verb == CacheVerb::kYield) answer(Released{done});
    if (op_.verb == CacheVerb::kInvalidate) answer(Done{});
    return end();
  }
  answer(failed(result));
  if (op_.verb == CacheVerb::kInvalidate || now > started_ + context_.timing.lease ||
      result.outcome == Outcome::kImpossible) {
    return end();
  }
  // The waiters should not have to sit out the turn's lease.
  op_.verb = CacheVerb::kYield;
  op_.value.reset();
  wake_at(now + (result.outcome == Outcome::kFull ? Millis(1) : context_.timing.retry_period()));
}

}  // namespace lockbroker::core
