#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "server/base/time.h"
#include "server/config/property.h"
#include "server/config/settings.h"

// Text to typed values, in the forms that Spring accepts. Each throws Error.
namespace lockbroker::config {

[[nodiscard]] std::string to_text(const Property& property);
[[nodiscard]] std::string to_word(const Property& property);  // trimmed, in lower case
[[nodiscard]] bool to_bool(const Property& property);
[[nodiscard]] int64_t to_integer(const Property& property, int64_t least, int64_t most);
[[nodiscard]] double to_fraction(const Property& property);
// Bytes, as in 200MB. As in Spring, a KB is 1024; Ki and KiB mean the same.
[[nodiscard]] size_t to_size(const Property& property);

// Rounded away from zero to whole milliseconds.
[[nodiscard]] Millis to_duration(const Property& property);

// A host name, or an IP address, whose brackets are removed.
[[nodiscard]] std::string to_host(const Property& property);
[[nodiscard]] uint16_t to_port(const Property& property);
[[nodiscard]] Address to_address(const Property& property);
[[nodiscard]] Listener to_listener(const Property& property);

struct Url {
  Address address;
  Login login;
  std::optional<int> database;
  bool tls = false;

  bool operator==(const Url&) const = default;
};

// Its errors never show the URL, which may hold a password.
[[nodiscard]] Url to_url(const Property& property);

[[nodiscard]] std::string format(Millis duration);
[[nodiscard]] std::string format(const Address& address);
[[nodiscard]] std::string format(const Listener& listener);
// Where the locks are kept, without credentials.
[[nodiscard]] std::string format_redis(const Settings& settings);
[[nodiscard]] int database_of(const Settings& settings);

}  // namespace lockbroker::config
