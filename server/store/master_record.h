#pragma once

#include <charconv>
#include <map>
#include <string>
#include <string_view>

#include "server/redis/protocol.h"

namespace lockbroker::store {

// What scripts/master.lua has answered: the fields of a master's record, which that file explains.
class MasterRecord {
 public:
  MasterRecord() = default;
  explicit MasterRecord(redis::Reply pairs) {
    for (size_t i = 0; i + 1 < pairs.size(); i += 2) {
      const redis::Reply value = pairs[i + 1];
      fields_.emplace(pairs[i].text(), value.text().empty() && value.integer() != 0
                                           ? std::to_string(value.integer())
                                           : std::string(value.text()));
    }
  }

  // Empty, or 0, if the field is not there.
  [[nodiscard]] std::string_view text(std::string_view field) const {
    const auto found = fields_.find(field);
    return found == fields_.end() ? std::string_view() : found->second;
  }
  [[nodiscard]] int64_t number(std::string_view field) const { return number_in(text(field)); }
  [[nodiscard]] bool has(std::string_view field) const { return !text(field).empty(); }
  [[nodiscard]] const auto& fields() const { return fields_; }

  // The number with which a field's value begins.
  [[nodiscard]] static int64_t number_in(std::string_view value) {
    int64_t number = 0;
    std::from_chars(value.data(), value.data() + value.size(), number);
    return number;
  }

 private:
  std::map<std::string, std::string, std::less<>> fields_;
};

}  // namespace lockbroker::store
