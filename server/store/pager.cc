#include "server/store/pager.h"

#include <algorithm>

namespace lockbroker::store {
namespace {

// A whole view must fit in one gRPC message of 4 MiB, however many an eviction has gone through.
constexpr size_t kMostBytes = 3'700'000;
constexpr size_t kBytesBesideTexts = 48;
constexpr Millis kPromptTrip{10};
constexpr Millis kLongestPause{1000};

// Redis serves its connections in turn, so hundreds of brokers that list without a pause would
// leave renewals a hundredth of its time. A slow page shows that Redis is busy.
Duration pause_after(Duration trip) {
  return std::clamp<Duration>(8 * (trip - kPromptTrip), Duration(0), kLongestPause);
}

}  // namespace

Pager::Pager(Loop& loop, std::function<void(Op&&)> send)
    : send_(std::move(send)), alarm_(loop, [this] { ask_paused(); }) {}

Pager::Subject Pager::subject_of(const Op& op) {
  return {std::string(op.key.text()), op.most_waiters};
}

void Pager::submit(Op&& op) {
  auto done = std::exchange(op.done, nullptr);
  if (op.verb == Verb::kInspect) {
    if (const auto [found, first] = following_.try_emplace(subject_of(op)); !first) {
      if (!found->second) found->second = std::make_shared<Job>(Job{std::move(op)});
      return found->second->callers.push_back(std::move(done));
    }
  }
  ask(std::make_shared<Job>(Job{std::move(op), {std::move(done)}}));
}

void Pager::ask(const std::shared_ptr<Job>& job) {
  Op op = job->op;
  op.done = [this, job](const Result& page) { on_page(job, page); };
  send_(std::move(op));
}

void Pager::on_page(const std::shared_ptr<Job>& job, const Result& page) {
  const bool last = page.cursor.empty();
  if (last && !job->view) return finish(*job, page);
  Result whole = page;
  whole.sent = job->sent = std::min(job->sent, page.sent);
  whole.may_have_run = true;
  if (page.outcome != Outcome::kDone) return finish(*job, whole);
  merge(*job, *page.view);
  if (last) {
    std::ranges::stable_sort(job->view->holders, {}, &Listed::fence);
    whole.view = job->view;
    whole.may_have_run = false;
    return finish(*job, whole);
  }
  job->op.cursor = page.cursor;
  job->op.background = true;
  Duration pause = page.retry_in;
  if (job->op.verb == Verb::kInspect) pause = std::max(pause, pause_after(page.now - page.sent));
  if (pause == Duration(0)) return ask(job);
  alarm_.ring_by(paused_.emplace(page.now + pause, job)->first);
}

// A party that has moved between two pages may be on both.
void Pager::merge(Job& job, const LockView& page) {
  const bool first = !job.view;
  if (first) job.view = std::make_shared<LockView>();
  LockView& view = *job.view;
  // An eviction reports the lock as it found it.
  if (first || job.op.verb == Verb::kInspect) {
    view.holder_count = page.holder_count;
    view.waiter_count = page.waiter_count;
    view.capacity = page.capacity;
    view.foreign = page.foreign;
  }
  const auto add = [&job](const std::vector<Listed>& from, std::vector<Listed>& to) {
    for (const Listed& party : from) {
      if (to.size() == kMostListed || job.bytes > kMostBytes) return;
      if (!job.seen.insert(party.id).second) continue;
      job.bytes +=
          party.broker.size() + party.label.size() + party.owner.size() + kBytesBesideTexts;
      to.push_back(party);
    }
  };
  add(page.holders, view.holders);
  add(page.waiters, view.waiters);
}

void Pager::finish(Job& job, const Result& result) {
  if (job.op.verb == Verb::kInspect) {
    const auto found = following_.find(subject_of(job.op));
    const auto next = std::move(found->second);
    next ? ask(next) : following_.erase(found);
  }
  for (const auto& done : job.callers) done(result);
}

void Pager::ask_paused() {
  for (const Time now = Clock::now(); !paused_.empty() && paused_.begin()->first <= now;) {
    ask(paused_.extract(paused_.begin()).mapped());
  }
  if (!paused_.empty()) alarm_.ring_by(paused_.begin()->first);
}

}  // namespace lockbroker::store
