#include "server/config/redis.h"

#include <absl/strings/ascii.h>
#include <absl/strings/escaping.h>
#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>

#include <algorithm>
#include <array>
#include <climits>
#include <system_error>
#include <type_traits>

#include "server/config/files.h"
#include "server/config/keys.h"
#include "server/config/values.h"

namespace lockbroker::config {
namespace {

using std::string_view;
using Notes = std::vector<std::string>;

constexpr std::array<string_view, 7> kLocationKeys{
    "url", "host", "port", "database", "sentinel.master", "sentinel.nodes", "cluster.nodes"};

[[noreturn]] void disagree(const Property& one, const Property& other) {
  one.fail("disagrees with " + other.name + " (" + other.origin +
           "). Spring Boot 2 reads spring.redis and later versions read spring.data.redis; "
           "use only your service's prefix, or make both the same");
}

// The keys below one or both of the prefixes.
class Keys {
 public:
  Keys(const Properties& properties, std::vector<string_view> prefixes)
      : properties_(properties), prefixes_(std::move(prefixes)) {}

  [[nodiscard]] const Property* locate(string_view key) const {
    for (const string_view prefix : prefixes_) {
      if (const Property* found = properties_.locate(std::string(prefix).append(key))) return found;
    }
    return nullptr;
  }

  [[nodiscard]] const Property* locate_server() const {
    for (const string_view key : kLocationKeys) {
      if (const Property* found = locate(key)) return found;
    }
    return nullptr;
  }

  [[nodiscard]] bool only_boot2() const { return prefixes_ == std::vector{kBoot2Prefix}; }
  [[nodiscard]] bool found_any() const { return found_any_; }

  template <typename Convert>
  auto get(string_view key, Convert convert) {
    // An empty host would silently mean localhost, which is rarely the service's Redis.
    const bool may_be_empty = key != "host" && key != "port" && key != "database";
    return agreed(key, [&](const std::string& name) {
      const auto property = may_be_empty ? properties_.get(name) : properties_.find(name);
      return property ? std::optional(convert(*property)) : std::nullopt;
    });
  }

  std::string text(string_view key) { return get(key, to_text).value_or(""); }

  std::vector<Address> addresses(string_view key) {
    const auto read = [&](const std::string& name) {
      std::vector<Address> nodes;
      for (const Property& node : properties_.list(name)) nodes.push_back(to_address(node));
      return nodes.empty() ? std::nullopt : std::optional(nodes);
    };
    return agreed(key, read).value_or(std::vector<Address>{});
  }

 private:
  template <typename Read>
  std::invoke_result_t<Read, std::string> agreed(string_view key, Read read) {
    std::invoke_result_t<Read, std::string> result;
    for (const string_view prefix : prefixes_) {
      const std::string name = std::string(prefix).append(key);
      auto value = read(name);
      if (!value) continue;
      if (result && *result != *value) disagree(*properties_.locate(name), *locate(key));
      result = std::move(value);
      found_any_ = true;
    }
    return result;
  }

  const Properties& properties_;
  std::vector<string_view> prefixes_;
  bool found_any_ = false;
};

int to_natural(const Property& property) {
  return static_cast<int>(to_integer(property, 0, INT_MAX));
}

int to_pool_size(const Property& property) {
  return static_cast<int>(to_integer(property, INT_MIN, INT_MAX));
}

std::optional<Millis> read_timeout(Keys& keys, string_view key) {
  const std::optional<Millis> timeout = keys.get(key, to_duration);
  return timeout > Millis::zero() ? timeout : std::nullopt;
}

// Which Redis, and which of its databases.
struct Location {
  Address address{"localhost", 6379};
  std::string master;
  std::vector<Address> sentinels;
  std::vector<Address> cluster;
  int database = 0;

  bool operator==(const Location&) const = default;
  [[nodiscard]] bool standalone() const { return master.empty() && cluster.empty(); }
};

void check_url_database(Keys& keys, const Url& url, int database) {
  if (url.database.value_or(keys.only_boot2() ? database : 0) == database) return;
  const int meant = url.database.value_or(database);
  keys.locate("url")->fail(
      absl::StrCat("Spring Boot 3.5 and later take the database from the URL (",
                   url.database.value_or(0), "), and earlier versions from `database` (", database,
                   "). Make them agree: if the service "
                   "uses ",
                   meant, ", end the URL with /", meant, " and set `database` to ", meant));
}

Location read_location(Keys& keys, Notes& notes) {
  Location location;
  location.master = keys.text("sentinel.master");
  location.sentinels = keys.addresses("sentinel.nodes");
  if (location.master.empty() && !location.sentinels.empty()) {
    keys.locate("sentinel.nodes")->fail("needs sentinel.master, the name of the master, beside it");
  }
  if (!location.master.empty() && location.sentinels.empty()) {
    keys.locate("sentinel.master")->fail("needs sentinel.nodes, a list of host:port, beside it");
  }
  if (location.master.empty()) {
    location.cluster = keys.addresses("cluster.nodes");
  } else if (const Property* cluster = keys.locate("cluster.nodes")) {
    notes.push_back(printable(cluster->name) +
                    " has no effect: Sentinel comes first, as in Spring");
  }

  location.database = keys.get("database", to_natural).value_or(0);
  const std::optional<Url> url = keys.get("url", to_url);
  if (location.cluster.empty()) {
    if (url) check_url_database(keys, *url, location.database);
  } else if (std::exchange(location.database, 0) != 0) {
    notes.push_back(printable(keys.locate("database")->name) +
                    " has no effect: Cluster has only database 0");
  }

  if (!location.standalone()) return location;
  if (url) {
    location.address = url->address;
  } else {
    location.address.host = keys.get("host", to_host).value_or(location.address.host);
    location.address.port = keys.get("port", to_port).value_or(location.address.port);
  }
  return location;
}

// Each prefix that says where Redis is must say the same on its own, since no version of Spring
// would take the host from one and the database from the other.
std::optional<Location> read_agreed_location(const Properties& properties, Notes& notes) {
  std::optional<Location> agreed;
  const Property* first = nullptr;
  for (const string_view prefix : {kBoot3Prefix, kBoot2Prefix}) {
    Keys keys(properties, {prefix});
    const Location location = read_location(keys, notes);
    if (!keys.found_any()) continue;
    if (agreed && location != *agreed) disagree(*keys.locate_server(), *first);
    agreed = location;
    first = keys.locate_server();
  }
  return agreed;
}

// PEM text, given in place, in base64 or by a path.
std::string read_pem(const Property& property) {
  const std::string& value = property.value;
  std::string pem = value;
  if (value.starts_with("classpath:")) {
    property.fail("the broker cannot see the service's classpath; mount the file and use file:");
  } else if (value.starts_with("base64:")) {
    if (!absl::Base64Unescape(value.substr(value.find(':') + 1), &pem)) pem.clear();
  } else if (!absl::StrContains(value, "-----BEGIN")) {
    try {
      pem = files::read(value.starts_with("file:") ? value.substr(value.find(':') + 1) : value);
    } catch (const std::system_error& error) {
      // The value is left out, in case it is a key that lost its first line.
      property.fail("cannot read the file (" + error.code().message() +
                    "); mount it for the broker too");
    }
  }
  if (!absl::StrContains(pem, "-----BEGIN")) property.fail("expected PEM, with a -----BEGIN line");
  return pem;
}

RedisTls read_tls(const Properties& properties, Keys& keys) {
  const std::optional<bool> flag = keys.get("ssl", to_bool);
  const std::optional<bool> enabled = keys.get("ssl.enabled", to_bool);
  if (flag && enabled && flag != enabled) {
    keys.locate("ssl")->fail("disagrees with ssl.enabled; keep one of them");
  }
  const std::string bundle = keys.text("ssl.bundle");
  RedisTls tls{.enabled = enabled.value_or(flag.value_or(!bundle.empty()))};
  if (!tls.enabled || bundle.empty()) return tls;

  tls.bundle = bundle;
  const std::string prefix = "spring.ssl.bundle.pem." + bundle;
  const auto material = [&](const char* key) {
    const std::optional<Property> property = properties.get(prefix + key);
    return property ? read_pem(*property) : "";
  };
  tls.ca = material(".truststore.certificate");
  tls.cert = material(".keystore.certificate");
  tls.key = material(".keystore.private-key");
  if (const auto password = properties.get(prefix + ".keystore.private-key-password")) {
    tls.key_password = password->value;
  }
  const Property& user = *keys.locate("ssl.bundle");
  if (tls.cert.empty() != tls.key.empty()) {
    user.fail(prefix + ".keystore needs both `certificate` and `private-key`");
  }
  if (tls.ca.empty() && tls.cert.empty()) {
    user.fail("no PEM bundle has that name, and JKS bundles are not read; set " + prefix +
              ".truststore.certificate");
  }
  return tls;
}

void read_login(Keys& keys, bool standalone, RedisServer& server, Notes& notes) {
  const std::optional<Url> url = keys.get("url", to_url);
  if (url && standalone) {
    server.login = url->login;
    server.tls.enabled |= url->tls;
    for (const char* key : {"host", "port", "username", "password"}) {
      if (const Property* replaced = keys.locate(key)) {
        notes.push_back(printable(replaced->name) + " has no effect: `url` replaces it");
      }
    }
    return;
  }
  server.login = {keys.text("username"), keys.text("password")};
  if (url && (url->login != server.login || (url->tls && !server.tls.enabled))) {
    keys.locate("url")->fail(
        "beside Sentinel or Cluster, versions of Spring Boot differ on whether the URL's login and "
        "TLS apply; remove it, and use username, password and ssl.enabled");
  }
}

Pool read_pool(Keys& keys, Notes& notes) {
  const auto is_set = [&](const std::string& prefix) {
    return std::ranges::any_of(
        std::array{"enabled", "max-active", "max-idle", "min-idle", "max-wait",
                   "time-between-eviction-runs"},
        [&](const char* key) { return keys.locate(prefix + key) != nullptr; });
  };
  const bool jedis_only = is_set("jedis.pool.") && !is_set("lettuce.pool.");
  const std::string client =
      keys.get("client-type", to_word).value_or(jedis_only ? "jedis" : "lettuce");
  if (client != "jedis" && client != "lettuce") {
    keys.locate("client-type")->fail("expected lettuce or jedis");
  }
  const std::string other = client == "jedis" ? "lettuce" : "jedis";
  if (is_set(other + ".pool.")) {
    notes.push_back(other + ".pool has no effect: the client-type is " + client);
  }

  const std::string prefix = client + ".pool.";
  Pool pool;
  if (!keys.get(prefix + "enabled", to_bool).value_or(true)) {
    notes.push_back(client + ".pool is disabled, so the broker's pool has its default size");
    return pool;
  }
  pool.max_active = keys.get(prefix + "max-active", to_pool_size).value_or(pool.max_active);
  if (pool.max_active == 0 || pool.max_active == 1) {
    keys.locate(prefix + "max-active")
        ->fail(
            "the broker needs a connection for notifications and one for commands; use 2 or more");
  }
  pool.max_idle = keys.get(prefix + "max-idle", to_pool_size).value_or(pool.max_idle);
  pool.min_idle = keys.get(prefix + "min-idle", to_natural).value_or(pool.min_idle);
  for (const int most : {pool.max_active, pool.max_idle}) {
    if (most < 0 || pool.min_idle <= most) continue;
    pool.min_idle = most;
    notes.push_back(absl::StrCat(prefix, "min-idle is lowered to ", most, " to fit the pool"));
  }
  pool.max_wait = keys.get(prefix + "max-wait", to_duration);
  if (pool.max_wait < Millis::zero()) pool.max_wait.reset();
  pool.time_between_eviction_runs = read_timeout(keys, prefix + "time-between-eviction-runs");
  return pool;
}

std::string to_client_name(const Property& property) {
  if (!std::ranges::all_of(property.value, absl::ascii_isgraph)) {
    property.fail("Redis takes only printable ASCII without spaces as a client name");
  }
  return property.value;
}

// All that does not say where Redis is, or who logs in.
Redis read_tuning(const Properties& properties, Keys& keys, Notes& notes) {
  return {.server = {.tls = read_tls(properties, keys)},
          .timeout = read_timeout(keys, "timeout"),
          .connect_timeout = read_timeout(keys, "connect-timeout"),
          .client_name = keys.get("client-name", to_client_name).value_or(""),
          .pool = read_pool(keys, notes)};
}

}  // namespace

Redis read_redis_at(const Property& url, const Properties& properties, Notes& notes) {
  const Url given = to_url(url);
  Keys keys(properties, {kBoot3Prefix, kBoot2Prefix});
  for (const Property* replaced :
       {keys.locate_server(), keys.locate("username"), keys.locate("password"),
        given.tls ? nullptr : keys.locate("ssl"), given.tls ? nullptr : keys.locate("ssl.enabled"),
        properties.locate("lockbroker.redlock.nodes")}) {
    if (replaced == nullptr) continue;
    notes.push_back(printable(replaced->name) + " has no effect: " + url.name + " replaces it");
  }
  Redis redis = read_tuning(properties, keys, notes);
  const RedisTls tls = given.tls ? redis.server.tls : RedisTls{};
  redis.server = {given.address, given.login, given.database.value_or(0), tls};
  redis.server.tls.enabled = given.tls;
  return redis;
}

SpringRedis read_redis(const Properties& properties, Notes& notes) {
  const std::optional<Location> named = read_agreed_location(properties, notes);
  const Location location = named.value_or(Location{});
  Keys keys(properties, {kBoot3Prefix, kBoot2Prefix});
  Redis redis = read_tuning(properties, keys, notes);
  redis.server.address = location.address;
  redis.server.database = location.database;
  redis.cluster_nodes = location.cluster;
  read_login(keys, location.standalone(), redis.server, notes);
  if (!location.master.empty()) {
    redis.sentinel = {.master = location.master,
                      .nodes = location.sentinels,
                      .login = {keys.text("sentinel.username"), keys.text("sentinel.password")}};
  }
  return {std::move(redis), named || keys.found_any(), named.has_value()};
}

}  // namespace lockbroker::config
