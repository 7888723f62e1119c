#include "server/redis/endpoint.h"

#include <algorithm>
#include <charconv>
#include <random>

namespace lockbroker::redis {
namespace {

constexpr Duration kFirstDelay = Millis(10);
constexpr Duration kLongestDelay = Millis(250);

bool mentions(std::string_view text, std::string_view part) {
  return text.find(part) != std::string_view::npos;
}

}  // namespace

std::string to_text(const config::Address& address) {
  const std::string host = mentions(address.host, ":") ? "[" + address.host + "]" : address.host;
  return host + ":" + std::to_string(address.port);
}

std::optional<config::Address> parse_address(std::string_view text) {
  const size_t colon = text.rfind(':');
  if (colon == std::string_view::npos) return std::nullopt;
  config::Address address{std::string(text.substr(0, colon))};
  const char* const end = text.data() + text.size();
  const auto [rest, error] = std::from_chars(text.data() + colon + 1, end, address.port);
  if (error != std::errc() || rest != end) return std::nullopt;
  return address;
}

std::string Endpoint::name() const {
  return (sentinel ? "Sentinel at " : "Redis at ") + to_text(address);
}

Handshake::Handshake(const Endpoint& endpoint) : endpoint_(endpoint) {
  const auto& [username, password] = endpoint.login;
  if (!username.empty()) {
    add(Step::kAuth, {"AUTH", username, password});
  } else if (!password.empty()) {
    add(Step::kAuth, {"AUTH", password});
  }
  if (endpoint.database != 0) add(Step::kSelect, {"SELECT", std::to_string(endpoint.database)});
  add(Step::kName, {"CLIENT", "SETNAME", endpoint.client_name});
  if (endpoint.sentinel) {
    add(Step::kPing, {"PING"});
  } else {
    add(Step::kInfo, {"INFO", "server"});
  }
}

void Handshake::add(Step step, std::initializer_list<std::string_view> words) {
  steps_.push_back(step);
  request_.add(words);
}

std::string Handshake::take(Reply reply) {
  const Step step = steps_[next_++];
  if (reply.is_error()) return explain(step, reply.text());
  if (step == Step::kInfo) {
    run_id_ = info_field(reply.text(), "run_id");
    const std::string_view version = info_field(reply.text(), "redis_version");
    std::from_chars(version.data(), version.data() + version.size(), major_version_);
  }
  return {};
}

std::string Handshake::explain(Step step, std::string_view error) const {
  // A server that does not know a command repeats its arguments, and those may be the password.
  std::string said(error.substr(0, error.find(", with args")));
  if (error.starts_with("NOAUTH")) return "it requires a password, and none is configured";
  // These come unasked, in the place of the first reply.
  if (error.starts_with("DENIED")) return "it is in protected mode, and refuses other hosts";
  if (mentions(error, "max number of clients")) return said;

  switch (step) {
    case Step::kAuth:
      if (mentions(error, "without any password configured") ||
          mentions(error, "no password is set")) {
        return "a password is configured, but the server has none: remove it from the settings";
      }
      return "it refused the user name or password: " + said;
    case Step::kSelect:
      return "it refused database " + std::to_string(endpoint_.database) + ": " + said;
    case Step::kInfo:
      return "it refused INFO, which the broker needs to notice a restart: " + said;
    case Step::kName:
    case Step::kPing:
      break;
  }
  return {};
}

Backoff::Backoff(Millis poll_period) : longest_(std::min<Duration>(poll_period, kLongestDelay)) {}

void Backoff::fail(Time now) {
  thread_local std::minstd_rand random(std::random_device{}());
  delay_ = std::min(longest_, std::max(kFirstDelay, delay_ * 2));
  std::uniform_int_distribution<Duration::rep> jittered(delay_.count() / 2, delay_.count());
  retry_at_ = now + Duration(jittered(random));
}

void Backoff::succeed() {
  delay_ = Duration::zero();
  retry_at_ = Time::min();
}

}  // namespace lockbroker::redis
