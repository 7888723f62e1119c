#pragma once

#include <memory>
#include <mutex>
#include <string_view>

#include "server/config/settings.h"
#include "server/redis/tls.h"

namespace lockbroker::redis {

// What a connection presents to a server, and trusts.
struct Credentials {
  config::Login login;
  std::shared_ptr<asio::ssl::context> tls;  // null without TLS

  bool operator==(const Credentials&) const = default;
};

// The credentials of a group of servers, such as a Cluster's nodes. Thread-safe.
class Keyring {
 public:
  explicit Keyring(const Credentials& first) : newest_(first), accepted_(first) {}

  // As the files have them now. They may be wrong, or ahead of the servers.
  [[nodiscard]] Credentials newest() const;
  void set_newest(Credentials credentials);

  // The latest that worked with any of the servers.
  [[nodiscard]] Credentials accepted() const;
  void set_accepted(Credentials credentials);

 private:
  mutable std::mutex mutex_;
  Credentials newest_;
  Credentials accepted_;
};

// What all connections to one server have learnt about getting in. The login and the TLS material
// that last worked are each kept until the newest has worked once. Use it within turns.
class Entrance {
 public:
  struct Choices {
    Credentials first;
    Credentials spare;
  };

  explicit Entrance(std::shared_ptr<Keyring> keyring);

  [[nodiscard]] Choices choices() const;
  // Whether the server has refused the newest login, and has not accepted it since.
  [[nodiscard]] bool refuses_newest_login() const;

  void accept(const config::Login& login);
  void accept(const std::shared_ptr<asio::ssl::context>& tls);
  // Logs that older credentials are in use because of `why`, once for each rotation.
  void report_refusal(std::string_view why);

  // Set while the server hangs up during handshakes. They then go one command at a time, which
  // shows what it cannot take.
  bool hangs_up = false;

 private:
  const std::shared_ptr<Keyring> keyring_;
  Credentials accepted_;
  Credentials refused_;
};

}  // namespace lockbroker::redis
