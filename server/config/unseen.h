#pragma once

#include <cstddef>
#include <filesystem>
#include <optional>

#include "server/config/load.h"
#include "server/config/properties.h"

// Sources that the service reads and the broker cannot, and that could name another Redis.
// Each function throws Error if it finds a sign of one. The first `bootstrap_layers` layers are
// those of bootstrap.yml and its kin.
namespace lockbroker::config {

void refuse_java_options(const Sources& sources);

// A service that shares our environment may be told to read files that we were not given.
void refuse_other_locations(const Properties& properties, size_t bootstrap_layers,
                            const std::optional<std::filesystem::path>& file);

void refuse_config_servers(const Properties& properties, size_t bootstrap_layers);

}  // namespace lockbroker::config
