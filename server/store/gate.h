#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "server/redis/alarm.h"
#include "server/redis/standing_query.h"
#include "server/store/belief.h"
#include "server/store/failure.h"
#include "server/store/gate_context.h"
#include "server/store/handover.h"
#include "server/store/master_info.h"
#include "server/store/master_record.h"
#include "server/store/quiet_period.h"
#include "server/store/redialler.h"
#include "server/store/redis_clock.h"
#include "server/store/script_call.h"

namespace lockbroker::store {

// Keeps checking one master, and says whether, and from when, it may grant. The rules for what
// counts as a loss of data are in scripts/master.lua.
class Gate : public std::enable_shared_from_this<Gate> {
 public:
  // In Cluster, the slots that the master owns.
  struct Slots {
    redis::Slot lowest = 0;  // where its record is
    size_t digest = 0;

    bool operator==(const Slots&) const = default;
  };

  Gate(GateContext& context, std::shared_ptr<redis::Node> node);

  // Before the first check: takes over what is remembered of the master that this one replaces.
  void succeed(const Gate& predecessor);
  void set_slots(Slots slots) { slots_ = slots; }
  void check();
  // Holds operations back until a check has shown whether the master is still the same.
  void doubt();
  // A batch sent under `belief` has shown a loss, which the next check declares to all brokers.
  void suspect(const Belief& belief, std::string_view cause);
  // The node is a master no longer: it is checked once more, for what its slots left with.
  void retire();

  // Whether a batch that grants or renews may go now. If not, the context hears when it may.
  [[nodiscard]] bool prepare_use(Time now);
  // Takes Redis's time from a batch. Returns false if the clock has stepped, which voids the batch.
  [[nodiscard]] bool note_clock(int64_t reading, Time sent, Time received);
  void note_finding(const Belief& belief, const Belief::Finding& finding, Time now);

  [[nodiscard]] const std::shared_ptr<redis::Node>& node() const { return node_; }
  [[nodiscard]] bool is_retired() const { return retired_; }
  [[nodiscard]] bool is_doubted() const { return doubted_; }
  // If not kDone, why nothing can be done on this master.
  [[nodiscard]] const Result& fault() const { return fault_; }
  [[nodiscard]] bool is_usable() const { return !doubted_ && fault_.outcome == Outcome::kDone; }
  // Why an acquire cannot be sent, quiet periods aside; kDone if it can.
  [[nodiscard]] Result obstacle(Time now) const;
  // Why the master takes no new lock though it renews and releases, in words; or nothing.
  [[nodiscard]] std::string shortage() const;
  // Whether this renewal must wait, as the master before this one may still be granting.
  [[nodiscard]] bool is_too_early(const Op& renewal, Time now) const;
  // When a majority, or a new connection, last led to this master.
  [[nodiscard]] Time named_at() const;
  void seek_evidence(Time now);
  // A grant or renewal sent to this master counts only until then.
  [[nodiscard]] Time trusted_until() const;
  [[nodiscard]] const QuietPeriod& quiet() const { return quiet_; }
  [[nodiscard]] const std::shared_ptr<const Belief>& belief() const { return belief_; }
  // When the last check that succeeded was sent.
  [[nodiscard]] Time checked_at() const { return checked_at_; }
  // When a broker last saw its slots change.
  [[nodiscard]] Time resharded_at() const;
  [[nodiscard]] const RedisClock& clock() const { return clock_; }
  [[nodiscard]] bool has_shard_channels() const { return has_shard_channels_; }
  [[nodiscard]] int64_t channels() const { return channels_; }

 private:
  static constexpr std::string_view kClockStepped = "clock";  // as master.lua names that cause

  struct Check;
  void read_info(const redis::StandingQuery::Answer& answer, Time sent);
  [[nodiscard]] ScriptCall record_call(const Check& check) const;
  void read_record(const redis::Response& response, const Check& check);
  void believe(MasterRecord record, const Check& check);
  void abandon_record() const;
  void follow_quiet_period(bool new_era, Time now);
  void seek_proof(const Check& check, Time now);
  [[nodiscard]] std::string record_key() const;
  void refuse(Outcome outcome, std::string_view why);
  void fail(Result fault);
  void end_check(GateContext::News news);

  GateContext& context_;
  std::shared_ptr<redis::Node> node_;
  redis::StandingQuery info_ = redis::StandingQuery::info(MasterInfo::kWatched);
  Slots slots_;
  redis::Alarm alarm_;
  Time check_due_;
  bool checking_ = false;
  bool check_again_ = false;
  bool doubted_ = true;
  bool retired_ = false;
  Result fault_;

  MasterRecord record_;  // as it was last seen, on this master or the one before
  std::shared_ptr<const Belief> belief_ = std::make_shared<Belief>();
  std::string predecessor_key_;
  std::string suspicion_;
  Time checked_at_ = Time::min();
  Time sighted_at_ = Time::min();  // the last reason to trust the era of `record_`
  Time wary_until_ = Time::min();
  Time rival_until_ = Time::min();  // the master before this one may grant until then
  QuietPeriod quiet_;
  bool reopening_logged_ = true;
  RedisClock clock_;
  Redialler redialler_;
  std::shared_ptr<HandoverProof> proof_;
  bool has_shard_channels_ = false;
  int64_t channels_ = 0;
};

}  // namespace lockbroker::store
