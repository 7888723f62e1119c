#pragma once

#include <optional>
#include <string>
#include <variant>

#include "server/core/actor.h"
#include "server/core/hold.h"
#include "server/core/token.h"

// The cache's commands, already validated, and how each begins.
namespace lockbroker::core {

struct GetOrLoad {
  std::string key;
  Time deadline;
  uint16_t generation = 0;
  Millis window{0};  // for how long after its TTL a value will do
};
struct Fill {
  std::optional<Token> token;     // as in Free
  store::Value value;             // null if the thing does not exist
  Millis ttl;                     // 0 for none
  bool failed = false;            // `value` says why
  std::optional<Failed> refusal;  // the value is unusable; a turn on the stream still ends
};
struct Invalidate {
  std::string key;
};
struct Get {
  std::string key;
};
struct Put {
  std::string key;
  store::Value value;
  Millis ttl;     // as in Fill
  Millis window;  // as in GetOrLoad
  bool if_absent = false;
};
struct Clear {
  std::string prefix;
};
// A command that neither waits for a load nor ends one.
using CacheCall = std::variant<Invalidate, Get, Put, Clear>;

// Has the cache's news passed on to those whom it concerns.
void listen_to_cache(Context& context);

void start_lookup(Context& context, Caller caller, GetOrLoad&& get, Time now);
void resume_load(Context& context, Caller caller, Hold&& hold, Time now);
// Gives the fill to the task that has its id. False if that is no loader's turn.
[[nodiscard]] bool fill_task(Task& task, Fill& fill, Time now);
void start_fill(Context& context, Caller caller, Fill&& fill, Time now);
void release_load(Context& context, Caller caller, const Token& token, Time now);
void start_cache_call(Context& context, Caller caller, CacheCall&& call, Time now);

}  // namespace lockbroker::core
