#include "server/config/load.h"

#include <absl/strings/ascii.h>
#include <absl/strings/str_cat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <climits>
#include <set>

#include "server/config/files.h"
#include "server/config/keys.h"
#include "server/config/redis.h"
#include "server/config/sources.h"
#include "server/config/values.h"

namespace lockbroker::config {
namespace {

using namespace std::chrono_literals;

template <typename Field, typename Convert>
void read(const Properties& properties, std::string_view key, Convert convert, Field& field) {
  if (const std::optional<Property> property = properties.get(key)) field = convert(*property);
}

// A bare number is milliseconds, as in Spring. One below `plausible` was meant as seconds, and so
// was one like 3600 or 86400: round as half hours, and not as seconds.
void refuse_bare_seconds(const Property& property, Millis duration, Millis plausible) {
  const std::string word = to_word(property);
  if (duration == 0ms || !std::ranges::all_of(word, absl::ascii_isdigit)) return;
  if (duration < plausible || (duration % 1800 == 0ms && duration % 1000 != 0ms)) {
    property.fail(absl::StrCat("a bare number is milliseconds, but this looks like seconds; write ",
                               word, "s or ", word, "ms"));
  }
}

auto duration_from(Millis least, Millis plausible = 1s) {
  return [least, plausible](const Property& property) {
    const Millis duration = to_duration(property);
    refuse_bare_seconds(property, duration, plausible);
    if (duration < least) {
      property.fail("is " + format(duration) + ", but must be at least " + format(least));
    }
    return duration;
  };
}

std::optional<size_t> to_budget(const Property& property) {
  if (to_word(property) == "auto") return std::nullopt;
  const size_t bytes = to_size(property);
  if (bytes < size_t{16} << 20) property.fail("must be at least 16MB; a bare number is bytes");
  return bytes;
}

uint32_t to_mode(const Property& property) {
  std::string digits = to_word(property);
  if (digits.starts_with("0o")) digits.erase(1, 1);
  if (digits.size() == 4 && digits.front() == '0') digits.erase(0, 1);
  if (digits.size() != 3 || digits.find_first_not_of("01234567") != std::string::npos) {
    property.fail("expected permissions in octal, such as 0660 or 0666");
  }
  return static_cast<uint32_t>(std::stoul(digits, nullptr, 8));
}

std::string to_id(const Property& property) {
  if (property.value.size() > 255 || printable(property.value) != property.value) {
    property.fail("expected at most 255 bytes, without control characters");
  }
  return property.value;
}

std::string to_key_prefix(const Property& property) {
  if (property.value.starts_with("lockbroker:")) {
    property.fail("keys that begin with `lockbroker:` are the broker's own; use one like `locks:`");
  }
  return property.value;
}

std::string to_token(const Property& property) {
  if (!std::ranges::all_of(property.value, absl::ascii_isgraph)) {
    property.fail("a token is printable ASCII without spaces; check for a newline at its end");
  }
  return property.value;
}

std::string to_existing_file(const Property& property) {
  if (files::kind(property.value) != files::Kind::kFile) {
    property.fail("there is no such file; expected the path of a PEM file");
  }
  return property.value;
}

std::string to_log_level(const Property& property) {
  std::string level = to_word(property);
  if (level == "warning") return "warn";
  for (const char* known : {"trace", "debug", "info", "warn", "error", "off"}) {
    if (level == known) return level;
  }
  property.fail("expected trace, debug, info, warn, error or off");
}

bool is_json(const Property& property) {
  const std::string word = to_word(property);
  if (word != "json" && word != "text") property.fail("expected text or json");
  return word == "json";
}

Address to_management_address(const Property& property) {
  const Listener listener = to_listener(property);
  if (!listener.unix_path.empty()) property.fail("expected host:port, such as 0.0.0.0:7380");
  return listener.address;
}

std::string host_name() {
  std::array<char, HOST_NAME_MAX + 1> name{};
  gethostname(name.data(), HOST_NAME_MAX);
  return name.data();
}

void read_security(const Properties& properties, Settings& settings) {
  Tls& tls = settings.tls;
  read(properties, "lockbroker.tls.cert", to_existing_file, tls.cert);
  read(properties, "lockbroker.tls.key", to_existing_file, tls.key);
  read(properties, "lockbroker.tls.client-ca", to_existing_file, tls.client_ca);
  for (const char* key :
       {"lockbroker.tls.cert", "lockbroker.tls.key", "lockbroker.tls.client-ca"}) {
    const std::optional<Property> property = properties.get(key);
    if (property && (tls.cert.empty() || tls.key.empty())) {
      property->fail("TLS needs both lockbroker.tls.cert and lockbroker.tls.key");
    }
  }
  read(properties, "lockbroker.auth.token", to_token, settings.auth.token);
  read(properties, "lockbroker.auth.admin-token", to_token, settings.auth.admin_token);
}

Property option(const char* name, const std::string& value) {
  return {.name = name, .value = value, .origin = "command line"};
}

std::vector<Property> listen_addresses(const Properties& properties, const Sources& sources) {
  if (sources.listen.empty()) return properties.list("lockbroker.listen");
  std::vector<Property> addresses;
  addresses.reserve(sources.listen.size());
  for (const std::string& address : sources.listen)
    addresses.push_back(option("--listen", address));
  return addresses;
}

// Needs the security settings.
void read_listeners(const Properties& properties, Loaded& loaded) {
  Settings& settings = loaded.settings;
  const std::vector<Property> addresses = listen_addresses(properties, loaded.sources);
  if (!addresses.empty()) settings.listen.clear();
  std::set<std::string> seen;
  for (const Property& address : addresses) {
    const Listener& listener = settings.listen.emplace_back(to_listener(address));
    const std::string name = format(listener);
    if (!seen.insert(name).second) address.fail(name + " is listed twice; remove one");
    if (listener.local) continue;
    if (settings.auth.token.empty() && settings.tls.client_ca.empty()) {
      address.fail(name +
                   " is beyond loopback, where anyone could take locks; set lockbroker.auth.token "
                   "or lockbroker.tls.client-ca, or listen on 127.0.0.1");
    }
    if (settings.tls.cert.empty()) {
      loaded.notes.push_back(name + " has no TLS, so tokens cross the network in the clear");
    }
  }
  read(properties, "lockbroker.socket-mode", to_mode, settings.socket_mode);
  read(properties, "lockbroker.management.listen", to_management_address, settings.management);
}

void read_locking(const Properties& properties, Settings& settings) {
  read(properties, "lockbroker.lease", duration_from(1s), settings.lease);
  read(properties, "lockbroker.key-prefix", to_key_prefix, settings.key_prefix);
  read(properties, "lockbroker.shutdown-grace", duration_from(0s), settings.shutdown_grace);

  read(properties, "lockbroker.cache.ttl", duration_from(1ms), settings.cache.ttl);
  read(properties, "lockbroker.cache.absent-ttl", duration_from(1ms), settings.cache.absent_ttl);
  read(properties, "lockbroker.cache.jitter", to_fraction, settings.cache.jitter);
  read(properties, "lockbroker.cache.wait", duration_from(0s, 100ms), settings.cache.wait);

  for (const CountLimit& limit : kCountLimits) {
    const auto to_count = [&](const Property& property) {
      return static_cast<size_t>(to_integer(property, 1, static_cast<int64_t>(limit.most)));
    };
    read(properties, limit.key, to_count, settings.limits.*limit.field);
  }
  read(properties, "lockbroker.limits.memory", to_budget, settings.limits.memory);
  read(properties, "lockbroker.limits.lease", duration_from(settings.lease), settings.limits.lease);
  if (settings.lease > settings.limits.lease) {
    properties.locate("lockbroker.lease")->fail("is above lockbroker.limits.lease; lower it");
  }
}

// Nodes with rediss:// use the certificates of `tls`.
std::vector<RedisServer> read_redlock(const Properties& properties, const RedisTls& tls) {
  const std::vector<Property> urls = properties.list("lockbroker.redlock.nodes");
  std::vector<RedisServer> nodes;
  std::set<std::string> seen;
  for (const Property& property : urls) {
    const Url url = to_url(property);
    if (!seen.insert(absl::AsciiStrToLower(format(url.address))).second) {
      property.fail(format(url.address) + " is listed twice; Redlock needs independent servers");
    }
    RedisServer& node =
        nodes.emplace_back(RedisServer{url.address, url.login, url.database.value_or(0)});
    if (url.tls) node.tls = tls;
    node.tls.enabled = url.tls;
  }
  if (!nodes.empty() && nodes.size() < 3) {
    urls.front().fail("Redlock needs 3 or more servers; for a single one use spring.data.redis");
  }
  return nodes;
}

[[noreturn]] void refuse_missing_redis(const Properties& properties, const Sources& sources) {
  if (const Property* misplaced = find_misplaced_redis(properties)) {
    misplaced->fail(
        "no Redis is set, since Spring does not read this key; move it under spring.data.redis");
  }
  fail_at(sources.file ? sources.file->string() : "environment",
          "no Redis is set; give --redis URL, or set spring.data.redis.host in the --config file "
          "(is its profile "
          "active?) or SPRING_DATA_REDIS_HOST, or try the broker with --dev");
}

}  // namespace

Loaded load(const Sources& sources) {
  auto [properties, profiles, notes] = collect(sources);
  Loaded loaded{.sources = sources, .profiles = std::move(profiles), .notes = std::move(notes)};
  check_keys(properties, loaded.notes);

  Settings& settings = loaded.settings;
  settings.id = host_name();
  read(properties, "lockbroker.id", to_id, settings.id);
  read(properties, "lockbroker.log.level", to_log_level, settings.log.level);
  read(properties, "lockbroker.log.format", is_json, settings.log.json);
  read_security(properties, settings);
  read_listeners(properties, loaded);
  read_locking(properties, settings);

  if (sources.redis) {
    settings.redis = read_redis_at(option("--redis", *sources.redis), properties, loaded.notes);
    return loaded;
  }
  SpringRedis spring = read_redis(properties, loaded.notes);
  settings.redlock_nodes = read_redlock(properties, spring.redis.server.tls);
  const bool needed = settings.redlock_nodes.empty() && !sources.dev;
  if (needed && !spring.any_key) refuse_missing_redis(properties, sources);
  if (needed || spring.names_server) settings.redis = std::move(spring.redis);
  return loaded;
}

}  // namespace lockbroker::config
