#pragma once

#include <string>
#include <vector>

#include "server/config/property.h"

namespace lockbroker::config {

// In a file a null is an empty value. In SPRING_APPLICATION_JSON it is no value at all.
enum class Nulls { kEmpty, kAbsent };

// One layer for each document, with aliases and merges applied and scalars kept as typed.
// `source` names the text in origins. Throws Error.
[[nodiscard]] std::vector<Layer> parse_yaml(const std::string& text, const std::string& source,
                                            Nulls nulls, Budget& budget);

}  // namespace lockbroker::config
