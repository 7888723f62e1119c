#include "server/core/load.h"

#include "server/core/cache_call.h"
#include "server/core/context.h"
#include "server/core/loader.h"
#include "server/store/ids.h"

namespace lockbroker::core {
namespace {

using store::CacheVerb;
using store::Outcome;

constexpr Millis kRecheck{1000};

}  // namespace

Lookup::Lookup(Context& context, store::Serial serial, Caller caller, std::string key,
               Millis window, Time arrived, Time deadline)
    : Task(context, serial, caller),
      key_(std::move(key)),
      window_(window),
      arrived_(arrived),
      deadline_(deadline) {
  ++context_.lookups;
}

Lookup::~Lookup() { --context_.lookups; }

void Lookup::step(Time now) {
  if (load_ == nullptr) return Load::join(context_, *this, now);
  finish(Failed{Refusal::kBusy, "another caller is still loading the key"}, now);
}

void Lookup::release(const Parting& parting, Time now) {
  parting.refusal ? finish(*parting.refusal, now) : finish(Released{}, now);
}

void Lookup::orphan(Ending /*ending*/, Time now) {
  leave_stream();
  finish(Done{}, now);
}

void Lookup::give(const Cached& cached) {
  wake_at(Time::max());
  if (cached.value && stall(cached.value->size())) return;
  ++context_.stats.cache_hits;
  if (cached.stale) ++context_.stats.cache_stale_hits;
  answer(cached);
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

Load* Load::find(const Context& context, std::string_view key) {
  const auto found = context.loads.find(key);
  return found == context.loads.end() ? nullptr : found->second;
}

const Load::Turn* Load::find_turn(const Context& context, std::string_view key,
                                  const store::Id& id) {
  const Load* load = find(context, key);
  return load != nullptr && load->own_turn_ && load->own_turn_->id == id ? &*load->own_turn_
                                                                         : nullptr;
}

void Load::end_turn(Context& context, std::string_view key, const store::Id& id, Time now) {
  if (find_turn(context, key, id) == nullptr) return;
  Load& load = *find(context, key);
  load.own_turn_.reset();
  load.step(now);
}

void Load::join(Context& context, Lookup& lookup, Time now) {
  Load* load = find(context, lookup.key_);
  if (load == nullptr) load = &context.make<Load>(context.new_serial(), lookup.key_);
  Queue& queue = load->queue_;
  lookup.load_ = load;
  lookup.place_ = ++queue.last_place;
  queue.lookups.try_emplace(queue.lookups.end(), lookup.place_, &lookup);
  queue.askers.narrowest = std::min(queue.askers.narrowest, lookup.window_);
  queue.askers.widest = std::max(queue.askers.widest, lookup.window_);
  load->step(now);
}

void Load::leave(Lookup& lookup, Time now) {
  queue_.lookups.erase(lookup.place_);
  lookup.load_ = nullptr;
  if (queue_.lookups.empty() && !awaits_redis()) carry_on(now);
}

void Load::void_turn() {
  if (own_turn_) own_turn_->is_void = true;
}

void Load::hand_out(const store::Handout& handout, Time now) {
  const uint64_t last = handout.turn == queue_.awaited_turn ? queue_.last_awaiting : 0;
  if (handout.failed) {
    const uint64_t last_failed = std::max(queue_.last_let_down, handout.was_takeover ? last : 0);
    const Failed failure{Refusal::kLoadFailed, "the loader failed: " + *handout.text};
    while (Lookup* lookup = take_first(last_failed)) lookup->finish(failure, now);
    if (!handout.was_takeover) queue_.last_let_down = queue_.last_place;
  } else {
    while (Lookup* lookup = take_first(last)) lookup->give({handout.text});
  }
  if (queue_.lookups.empty() && !awaits_redis()) carry_on(now);
}

void Load::step(Time now) {
  step_again_ = awaits_redis();
  if (!step_again_) carry_on(now);
}

void Load::ask(CacheVerb verb, Time now) {
  wake_at(Time::max());
  asked_ = verb;
  asked_at_ = now;
  asked_window_ = first().window_;
  queue_.last_served = queue_.last_place;
  queue_.askers.take_over = first().place_ <= queue_.last_let_down;
  step_again_ = false;
  if (verb == CacheVerb::kClaim && !may_have_turn_) turn_id_ = store::random_id();
  context_.cache->submit(
      {.verb = verb,
       .key = key_,
       .id = turn_id_,
       .serial = serial(),
       .ttl = context_.timing.lease,
       .window = asked_window_,
       .askers = queue_.askers,
       .done = reply_to([this](const store::CacheResult& result) { on_result(result); })});
}

void Load::on_result(const store::CacheResult& result) {
  const Time now = result.now;
  const bool claimed = asked_ == CacheVerb::kClaim;
  const bool has_turn = result.outcome == Outcome::kDone && !result.value && !result.absent;
  // A Redis that refuses writes has made no turn, and would answer that the loader has lost it.
  const bool unanswered = result.outcome == Outcome::kInterrupted && result.may_have_run;
  may_have_turn_ = may_have_turn_ || has_turn || (claimed && unanswered);
  if (queue_.lookups.empty()) return carry_on(now);
  if (is_fault(result.outcome)) return on_fault(result);
  if (result.outcome == Outcome::kGone) {
    return ask(claimed ? CacheVerb::kRead : CacheVerb::kClaim, now);
  }
  troubled_since_ = Time::max();
  if (result.outcome == Outcome::kBusy) {
    if (result.turn_is_void) void_turn();
    step_again_ ? wake_at(now) : wake_at(now + std::min(result.retry_in, kRecheck));
    return await_turn(result.fence, result.stale, now);
  }
  if (has_turn) {
    // Redis keeps the loader's window, and the lookup that it was told of may have left.
    return first().window_ == asked_window_ ? pass_turn(result, true) : ask(CacheVerb::kClaim, now);
  }
  while (Lookup* lookup = take_first(queue_.last_served)) {
    result.outcome == Outcome::kDone ? lookup->give({result.value})
                                     : lookup->finish(failed(result), now);
  }
  carry_on(now);
}

void Load::on_fault(const store::Result& result) {
  const Time now = result.now;
  const Timing& timing = context_.timing;
  troubled_since_ = std::min(troubled_since_, asked_at_);
  if (result.outcome == Outcome::kInterrupted && now < troubled_since_ + timing.timeout / 2) {
    return wake_at(now + timing.retry_period() / 4);
  }
  if (own_turn_) {
    wake_at(now + kRecheck);
    queue_.last_served = queue_.last_place;
    return await_turn(own_turn_->number, std::nullopt, now);
  }
  if (!may_have_turn_) turn_id_ = store::random_id();
  store::CacheResult turn{{.now = now, .sent = now, .lease = timing.lease}};
  turn.fence = static_cast<store::Fence>(serial());
  turn.turn_is_takeover = first().place_ <= queue_.last_let_down;
  pass_turn(turn, may_have_turn_);
}

// Redis knows the turn by this serial, so the other lookups wait on under a new one.
void Load::pass_turn(const store::CacheResult& result, bool is_in_redis) {
  const Time now = result.now;
  if (context_.held_names >= context_.settings.limits.holds) {
    while (Lookup* lookup = take_first(queue_.last_place)) lookup->finish(too_many("holds"), now);
    return carry_on(now);
  }
  Lookup& loader = *take_first(queue_.last_place);
  context_.loads.erase(key_);
  Load& heir = context_.make<Load>(context_.new_serial(), key_);
  heir.own_turn_ = {
      serial(), turn_id_, result.fence, is_in_redis, result.turn_is_takeover, result.turn_is_void};
  heir.queue_ = std::move(queue_);
  for (const auto& [place, lookup] : heir.queue_.lookups) lookup->load_ = &heir;
  heir.wake_at(now);
  heir.await_turn(result.fence, result.stale, now);
  // All of them came before the load begins.
  heir.queue_.last_awaiting = std::max(heir.queue_.last_awaiting, queue_.last_place);
  loader.take_turn(serial(), turn_id_, result);
}

void Load::await_turn(store::Fence turn, const std::optional<store::Stale>& stale, Time now) {
  std::vector<Stream*> stalled;
  auto& lookups = queue_.lookups;
  for (auto it = lookups.upper_bound(queue_.last_waiting);
       it != lookups.end() && it->first <= queue_.last_served;) {
    Lookup& lookup = *it->second;
    if (stale && stale->is_within(lookup.window_)) {
      it = lookups.erase(it);
      lookup.load_ = nullptr;
      lookup.give({.value = stale->value, .stale = true});
      continue;
    }
    lookup.wake_at(lookup.deadline_);
    // It sends nothing for now, so nothing else would wake those stalled behind it.
    if (!lookup.stream()->stalled.empty()) stalled.push_back(lookup.stream());
    ++it;
  }
  queue_.last_waiting = queue_.last_awaiting = queue_.last_served;
  queue_.awaited_turn = turn;
  if (lookups.empty()) carry_on(now);
  for (Stream* stream : stalled) context_.wake_stalled(*stream, now);
}

Lookup* Load::take_first(uint64_t last) {
  if (queue_.lookups.empty() || first().place_ > last) return nullptr;
  Lookup* lookup = &first();
  queue_.lookups.erase(queue_.lookups.begin());
  lookup->load_ = nullptr;
  return lookup;
}

void Load::carry_on(Time now) {
  if (!queue_.lookups.empty()) return ask(CacheVerb::kRead, now);
  if (std::exchange(may_have_turn_, false)) {
    context_.start<CacheCommand>(
        context_.new_serial(), now, Caller{},
        store::CacheOp{.verb = CacheVerb::kYield, .key = key_, .id = turn_id_});
  }
  wake_at(Time::max());
  queue_.askers = {};
  if (own_turn_) return;
  context_.loads.erase(key_);
  end();
}

}  // namespace lockbroker::core
