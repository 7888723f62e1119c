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
};
struct Fill {
  std::optional<Token> token;  // as in Free
  store::Value value;          // null if the thing does not exist
  Millis ttl;
  std::optional<Failed> refusal;  // the value is unusable; a turn on the stream still ends
};
struct Invalidate {
  std::string key;
};
// A command that neither waits for a load nor ends one.
using CacheCall = std::variant<Invalidate>;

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
