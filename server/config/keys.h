#pragma once

#include <array>
#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

#include "server/config/properties.h"
#include "server/config/settings.h"

namespace lockbroker::config {

inline constexpr std::string_view kBoot2Prefix = "spring.redis.";
inline constexpr std::string_view kBoot3Prefix = "spring.data.redis.";

struct CountLimit {
  std::string_view key;
  size_t Limits::* field;
  size_t most;
};

// A value must fit in a gRPC message of 4 MiB, together with its key.
inline constexpr std::array<CountLimit, 9> kCountLimits{{
    {"lockbroker.limits.name-bytes", &Limits::name_bytes, 65'536},
    {"lockbroker.limits.label-bytes", &Limits::label_bytes, 65'536},
    {"lockbroker.limits.names", &Limits::names, 65'536},
    {"lockbroker.limits.value-bytes", &Limits::value_bytes, 4'000'000},
    {"lockbroker.limits.batch", &Limits::batch, 1'000'000'000},
    {"lockbroker.limits.streams", &Limits::streams, 1'000'000'000},
    {"lockbroker.limits.holds", &Limits::holds, 1'000'000'000},
    {"lockbroker.limits.waiters", &Limits::waiters, 1'000'000'000},
    {"lockbroker.limits.queue", &Limits::queue, 1'000'000'000},
}};

// Throws Error for a key that looks meant for the broker or for Redis, but would go unread.
// Keys that are understood and have no effect add to `notes`.
void check_keys(const Properties& properties, std::vector<std::string>& notes);

// A key such as `redis.host`, which names a Redis where Spring does not look for one.
[[nodiscard]] const Property* find_misplaced_redis(const Properties& properties);

}  // namespace lockbroker::config
