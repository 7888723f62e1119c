#pragma once

#include <cstdint>
#include <string_view>

namespace lockbroker::redis {

using Slot = uint16_t;
inline constexpr Slot kSlots = 16384;

// The Cluster slot of a key or a shard channel, by Redis's hash tag rule.
[[nodiscard]] Slot slot_of(std::string_view key);

// A short text that hashes to `slot`. Stored keys contain it, so it never changes.
[[nodiscard]] std::string_view tag_of(Slot slot);

}  // namespace lockbroker::redis
