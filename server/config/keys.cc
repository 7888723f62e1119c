#include "server/config/keys.h"

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>

#include <algorithm>
#include <initializer_list>
#include <set>
#include <utility>

#include "usage/spelling.h"

namespace lockbroker::config {
namespace {

using std::string_view;
using usage::within;
using Names = std::initializer_list<string_view>;

enum class Shape {
  kValue,
  kList,
  kNoEffect,  // on the broker, and nor have the keys below it
};

struct Key {
  std::string name;
  Shape shape;
  size_t typos;  // how many slips still mean this key
  std::string relaxed = canonical(name);
  std::string variable = canonical_variable(name);
};

std::vector<Key> make_keys() {
  std::vector<Key> keys;
  const auto add = [&](string_view prefix, Shape shape, Names names) {
    for (const string_view name : names) {
      keys.push_back({std::string(prefix).append(name), shape, name.size() <= 5 ? 1U : 2U});
    }
  };
  add("lockbroker.", Shape::kList, {"listen", "redlock.nodes"});
  add("lockbroker.", Shape::kValue,
      {"socket-mode", "id", "lease", "key-prefix", "shutdown-grace", "cache.ttl",
       "cache.absent-ttl", "cache.jitter", "cache.wait", "tls.cert", "tls.key", "tls.client-ca",
       "auth.token", "auth.admin-token", "management.listen", "log.level", "log.format",
       "limits.lease", "limits.memory"});
  add("lockbroker.", Shape::kNoEffect, {"allow-eviction", "client"});  // the starter reads `client`
  for (const CountLimit& limit : kCountLimits) add("", Shape::kValue, {limit.key});

  for (const string_view prefix : {kBoot3Prefix, kBoot2Prefix}) {
    add(prefix, Shape::kList, {"sentinel.nodes", "cluster.nodes"});
    add(prefix, Shape::kValue,
        {"host", "port", "database", "username", "password", "url", "ssl.enabled", "ssl.bundle",
         "ssl", "timeout", "connect-timeout", "client-name", "client-type", "sentinel.master",
         "sentinel.username", "sentinel.password"});
    for (const char* pool : {"lettuce.pool.", "jedis.pool."}) {
      add(std::string(prefix) + pool, Shape::kValue,
          {"enabled", "max-active", "max-idle", "min-idle", "max-wait",
           "time-between-eviction-runs"});
    }
    add(prefix, Shape::kNoEffect,
        {"cluster.max-redirects", "lettuce.shutdown-timeout", "lettuce.read-from",
         "lettuce.cluster.refresh", "repositories", "listener"});
  }
  add("redisson.", Shape::kNoEffect,
      {"threads", "netty-threads", "single-server-config", "cluster-servers-config",
       "sentinel-servers-config"});
  return keys;
}

const std::vector<Key>& known_keys() {
  static const std::vector<Key> keys = make_keys();
  return keys;
}

// What other Redis clients call Spring's keys.
constexpr std::array<std::pair<string_view, string_view>, 14> kSynonyms{{
    {"hostname", "host"},
    {"server", "host"},
    {"address", "host"},
    {"addr", "host"},
    {"ip", "host"},
    {"db", "database"},
    {"dbindex", "database"},
    {"index", "database"},
    {"user", "username"},
    {"pass", "password"},
    {"pwd", "password"},
    {"auth", "password"},
    {"tls", "ssl.enabled"},
    {"tls.enabled", "ssl.enabled"},
}};

bool is_any(string_view name, Names names) { return std::ranges::find(names, name) != names.end(); }

bool contains_any(string_view text, Names parts) {
  return std::ranges::any_of(parts, [&](string_view part) { return text.find(part) != text.npos; });
}

string_view last_part(string_view name) { return name.substr(name.rfind('.') + 1); }

std::string squashed(std::string name) {
  std::erase(name, '.');
  return name;
}

const Key* find_misspelt(const std::string& name) {
  const std::string letters = squashed(name);
  const Key* best = nullptr;
  size_t allowed = 3;
  for (const Key& key : known_keys()) {
    if (letters.size() > key.relaxed.size() + 2 || key.name.starts_with("redisson")) continue;
    const std::string wanted = squashed(key.relaxed);
    for (size_t slips = 0; slips < allowed && slips <= key.typos; ++slips) {
      if (!within(letters, wanted, slips)) continue;
      best = &key;
      allowed = slips;
    }
  }
  return best;
}

// A key below `prefix` that ends as `rest` does: `master` for `sentinel.master`.
const Key* find_by_ending(string_view prefix, string_view rest) {
  const std::string ending = "." + std::string(rest);
  const auto found = std::ranges::find_if(known_keys(), [&](const Key& key) {
    return key.name.starts_with(prefix) &&
           (key.relaxed.ends_with(ending) || key.variable.ends_with(ending));
  });
  return found == known_keys().end() ? nullptr : &*found;
}

std::string without_index(const std::string& name) {
  const string_view last = last_part(name);
  const bool indexed = last.size() < name.size() && std::ranges::all_of(last, absl::ascii_isdigit);
  return indexed ? name.substr(0, name.size() - last.size() - 1) : name;
}

// The clients' variables, and those that Kubernetes sets for a Service named lockbroker or
// lockbroker-something.
bool belongs_to_others(const Property& variable) {
  const std::string& name = variable.name;
  if (is_any(name, {"LOCKBROKER_ADDRESS", "LOCKBROKER_TOKEN", "LOCKBROKER_CA", "LOCKBROKER_CERT",
                    "LOCKBROKER_KEY", "LOCKBROKER_BIN", "LOCKBROKER_PORT"})) {
    return true;
  }
  return name.starts_with("LOCKBROKER_") &&
         (contains_any(name, {"_SERVICE_HOST", "_SERVICE_PORT"}) ||
          (contains_any(name, {"_PORT_"}) && contains_any(name, {"_TCP", "_UDP", "_SCTP"})) ||
          (name.ends_with("_PORT") && contains_any(variable.value, {"://"})));
}

class Checker {
 public:
  explicit Checker(const Properties& properties) {
    for (const Layer& layer : properties.layers()) {
      for (const auto& [name, property] : layer.properties) collect_placeholders(property.value);
    }
  }

  void check(const std::string& name, const Property& property, bool variable) {
    if (variable && belongs_to_others(property)) return;
    refuse_unread_redis(name, property);
    const bool near = name.size() > 8 &&
                      (within(name.substr(0, 6), "spring", 2) ||
                       within(name.substr(0, 10), "lockbroker", 2) || name.starts_with("redisson"));
    if (!near) return;
    // yaml-cpp reads `database:2` as a key without a value, if it is the last of its map.
    if (property.value.empty() && contains_any(name, {":", "=", " ", "\u00A0"})) {
      fail_at(property.origin, "expected `key: value`, with a plain space after the colon");
    }
    if (check_known(name, property, variable)) return;
    if (placeholders_.contains(property.name)) return;

    const std::string whole = without_index(name);
    // Applications number their further servers, as in spring.redis2.host.
    const Key* misspelt =
        std::ranges::any_of(whole, absl::ascii_isdigit) ? nullptr : find_misspelt(whole);
    if (misspelt != nullptr) suggest(property, misspelt->name, variable);
    if (is_below(name, "lockbroker")) refuse_broker_key(whole, property, variable);
    for (const string_view prefix : {kBoot2Prefix, kBoot3Prefix}) {
      if (name.starts_with(prefix)) {
        check_redis_key(prefix, string_view(whole).substr(std::min(prefix.size(), whole.size())),
                        property, variable);
      }
    }
  }

  [[nodiscard]] const std::set<std::string>& without_effect() const { return without_effect_; }

 private:
  void collect_placeholders(string_view text) {
    for (size_t start = text.find("${"); start != text.npos; start = text.find("${")) {
      text.remove_prefix(start + 2);
      placeholders_.insert(text.substr(0, text.find_first_of("$:}")));
    }
  }

  [[noreturn]] static void suggest(const Property& property, const std::string& key,
                                   bool variable) {
    property.fail("unknown key; did you mean " + (variable ? variable_for(key) : key) + "?");
  }

  static void refuse_unread_redis(const std::string& name, const Property& property) {
    if (property.value.empty()) return;
    const auto below = [&](const std::string& part) {
      return name.starts_with(std::string(kBoot2Prefix) + part) ||
             name.starts_with(std::string(kBoot3Prefix) + part);
    };
    const std::string whole = without_index(name);
    const string_view last = last_part(whole);
    const bool redisson = name.starts_with("redisson.") || below("redisson.");
    const bool in_servers = contains_any(squashed(redisson ? name : name.substr(0, name.find('.'))),
                                         {"serverconfig", "serversconfig"});
    // Pool sizes, timeouts and the like only tune the service's own client.
    const bool locates =
        contains_any(last, {"address"}) || last.ends_with("config") ||
        (in_servers && is_any(last, {"database", "mastername", "host", "port", "url", "nodes"}));
    if ((in_servers && locates) ||
        (redisson && (last == "config" || last == "file" || contains_any(name, {"address"})))) {
      property.fail(
          "the broker does not read Redisson's own configuration, which may name another Redis; "
          "give the broker a file that names that Redis under spring.data.redis");
    }
    if (below("masterreplica") || below("master.replica")) {
      property.fail(
          "a static list of master and replicas is not supported; name the master with `host`, or "
          "use `sentinel`");
    }
  }

  // True if `name` is one of the known keys, or an empty group of them.
  bool check_known(const std::string& name, const Property& property, bool variable) {
    const Key* parent = nullptr;
    const Key* child = nullptr;
    for (const Key& key : known_keys()) {
      for (const std::string* known : {&key.relaxed, variable ? &key.variable : &key.relaxed}) {
        const bool below = is_below(name, *known);
        if (key.shape == Shape::kNoEffect && (below || name == *known)) {
          without_effect_.insert(key.name);
          return true;
        }
        if (name == *known || (key.shape == Shape::kList && without_index(name) == *known)) {
          return true;
        }
        if (below && !key.name.ends_with(".ssl")) parent = &key;
        if (child == nullptr && is_below(*known, name)) child = &key;
      }
    }
    if (parent != nullptr && !variable) {
      // The name is left out: `password: {abc}` puts the password in it.
      fail_at(property.origin,
              parent->name + (parent->shape == Shape::kList
                                  ? ": expected a list of plain items, with no space after a colon"
                                  : ": expected one value; quote it if it has brackets or braces"));
    }
    if (child == nullptr || !contains_any(name, {"redis", "lockbroker"})) return false;
    if (property.value.empty() || placeholders_.contains(property.name)) return true;
    property.fail("expected keys below it, such as " + child->name +
                  "; check for a space after each colon");
  }

  [[noreturn]] static void refuse_broker_key(const std::string& name, const Property& property,
                                             bool variable) {
    const string_view prefix = "lockbroker.";
    if (is_below(name, "lockbroker.redis") || is_below(name, "lockbroker.spring")) {
      property.fail("unknown key; Redis is set under spring.data.redis");
    }
    const string_view rest = string_view(name).substr(std::min(prefix.size(), name.size()));
    for (const string_view ending : {rest, last_part(name)}) {
      if (const Key* key = find_by_ending(prefix, ending)) suggest(property, key->name, variable);
    }
    property.fail("unknown key; `lockbroker --dev --check-config` lists the keys");
  }

  void check_redis_key(string_view prefix, string_view rest, const Property& property,
                       bool variable) {
    for (const auto& [synonym, key] : kSynonyms) {
      if (rest == synonym) suggest(property, std::string(prefix).append(key), variable);
    }
    const string_view group = rest.substr(0, rest.find('.'));
    const bool ours = is_any(group, {"sentinel", "cluster", "ssl"});
    const bool misplaced = ours || is_any(group, {"lettuce", "jedis"});
    const Key* key = find_by_ending(prefix, misplaced ? last_part(rest) : rest);
    if (key != nullptr && last_part(rest) != "enabled") suggest(property, key->name, variable);
    if (ours) {
      property.fail("Spring has no such key, so it may mean a Redis that we cannot see; remove it");
    }
    without_effect_.insert(property.name);
  }

  std::set<string_view> placeholders_;  // names that some value refers to
  std::set<std::string> without_effect_;
};

}  // namespace

void check_keys(const Properties& properties, std::vector<std::string>& notes) {
  Checker checker(properties);
  for (const Layer& layer : properties.layers()) {
    for (const auto& [name, property] : layer.properties) {
      checker.check(name, property, layer.environment);
    }
  }
  for (const std::string& name : checker.without_effect()) {
    notes.push_back(printable(name) + " has no effect on the broker");
  }
}

const Property* find_misplaced_redis(const Properties& properties) {
  for (const Layer& layer : properties.layers()) {
    for (const auto& [name, property] : layer.properties) {
      if (!layer.environment && absl::StrContains(name, "redis") &&
          is_any(last_part(without_index(name)), {"host", "url", "nodes"})) {
        return &property;
      }
    }
  }
  return nullptr;
}

}  // namespace lockbroker::config
