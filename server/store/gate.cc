#include "server/store/gate.h"

#include <spdlog/spdlog.h>

#include <charconv>

#include "server/base/loop.h"
#include "server/store/quiet_period.h"
#include "server/store/scripts.h"

namespace lockbroker::store {
namespace {

using redis::info_field;

int64_t info_number(std::string_view info, std::string_view field) {
  const std::string_view text = info_field(info, field);
  int64_t number = 0;
  std::from_chars(text.data(), text.data() + text.size(), number);
  return number;
}

bool never_promoted(std::string_view info) {
  return info_field(info, "master_replid2").find_first_not_of('0') == std::string_view::npos;
}

}  // namespace

std::string describe(const QuietPeriod& quiet, Time now) {
  return fmt::format(
      "quiet period: {}, and may have forgotten locks that are still held; granting resumes in "
      "{:.1f}s",
      quiet.cause, std::chrono::duration<double>(quiet.until - now).count());
}

bool Identity::continues_in(std::string_view info) const {
  return info_field(info, "role") == "master" &&
         (info_field(info, "master_replid") == replid || never_promoted(info));
}

struct Gate::Check {
  Time sent;
  Time record_sent;
  Identity identity;
  std::string record_key;
  bool same_master;
  std::string_view cause;
};

Gate::Gate(GateContext& context, std::shared_ptr<redis::Node> node)
    : context_(context), node_(std::move(node)), timer_(context.loop.executor()) {}

void Gate::check() {
  if (checking_) {
    check_again_ = true;
    return;
  }
  checking_ = true;
  redis::Request request;
  request.add({"INFO"});
  node_->send(redis::Lane::kControl, std::move(request),
              [self = shared_from_this(), sent = Clock::now()](const redis::Response& response) {
                self->read_info(response, sent);
              });
}

void Gate::doubt() {
  if (retired_ || doubted_) return;
  doubted_ = true;
  check();
}

void Gate::retire() {
  retired_ = true;
  check();
}

void Gate::note_clock(int64_t redis_now, Time sent) {
  clock_ = redis_now;
  clock_read_ = sent;
}

int64_t Gate::redis_time(Time time) const {
  return clock_ + std::chrono::ceil<Millis>(time - clock_read_).count();
}

std::string Gate::record_key() const {
  if (!context_.deployment.is_cluster()) return Layout::record_key("", "");
  for (redis::Slot slot = 0; slot < redis::kSlots; ++slot) {
    if (context_.deployment.topology().master_of(slot) == node_.get()) {
      return Layout::record_key(redis::tag_of(slot), node_->cluster_id());
    }
  }
  return record_key_;
}

void Gate::read_info(const redis::Response& response, Time sent) {
  if (!response.failure.empty()) return fail(failure(Outcome::kUnavailable, response.failure));
  if (response[0].is_error())
    return fail(failure_of(response[0].text(), context_.deployment, *node_));
  const std::string_view info = response[0].text();
  const auto refuse = [&](Outcome outcome, std::string_view why) {
    fail(failure(outcome, fmt::format("Redis at {} {}", node_->address(), why)));
  };
  Identity identity{std::string(info_field(info, "run_id")),
                    std::string(info_field(info, "master_replid"))};
  if (retired_) {
    if (identity.run_id == identity_.run_id) checked_at_ = sent;
    return end_check(false);
  }
  if (identity.run_id.empty()) {
    return refuse(Outcome::kImpossible, "has no run_id in INFO, so a restart would go unnoticed");
  }
  if (info_field(info, "cluster_enabled") == "1" && !context_.deployment.is_cluster()) {
    return refuse(Outcome::kImpossible, "is a Cluster node; set spring.data.redis.cluster.nodes");
  }
  if (info_field(info, "role") != "master") {
    // The address may name another server by now.
    node_->reconnect();
    context_.deployment.topology().refresh();
    return refuse(Outcome::kUnavailable, "is not a master");
  }
  note_eviction(info);
  has_shard_channels_ = context_.deployment.is_cluster() && info_number(info, "redis_version") >= 7;
  channels_ = info_number(info, has_shard_channels_ ? "pubsubshard_channels" : "pubsub_channels");

  Check check{sent, Clock::now(), std::move(identity), record_key(), false, {}};
  check.same_master = check.identity.run_id == identity_.run_id && identity_.continues_in(info);
  doubted_ = doubted_ || !check.same_master;
  const Millis lease = context_.timing.lease;
  const bool remembers = !identity_.run_id.empty() || context_.knew_a_master;
  Millis if_other = lease;
  Millis if_missing = lease;
  if (check.same_master) {
    check.cause = "Redis was flushed";
    // Resharding has moved the record's slot, and lost nothing.
    if (check.record_key != record_key_) {
      if_missing = if_other = Millis(quiet_.opens_at - redis_time(sent));
    }
  } else if (remembers || !never_promoted(info)) {
    check.cause = "Redis restarted or failed over";
  } else {
    check.cause = "Redis has just started";
    // The uptime is in whole seconds.
    const std::chrono::seconds uptime(info_number(info, "uptime_in_seconds") - 1);
    if_missing = context_.trust_first_master ? Millis(0) : lease - uptime;
  }

  // A broker that is cut off from the Sentinels must not keep putting back an old epoch.
  const bool stale = check.same_master && node_->named_at() < sent - lease;
  const std::string_view epoch = stale ? std::string_view() : node_->epoch();
  const std::string counter = Layout::counter_key("");
  const std::array numbers{std::to_string(quiet_period(if_missing).count()),
                           std::to_string(quiet_period(if_other).count()),
                           std::to_string(context_.highest_fence)};
  std::vector<std::string_view> words{"EVAL", kMasterScript.source, "1", check.record_key};
  if (!context_.deployment.is_cluster()) {
    words[2] = "2";
    words.emplace_back(counter);
  }
  words.insert(words.end(),
               {check.identity.run_id, check.identity.replid, never_promoted(info) ? "1" : "0",
                numbers[0], numbers[1], numbers[2], epoch});
  redis::Request request{.run_id = check.identity.run_id};
  request.add(words);
  node_->send(redis::Lane::kControl, std::move(request),
              [self = shared_from_this(), check](const redis::Response& record) {
                self->read_record(record, check);
              });
}

void Gate::read_record(const redis::Response& response, const Check& check) {
  if (!response.failure.empty()) return fail(failure(Outcome::kUnavailable, response.failure));
  const redis::Reply reply = response[0];
  const Time now = Clock::now();
  QuietPeriod quiet{.cause = check.cause};
  if (!reply.is_error()) {
    if (reply[0].integer() != kLayoutVersion) {
      return fail(failure(Outcome::kImpossible,
                          fmt::format("Redis at {} holds layout {}, newer than this broker's {}; "
                                      "upgrade this broker",
                                      node_->address(), reply[0].integer(), kLayoutVersion)));
    }
    note_clock(reply[1].integer(), check.record_sent);
    quiet.opens_at = reply[2].integer();
    if (quiet.opens_at > clock_) quiet.until = now + Millis(quiet.opens_at - clock_);
    context_.highest_fence = std::max(context_.highest_fence, reply[3].integer());
    record_key_ = check.record_key;
  } else if (const Fault fault = fault_of(reply.text());
             check.same_master && (fault == Fault::kAsk || fault == Fault::kMoved)) {
    // The record's slot is moving, and INFO alone has shown that nothing was lost.
    context_.deployment.topology().follow(reply.text());
    record_key_.clear();
  } else {
    context_.deployment.topology().refresh();
    Result failed = failure_of(reply.text(), context_.deployment, *node_);
    if (failed.outcome != Outcome::kImpossible) failed.outcome = Outcome::kUnavailable;
    return fail(std::move(failed));
  }

  if (fault_.outcome != Outcome::kDone || !check.same_master) {
    spdlog::info("using Redis at {}", node_->address());
  }
  // A record that was written again for a moved slot differs by the trip to Redis.
  const bool closes =
      quiet.until > now &&
      (!check.same_master || quiet.opens_at > quiet_.opens_at + context_.timing.lease.count() / 20);
  if (closes) {
    quiet_ = quiet;
    reopening_logged_ = false;
    ++context_.stats.quiet_periods;
    spdlog::warn("{} ({})", describe(quiet, now), node_->address());
  } else if (quiet.until > now && quiet.opens_at > quiet_.opens_at) {
    quiet_.until = quiet.until;
    quiet_.opens_at = quiet.opens_at;
  } else if (!reopening_logged_ && now >= quiet_.until) {
    reopening_logged_ = true;
    spdlog::info("the quiet period on {} is over", node_->address());
  }
  identity_ = check.identity;
  context_.knew_a_master = !context_.deployment.is_cluster();
  checked_at_ = check.sent;
  fault_ = {};
  end_check(closes);
}

void Gate::note_eviction(std::string_view info) {
  const std::string_view policy = info_field(info, "maxmemory_policy");
  if (context_.allow_eviction || info_number(info, "maxmemory") == 0 || policy == "noeviction") {
    eviction_.clear();
  } else if (eviction_.empty()) {
    eviction_ = fmt::format(
        "Redis at {} evicts keys (maxmemory-policy {}), which would drop held locks silently; set "
        "maxmemory-policy to noeviction, or accept double grants with lockbroker.allow-eviction: "
        "true",
        node_->address(), policy);
    spdlog::error("refusing locks: {}", eviction_);
  }
}

void Gate::fail(Result fault) {
  if (!retired_ && fault.detail != fault_.detail) spdlog::warn("not granting: {}", fault.detail);
  ++context_.stats.redis_errors;
  fault_ = std::move(fault);
  fault_.may_have_run = false;
  end_check(false);
}

void Gate::end_check(bool closed) {
  checking_ = false;
  const bool again = std::exchange(check_again_, false);
  const bool healthy = fault_.outcome == Outcome::kDone;
  // What raised the doubt may have happened after this check was sent.
  doubted_ = doubted_ && again && healthy;
  context_.checked(closed);
  if (again) return check();
  if (retired_) return;
  timer_.expires_after(healthy ? context_.timing.check_period() : context_.timing.retry_period());
  timer_.async_wait([self = shared_from_this()](asio::error_code cancelled) {
    if (!cancelled && !self->checking_) self->check();
  });
}

}  // namespace lockbroker::store
