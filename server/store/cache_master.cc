#include "server/store/cache_master.h"

#include <fmt/format.h>
#include <spdlog/spdlog.h>

#include "server/store/failure.h"

namespace lockbroker::store {
namespace {

constexpr size_t kKeysPerRound = 1024;

}  // namespace

CacheMaster::CacheMaster(Context& context, std::shared_ptr<redis::Node> node)
    : context_(context), node_(std::move(node)), alarm_(context.loop, [this] { on_alarm(); }) {}

std::string_view CacheMaster::obstacle(CacheVerb verb) const {
  if (identified_) {
    const bool overdue = Clock::now() >= owes_since_ + context_.deployment.timing().timeout;
    return overdue ? "recent invalidations are still being repeated on a new Redis master" : "";
  }
  // A caller who can load the value, or has done so, need not wait for a Redis that is silent.
  const bool gives_up = silent_ && (serves_values(verb) || verb == CacheVerb::kFill);
  return gives_up || !identifying_ ? std::string_view(failure_) : "";
}

void CacheMaster::note_failure(const std::string& why, Time sent) {
  failure_ = why;
  silent_ = silent_ || Clock::now() - sent >= context_.deployment.timing().timeout / 2;
  doubt();
}

void CacheMaster::doubt() {
  identified_ = false;
  // Other brokers are reading from it, so what is owed cannot wait for this one's next caller.
  const bool urgent = silent_ || !owes_nothing() || !context_.recent.at(Clock::now()).empty();
  if (urgent) alarm_.ring_by(Clock::now() + context_.deployment.timing().retry_period() / 4);
}

void CacheMaster::identify() {
  if (identified_ || std::exchange(identifying_, true)) return;
  redis::Request request;
  request.add({"INFO", "server"});
  node_->send(redis::Lane::kValues, std::move(request),
              [weak = weak_from_this(), sent = Clock::now()](const redis::Response& response) {
                if (const auto self = weak.lock()) self->read_identity(response, sent);
              });
}

void CacheMaster::read_identity(const redis::Response& response, Time sent) {
  identifying_ = false;
  if (!response.failure.empty()) {
    context_.recent.note_outage(Clock::now());
    note_failure(response.failure, sent);
  } else if (response[0].is_error()) {
    note_failure(failure_of(response[0].text(), context_.deployment, *node_).detail, sent);
  } else {
    identified_ = true;
    silent_ = false;
    const std::string_view run_id = redis::info_field(response[0].text(), "run_id");
    if (std::exchange(run_id_, run_id) != run_id) list_debts(Clock::now());
    repeat();
  }
  context_.changed();
}

void CacheMaster::list_debts(Time now) {
  ++servers_;
  const Deployment& deployment = context_.deployment;
  for (const RecentInvalidations::Entry& entry : context_.recent.at(now)) {
    if (entry.is_prefix) {
      owed_prefixes_.insert(entry.key);
    } else if (deployment.topology().master_of(deployment.slot_of(entry.key)) == node_.get()) {
      owed_keys_.insert(entry.key);
    }
  }
  if (owes_nothing()) return;
  owes_since_ = now;
  spdlog::info("Redis at {} is a new master: repeating the invalidation of {} keys and {} prefixes",
               node_->address(), owed_keys_.size(), owed_prefixes_.size());
}

void CacheMaster::repeat() {
  if (owes_nothing()) return;
  const Time overdue = owes_since_ + context_.deployment.timing().timeout;
  if (Clock::now() < overdue) alarm_.ring_by(overdue);
  if (!identified_ || std::exchange(repeating_, true)) return;

  const bool of_keys = !owed_keys_.empty();
  const std::set<std::string>& owed = of_keys ? owed_keys_ : owed_prefixes_;
  const size_t count = of_keys ? std::min(owed.size(), kKeysPerRound) : 1;
  const auto done = [weak = weak_from_this(), server = servers_, of_keys, count](auto& result) {
    const auto self = weak.lock();
    if (!self) return;
    self->repeating_ = false;
    if (is_fault(result.outcome) || self->servers_ != server) {
      return self->alarm_.ring_by(result.now + self->context_.deployment.timing().retry_period());
    }
    if (result.outcome != Outcome::kDone) {
      spdlog::warn("recent invalidations could not be repeated: {}", result.detail);
    }
    std::set<std::string>& paid = of_keys ? self->owed_keys_ : self->owed_prefixes_;
    paid.erase(paid.begin(), std::next(paid.begin(), static_cast<ptrdiff_t>(count)));
    self->owes_nothing() ? self->context_.changed() : self->repeat();
  };
  if (!of_keys)
    return drop_prefix(context_.submit, context_.deployment, {node_}, *owed.begin(), done);
  drop_keys(context_.submit, {owed.begin(), std::next(owed.begin(), static_cast<ptrdiff_t>(count))},
            done);
}

void CacheMaster::on_alarm() {
  identify();
  repeat();
  context_.changed();
}

}  // namespace lockbroker::store
