#include "server/redis/pool.h"

#include <spdlog/spdlog.h>

#include <algorithm>
#include <limits>
#include <utility>

namespace lockbroker::redis {
namespace {

// How long a connection above max-idle stays, unless time-between-eviction-runs says.
constexpr Millis kLinger{1'000};

// One to work on, and one that can make way for a new one.
constexpr size_t kKeptForRedials = 2;

size_t limit(int setting) {
  return setting < 0 ? std::numeric_limits<size_t>::max() : static_cast<size_t>(setting);
}

}  // namespace

Pool::Pool(Loop& loop, Endpoint endpoint, const config::Pool& settings)
    : loop_(loop),
      endpoint_(std::move(endpoint)),
      settings_(settings),
      max_links_(std::max<size_t>(limit(settings.max_active), 2) - 1),
      max_idle_(limit(settings.max_idle)),
      backoff_(endpoint_.poll_period),
      alarm_(loop, [this] { serve(); }) {}

void Pool::send(Lane lane, Request request, Done done) {
  Queue& queue = queues_[static_cast<size_t>(lane)];
  const bool overtakes = !redials_.empty() || (jobs_ > 0 && (crowded_ || !queue.jobs.empty()));
  if (Link* link = link_for(queue); link != nullptr && !overtakes && suits(*link, request)) {
    return launch(queue, *link, std::move(request), std::move(done));
  }
  queue.jobs.push_back({std::move(request), std::move(done), give_up_time()});
  ++jobs_;
  serve_soon();
}

Time Pool::give_up_time() const {
  return settings_.max_wait ? Clock::now() + *settings_.max_wait : Time::max();
}

std::string Pool::waited_in_vain() const {
  return fmt::format("{}: no connection came free within the pool's max-wait of {} ms",
                     endpoint_.name(), settings_.max_wait->count());
}

void Pool::redial(Done done) {
  redials_.push_back({{}, std::move(done), give_up_time()});
  serve_soon();
}

void Pool::warm() {
  min_links_ = std::min({static_cast<size_t>(settings_.min_idle), max_idle_, max_links_});
  serve_soon();
}

void Pool::reconnect() { drop_all(endpoint_.name() + ": closed in order to reconnect"); }

void Pool::retire() {
  retired_ = true;
  min_links_ = max_idle_ = 0;
  const std::string why = endpoint_.name() + ": it is no longer a master";
  if (!idle_.empty() || !links_.empty())
    bid_farewell(idle_.empty() ? links_.front() : *idle_.back());
  drop_all(why);
  for (Queue& queue : queues_) {
    while (!queue.jobs.empty()) fail_first(queue, why);
  }
}

void Pool::discard() {
  idle_.clear();
  links_.clear();
  queues_ = {};
  answers_.clear();
  redials_.clear();
}

std::string Pool::trouble() const { return open_links() == 0 ? connect_failure_ : ""; }

PoolUse Pool::use() const {
  const size_t open = open_links();
  return {.open = static_cast<int>(open), .busy = static_cast<int>(open - idle_.size())};
}

Pool::Link* Pool::link_for(const Queue& queue) const {
  if (queue.link != nullptr) return queue.link;
  return idle_.empty() ? nullptr : idle_.back();
}

bool Pool::suits(const Link& link, const Request& request) {
  return request.commands > 0 &&
         (request.run_id.empty() || request.run_id == link.connection->handshake().run_id());
}

void Pool::launch(Queue& queue, Link& link, Request request, Done done) {
  if (queue.link == nullptr) {
    idle_.pop_back();
    queue.link = &link;
    link.user = &queue;
  }
  link.connection->ask(std::move(request.wire), request.commands);
  link.flights.push_back({request.commands, std::move(done), {.sent = true}});
  link.flights.back().response.replies.reserve(request.commands);
}

void Pool::serve_soon() {
  if (std::exchange(serving_soon_, true)) return;
  post(loop_, [self = shared_from_this()] {
    self->serving_soon_ = false;
    self->serve();
  });
}

// All that is not the fast path: hands out, opens and closes connections, and reports failures.
void Pool::serve() {
  const auto keep = shared_from_this();
  const Time now = Clock::now();

  open_for_redials(now);

  // By priority, but in rounds, so that the first lanes cannot keep the last from ever going.
  std::vector<Queue*> wanting;
  for (const bool had_turn : {false, true}) {
    for (Queue& queue : queues_) {
      if (queue.had_turn == had_turn && queue.link == nullptr && !queue.jobs.empty()) {
        wanting.push_back(&queue);
      }
    }
  }
  for (Queue* queue : wanting) {
    if (idle_.empty()) break;
    if (queue->had_turn) {
      for (Queue& other : queues_) other.had_turn = false;
    }
    launch_jobs(*queue);
    queue->had_turn = true;
  }
  std::erase_if(wanting,
                [](Queue* queue) { return queue->link != nullptr || queue->jobs.empty(); });
  find_links(wanting, now);

  if (!crowded_ && redials_.empty()) {
    for (Queue& queue : queues_) {
      queue.had_turn = false;
      launch_jobs(queue);
    }
  }
  while (links_.size() < min_links_ && may_open(now)) open();
  if (now < backoff_.retry_at() && (jobs_ > 0 || links_.size() < min_links_)) {
    alarm_.ring_by(backoff_.retry_at());
  }
  close_surplus(now);
  self_ = retired_ && !links_.empty() ? keep : nullptr;

  for (const Flight& flight : std::exchange(answers_, {})) flight.done(flight.response);
}

void Pool::launch_jobs(Queue& queue) {
  while (!queue.jobs.empty()) {
    Link* const link = link_for(queue);
    if (link == nullptr) return;
    Job& job = queue.jobs.front();
    if (suits(*link, job.request)) {
      launch(queue, *link, std::move(job.request), std::move(job.done));
      queue.jobs.pop_front();
      --jobs_;
    } else if (queue.link != nullptr) {
      return;  // its answer must follow those of the flights
    } else if (job.request.commands == 0) {
      fail_first(queue, "");
    } else {
      // Behind a proxy, it may be the connection's idea of its server that is out of date.
      const std::string why = endpoint_.name() + ": it has restarted, or is another server";
      fail_first(queue, why);
      drop(*link, why);
      serve_soon();
    }
  }
}

// Each of these lanes gets a connection that is being opened, or waits its turn, or fails.
void Pool::find_links(const std::vector<Queue*>& wanting, Time now) {
  crowded_ = false;
  size_t opening = links_.size() - open_links();
  for (Queue* queue : wanting) {
    if (opening > 0) {
      --opening;
    } else if (may_open(now)) {
      open();
    } else if (links_.empty()) {
      while (!queue->jobs.empty()) fail_first(*queue, connect_failure_);
    } else if (open_links() > 0) {
      while (!queue->jobs.empty() && queue->jobs.front().give_up_at <= now) {
        fail_first(*queue, waited_in_vain());
      }
      if (queue->jobs.empty()) continue;
      crowded_ = true;
      alarm_.ring_by(queue->jobs.front().give_up_at);
    }
  }
}

void Pool::fail_first(Queue& queue, std::string why) {
  answers_.push_back({0, std::move(queue.jobs.front().done), {.failure = std::move(why)}});
  queue.jobs.pop_front();
  --jobs_;
}

void Pool::close_surplus(Time now) {
  while (idle_.size() > max_idle_) {
    const Time due =
        idle_.front()->idle_since + settings_.time_between_eviction_runs.value_or(kLinger);
    if (now < due && !retired_) return alarm_.ring_by(due);
    drop(*idle_.front(), "");
  }
}

bool Pool::may_open(Time now) const {
  if (links_.size() >= max_links_) return false;
  // A server that is failing gets one attempt at a time.
  return !backoff_.failing() || (now >= backoff_.retry_at() && links_.size() == open_links());
}

size_t Pool::open_links() const {
  return static_cast<size_t>(std::ranges::count_if(links_, &Link::open));
}

// At max-active, an idle connection makes way. If none is idle, lanes pause until one is.
void Pool::open_for_redials(Time now) {
  if (redials_.empty()) return;
  // The last attempt may have failed for want of a descriptor, or at Redis's maxclients.
  const bool needs_room = links_.size() >= max_links_ || (backoff_.failing() && open_links() > 1);
  if (needs_room && !idle_.empty()) drop(*idle_.front(), "");
  if (links_.size() < max_links_) {
    open().redials = std::exchange(redials_, {});
  } else if (now < redials_.front().give_up_at) {
    alarm_.ring_by(redials_.front().give_up_at);
  } else {
    for (Job& job : std::exchange(redials_, {})) {
      answers_.push_back({0, std::move(job.done), {.failure = waited_in_vain()}});
    }
  }
}

void Pool::bid_farewell(Link& link) {
  if (!link.open || farewell_.commands == 0) return;
  Request farewell = std::exchange(farewell_, {});
  link.connection->ask(std::move(farewell.wire), farewell.commands);
}

Pool::Link& Pool::open() {
  Link& link = links_.emplace_back();
  link.dialled_at = Clock::now();
  link.connection.emplace(
      loop_, endpoint_,
      Connection::Events{
          .opened = [this, &link] { on_opened(link); },
          .reply = [this, &link](OwnedReply reply) { on_reply(link, std::move(reply)); },
          .failed = [this, &link](const std::string& why) { on_failed(link, why); }});
  return link;
}

void Pool::on_opened(Link& link) {
  if (backoff_.failing()) spdlog::info("{}: connected", endpoint_.name());
  backoff_.succeed();
  connect_failure_.clear();

  // Connections to an earlier process are dead, whether or not they have heard of it.
  const std::string& run_id = link.connection->handshake().run_id();
  for (auto next = links_.begin(); next != links_.end();) {
    Link& other = *next++;
    if (other.open && other.connection->handshake().run_id() != run_id) {
      bid_farewell(other);
      drop(other, endpoint_.name() + ": it has restarted, or is another server");
    }
  }
  link.open = true;
  link.idle_since = Clock::now();
  idle_.push_back(&link);
  dialled_at_ = open_links() > 1 ? std::max(dialled_at_, link.dialled_at) : link.dialled_at;
  const bool spare =
      !link.redials.empty() && jobs_ == 0 && open_links() > std::max(min_links_, kKeptForRedials);
  for (Job& job : std::exchange(link.redials, {})) answers_.push_back({0, std::move(job.done)});
  if (spare) drop(link, "");
  serve();
}

void Pool::on_reply(Link& link, OwnedReply reply) {
  if (link.flights.empty()) return on_failed(link, endpoint_.name() + ": it spoke unasked");
  Flight& first = link.flights.front();
  first.response.replies.push_back(std::move(reply));
  if (first.response.replies.size() < first.commands) return;

  const Flight flight = std::move(first);
  link.flights.pop_front();
  if (link.flights.empty()) {
    link.connection->settle();
    std::exchange(link.user, nullptr)->link = nullptr;
    link.idle_since = Clock::now();
    idle_.push_back(&link);
  }
  const auto keep = shared_from_this();
  flight.done(flight.response);
  if (jobs_ > 0 || !redials_.empty() || idle_.size() > max_idle_) serve();
}

void Pool::on_failed(Link& link, const std::string& why) {
  if (!link.open) {
    if (!backoff_.failing()) spdlog::warn("{}; trying again", why);
    connect_failure_ = why;
    backoff_.fail(Clock::now());
  }
  // What killed a busy connection has likely killed the idle ones, and each would cost a timeout.
  if (link.user != nullptr) {
    while (!idle_.empty()) drop(*idle_.back(), why);
  }
  drop(link, why);
  serve();
}

void Pool::drop(Link& link, const std::string& why) {
  for (Flight& flight : link.flights) {
    answers_.push_back({0, std::move(flight.done), {.failure = why, .sent = true}});
  }
  for (Job& job : link.redials) answers_.push_back({0, std::move(job.done), {.failure = why}});
  if (link.user != nullptr) link.user->link = nullptr;
  std::erase(idle_, &link);
  links_.remove_if([&link](const Link& other) { return &other == &link; });
}

void Pool::drop_all(const std::string& why) {
  while (!links_.empty()) drop(links_.front(), why);
  serve_soon();
}

}  // namespace lockbroker::redis
