#include <absl/synchronization/mutex.h>
#include <spdlog/spdlog.h>

#include <csignal>
#include <iostream>

#include "server/command_line.h"
#include "server/config/load.h"
#include "server/config/values.h"
#include "server/daemon.h"
#include "server/ops/dev_redis.h"
#include "server/ops/logging.h"
#include "server/redis/rotation.h"
#include "usage/command.h"

namespace lockbroker {
namespace {

constexpr int kBadConfiguration = 78;  // EX_CONFIG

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
  const CommandLine line = read_command_line({argv + 1, argv + argc});
  if (line.answer) {
    std::cout << *line.answer;
    return EXIT_SUCCESS;
  }
  config::Loaded loaded = config::load(line.sources);
  if (!line.check_config) return serve(std::move(loaded), line.sources.dev);
  for (const std::string& note : loaded.notes) std::cerr << "note: " << note << '\n';
  std::cout << config::describe(loaded.settings);
  return EXIT_SUCCESS;
}

}  // namespace
}  // namespace lockbroker

int main(int argc, char** argv) {
  try {
    return lockbroker::run(argc, argv);
  } catch (const lockbroker::usage::Mistake& mistake) {
    std::cerr << "lockbroker: " << lockbroker::config::printable(mistake.what()) << '\n';
    return lockbroker::usage::kExitUsage;
  } catch (const std::exception& error) {
    std::cerr << "lockbroker: " << error.what() << '\n';
    return lockbroker::kBadConfiguration;
  }
}
