#pragma once

#include <optional>
#include <string>
#include <utility>
#include <variant>
#include <vector>

#include "server/base/stats.h"
#include "server/store/cache.h"

namespace lockbroker::core {

// How long a client may rely on its hold.
struct Validity {
  Time until;
  Millis grace{0};  // for this much longer the hold stays in Redis, and may be confirmed
  bool reaches_max_hold = false;
};

struct Granted {
  std::string token;
  store::Fence fence = 0;
  Time arrived;
  Validity validity;
  std::vector<std::pair<std::string, store::Fence>> extra_fences;
};
struct Renewed {
  Validity validity;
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
  bool stale = false;
};
struct Filled {
  bool stored = false;
  std::optional<Cached> stale;  // for a loader that has failed
};
struct Got {
  std::optional<Cached> cached;
};
struct Cleared {
  int64_t count = 0;
};
struct State {
  std::string name;
  std::shared_ptr<const store::LockView> view;
};
struct Done {};  // an invalidation or a listing
struct Welcome {
  Millis lease;
  Millis heartbeat;
  size_t most_commands = 0;
  size_t most_bytes = 0;
  bool sees_death = false;
};
struct Heartbeat {};  // it only causes a response

// What a client is told about one of its commands.
struct Event {
  using Body = std::variant<Done, Granted, Renewed, Released, Lost, Failed, Cached, Filled, Got,
                            Cleared, State, Welcome, Heartbeat>;

  int64_t id = 0;
  bool last = false;
  Body body;
};

// The cause in words.
[[nodiscard]] std::string_view describe(Loss cause);

// A refusal that names one of lockbroker.limits.
[[nodiscard]] Failed too_many(std::string_view things);

// The refusal for a lock that others have.
[[nodiscard]] Failed busy(const Key& key);

// What the client is told when Redis's answer is not the one hoped for.
[[nodiscard]] Failed failed(const store::Result& result);

}  // namespace lockbroker::core
