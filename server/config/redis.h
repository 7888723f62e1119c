#pragma once

#include <string>
#include <vector>

#include "server/config/properties.h"
#include "server/config/settings.h"

namespace lockbroker::config {

struct SpringRedis {
  Redis redis;
  bool any_key = false;       // Spring's defaults are meant for the rest
  bool names_server = false;  // some key says where Redis is
};

// Reads spring.redis.* and spring.data.redis.*. Throws Error.
[[nodiscard]] SpringRedis read_redis(const Properties& properties, std::vector<std::string>& notes);

// The one server that `url` names, with the URL's login, database and choice of TLS. Those keys
// give only the rest, such as the pool and the certificates. Throws Error.
[[nodiscard]] Redis read_redis_at(const Property& url, const Properties& properties,
                                  std::vector<std::string>& notes);

}  // namespace lockbroker::config
