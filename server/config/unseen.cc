#include "server/config/unseen.h"

#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>

#include <algorithm>
#include <array>
#include <ranges>

#include "server/config/files.h"
#include "server/config/layout.h"
#include "server/config/values.h"

namespace lockbroker::config {
namespace {

namespace fs = std::filesystem;
using files::Kind;

struct ConfigServer {
  std::string_view sign;  // this key, or any below it
  const char* on_off;
};

constexpr std::array<ConfigServer, 13> kConfigServers{{
    {"spring.cloud.config", "spring.cloud.config.enabled"},
    {"spring.cloud.nacos.config", "spring.cloud.nacos.config.enabled"},
    {"spring.cloud.nacos.server-addr", "spring.cloud.nacos.config.enabled"},
    {"spring.cloud.consul.config", "spring.cloud.consul.config.enabled"},
    {"spring.cloud.consul.host", "spring.cloud.consul.config.enabled"},
    {"spring.cloud.zookeeper.config", "spring.cloud.zookeeper.config.enabled"},
    {"spring.cloud.zookeeper.connect-string", "spring.cloud.zookeeper.config.enabled"},
    {"spring.cloud.vault", "spring.cloud.vault.enabled"},
    {"spring.cloud.kubernetes.config", "spring.cloud.kubernetes.config.enabled"},
    {"spring.cloud.kubernetes.secrets", "spring.cloud.kubernetes.secrets.enabled"},
    {"spring.cloud.gcp.config", "spring.cloud.gcp.config.enabled"},
    {"aws.paramstore", "aws.paramstore.enabled"},
    {"aws.secretsmanager", "aws.secretsmanager.enabled"},
}};

[[noreturn]] void refuse_config_server(const Property& sign, const char* on_off) {
  sign.fail(
      "the service takes settings from a config server, which could name another Redis. Name the "
      "Redis in a file of the broker's own, such as lockbroker.yml; or, if that server has no "
      "Redis settings, set " +
      variable_for(on_off) + "=false for the broker alone");
}

// Those that Spring has before it reads application.yml.
std::vector<const Layer*> early_layers(const Properties& properties, size_t bootstrap_layers) {
  std::vector<const Layer*> early;
  for (const Layer& layer : properties.layers()) {
    if (early.size() < bootstrap_layers || layer.environment) early.push_back(&layer);
  }
  return early;
}

// `location` begins with classpath:.
bool may_be_copy_of(const fs::path& file, const std::string& location) {
  const fs::path inside = fs::path(location.substr(location.find(':') + 1)).relative_path();
  return inside.empty() || inside == "config/" || inside.filename() == file.filename();
}

void refuse_locations_in(const Layer& layer, const Properties& properties,
                         const std::optional<fs::path>& file) {
  for (const char* key : {"spring.config.location", "spring.config.additional-location"}) {
    bool below_ours = false;
    const std::vector<Property> locations = properties.list_in(layer, key);
    for (const Property& location : std::views::reverse(locations)) {
      const std::string path = path_in(location);
      const bool in_jar = path.starts_with("classpath:");
      if (file && (in_jar ? may_be_copy_of(*file, path) : is_location_of(*file, location))) {
        below_ours = true;
        continue;
      }
      // The jar's files are out of sight, so they may only be what ours overrides.
      if (in_jar ? below_ours || !file
                 : location.value.starts_with("optional:") && files::kind(path) == Kind::kNone) {
        continue;
      }
      location.fail("the service reads " + path +
                    ", but the broker does not; pass that file with --config, or import it and "
                    "unset this variable for the broker");
    }
  }
  for (const Property& name : properties.list_in(layer, "spring.config.name")) {
    if (!file || file->stem() != name.value) {
      name.fail("the service reads " + name.value + ".yml; pass that file with --config");
    }
  }
}

}  // namespace

void refuse_other_locations(const Properties& properties, size_t bootstrap_layers,
                            const std::optional<fs::path>& file) {
  for (const Layer* layer : early_layers(properties, bootstrap_layers)) {
    refuse_locations_in(*layer, properties, file);
  }
}

void refuse_java_options(const Sources& sources) {
  for (const char* name : {"JAVA_TOOL_OPTIONS", "JDK_JAVA_OPTIONS", "_JAVA_OPTIONS", "JAVA_OPTS"}) {
    const auto options = sources.environment.find(name);
    if (options == sources.environment.end()) continue;
    for (const char* option : {"-Dspring.profiles.", "-Dspring.config.", "-Dspring.redis.",
                               "-Dspring.data.redis.", "-Dspring.application.json"}) {
      if (!absl::StrContains(options->second, option)) continue;
      fail_at("environment", absl::StrCat(name, ": the broker does not read ", option,
                                          "…; set it as a SPRING_… variable, which both read"));
    }
  }
}

void refuse_config_servers(const Properties& properties, size_t bootstrap_layers) {
  constexpr const char* kApollo = "apollo.bootstrap.enabled";  // needs no bootstrap.yml
  if (const auto apollo = properties.get(kApollo); apollo && to_bool(*apollo)) {
    refuse_config_server(*apollo, kApollo);
  }
  if (bootstrap_layers == 0) return;
  for (const Layer* layer : early_layers(properties, bootstrap_layers)) {
    for (const auto& [key, on_off] : kConfigServers) {
      const Property* sign =
          layer->find(key) != nullptr ? layer->find(key) : layer->first_below(key);
      if (sign == nullptr) continue;
      const std::optional<Property> enabled = properties.get(on_off);
      if (!enabled || to_bool(*enabled)) refuse_config_server(*sign, on_off);
    }
  }
}

}  // namespace lockbroker::config
