#pragma once

#include <string>
#include <utility>
#include <variant>
#include <vector>

#include "server/base/stats.h"
#include "server/store/cache.h"

namespace lockbroker::core {

struct Granted {
  std::string token;
  store::Fence fence = 0;
  Time arrived;
  Time valid_until;
  std::vector<std::pair<std::string, store::Fence>> extra_fences;
};
struct Renewed {
  Time valid_until;
};
struct Released {
  bool was_held = false;
};
struct Lost {
  Loss cause;
};
struct Failed {
  Refusal refusal;
  std::string message;
  Millis opens_in{0};
};
struct Cached {
  store::Value value;  // null if the thing does not exist
  bool repeat = false;
};
struct Filled {
  bool stored = false;
};
struct State {
  std::string name;
  std::shared_ptr<const store::LockView> view;
};
struct Done {};  // an invalidation or a listing

// What a client is told about one of its commands.
struct Event {
  using Body = std::variant<Done, Granted, Renewed, Released, Lost, Failed, Cached, Filled, State>;

  int64_t id = 0;
  bool last = false;
  Body body;
};

// A refusal that names one of lockbroker.limits.
[[nodiscard]] Failed too_many(std::string_view things);

// What the client is told when Redis's answer is not the one hoped for.
[[nodiscard]] Failed failed(const store::Result& result);

}  // namespace lockbroker::core
