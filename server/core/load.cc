#include "server/core/load.h"

#include "server/core/context.h"
#include "server/core/loader.h"
#include "server/store/ids.h"

namespace lockbroker::core {
namespace {

using store::CacheVerb;
using store::Outcome;

constexpr Millis kRecheck{1000};

}  // namespace

Lookup::Lookup(Context& context, store::Serial serial, Caller caller, std::string key, Time arrived,
               Time deadline)
    : Task(context, serial, caller), key_(std::move(key)), arrived_(arrived), deadline_(deadline) {
  ++context_.lookups;
}

Lookup::~Lookup() { --context_.lookups; }

void Lookup::step(Time now) {
  if (load_ == nullptr) return Load::join(context_, *this, now);
  finish(load_->obstacle(), now);
}

void Lookup::release(const Parting& parting, Time now) {
  parting.refusal ? finish(*parting.refusal, now) : finish(Released{}, now);
}

void Lookup::orphan(Ending /*ending*/, Time now) {
  leave_stream();
  finish(Done{}, now);
}

void Lookup::give(const store::Value& value) {
  wake_at(Time::max());
  if (value && stall(value->size())) return;
  ++context_.stats.cache_hits;
  answer(Cached{value});
  end();
}

void Lookup::take_turn(store::Serial serial, const store::Id& id, const store::Result& result) {
  Hold hold{.party = {.id = id, .watched = true},
            .members = {{key_, result.fence}},
            .lease = context_.timing.lease,
            .granted = result.now};
  hold.valid_until = hold.validity(result, context_.timing);
  ++context_.stats.cache_loads;
  tell(Granted{encode_token(Token::Kind::kLoad, id, 0, hold.members), result.fence, arrived_,
               hold.promise(*stream(), context_.timing)});
  context_.start<Loader>(serial, result.now, pass_caller(), std::move(hold), result);
  end();
}

void Lookup::finish(Event::Body last, Time now) {
  answer(std::move(last));
  if (load_ != nullptr) load_->leave(*this, now);
  end();
}

Load::Load(Context& context, store::Serial serial, std::string key)
    : Actor(context, serial), key_(std::move(key)) {
  context_.loads[key_] = this;
}

void Load::join(Context& context, Lookup& lookup, Time now) {
  const auto found = context.loads.find(lookup.key_);
  Load& load = found == context.loads.end() ? context.make<Load>(context.new_serial(), lookup.key_)
                                            : *found->second;
  lookup.load_ = &load;
  lookup.place_ = ++load.places_;
  load.lookups_.try_emplace(load.lookups_.end(), lookup.place_, &lookup);
  load.step(now);
}

void Load::leave(Lookup& lookup, Time now) {
  lookups_.erase(lookup.place_);
  lookup.load_ = nullptr;
  if (lookups_.empty() && !awaits_redis()) carry_on(now);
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
  if (lookups_.empty()) return carry_on(now);
  if (result.outcome == Outcome::kGone) return ask(claimed ? CacheVerb::kRead : CacheVerb::kClaim);
  if (result.outcome == Outcome::kBusy || is_fault(result.outcome)) {
    return wait(result);
  }
  if (has_turn && context_.holds >= context_.settings.limits.holds) {
    while (Lookup* lookup = next_served()) lookup->finish(too_many("holds"), now);
    return carry_on(now);
  }
  if (has_turn) return pass_turn(result);
  while (Lookup* lookup = next_served()) {
    result.outcome == Outcome::kDone ? lookup->give(result.value)
                                     : lookup->finish(failed(result), now);
  }
  carry_on(now);
}

// Redis knows the turn by this serial, so the other lookups wait on under a new one.
void Load::pass_turn(const store::Result& result) {
  last_served_ = places_;
  Lookup& first = *next_served();
  context_.loads.erase(key_);
  const auto others = std::move(lookups_);
  first.take_turn(serial(), turn_id_, result);
  for (const auto& [place, lookup] : others) {
    lookup->wake_at(Time::max());
    join(context_, *lookup, result.now);
  }
}

void Load::wait(const store::Result& result) {
  const Time now = result.now;
  const bool busy = result.outcome == Outcome::kBusy;
  obstacle_ =
      busy ? Failed{Refusal::kBusy, "another caller is still loading the key"} : failed(result);
  const bool passing = result.outcome == Outcome::kInterrupted;
  std::vector<Stream*> stalled;
  for (auto it = lookups_.upper_bound(last_waiting_);
       it != lookups_.end() && it->first <= last_served_; ++it) {
    Lookup& lookup = *it->second;
    lookup.wake_at(passing
                       ? std::max(lookup.deadline_, lookup.arrived_ + context_.timing.patience())
                       : lookup.deadline_);
    // It sends nothing for now, so nothing else would wake those stalled behind it.
    if (!lookup.stream()->stalled.empty()) stalled.push_back(lookup.stream());
  }
  if (!passing) last_waiting_ = last_served_;
  if (step_again_ && busy) {
    ask(CacheVerb::kRead);
  } else {
    wake_at(now + (busy ? std::min(result.retry_in, kRecheck) : context_.timing.retry_period()));
  }
  for (Stream* stream : stalled) context_.wake_stalled(*stream, now);
}

Lookup* Load::next_served() {
  if (lookups_.empty() || lookups_.begin()->first > last_served_) return nullptr;
  Lookup* lookup = lookups_.begin()->second;
  lookups_.erase(lookups_.begin());
  lookup->load_ = nullptr;
  return lookup;
}

void Load::carry_on(Time now) {
  if (!lookups_.empty()) return ask(CacheVerb::kRead);
  context_.loads.erase(key_);
  if (!may_have_turn_) return end();
  context_.start<CacheCommand>(
      serial(), now, Caller{},
      store::CacheOp{.verb = CacheVerb::kYield, .key = key_, .id = turn_id_});
}

}  // namespace lockbroker::core
