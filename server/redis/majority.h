#pragma once

#include <algorithm>
#include <functional>
#include <optional>
#include <vector>

#include "server/base/time.h"

namespace lockbroker::redis {

[[nodiscard]] constexpr size_t majority_of(size_t voters) { return voters / 2 + 1; }

// Given when each vote in favour was asked for: the latest time since which a majority of all
// `voters` have been asked, and agreed. Nothing if too few agree.
[[nodiscard]] inline std::optional<Time> agreed_since(std::vector<Time> votes, size_t voters) {
  if (votes.size() < majority_of(voters)) return std::nullopt;
  std::ranges::sort(votes, std::greater());
  return votes[majority_of(voters) - 1];
}

}  // namespace lockbroker::redis
