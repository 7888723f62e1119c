#include "server/core/inspection.h"

#include <spdlog/spdlog.h>

#include <algorithm>

#include "server/core/context.h"
#include "server/store/ids.h"

namespace lockbroker::core {

using store::Outcome;

void Look::orphan(Ending /*ending*/, Time /*now*/) {
  leave_stream();
  end();
}

std::string Look::name_of(const Key& key) const {
  return std::string(key.text().substr(context_.settings.key_prefix.size()));
}

void Look::finish(Event::Body last) {
  answer(std::move(last));
  end();
}

Inspection::Inspection(Context& context, store::Serial serial, Caller caller, Key key,
                       bool holders_only)
    : Look(context, serial, caller),
      key_(std::move(key)),
      most_waiters_(holders_only ? 0 : store::kMostListed) {}

void Inspection::step(Time now) {
  started_ = std::min(started_, now);
  context_.locks.submit(
      {.most_waiters = most_waiters_,
       .key = key_,
       .done = reply_to([this](const store::Result& result) { on_result(result); })});
}

void Inspection::on_result(const store::Result& result) {
  // A lender soon leaves a lock that is idle, or that one caller holds for long.
  if (result.lent && await_lender(started_, result.now)) return;
  if (result.outcome == Outcome::kDone) return finish(State{name_of(key_), result.view});
  if (result.outcome != Outcome::kInterrupted ||
      result.now > started_ + context_.timing.patience()) {
    return finish(failed(result));
  }
  wake_at(next_multiple(result.now, context_.timing.retry_period()));
}

Listing::Listing(Context& context, store::Serial serial, Caller caller, std::string prefix,
                 Millis min_age)
    : Look(context, serial, caller), prefix_(std::move(prefix)), min_age_(min_age) {}

void Listing::step(Time /*now*/) {
  if (MemoryBudget* memory = stream()->memory; memory != nullptr && memory->is_full()) {
    return finish(out_of_memory(*memory));
  }
  if (awaits_redis() || stall(0)) return;
  if (last_page_) return finish(Done{});
  if (!context_.begin_page(*this)) return;
  const auto parts = std::make_shared<size_t>();
  const auto done = reply_to(
      [this, parts](store::ScanPage page, Time now) { on_page(std::move(page), parts, now); });
  context_.locks.scan(prefix_, cursor_, context_.part_of_page(parts, done));
}

void Listing::on_page(store::ScanPage page, const std::shared_ptr<size_t>& parts, Time now) {
  if (!page.failure.empty()) return finish(Failed{Refusal::kUnavailable, std::move(page.failure)});
  cursor_ = std::move(page.next);
  last_page_ = page.last;
  for (const std::string& key : page.keys) {
    const auto done = reply_to([this, key](const store::Result& result) { on_state(key, result); });
    context_.locks.submit(
        {.background = true, .key = key, .done = context_.part_of_page(parts, done)});
  }
  step(now);
}

void Listing::on_state(const Key& key, const store::Result& result) {
  // A key that is damaged, or of a newer layout, does not hide the rest.
  if (result.outcome != Outcome::kDone && result.outcome != Outcome::kImpossible) {
    return finish(failed(result));
  }
  if (const auto& view = result.view) {
    const auto old_enough = [&](const store::Listed& holder) { return holder.age >= min_age_; };
    const bool wanted = std::ranges::any_of(view->holders, old_enough) ||
                        (min_age_ == Millis(0) && !view->waiters.empty());
    if (wanted && seen_.insert(store::derived_id(key.text())).second)
      tell(State{name_of(key), view});
  }
  step(result.now);
}

Eviction::Eviction(Context& context, store::Serial serial, Caller caller, Key key,
                   store::Fence fence, std::string reason)
    : Task(context, serial, caller),
      key_(std::move(key)),
      fence_(fence),
      reason_(std::move(reason)) {}

void Eviction::step(Time now) {
  started_ = std::min(started_, now);
  context_.locks.submit(
      {.verb = store::Verb::kEvict,
       .fence = fence_,
       .key = key_,
       .done = reply_to([this](const store::Result& result) { on_result(result); })});
}

void Eviction::on_result(const store::Result& result) {
  // The fence may be that of a loan that its lender has yet to settle.
  const bool evicted_none = result.view && result.view->holders.empty();
  if (result.lent && evicted_none && await_lender(started_, result.now)) return;
  // A second try at all holders could evict the successors of those that the first one did.
  if (result.outcome == Outcome::kInterrupted && (!result.may_have_run || fence_ != 0) &&
      result.now < started_ + context_.timing.patience()) {
    return wake_at(result.now + context_.timing.retry_period());
  }
  const bool done = result.outcome == Outcome::kDone;
  if (done) context_.observer.note_eviction(key_, *result.view, reason_, result.now);
  const LogFields fields(name_of(key_.text(), context_.settings.key_prefix), fence_, "forced");
  spdlog::warn(R"(force-release of "{}": {}; reason: "{}")", key_.text(),
               done ? fmt::format("evicted {}", result.view->holders.size()) : result.detail,
               reason_);
  done ? answer(State{.view = result.view}) : answer(failed(result));
  end();
}

}  // namespace lockbroker::core
