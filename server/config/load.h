#pragma once

#include <filesystem>
#include <map>
#include <optional>
#include <stdexcept>
#include <string>
#include <vector>

#include "server/config/settings.h"

namespace lockbroker::config {

// Names the file and line or the variable, the cause, and the likely cure. Never shows a secret.
class Error : public std::runtime_error {
  using std::runtime_error::runtime_error;
};

struct Sources {
  std::optional<std::filesystem::path> file;
  std::map<std::string, std::string> environment;
  bool dev = false;  // the broker starts its own Redis, so none need be set
  // The options of these names, which beat every other source.
  std::optional<std::string> redis;
  std::vector<std::string> listen;
};

struct Loaded {
  Sources sources;
  Settings settings;
  std::vector<std::string> profiles;
  std::vector<std::string> notes;  // for the log, such as keys that have no effect
};

// Throws Error.
[[nodiscard]] Loaded load(const Sources& sources);

// The effective settings as sorted `key=value` lines, with secrets masked.
[[nodiscard]] std::string describe(const Settings& settings);

}  // namespace lockbroker::config
