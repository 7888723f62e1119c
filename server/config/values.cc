#include "server/config/values.h"

#include <absl/strings/ascii.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>
#include <arpa/inet.h>
#include <sys/un.h>

#include <algorithm>
#include <charconv>
#include <utility>

#include "usage/duration.h"

namespace lockbroker::config {
namespace {

using std::string_view;

std::string trimmed(const Property& property) {
  return std::string(absl::StripAsciiWhitespace(property.value));
}

bool consume(string_view& text, string_view prefix) {
  if (!text.starts_with(prefix)) return false;
  text.remove_prefix(prefix.size());
  return true;
}

[[noreturn]] void expected(const Property& property, string_view what) {
  // A URL in the wrong place may hold a password, and so may a line that ran on.
  const bool show =
      property.value.find_first_of("@/= \n") == std::string::npos && property.value.size() <= 100;
  property.fail("expected " + std::string(what) +
                (show ? ", but found `" + property.value + "`" : ""));
}

template <typename Number>
std::optional<Number> parse_number(string_view text, int base = 10) {
  Number number{};
  const char* const begin = text.data();
  const char* const end = begin + text.size();
  const auto [stop, error] = std::from_chars(begin, end, number, base);
  return error == std::errc() && stop == end ? std::optional(number) : std::nullopt;
}

std::optional<std::string> parse_host(string_view text) {
  if (text.starts_with('[') && text.ends_with(']')) text = text.substr(1, text.size() - 2);
  std::string host(text);
  const bool plain = std::ranges::all_of(host, [](char c) {
    return absl::ascii_isalnum(c) || string_view(".-_:%").find(c) != string_view::npos;
  });
  if (host.empty() || host.size() > 253 || !plain) return std::nullopt;
  if (host.find_first_of(":%") == std::string::npos) return host;
  in6_addr ignored{};
  const std::string without_zone = host.substr(0, host.find('%'));
  if (inet_pton(AF_INET6, without_zone.c_str(), &ignored) != 1) return std::nullopt;
  return host;
}

std::optional<Address> parse_address(string_view text) {
  const size_t colon = text.rfind(':');
  if (colon == string_view::npos) return std::nullopt;
  const auto host = parse_host(text.substr(0, colon));
  const auto port = parse_number<uint16_t>(text.substr(colon + 1));
  if (!host || !port) return std::nullopt;
  return Address{*host, *port};
}

bool is_loopback(const std::string& host) {
  in_addr v4{};
  in6_addr v6{};
  if (inet_pton(AF_INET, host.c_str(), &v4) == 1) return ntohl(v4.s_addr) >> 24 == IN_LOOPBACKNET;
  if (inet_pton(AF_INET6, host.c_str(), &v6) == 1) return IN6_IS_ADDR_LOOPBACK(&v6);
  return absl::AsciiStrToLower(host) == "localhost";
}

std::string percent_decode(string_view text, const Property& property) {
  std::string result;
  while (!text.empty()) {
    if (consume(text, "%")) {
      const auto byte = parse_number<uint8_t>(text.substr(0, 2), 16);
      if (text.size() < 2 || !byte) property.fail("the URL's login has a bare %; write it as %25");
      result += static_cast<char>(*byte);
      text.remove_prefix(2);
    } else {
      result += text.front();
      text.remove_prefix(1);
    }
  }
  return result;
}

}  // namespace

std::string to_text(const Property& property) { return property.value; }

std::string to_word(const Property& property) { return absl::AsciiStrToLower(trimmed(property)); }

bool to_bool(const Property& property) {
  const std::string word = to_word(property);
  if (word == "true" || word == "yes" || word == "on" || word == "1") return true;
  if (word == "false" || word == "no" || word == "off" || word == "0") return false;
  expected(property, "true or false");
}

int64_t to_integer(const Property& property, int64_t least, int64_t most) {
  const std::string word = to_word(property);
  string_view digits = word;
  consume(digits, "+");
  const bool hex = consume(digits, "0x");
  const auto number = parse_number<int64_t>(digits, hex ? 16 : 10);
  if (!number || *number < least || *number > most) {
    expected(property, absl::StrCat("a whole number from ", least, " to ", most));
  }
  if (!hex && digits.starts_with('0') && *number > 7) {
    property.fail("YAML may read `" + word + "` as octal; remove the leading zero");
  }
  return *number;
}

size_t to_size(const Property& property) {
  const std::string word = to_word(property);
  const size_t digits = std::min(word.find_first_not_of("0123456789"), word.size());
  string_view unit = string_view(word).substr(digits);
  const size_t prefix = unit.empty() ? string_view::npos : string_view("kmgt").find(unit.front());
  const size_t shift = prefix == string_view::npos ? 0 : 10 * (prefix + 1);
  if (shift > 0) unit.remove_prefix(1);
  const bool known = unit == "b" || (shift > 0 ? unit == "i" || unit == "ib" : unit.empty());
  const auto number = parse_number<int64_t>(string_view(word).substr(0, digits), 10);
  if (!known || !number || *number > (int64_t{1} << 50) >> shift) {
    expected(property, "a size such as 200MB or 2GB");
  }
  return static_cast<size_t>(*number) << shift;
}

double to_fraction(const Property& property) {
  double fraction = 0;
  if (absl::SimpleAtod(property.value, &fraction) && fraction >= 0 && fraction < 1) return fraction;
  expected(property, "a number from 0 to less than 1, such as 0.1");
}

Millis to_duration(const Property& property) {
  const std::optional<Millis> duration = usage::parse_duration(trimmed(property));
  if (!duration) expected(property, "a duration such as 500ms, 1.5s, 1h30m or PT1.5S");
  // That is far from overflowing a clock in nanoseconds.
  if (abs(*duration) > std::chrono::days(3650)) expected(property, "a duration of at most 3650d");
  return *duration;
}

std::string to_host(const Property& property) {
  if (auto host = parse_host(trimmed(property))) return *std::move(host);
  expected(property, "a host name or an IP address alone (`port` and `url` take the rest)");
}

uint16_t to_port(const Property& property) {
  if (property.value.starts_with("tcp://")) {
    expected(property,
             "a port (Kubernetes sets NAME_PORT for each Service: use another variable, or set "
             "enableServiceLinks: false)");
  }
  return static_cast<uint16_t>(to_integer(property, 1, UINT16_MAX));
}

Address to_address(const Property& property) {
  const auto address = parse_address(trimmed(property));
  if (!address || address->port == 0) expected(property, "host:port");
  return *address;
}

Listener to_listener(const Property& property) {
  const std::string text = trimmed(property);
  string_view path = text;
  if (consume(path, "unix://") || consume(path, "unix:")) {
    constexpr size_t kMaxPath = sizeof(sockaddr_un::sun_path) - 1;
    if (path.empty() || path.size() > kMaxPath || printable(path) != path) {
      expected(property, absl::StrCat("unix:/path, with a path of at most ", kMaxPath, " bytes"));
    }
    return {.unix_path = std::string(path), .local = true};
  }
  const auto address = parse_address(text);
  if (!address) expected(property, "an address such as 127.0.0.1:7379, 0.0.0.0:7379 or unix:/path");
  return {.address = *address, .local = is_loopback(address->host)};
}

Url to_url(const Property& property) {
  const std::string text = trimmed(property);
  string_view rest = text;
  Url url;
  url.tls = consume(rest, "rediss://");
  if (!url.tls && !consume(rest, "redis://")) {
    property.fail("expected a URL that begins with redis:// or rediss://");
  }
  if (const size_t at = rest.rfind('@'); at != string_view::npos) {
    string_view login = rest.substr(0, at);
    if (const size_t colon = login.find(':'); colon != string_view::npos) {
      url.login.username = percent_decode(login.substr(0, colon), property);
      login.remove_prefix(colon + 1);
    }
    url.login.password = percent_decode(login, property);
    rest.remove_prefix(at + 1);
  }
  if (rest.find_first_of("?#") != string_view::npos) {
    property.fail("the URL has options after ? or #, which are not read; use keys for them");
  }
  const string_view server = rest.substr(0, rest.find('/'));
  const bool has_port = !server.ends_with(']') && server.find(':') != string_view::npos;
  const auto address = parse_address(std::string(server) + (has_port ? "" : ":6379"));
  if (!address || address->port == 0) {
    property.fail("expected a URL such as redis://user:password@host:6379/0");
  }
  url.address = *address;
  rest.remove_prefix(server.size());
  if (rest.size() > 1) {
    url.database = parse_number<int>(rest.substr(1));
    if (url.database.value_or(-1) < 0) property.fail("the URL's path must be a database number");
  }
  return url;
}

std::string format(Millis duration) {
  const int64_t millis = duration.count();
  return millis % 1000 == 0 ? absl::StrCat(millis / 1000, "s") : absl::StrCat(millis, "ms");
}

std::string format(const Address& address) {
  const bool v6 = address.host.find(':') != std::string::npos;
  return absl::StrCat(v6 ? "[" : "", address.host, v6 ? "]:" : ":", address.port);
}

std::string format(const Listener& listener) {
  return listener.unix_path.empty() ? format(listener.address) : "unix:" + listener.unix_path;
}

std::string format_redis(const Settings& settings) {
  const auto list = [](const std::vector<Address>& addresses) {
    return absl::StrJoin(addresses, ", ",
                         [](std::string* out, const Address& address) { *out += format(address); });
  };
  if (!settings.redlock_nodes.empty()) {
    std::vector<Address> nodes(settings.redlock_nodes.size());
    std::ranges::transform(settings.redlock_nodes, nodes.begin(), &RedisServer::address);
    return "Redlock " + list(nodes);
  }
  if (!settings.redis) return {};
  const Redis& redis = *settings.redis;
  if (redis.sentinel) {
    return absl::StrCat("master \"", redis.sentinel->master, "\" by the Sentinels ",
                        list(redis.sentinel->nodes));
  }
  if (!redis.cluster_nodes.empty()) return "Cluster " + list(redis.cluster_nodes);
  return format(redis.server.address);
}

int database_of(const Settings& settings) {
  if (!settings.redlock_nodes.empty()) return settings.redlock_nodes.front().database;
  return settings.redis ? settings.redis->server.database : 0;
}

}  // namespace lockbroker::config
