#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "server/base/time.h"

namespace lockbroker {
class Loop;
}
namespace lockbroker::store {
class Deployment;
}

namespace lockbroker::insight {

// The keys in Redis through which brokers share what they see; scripts/board.lua has the verbs.
// It stands apart from locking: it takes a connection last, and its failures concern nobody else.
class Board {
 public:
  using Texts = std::vector<std::string>;
  // With no failure, there is the reply of the one Redis, or those of most of a Redlock's nodes.
  using Done = std::function<void(const std::string& failure, const std::vector<Texts>& replies)>;

  // Each of `stores` gets every call.
  Board(Loop& loop, std::vector<store::Deployment*> stores);

  // Runs a verb on the key that is named after `topic`. `done` is not called within this call.
  void call(std::string_view topic, const Texts& arguments, Done done);

  // What tells this broker process from every other.
  [[nodiscard]] std::string instance() const;
  [[nodiscard]] Loop& loop() const { return loop_; }

 private:
  struct Call;
  void send(const std::shared_ptr<Call>& call, store::Deployment& store, bool may_follow);

  Loop& loop_;
  std::vector<store::Deployment*> stores_;
};

// Takes what an operator has asked for, or why it cannot be had.
template <class Value>
using Answer = std::function<void(const std::string& failure, Value value)>;

}  // namespace lockbroker::insight
