#pragma once

#include <functional>
#include <memory>
#include <string>

#include "server/redis/alarm.h"
#include "server/store/gate_context.h"

namespace lockbroker::store {

// Keeps fresh the evidence that the configured address still leads to a master, where no majority
// can be asked. The evidence is a new connection. Brokers share it through the master's record,
// which also picks the one that dials, so the cost does not grow with the fleet.
class Redialler {
 public:
  // `dialled` is called after each attempt.
  Redialler(GateContext& context, const redis::Node& node, std::function<void()> dialled);

  [[nodiscard]] bool applies() const { return node_.reached_at() != Time::max(); }
  // When a broker last began a connection that led here. Time::max() unless it applies.
  [[nodiscard]] Time reached_at() const { return std::max(node_.reached_at(), by_others_); }
  // How old the evidence may get before some broker should dial.
  [[nodiscard]] Duration wanted_age(Time now) const;
  // Why the last attempt failed; empty if it did not.
  [[nodiscard]] const std::string& failure() const { return failure_; }

  // A lock is about to be granted or renewed. Returns false if that should wait for `dialled`.
  [[nodiscard]] bool prepare_use(Time now);
  // The record says that a broker, perhaps this one, dialled then.
  void note_shared(Time reached_at);
  // The record has picked this broker. It goes on dialling while it is in use.
  void take_turn();
  // What others have shown was about another server.
  void forget() { by_others_ = Time::min(); }
  void dial();
  void dial_unless_just_done(Time now);

 private:
  [[nodiscard]] bool is_in_use(Time now) const;

  GateContext& context_;
  const redis::Node& node_;
  std::function<void()> dialled_;
  Time by_others_ = Time::min();
  Time dialled_at_ = Time::min();
  Time used_at_ = Time::min();
  std::string failure_;
  bool dialling_ = false;
  bool awaited_ = false;
  bool has_turn_ = false;
  redis::Alarm alarm_;
  std::shared_ptr<void> alive_ = std::make_shared<bool>();
};

}  // namespace lockbroker::store
