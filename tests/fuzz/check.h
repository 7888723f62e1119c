#pragma once

#include <cstdio>
#include <cstdlib>

namespace lockbroker {

// libFuzzer saves the input that aborts.
inline void check(bool holds, const char* promise) {
  if (holds) return;
  std::fprintf(stderr, "broken promise: %s\n", promise);
  std::abort();
}

}  // namespace lockbroker
