#pragma once

#include <string_view>

namespace lockbroker::store {

struct Script {
  std::string_view source;
  std::string_view sha;
};

// Built from scripts/*.lua.
extern const Script kLockScript;
extern const Script kMasterScript;
extern const Script kDeposeScript;
extern const Script kSweepScript;
extern const Script kIndexScript;
extern const Script kBoardScript;
extern const Script kCacheScript;

}  // namespace lockbroker::store
