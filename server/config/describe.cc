#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>

#include <algorithm>

#include "server/config/keys.h"
#include "server/config/load.h"
#include "server/config/values.h"

namespace lockbroker::config {
namespace {

using config::format;
using Lines = std::map<std::string, std::string>;

std::string masked(const std::string& secret) { return secret.empty() ? "" : "******"; }

std::string format_bool(bool value) { return value ? "true" : "false"; }

std::string format_optional(const auto& value) { return value ? format(*value) : ""; }

std::string format(const RedisServer& server) {
  const Login& login = server.login;
  return absl::StrCat(server.tls.enabled ? "rediss://" : "redis://",
                      login == Login{} ? "" : login.username + ":" + masked(login.password) + "@",
                      format(server.address), "/", server.database);
}

std::string format_list(const auto& items) {
  return absl::StrJoin(items, ",",
                       [](std::string* out, const auto& item) { *out += format(item); });
}

Lines redis_lines(const Redis& redis) {
  const RedisServer& server = redis.server;
  const Pool& pool = redis.pool;
  Lines lines{
      {"database", absl::StrCat(server.database)},
      {"username", server.login.username},
      {"password", masked(server.login.password)},
      {"ssl.enabled", format_bool(server.tls.enabled)},
      {"timeout", format_optional(redis.timeout)},
      {"connect-timeout", format_optional(redis.connect_timeout)},
      {"client-name", redis.client_name},
      {"lettuce.pool.max-active", absl::StrCat(pool.max_active)},
      {"lettuce.pool.max-idle", absl::StrCat(pool.max_idle)},
      {"lettuce.pool.min-idle", absl::StrCat(pool.min_idle)},
      {"lettuce.pool.max-wait", format(pool.max_wait.value_or(Millis{-1}))},
      {"lettuce.pool.time-between-eviction-runs", format_optional(pool.time_between_eviction_runs)},
  };
  if (!server.tls.bundle.empty()) lines["ssl.bundle"] = server.tls.bundle;
  if (redis.sentinel) {
    lines["sentinel.master"] = redis.sentinel->master;
    lines["sentinel.nodes"] = format_list(redis.sentinel->nodes);
    lines["sentinel.username"] = redis.sentinel->login.username;
    lines["sentinel.password"] = masked(redis.sentinel->login.password);
  } else if (!redis.cluster_nodes.empty()) {
    lines["cluster.nodes"] = format_list(redis.cluster_nodes);
  } else {
    lines["host"] = server.address.host;
    lines["port"] = absl::StrCat(server.address.port);
  }
  return lines;
}

Lines broker_lines(const Settings& settings) {
  const uint32_t mode = settings.socket_mode;
  return {
      {"listen", format_list(settings.listen)},
      {"socket-mode", absl::StrCat(0, mode >> 6, (mode >> 3) & 7, mode & 7)},
      {"id", settings.id},
      {"lease", format(settings.lease)},
      {"key-prefix", settings.key_prefix},
      {"shutdown-grace", format(settings.shutdown_grace)},
      {"redlock.nodes", format_list(settings.redlock_nodes)},
      {"cache.ttl", format(settings.cache.ttl)},
      {"cache.absent-ttl", format(settings.cache.absent_ttl)},
      {"cache.jitter", absl::StrCat(settings.cache.jitter)},
      {"cache.wait", format(settings.cache.wait)},
      {"tls.cert", settings.tls.cert},
      {"tls.key", settings.tls.key},
      {"tls.client-ca", settings.tls.client_ca},
      {"auth.token", masked(settings.auth.token)},
      {"auth.admin-token", masked(settings.auth.admin_token)},
      {"management.listen", format_optional(settings.management)},
      {"log.level", settings.log.level},
      {"log.format", settings.log.json ? "json" : "text"},
      {"limits.memory", settings.limits.memory ? absl::StrCat(*settings.limits.memory) : "auto"},
      {"limits.lease", format(settings.limits.lease)},
  };
}

}  // namespace

std::string describe(const Settings& settings) {
  std::vector<std::string> lines;
  const auto add = [&](std::string_view prefix, const Lines& group) {
    for (const auto& [key, value] : group) {
      lines.push_back(absl::StrCat(std::string(prefix), key, "=", printable(value), "\n"));
    }
  };
  add("lockbroker.", broker_lines(settings));
  for (const CountLimit& limit : kCountLimits) {
    add("", {{std::string(limit.key), absl::StrCat(settings.limits.*limit.field)}});
  }
  if (settings.redis) add(kBoot3Prefix, redis_lines(*settings.redis));
  std::ranges::sort(lines);
  return absl::StrJoin(lines, "");
}

}  // namespace lockbroker::config
