#pragma once

#include <functional>
#include <memory>
#include <span>
#include <string>
#include <string_view>

#include "server/redis/topology.h"

namespace lockbroker::redis {

// A command that is put to one server again and again, and whose long answer seldom changes. A
// script runs it there, drops the parts that do change, and sends the rest only if that is news.
// Some services refuse such a script, and are sent the command itself.
class StandingQuery {
 public:
  struct Answer {
    std::string_view failure;  // as in Response
    bool is_error = false;
    std::string_view text;
  };
  using Done = std::function<void(const Answer&)>;

  // With 0 for the times of pings and pongs.
  [[nodiscard]] static StandingQuery cluster_nodes();
  // With perhaps no other fields than these.
  [[nodiscard]] static StandingQuery info(std::span<const std::string_view> fields);

  // Both call `done` exactly once, and use the control lane.
  void ask(const std::shared_ptr<Node>& node, Done done) const;
  void ask_in_full(Node& node, Done done) const;

 private:
  struct State;

  // `lua` sets the variable `text`.
  StandingQuery(Request command, std::string_view lua);
  void run_script(const std::shared_ptr<Node>& node, bool with_source, Done done) const;

  std::shared_ptr<State> state_;
};

}  // namespace lockbroker::redis
