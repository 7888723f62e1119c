#include <absl/synchronization/mutex.h>
#include <spdlog/spdlog.h>
#include <unistd.h>

#include <CLI/CLI.hpp>
#include <csignal>
#include <iostream>

#include "server/config/load.h"
#include "server/config/values.h"
#include "server/daemon.h"
#include "server/ops/dev_redis.h"
#include "server/ops/logging.h"
#include "server/redis/rotation.h"

namespace lockbroker {
namespace {

constexpr int kBadConfiguration = 78;  // EX_CONFIG

std::map<std::string, std::string> environment() {
  std::map<std::string, std::string> variables;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::string_view text = *entry;
    const size_t equals = text.find('=');
    if (equals != std::string_view::npos)
      variables.emplace(text.substr(0, equals), text.substr(equals + 1));
  }
  return variables;
}

void log_settings(const config::Loaded& loaded) {
  const config::Settings& settings = loaded.settings;
  spdlog::info("lockbroker {}; active profiles: {}", LOCKBROKER_VERSION,
               fmt::join(loaded.profiles, ", "));
  spdlog::info("Redis {}, database {}", config::format_redis(settings),
               config::database_of(settings));
  if (settings.redis && (settings.redis->sentinel || !settings.redis->cluster_nodes.empty())) {
    spdlog::info(
        "holds survive a failover of up to {:.1f}s, half the lease; Redis's stock failure "
        "detection "
        "(Sentinel 30s, Cluster 15s) takes longer, and holders are then told of a loss",
        std::chrono::duration<double>(settings.lease).count() / 2);
  }
  for (const std::string& note : loaded.notes) spdlog::info("{}", note);
}

int serve(config::Loaded loaded, bool dev) {
  std::signal(SIGPIPE, SIG_IGN);
  // Debian builds Abseil, and so gRPC's mutexes, with this costly debugging aid turned on.
  absl::SetMutexDeadlockDetectionMode(absl::OnDeadlockCycle::kIgnore);
  ops::start_logging(loaded.settings.log);
  int status = EXIT_SUCCESS;
  try {
    std::optional<ops::DevRedis> redis;
    if (dev) {
      loaded.settings.redis = redis.emplace().settings();
      loaded.settings.redlock_nodes.clear();
      loaded.settings.dev = true;
    }
    log_settings(loaded);
    const auto rotation = dev ? nullptr : std::make_unique<redis::Rotation>(loaded);
    Daemon(loaded.settings, dev).run();
  } catch (const std::exception& error) {
    spdlog::critical("{}", error.what());
    status = EXIT_FAILURE;
  }
  ops::stop_logging();
  return status;
}

int run(int argc, char** argv) {
  CLI::App app("Distributed locks over gRPC, kept in Redis.", "lockbroker");
  config::Sources sources{.environment = environment()};
  std::string file;
  bool check = false;
  app.add_option("-c,--config", file, "A Spring-style application.yml")->type_name("FILE");
  app.add_flag("--dev", sources.dev, "Use a private Redis that ends with the broker");
  app.add_flag("--check-config", check, "Print the effective settings, secrets masked, and exit");
  app.set_version_flag("--version", "lockbroker " LOCKBROKER_VERSION);
  CLI11_PARSE(app, argc, argv);
  if (app.count("--config") > 0) sources.file = file;

  config::Loaded loaded = config::load(sources);
  if (!check) return serve(std::move(loaded), sources.dev);
  for (const std::string& note : loaded.notes) std::cerr << "note: " << note << '\n';
  std::cout << config::describe(loaded.settings);
  return EXIT_SUCCESS;
}

}  // namespace
}  // namespace lockbroker

int main(int argc, char** argv) {
  try {
    return lockbroker::run(argc, argv);
  } catch (const std::exception& error) {
    std::cerr << "lockbroker: " << error.what() << '\n';
    return lockbroker::kBadConfiguration;
  }
}
