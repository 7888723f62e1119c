#pragma once

#include <string>
#include <vector>

#include "server/config/property.h"

namespace lockbroker::config {

// One layer for each document of a .properties file, read as Spring Boot reads it: as ISO-8859-1,
// with Java's escapes, and with `#---` between documents. `source` names the text in origins.
// Throws Error.
[[nodiscard]] std::vector<Layer> parse_java_properties(const std::string& text,
                                                       const std::string& source, Budget& budget);

}  // namespace lockbroker::config
