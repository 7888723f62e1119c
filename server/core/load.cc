#include "server/core/load.h"

#include "server/core/context.h"
#include "server/core/turn.h"
#include "server/store/ids.h"

namespace lockbroker::core {
namespace {

using store::CacheVerb;
using store::Outcome;

constexpr Millis kRecheck{1000};

}  // namespace

Reader::Reader(Context& context, store::Serial serial, Caller caller, std::string key, Time arrived,
               Time deadline)
    : Task(context, serial, caller), key_(std::move(key)), arrived_(arrived), deadline_(deadline) {
  ++context_.readers;
}

Reader::~Reader() { --context_.readers; }

void Reader::step(Time now) {
  if (load_ == nullptr) return Load::join(context_, *this, now);
  finish(load_->obstacle(), now);
}

void Reader::release(Millis /*keep*/, Time now) { finish(Released{}, now); }

void Reader::orphan(Ending /*ending*/, Time now) {
  leave_stream();
  finish(Done{}, now);
}

void Reader::give(const store::Value& value) {
  wake_at(Time::max());
  if (value && stall(value->size())) return;
  ++context_.stats.cache_hits;
  answer(Cached{value});
  end();
}

void Reader::take_turn(store::Serial serial, const store::Id& id, const store::Result& result) {
  Hold hold{.party = {.id = id, .watched = true},
            .members = {{key_, result.fence}},
            .lease = context_.timing.lease,
            .granted = result.now};
  hold.valid_until = hold.validity(result, context_.timing);
  ++context_.stats.cache_loads;
  tell(Granted{encode_token(Token::Kind::kTurn, id, 0, hold.members), result.fence, arrived_,
               hold.valid_until});
  const Time renew_at = Watched::renewal_time(result, hold.valid_until, context_.timing);
  context_.start<Turn>(serial, result.now, pass_caller(), std::move(hold), renew_at, Time::max());
  end();
}

void Reader::finish(Event::Body last, Time now) {
  answer(std::move(last));
  if (load_ != nullptr) load_->leave(*this, now);
  end();
}

Load::Load(Context& context, store::Serial serial, std::string key)
    : Actor(context, serial), key_(std::move(key)) {
  context_.loads[key_] = this;
}

void Load::join(Context& context, Reader& reader, Time now) {
  const auto found = context.loads.find(reader.key_);
  Load& load = found == context.loads.end() ? context.make<Load>(context.new_serial(), reader.key_)
                                            : *found->second;
  reader.load_ = &load;
  reader.place_ = ++load.places_;
  load.readers_.try_emplace(load.readers_.end(), reader.place_, &reader);
  load.step(now);
}

void Load::leave(Reader& reader, Time now) {
  readers_.erase(reader.place_);
  reader.load_ = nullptr;
  if (readers_.empty() && !awaits_redis()) carry_on(now);
}

void Load::step(Time /*now*/) {
  step_again_ = awaits_redis();
  if (!step_again_) ask(CacheVerb::kRead);
}

void Load::ask(CacheVerb verb) {
  wake_at(Time::max());
  asked_ = verb;
  last_served_ = places_;
  step_again_ = false;
  if (verb == CacheVerb::kClaim && !may_have_turn_) turn_id_ = store::random_id();
  context_.cache->submit(
      {.verb = verb,
       .key = key_,
       .id = turn_id_,
       .serial = serial(),
       .ttl = context_.timing.lease,
       .done = reply_to([this](const store::CacheResult& result) { on_result(result); })});
}

void Load::on_result(const store::CacheResult& result) {
  const Time now = result.now;
  const bool claimed = asked_ == CacheVerb::kClaim;
  const bool has_turn = result.outcome == Outcome::kDone && !result.value && !result.absent;
  may_have_turn_ = may_have_turn_ || has_turn || (claimed && result.may_have_run);
  if (readers_.empty()) return carry_on(now);
  if (result.outcome == Outcome::kGone) return ask(claimed ? CacheVerb::kRead : CacheVerb::kClaim);
  if (result.outcome == Outcome::kBusy || is_fault(result.outcome)) {
    return wait(result);
  }
  if (has_turn && context_.holds >= context_.settings.limits.holds) {
    while (Reader* reader = next_served()) reader->finish(too_many("holds"), now);
    return carry_on(now);
  }
  if (has_turn) return pass_turn(result);
  while (Reader* reader = next_served()) {
    result.outcome == Outcome::kDone ? reader->give(result.value)
                                     : reader->finish(failed(result), now);
  }
  carry_on(now);
}

// Redis knows the turn by this serial, so the other readers wait on under a new one.
void Load::pass_turn(const store::Result& result) {
  last_served_ = places_;
  Reader& loader = *next_served();
  context_.loads.erase(key_);
  const auto others = std::move(readers_);
  loader.take_turn(serial(), turn_id_, result);
  for (const auto& [place, reader] : others) {
    reader->wake_at(Time::max());
    join(context_, *reader, result.now);
  }
}

void Load::wait(const store::Result& result) {
  const Time now = result.now;
  const bool busy = result.outcome == Outcome::kBusy;
  obstacle_ =
      busy ? Failed{Refusal::kBusy, "another caller is still loading the key"} : failed(result);
  const bool passing = result.outcome == Outcome::kInterrupted;
  std::vector<Stream*> stalled;
  for (auto it = readers_.upper_bound(last_waiting_);
       it != readers_.end() && it->first <= last_served_; ++it) {
    Reader& reader = *it->second;
    reader.wake_at(passing
                       ? std::max(reader.deadline_, reader.arrived_ + context_.timing.patience())
                       : reader.deadline_);
    // It sends nothing for now, so nothing else would wake those stalled behind it.
    if (!reader.stream()->stalled.empty()) stalled.push_back(reader.stream());
  }
  if (!passing) last_waiting_ = last_served_;
  if (step_again_ && busy) {
    ask(CacheVerb::kRead);
  } else {
    wake_at(now + (busy ? std::min(result.retry_in, kRecheck) : context_.timing.retry_period()));
  }
  for (Stream* stream : stalled) context_.resume(*stream, now);
}

Reader* Load::next_served() {
  if (readers_.empty() || readers_.begin()->first > last_served_) return nullptr;
  Reader* reader = readers_.begin()->second;
  readers_.erase(readers_.begin());
  reader->load_ = nullptr;
  return reader;
}

void Load::carry_on(Time now) {
  if (!readers_.empty()) return ask(CacheVerb::kRead);
  context_.loads.erase(key_);
  if (!may_have_turn_) return end();
  context_.start<CacheCommand>(
      serial(), now, Caller{},
      store::CacheOp{.verb = CacheVerb::kYield, .key = key_, .id = turn_id_});
}

}  // namespace lockbroker::core
