#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "server/redis/topology.h"
#include "server/store/scripts.h"

namespace lockbroker::store {

// One call of a script, off the path of requests.
struct ScriptCall {
  const Script& script;
  std::vector<std::string> keys;
  std::vector<std::string> arguments;
  std::string run_id;  // as in redis::Request

  [[nodiscard]] redis::Request request(bool with_source) const;
};

// Sends the script's source only if the server turns out to lack it.
void send(ScriptCall call, const std::shared_ptr<redis::Node>& node, redis::Lane lane,
          std::function<void(const redis::Response&)> done);

}  // namespace lockbroker::store
