// A gate's check: from INFO, through the master's record, to what the broker then believes.

#include <absl/strings/escaping.h>
#include <spdlog/spdlog.h>

#include "server/store/gate.h"
#include "server/store/ids.h"

namespace lockbroker::store {
namespace {

using News = GateContext::News;

// For how long after a failover the master is checked often, in case it can be shown to be whole.
constexpr Millis kProofHurry{4000};

// For a record's `cause`.
std::string_view in_words(std::string_view cause) {
  if (cause == "new") return "Redis has just started, or is new to the brokers";
  if (cause == "flushed") return "Redis was flushed, or has evicted the brokers' record";
  if (cause == "returned") return "Redis is the master again after another was";
  if (cause == "went_back") return "Redis's data has gone back in time";
  if (cause == "clock") return "Redis's clock has stepped";
  if (cause == "evicts") return "Redis has been set to evict keys";
  if (cause == "evicted") return "Redis has evicted keys";
  return "Redis restarted or failed over";
}

int64_t age_ms(Time then, Time now) {
  constexpr Duration kAges = std::chrono::years(1);
  return std::chrono::ceil<Millis>(now - std::clamp(then, now - kAges, now)).count();
}

}  // namespace

struct Gate::Check {
  Time sent;
  Time record_sent;
  std::string info;
  std::string record_key;
  std::string suspicion;
  Time named_at;
  bool same_master = false;
};

void Gate::check() {
  if (checking_) {
    check_again_ = true;
    return;
  }
  checking_ = true;
  const Time now = Clock::now();
  const auto read = [self = shared_from_this(), now](const redis::StandingQuery::Answer& answer) {
    self->read_info(answer, now);
  };
  // A Cluster has many masters to check. The proof of a handover needs all of INFO.
  const bool is_routine = context_.deployment.is_cluster() && is_usable() && !proof_;
  is_routine ? info_.ask(node_, read) : info_.ask_in_full(*node_, read);
}

std::string Gate::record_key() const {
  if (!context_.deployment.is_cluster()) return Layout::record_key("", "");
  return Layout::record_key(redis::tag_of(slots_.lowest), node_->cluster_id());
}

void Gate::read_info(const redis::StandingQuery::Answer& answer, Time sent) {
  if (!answer.failure.empty())
    return fail(failure(Outcome::kUnavailable, std::string(answer.failure)));
  if (answer.is_error) return fail(failure_of(answer.text, context_.deployment, *node_));
  const MasterInfo info(answer.text);
  const bool same_process = info.run_id() == belief_->run_id;
  if (retired_) {
    if (same_process) checked_at_ = sent;
    return end_check(News::kNone);
  }
  const bool cluster = context_.deployment.is_cluster();
  if (info.text("cluster_enabled") == "1" && !cluster) {
    return refuse(Outcome::kImpossible, "is a Cluster node; set spring.data.redis.cluster.nodes");
  }
  if (!info.is_master()) {
    // The address may name another server by now.
    node_->reconnect();
    context_.deployment.topology().refresh();
    return refuse(Outcome::kUnavailable, "is not a master");
  }
  has_shard_channels_ = cluster && info.number("redis_version") >= 7;
  channels_ = info.number(has_shard_channels_ ? "pubsubshard_channels" : "pubsub_channels");
  if (!same_process) {
    clock_ = {};
    redialler_.forget();
  }

  const Check check{
      .sent = sent,
      .record_sent = Clock::now(),
      .info = std::string(answer.text),
      .record_key = record_key(),
      .suspicion = suspicion_,
      .named_at = named_at(),
      .same_master = same_process && (info.replid() == belief_->replid || info.never_promoted())};
  doubted_ = doubted_ || !check.same_master;
  send(record_call(check), node_, redis::Lane::kControl,
       [self = shared_from_this(), check](const redis::Response& record) {
         self->read_record(record, check);
       });
}

ScriptCall Gate::record_call(const Check& check) const {
  const MasterInfo info(check.info);
  const Time now = check.record_sent;
  const Millis lease = context_.timing().lease;
  ScriptCall call{kMasterScript, {check.record_key}, {}, std::string(info.run_id())};
  const auto say = [&call](std::string_view name, const auto& value, bool applies = true) {
    if (!applies) return;
    call.arguments.emplace_back(name);
    call.arguments.push_back(fmt::to_string(value));
  };

  // The script needs all that is remembered only to carry the record over to another key.
  const bool has_new_key = check.record_key != belief_->record_key;
  for (const auto& [field, value] : record_.fields()) {
    say("was." + field, value,
        has_new_key || field == "run_id" || field == "replid" || field == "era" || field == "beat");
  }
  say("run_id", info.run_id());
  say("replid", info.replid());
  say("never_promoted", 1, info.never_promoted());
  say("evicts", 1, info.may_evict());
  say("evicted", info.evicted_keys());
  // A broker that is cut off from the Sentinels must not keep putting back an old epoch.
  const bool stale_epoch = check.same_master && node_->named_at() < now - lease;
  say("epoch", node_->epoch(), !node_->epoch().empty() && !stale_epoch);
  say("lease", lease.count());
  const bool untouched = context_.options.trust_first_master && !record_.has("era");
  say("quiet", untouched ? 0 : quiet_period(context_.longest_lease).count());
  say("era", absl::WebSafeBase64Escape({random_id().data(), 6}));
  say("suspicion", check.suspicion, !check.suspicion.empty());
  say("has_long_holds", 1, context_.has_long_holds);
  say("restoring", 1, now < quiet_.until && context_.is_restoring(*node_));
  say("fence", context_.highest_fence);
  say("sighting_age", age_ms(sighted_at_, now));
  say("named_age", age_ms(check.named_at, now));
  if (proof_ && proof_->is_found()) say("proof", proof_->handover());

  if (context_.deployment.is_cluster()) {
    say("slots", slots_.digest);
    // Resharding loses nothing, but a record that is missing from its new key may be evicted too.
    const bool may_be_evicted = belief_->evicts_any_key && info.evicted_keys() != belief_->evicted;
    say("key_moved", 1, check.same_master && has_new_key && !may_be_evicted);
    if (!predecessor_key_.empty() && predecessor_key_ != check.record_key) {
      call.keys.push_back(predecessor_key_);
    }
  } else {
    call.keys.push_back(Layout::counter_key(""));
    say("least_counter", context_.counters[0], !info.may_evict_keys_without_ttl());
  }
  if (redialler_.applies()) {
    say("address", context_.deployment.topology().configured_address());
    say("wanted_age", std::chrono::ceil<Millis>(redialler_.wanted_age(now)).count());
    const bool dialled = clock_.is_known() && node_->reached_at() > now - lease;
    say("dialled_at", dialled ? clock_.earliest(node_->reached_at()) : 0);
  }
  return call;
}

void Gate::read_record(const redis::Response& response, const Check& check) {
  if (!response.failure.empty()) return fail(failure(Outcome::kUnavailable, response.failure));
  if (const redis::Reply reply = response[0]; reply.is_error()) {
    predecessor_key_.clear();
    if (check.same_master && check.suspicion.empty() && is_redirection(fault_of(reply.text())) &&
        (belief_->registers || MasterInfo(check.info).evicted_keys() == belief_->evicted)) {
      // The record's slot is moving, and INFO alone has shown that nothing was lost.
      context_.deployment.topology().follow(reply.text());
      auto belief = std::make_shared<Belief>(*belief_);
      belief->replid = MasterInfo(check.info).replid();
      belief_ = std::move(belief);
      checked_at_ = check.sent;
      fault_ = {};
      return end_check(News::kNone);
    }
    context_.deployment.topology().refresh();
    Result failed = failure_of(reply.text(), context_.deployment, *node_);
    if (failed.outcome != Outcome::kImpossible) failed.outcome = Outcome::kUnavailable;
    return fail(std::move(failed));
  }

  MasterRecord record(response[0]);
  if (record.number("layout") != kLayoutVersion) {
    return refuse(Outcome::kImpossible,
                  fmt::format("holds layout {}, newer than this broker's {}; upgrade this broker",
                              record.number("layout"), kLayoutVersion));
  }
  if (record.has("deposed")) {
    redialler_.forget();
    redialler_.dial();
    return refuse(Outcome::kUnavailable,
                  "has been replaced: another broker has found a new master at its address");
  }
  believe(std::move(record), check);
}

void Gate::believe(MasterRecord record, const Check& check) {
  const Time now = Clock::now();
  const MasterInfo info(check.info);
  if (fault_.outcome != Outcome::kDone || !check.same_master) {
    spdlog::info("using Redis at {}", node_->address());
  }
  if (record.has("registers") && !belief_->registers) {
    spdlog::info("Redis at {} may evict keys, so each lock is registered as well",
                 node_->address());
  }
  if (!belief_->run_id.empty() && info.run_id() != belief_->run_id) node_->resubscribe();
  if (suspicion_ == check.suspicion) suspicion_.clear();
  if (clock_.note(record.number("now"), check.record_sent, now)) suspicion_ = kClockStepped;
  const bool lease_is_news =
      record.has("known_lease") && Millis(record.number("known_lease")) < context_.timing().lease;
  if (!record_.has("era") || lease_is_news) {
    wary_until_ = now + Millis(record.number("wary_until") - record.number("now"));
  }

  // An older broker closes a master without beginning an era, and a late one lengthens its quiet
  // period, which tombstones must then outlast.
  const Millis longer(record.number("opens_at") - belief_->opens_at);
  const bool same_era = check.same_master && record.text("era") == belief_->era;
  const bool was_quiet = now < quiet_.until;
  const bool new_era = !same_era || longer > (was_quiet ? context_.timing().lease / 10 : Millis(0));
  const bool record_moved = check.same_master && check.record_key != belief_->record_key;
  if (record_moved) abandon_record();
  const std::string& address = context_.deployment.topology().configured_address();
  belief_ = std::make_shared<Belief>(Belief{.run_id = std::string(info.run_id()),
                                            .replid = std::string(info.replid()),
                                            .record_key = check.record_key,
                                            .era = std::string(record.text("era")),
                                            .dial_field = "via:" + address,
                                            .evicted = std::string(info.evicted_keys()),
                                            .opens_at = record.number("opens_at"),
                                            .beat = record.number("beat"),
                                            .registers = record.has("registers"),
                                            .evicts_any_key = info.may_evict_keys_without_ttl()});
  const bool was_full = record_.has("full");
  record_ = std::move(record);
  if (!was_full && record_.has("full")) spdlog::warn("not granting: {}", shortage());
  if (was_full && !record_.has("full"))
    spdlog::info("Redis at {} has memory again", node_->address());
  predecessor_key_.clear();
  checked_at_ = check.sent;
  sighted_at_ = std::min(check.sent, check.named_at);
  fault_ = {};
  context_.longest_lease = Millis(record_.number("longest"));
  context_.highest_fence = std::max(context_.highest_fence, record_.number("fence"));
  for (redis::Slot slot = 0; new_era && slot < context_.deployment.slots(); ++slot) {
    if (context_.deployment.topology().master_of(slot) == node_.get()) context_.counters[slot] = 0;
  }

  redis::Request farewell;
  if (redialler_.applies()) {
    const std::string quiet = std::to_string(quiet_period(context_.longest_lease).count());
    farewell = ScriptCall{kDeposeScript, {check.record_key}, {belief_->era, quiet}}.request(true);
    redialler_.note_shared(std::min(clock_.when(record_.number("reached_at")), now));
    if (record_.has("redial")) redialler_.take_turn();
  }
  node_->set_farewell(std::move(farewell));
  follow_quiet_period(new_era, now);
  if (new_era) proof_.reset();
  seek_proof(check, now);
  if (!suspicion_.empty()) doubted_ = check_again_ = true;
  if (new_era) return end_check(same_era && was_quiet ? News::kLongerQuiet : News::kNewEra);
  end_check(record_moved ? News::kSlotsMoved : News::kNone);
}

// Resharding has given the record another key. A broker that still uses the old one keeps it alive.
void Gate::abandon_record() const {
  const std::string& key = belief_->record_key;
  redis::Node* owner = context_.deployment.topology().master_of(redis::slot_of(key));
  if (owner == nullptr) return;
  redis::Request request;
  request.add({"PEXPIRE", key, std::to_string(6 * context_.longest_lease.count())});
  owner->send(redis::Lane::kScan, std::move(request), [](const redis::Response&) {});
}

void Gate::follow_quiet_period(bool new_era, Time now) {
  const Millis left(belief_->opens_at - record_.number("now"));
  if (left <= Millis(0)) {
    quiet_ = {};
  } else if (new_era || belief_->opens_at != quiet_.opens_at) {
    quiet_ = {now + left, belief_->opens_at, in_words(record_.text("cause"))};
  }
  const std::string_view cause = record_.text("cause");
  const bool other_master = cause == "new" || cause == "replaced" || cause == "returned";
  const Millis lost_ago(record_.number("now") - record_.number("lost_at"));
  // A later era does not make an earlier one's rival go away, but a proof does.
  if (now >= quiet_.until) {
    rival_until_ = Time::min();
  } else if (new_era && other_master) {
    rival_until_ = now - lost_ago + Timing::grant_window(context_.longest_lease);
  }
  if (new_era && now < quiet_.until) {
    reopening_logged_ = false;
    ++context_.stats.quiet_periods;
    spdlog::warn("{} ({})", quiet_.describe(now), node_->address());
  } else if (now >= quiet_.until && !std::exchange(reopening_logged_, true)) {
    spdlog::info("the quiet period on {} is over{}", node_->address(),
                 record_.has("proven") ? ": the old master shows that nothing was lost" : "");
  }
}

void Gate::seek_proof(const Check& check, Time now) {
  const std::string_view handover = record_.text("handover");
  if (handover.empty() || now >= quiet_.until) return proof_.reset();
  if (!proof_ || proof_->handover() != handover) {
    proof_ = std::make_shared<HandoverProof>(context_, handover, [this] { this->check(); });
  }
  proof_->seek(check.info);
}

void Gate::refuse(Outcome outcome, std::string_view why) {
  fail(failure(outcome, fmt::format("Redis at {} {}", node_->address(), why)));
}

void Gate::fail(Result fault) {
  if (!retired_ && fault.detail != fault_.detail) spdlog::warn("not granting: {}", fault.detail);
  ++context_.stats.redis_errors;
  fault_ = std::move(fault);
  fault_.may_have_run = false;
  end_check(News::kNone);
}

void Gate::end_check(News news) {
  checking_ = false;
  const bool again = std::exchange(check_again_, false);
  const bool healthy = fault_.outcome == Outcome::kDone;
  // What raised the doubt may have happened after this check was sent.
  doubted_ = doubted_ && again && healthy;
  context_.changed(news);
  // A retired gate has no later check, and the slots that it had may be waiting for this one.
  if (again && (healthy || retired_)) return check();
  if (retired_) return;
  const bool hurry =
      proof_ && record_.number("now") < record_.number("lost_at") + kProofHurry.count();
  const Timing& timing = context_.timing();
  check_due_ = Clock::now() + (healthy && !hurry ? timing.check_period() : timing.retry_period());
  // Only a check ends the limit that `known_lease` sets.
  if (wary_until_ > Clock::now()) check_due_ = std::min(check_due_, wary_until_ + Millis(1));
  alarm_.ring_by(check_due_);
}

}  // namespace lockbroker::store
