#include "server/core/broker.h"
#include "server/core/admission.h"

#include "server/core/fixed_lease.h"
#include "server/core/holder.h"
#include "server/core/inspection.h"
#include "server/core/release.h"
#include "server/core/sticky/borrower.h"
#include "server/core/waiter.h"
#include "server/core/watch.h"

namespace lockbroker::core {
namespace {

constexpr uint16_t kMostLateGrants = 3;

template <class... Cases>
struct Overloaded : Cases... {
  using Cases::operator()...;
};
template <class... Cases>
Overloaded(Cases...) -> Overloaded<Cases...>;

// Ending one task changes the map, and may hand another's command to a new task.
void for_each_task(Stream& stream, const std::function<void(Task&)>& visit) {
  // Waiters go first, so that none is granted what a holder of the same stream lets go.
  std::vector<std::pair<bool, int64_t>> ids;
  ids.reserve(stream.tasks.size());
  for (const auto& [id, task] : stream.tasks)
    ids.emplace_back(task->held_since() != Time::max(), id);
  std::ranges::sort(ids, {}, [](const auto& each) { return std::pair(each.first, ~each.second); });
  for (const auto& [holds, id] : ids) {
    if (const auto found = stream.tasks.find(id); found != stream.tasks.end())
      visit(*found->second);
  }
}

uint16_t generation_of(const Command& command) {
  if (const auto* acquire = std::get_if<Acquire>(&command)) return acquire->hold.generation;
  const auto* get = std::get_if<GetOrLoad>(&command);
  return get != nullptr ? get->generation : 0;
}

// Whether the client would go on for ever asking for grants that run out on their way to it.
bool is_futile(const Command& command, Time now) {
  if (generation_of(command) < kMostLateGrants) return false;
  const auto* acquire = std::get_if<Acquire>(&command);
  return now >= (acquire != nullptr ? acquire->deadline : std::get<GetOrLoad>(command).deadline);
}

bool uses_cache(const Command& command) {
  const auto* resume = std::get_if<Resume>(&command);
  const auto* free = std::get_if<Free>(&command);
  return std::holds_alternative<GetOrLoad>(command) || std::holds_alternative<Fill>(command) ||
         std::holds_alternative<CacheCall>(command) || (resume != nullptr && resume->is_load) ||
         (free != nullptr && free->token && free->token->kind == Token::Kind::kLoad);
}

}  // namespace

Broker::Broker(Environment environment) : context_(std::move(environment)) {
  const auto pass_on = [this](store::Notice notice, store::Serial serial, Time now) {
    if (Actor* actor = context_.find(serial)) actor->on_notice(notice, now);
  };
  context_.locks.set_events({
      .notice = pass_on,
      .closed =
          [this](Time now) {
            context_.for_each_actor([now](Actor& actor) { actor.on_closed(now); });
          },
      .missed = [this](Time now) { context_.lines.recheck_all(now); },
  });
  if (context_.cache != nullptr) listen_to_cache(context_);
}

void Broker::run(Caller caller, Command&& command, Time now) {
  context_.sweep();
  admit(caller, command);
  const auto found = caller.stream->tasks.find(caller.id);
  if (found != caller.stream->tasks.end() && address(*found->second, caller, command, now)) return;
  if (is_futile(command, now)) return refuse_futile(caller, std::move(command), now);
  if (auto refusal = refusal_of(command)) command = std::move(*refusal);
  start(caller, std::move(command), now);
}

bool Broker::address(Task& task, Caller caller, Command& command, Time now) {
  if (std::holds_alternative<Failed>(command)) return false;
  if (const auto* free = std::get_if<Free>(&command)) {
    task.release(free->parting, now);
    return true;
  }
  if (std::holds_alternative<Abandon>(command)) {
    task.abandon(now);
    return true;
  }
  auto* fill = std::get_if<Fill>(&command);
  if (fill != nullptr && fill_task(task, *fill, now)) return true;
  if (generation_of(command) > 0) {
    // The client read a grant too late to use it. The new command takes over what is left of it.
    task.orphan(Ending::kCut, now);
  } else if (!task.is_over()) {
    command = Failed{Refusal::kMalformed, "id is that of a command still pending or held"};
    return false;
  }
  const auto left = caller.stream->tasks.find(caller.id);
  if (left != caller.stream->tasks.end()) left->second->leave_stream();
  return false;
}

std::optional<Failed> Broker::refusal_of(const Command& command) const {
  const config::Limits& limits = context_.settings.limits;
  const size_t asking = context_.acquires - context_.lines.waiters() - context_.borrowers;
  if (std::holds_alternative<Acquire>(command) && context_.held_names + asking >= limits.holds) {
    return too_many("holds");
  }
  if (uses_cache(command) && context_.cache == nullptr) {
    return Failed{Refusal::kImpossible,
                  "with a Redlock, cached values need a server under spring.data.redis"};
  }
  if (std::holds_alternative<GetOrLoad>(command) && context_.lookups >= limits.waiters) {
    return too_many("waiters");
  }
  // Releases and the like pile up only while Redis is away.
  if (!std::holds_alternative<Abandon>(command) &&
      context_.actor_count() > 2 * (limits.holds + limits.waiters) + limits.streams) {
    return Failed{Refusal::kLimit, "this broker has too many commands under way"};
  }
  return std::nullopt;
}

void Broker::start(Caller caller, Command&& command, Time now) {
  const store::Serial serial = context_.new_serial();
  const auto answer = [&](Event::Body body) { context_.tell(caller, std::move(body), true); };
  std::visit(
      Overloaded{
          [&](Failed& failure) { answer(std::move(failure)); },
          [&](Acquire& acquire) {
            start_acquire(context_, serial, caller, std::move(acquire), now);
          },
          [&](Renew& renew) {
            context_.start<Renewal>(serial, now, caller, std::move(renew.token), renew.lease);
          },
          [&](Free& free) {
            if (free.token) return release_token(caller, std::move(free), now);
            free.parting.refusal ? answer(std::move(*free.parting.refusal))
                                 : answer(Released{false});
          },
          [&](Resume& resume) {
            resume.is_load
                ? resume_load(context_, caller, std::move(resume.hold), now)
                : context_.start<Holder>(serial, now, caller, std::move(resume.hold), now);
          },
          [](Abandon&) {},
          [&](GetOrLoad& get) { start_lookup(context_, caller, std::move(get), now); },
          [&](Fill& fill) { start_fill(context_, caller, std::move(fill), now); },
          [&](CacheCall& call) { start_cache_call(context_, caller, std::move(call), now); },
          [&](Inspect& inspect) {
            inspect.follows
                ? context_.start<Watcher>(serial, now, caller, std::move(inspect.key),
                                          inspect.holders_only)
                : context_.start<Inspection>(serial, now, caller, std::move(inspect.key),
                                             inspect.holders_only);
          },
          [&](List& list) {
            context_.start<Listing>(serial, now, caller, std::move(list.prefix), list.min_age);
          },
          [&](Evict& evict) {
            context_.start<Eviction>(serial, now, caller, std::move(evict.key), evict.fence,
                                     std::move(evict.reason));
          },
      },
      command);
}

void Broker::refuse_futile(Caller caller, Command&& command, Time now) {
  Failed refusal{Refusal::kUnavailable,
                 "the wait is over, and no grant reached the client in time"};
  auto* acquire = std::get_if<Acquire>(&command);
  if (acquire == nullptr) return context_.tell(caller, std::move(refusal), true);
  context_.start<Release>(
      context_.new_serial(), now, caller, std::move(acquire->hold),
      Release::Terms{.answer = std::make_unique<Event::Body>(std::move(refusal))});
}

void Broker::release_token(Caller caller, Free&& free, Time now) {
  Token& token = *free.token;
  if (token.kind == Token::Kind::kLoad) return release_load(context_, caller, token, now);
  Hold hold = Hold::from(std::move(token));
  if (free.parting.keep > Millis(0)) hold.valid_until = free.valid_until;
  FixedLease* known = FixedLease::find(context_, hold);
  context_.start<Release>(known != nullptr ? known->serial() : context_.new_serial(), now, caller,
                          known != nullptr ? known->take(now) : std::move(hold),
                          Release::Terms::asked_for(free.parting, free.repeated));
}

void Broker::close(Stream& stream, Ending ending, Time now) {
  for_each_task(stream, [&](Task& task) { task.orphan(ending, now); });
}

void Broker::forget(Stream& stream) {
  for (const auto& [id, task] : std::exchange(stream.tasks, {})) task->leave_stream();
}

void Broker::hear(Stream& stream, Time horizon, Time now) {
  stream.horizon = horizon;
  if (stream.held_back.empty()) return;
  for (const store::Serial serial : std::exchange(stream.held_back, {})) {
    if (Actor* actor = context_.find(serial)) actor->step(now);
  }
}

void Broker::shut_down(Stream& stream, Time now) {
  if (stream.resumable) return close(stream, Ending::kCut, now);
  for_each_task(stream, [now](Task& task) { task.shut_down(now); });
}

bool Broker::is_in_use() const { return context_.holds + context_.acquires + context_.lookups > 0; }

int64_t Broker::waiters() const {
  return static_cast<int64_t>(context_.lines.waiters() - context_.lines.desks() +
                              context_.borrowers + context_.lookups);
}

Duration Broker::oldest_hold(Time now) const {
  Time oldest = now;
  context_.for_each_actor(
      [&](const Actor& actor) { oldest = std::min(oldest, actor.held_since()); });
  return now - oldest;
}

}  // namespace lockbroker::core
