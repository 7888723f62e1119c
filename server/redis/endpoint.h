#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "server/base/time.h"
#include "server/config/settings.h"
#include "server/redis/keyring.h"
#include "server/redis/protocol.h"

namespace lockbroker::redis {

// host:port, with an IPv6 host in brackets.
[[nodiscard]] std::string to_text(const config::Address& address);
// Reads host:port as Redis writes it, with no brackets. The host may be empty.
[[nodiscard]] std::optional<config::Address> parse_address(std::string_view text);

// All that it takes to reach one server and log in.
struct Endpoint {
  config::Address address;
  // The hosts of which its certificate must carry one, its own first.
  std::vector<std::string> certified_hosts;
  std::shared_ptr<Entrance> entrance;
  // Each attempt to connect fills these two in from `entrance`.
  config::Login login;
  std::shared_ptr<asio::ssl::context> tls;
  int database = 0;
  std::string client_name;
  bool sentinel = false;
  Millis timeout{0};
  Millis connect_timeout{0};
  Millis poll_period{0};

  // "Redis at host:port", to begin a failure's text.
  [[nodiscard]] std::string name() const;
};

// Adds the AUTH for `login`, unless that is empty. Returns whether it did.
bool add_login(Request& request, const config::Login& login);
// Why AUTH was answered with `error`, with no secret in it.
[[nodiscard]] std::string explain_login(std::string_view error);

// The commands that open a connection, and what their replies tell.
class Handshake {
 public:
  // `endpoint` must outlive it. With `stepwise`, each command waits for the reply before it.
  explicit Handshake(const Endpoint& endpoint, bool stepwise = false);

  // What is to be sent now, which may be nothing. Ask at the start, and after each reply.
  [[nodiscard]] std::string next_wire();
  [[nodiscard]] bool stepwise() const { return stepwise_; }
  [[nodiscard]] bool answered() const { return next_ > 0; }
  [[nodiscard]] bool done() const { return next_ == commands_.size(); }
  // Takes the next reply. Returns why the connection is of no use, with no secret in it, or "".
  [[nodiscard]] std::string take(Reply reply);
  // What to suspect if the connection ends now, as the end of a sentence.
  [[nodiscard]] std::string explain_hang_up() const;

  [[nodiscard]] const std::string& run_id() const { return run_id_; }
  [[nodiscard]] int major_version() const { return major_version_; }

 private:
  enum class Step : uint8_t { kAuth, kSelect, kName, kInfo, kPing };

  struct Command {
    Step step;
    std::string_view name;
    std::string wire;
  };

  void add(Step step, std::initializer_list<std::string_view> words);
  [[nodiscard]] std::string explain(Step step, std::string_view error) const;

  const Endpoint& endpoint_;
  const bool stepwise_;
  std::vector<Command> commands_;
  size_t sent_ = 0;
  size_t next_ = 0;
  std::string run_id_;
  int major_version_ = 0;
};

// Spaces out attempts to connect: doubling, with jitter, and never by more than a moment.
class Backoff {
 public:
  explicit Backoff(Millis poll_period);

  void fail(Time now);
  void succeed();
  [[nodiscard]] bool failing() const { return delay_ != Duration::zero(); }
  [[nodiscard]] Time retry_at() const { return retry_at_; }

 private:
  Duration longest_;
  Duration delay_{0};
  Time retry_at_ = Time::min();
};

}  // namespace lockbroker::redis
