#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "server/base/time.h"

namespace lockbroker::redis {
class Keyring;
}

namespace lockbroker::config {

struct Address {
  std::string host;  // a name, or an IP address without brackets
  uint16_t port = 0;

  bool operator==(const Address&) const = default;
};

struct Login {
  std::string username;
  std::string password;

  bool operator==(const Login&) const = default;
};

// The material is PEM text. Without `ca`, the system's roots are trusted.
struct RedisTls {
  bool enabled = false;
  std::string ca;
  std::string cert;
  std::string key;
  std::string key_password;
  std::string bundle;  // the name that the material has in Spring

  bool operator==(const RedisTls&) const = default;
};

struct RedisServer {
  Address address{"localhost", 6379};
  Login login;
  int database = 0;
  RedisTls tls;
  // If set, it supplies the login and the TLS material as they are rotated.
  std::shared_ptr<redis::Keyring> keyring;
};

// For each Redis server. The connection that carries notifications counts too.
struct Pool {
  int max_active = 8;  // at least 2; negative is unlimited
  int max_idle = 8;    // negative is unlimited
  int min_idle = 0;
  std::optional<Millis> max_wait;  // unset waits without limit
  std::optional<Millis> time_between_eviction_runs;
};

struct Sentinel {
  std::string master;
  std::vector<Address> nodes;
  Login login;
  std::shared_ptr<redis::Keyring> keyring;  // as in RedisServer
};

// Sentinel if that is set, else Cluster if it has nodes, else `server.address`.
// The login, database and TLS of `server` apply to all three.
struct Redis {
  RedisServer server;
  std::optional<Sentinel> sentinel;
  std::vector<Address> cluster_nodes;
  std::optional<Millis> timeout;
  std::optional<Millis> connect_timeout;
  std::string client_name;
  Pool pool;
};

struct Listener {
  std::string unix_path;  // if empty, `address` is used
  Address address;
  bool local = false;  // a unix socket or a loopback address
};

struct Cache {
  Millis ttl{300'000};
  Millis absent_ttl{30'000};
  double jitter = 0.1;
  Millis wait{30'000};
};

// Paths of PEM files. They apply to every TCP listener.
struct Tls {
  std::string cert;
  std::string key;
  std::string client_ca;
};

struct Auth {
  std::string token;
  std::string admin_token;
};

struct Log {
  std::string level = "info";
  bool json = false;
};

struct Limits {
  size_t name_bytes = 1024;  // names, cache keys, re-entry keys and request ids
  size_t label_bytes = 1024;
  size_t names = 1024;  // in one acquire
  size_t value_bytes = size_t{3} << 20;
  size_t batch = 65'536;  // commands in one SessionRequest
  size_t streams = 1'000'000'000;
  size_t holds = 200'000;  // by their names; as many as a restarted Redis takes back in time
  size_t waiters = 1'000'000'000;    // on this broker
  size_t queue = 100'000;            // waiters for one lock, across brokers
  Millis lease{7 * 24 * 3'600'000};  // lease_ms and keep_ms
  std::optional<size_t> memory;      // unset takes it from the container's limit
};

struct Settings {
  std::optional<Redis> redis;  // unset only with Redlock or --dev
  std::vector<RedisServer> redlock_nodes;
  std::vector<Listener> listen{{.address = {"127.0.0.1", 7379}, .local = true}};
  uint32_t socket_mode = 0660;
  std::string id;
  Millis lease{10'000};
  std::string key_prefix;
  Millis shutdown_grace{25'000};
  Cache cache;
  Tls tls;
  Auth auth;
  std::optional<Address> management;
  Log log;
  Limits limits;
  bool dev = false;  // `redis` is the private one of --dev
};

}  // namespace lockbroker::config
