#include "server/redis/endpoint.h"

#include <algorithm>
#include <charconv>
#include <random>

namespace lockbroker::redis {
namespace {

constexpr Duration kFirstDelay = Millis(10);
constexpr Duration kLongestDelay = Millis(250);
constexpr const char* kBypassProxy =
    "point the broker at Redis itself, since it needs INFO, scripts and pub/sub";

bool mentions(std::string_view text, std::string_view part) {
  return text.find(part) != std::string_view::npos;
}

// A server that does not know a command repeats its arguments, and those may be the password.
std::string without_arguments(std::string_view error) {
  return std::string(error.substr(0, error.find(", with args")));
}

std::string cure_for_info(std::string_view error) {
  if (error.starts_with("NOPERM")) {
    return "; add +info to the user's ACL, after any -@dangerous";
  }
  if (error.starts_with("BUSY") || error.starts_with("LOADING")) return "";
  return std::string("; if INFO was renamed, give it its name back. If this is a proxy, ") +
         kBypassProxy;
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

bool add_login(Request& request, const config::Login& login) {
  if (!login.username.empty()) {
    request.add({"AUTH", login.username, login.password});
  } else if (!login.password.empty()) {
    request.add({"AUTH", login.password});
  }
  return login != config::Login{};
}

std::string explain_login(std::string_view error) {
  if (mentions(error, "without any password configured") || mentions(error, "no password is set")) {
    return "a password is configured, but the server has none: remove it from the settings";
  }
  return "it refused the user name or password: " + without_arguments(error);
}

Handshake::Handshake(const Endpoint& endpoint, bool stepwise)
    : endpoint_(endpoint), stepwise_(stepwise) {
  if (Request request; add_login(request, endpoint.login)) {
    commands_.push_back({Step::kAuth, "AUTH", std::move(request.wire)});
  }
  if (endpoint.sentinel || stepwise) add(Step::kPing, {"PING"});
  if (endpoint.database != 0) add(Step::kSelect, {"SELECT", std::to_string(endpoint.database)});
  add(Step::kName, {"CLIENT", "SETNAME", endpoint.client_name});
  if (!endpoint.sentinel) add(Step::kInfo, {"INFO", "server"});
}

void Handshake::add(Step step, std::initializer_list<std::string_view> words) {
  Request request;
  request.add(words);
  commands_.push_back({step, *words.begin(), std::move(request.wire)});
}

std::string Handshake::next_wire() {
  std::string wire;
  while (sent_ < commands_.size() && (!stepwise_ || sent_ == next_))
    wire += commands_[sent_++].wire;
  return wire;
}

std::string Handshake::take(Reply reply) {
  const Step step = commands_[next_++].step;
  if (reply.is_error()) return explain(step, reply.text());
  if (step != Step::kInfo) return {};
  run_id_ = info_field(reply.text(), "run_id");
  const std::string_view version = info_field(reply.text(), "redis_version");
  std::from_chars(version.data(), version.data() + version.size(), major_version_);
  if (!run_id_.empty()) return {};
  return "its INFO has no run_id, so a restart that forgets locks would go unnoticed. Kvrocks, "
         "Dragonfly, Upstash and some proxies lack it: use Redis or Valkey, with no such proxy";
}

std::string Handshake::explain_hang_up() const {
  if (!answered()) {
    return endpoint_.tls ? " (does it require a client certificate?)" : " (does it require TLS?)";
  }
  return " at the command " + std::string(commands_[next_].name) +
         ", after answering others. Proxies such as twemproxy do that; " + kBypassProxy;
}

std::string Handshake::explain(Step step, std::string_view error) const {
  std::string said = without_arguments(error);
  if (error.starts_with("NOAUTH")) return "it requires a password, and none is configured";
  // These come unasked, in the place of the first reply.
  if (error.starts_with("DENIED")) return "it is in protected mode, and refuses other hosts";
  if (mentions(error, "max number of clients")) return said;

  switch (step) {
    case Step::kAuth:
      return explain_login(error);
    case Step::kSelect:
      return "it refused database " + std::to_string(endpoint_.database) + ": " + said;
    case Step::kInfo:
      return "it refused INFO, which the broker needs to notice a restart: " + said +
             cure_for_info(error);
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
