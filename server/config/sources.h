#pragma once

#include "server/config/load.h"
#include "server/config/profiles.h"
#include "server/config/properties.h"

namespace lockbroker::config {

struct Collected {
  Properties properties;
  Profiles profiles;
  std::vector<std::string> notes;
};

// Layers the file, those that Spring would find around it, their imports and the environment, in
// Spring's order. Throws Error.
[[nodiscard]] Collected collect(const Sources& sources);

}  // namespace lockbroker::config
