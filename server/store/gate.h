#pragma once

#include <asio/steady_timer.hpp>
#include <functional>
#include <memory>
#include <string>
#include <string_view>

#include "server/store/failure.h"

namespace lockbroker::store {

// A span in which nothing is granted, and holds are restored.
struct QuietPeriod {
  Time until = Time::min();  // never earlier than opens_at
  int64_t opens_at = 0;      // by Redis's clock, in ms
  std::string_view cause;

  void include(const QuietPeriod& other) {
    if (other.until > until) *this = other;
  }
};

// "quiet period: …", with the cause and the time left.
[[nodiscard]] std::string describe(const QuietPeriod& quiet, Time now);

// Which Redis process a master is, and which history of its data.
struct Identity {
  std::string run_id;
  std::string replid;

  // Whether INFO shows the same history. A first replica attaching changes the replid too.
  [[nodiscard]] bool continues_in(std::string_view info) const;
};

// What the gates of one deployment have in common.
struct GateContext {
  Loop& loop;
  Deployment& deployment;
  Timing timing;
  bool allow_eviction = false;
  bool trust_first_master = false;  // --dev: nothing can have been held on it before
  bool knew_a_master = false;
  Fence highest_fence = 0;
  Stats& stats;
  std::function<void(bool closed)> checked;
};

// Keeps checking one master, and says whether, and from when, it may grant.
class Gate : public std::enable_shared_from_this<Gate> {
 public:
  Gate(GateContext& context, std::shared_ptr<redis::Node> node);

  void check();
  // Holds operations back until a check has shown whether the master is still the same.
  void doubt();
  // The node is a master no longer: it is checked once more, for what its slots left with.
  void retire();
  // Redis's clock read `redis_now` after `sent`.
  void note_clock(int64_t redis_now, Time sent);

  [[nodiscard]] redis::Node& node() const { return *node_; }
  [[nodiscard]] bool is_retired() const { return retired_; }
  [[nodiscard]] bool is_doubted() const { return doubted_; }
  // If not kDone, why nothing can be done on this master.
  [[nodiscard]] const Result& fault() const { return fault_; }
  // If not empty, why only renewals and releases can.
  [[nodiscard]] const std::string& eviction() const { return eviction_; }
  [[nodiscard]] const QuietPeriod& quiet() const { return quiet_; }
  [[nodiscard]] const Identity& identity() const { return identity_; }
  // When the last check that succeeded was sent.
  [[nodiscard]] Time checked_at() const { return checked_at_; }
  [[nodiscard]] int64_t redis_time(Time time) const;
  [[nodiscard]] bool has_shard_channels() const { return has_shard_channels_; }
  [[nodiscard]] int64_t channels() const { return channels_; }

 private:
  struct Check;
  void read_info(const redis::Response& response, Time sent);
  void read_record(const redis::Response& response, const Check& check);
  void note_eviction(std::string_view info);
  [[nodiscard]] std::string record_key() const;
  void fail(Result fault);
  void end_check(bool closed);

  GateContext& context_;
  std::shared_ptr<redis::Node> node_;
  asio::steady_timer timer_;
  bool checking_ = false;
  bool check_again_ = false;
  bool doubted_ = true;
  bool retired_ = false;
  bool reopening_logged_ = true;
  Result fault_;
  std::string eviction_;
  Identity identity_;
  std::string record_key_;
  QuietPeriod quiet_;
  Time checked_at_ = Time::min();
  Time clock_read_;
  int64_t clock_ = 0;
  bool has_shard_channels_ = false;
  int64_t channels_ = 0;
};

}  // namespace lockbroker::store
