#include "server/store/master_info.h"

#include <charconv>

#include "server/redis/protocol.h"

namespace lockbroker::store {

std::string_view MasterInfo::text(std::string_view field) const {
  return redis::info_field(text_, field);
}

int64_t MasterInfo::number(std::string_view field) const {
  const std::string_view digits = text(field);
  int64_t number = 0;
  std::from_chars(digits.data(), digits.data() + digits.size(), number);
  return number;
}

bool MasterInfo::never_promoted() const {
  return text("master_replid2").find_first_not_of('0') == std::string_view::npos;
}

bool MasterInfo::may_evict() const {
  // Without the count, a change of the settings could not be noticed in time.
  return evicted_keys().empty() ||
         (text("maxmemory") != "0" && text("maxmemory_policy") != "noeviction");
}

bool MasterInfo::may_evict_keys_without_ttl() const {
  const std::string_view policy = text("maxmemory_policy");
  return text("maxmemory") != "0" && policy != "noeviction" && !policy.starts_with("volatile-");
}

}  // namespace lockbroker::store
