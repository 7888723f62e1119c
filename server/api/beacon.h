#pragma once

#include <array>
#include <asio/ip/tcp.hpp>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "server/base/loop.h"
#include "server/redis/alarm.h"

namespace lockbroker::api {

// The loopback port on which a client listens for as long as it lives, and writes a nonce to each
// connection. Reading the nonce shows that the client is on this host, and from then on a refused
// connection proves its death. No callback runs after it is destroyed, or inside a call to it.
class Beacon {
 public:
  static constexpr size_t kNonceSize = 32;

  struct Address {
    uint16_t port = 0;
    std::string nonce;

    // From PORT:NONCE.
    [[nodiscard]] static std::optional<Address> parse(std::string_view text);
  };

  // Starts to read the nonce. `on_ready` is called once that has succeeded or failed, or has taken
  // too long to keep the client waiting for.
  Beacon(Loop& loop, Address address, std::function<void()> on_ready);

  // Whether the nonce has been read, or may yet be.
  [[nodiscard]] bool may_prove() const { return state_ != State::kUseless; }
  [[nodiscard]] bool is_verified() const { return state_ == State::kVerified; }

  // Tries the port from now until `until`, and then says whether the client is dead; sooner if it
  // is. This replaces an earlier watch.
  void watch(Time until, std::function<void(bool dead)> on_verdict);
  void stop_watching() { on_verdict_ = nullptr; }

 private:
  enum class State : uint8_t { kUnverified, kVerified, kUseless };
  struct Dial {
    asio::ip::tcp::socket socket;
    std::array<char, kNonceSize> text{};
  };

  void dial();
  void on_dialled(asio::error_code error, std::string_view text);
  void on_alarm(Time now);
  void become_ready();
  void give_verdict(bool dead);

  Loop& loop_;
  Address address_;
  State state_ = State::kUnverified;
  std::function<void()> on_ready_;
  std::function<void(bool)> on_verdict_;
  // At most one, so that a frozen client's backlog never fills. Its death resets this connection.
  std::shared_ptr<Dial> dial_;
  Time ready_by_;
  Time watch_until_;
  Time dial_at_ = Time::max();
  Millis pause_{0};
  redis::Alarm alarm_;
};

}  // namespace lockbroker::api
