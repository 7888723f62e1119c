#pragma once

#include <condition_variable>
#include <map>
#include <memory>
#include <stop_token>
#include <string>
#include <thread>

#include "server/config/load.h"
#include "server/redis/keyring.h"

namespace lockbroker::redis {

// Loads the configuration again whenever one of its files changes, and hands new logins and TLS
// material to the connections. It has a thread of its own, since files may be slow to read.
class Rotation {
 public:
  // Gives each server in `loaded.settings` its keyring. Throws if the TLS material is unusable.
  explicit Rotation(config::Loaded& loaded);

 private:
  // Servers that share their credentials, and the settings that those were last made from.
  struct Group {
    config::Login login;
    config::RedisTls tls;
    std::shared_ptr<Keyring> keyring;
  };

  void watch(const std::stop_token& stop);
  // False if the thread is to stop.
  bool pause(const std::stop_token& stop, Millis length);
  // Returns what could not be taken up, in words, or "".
  std::string take_up(config::Settings settings);

  const config::Sources sources_;
  const config::Settings started_with_;
  std::map<std::string, Group> groups_;  // by their name in the log
  std::condition_variable_any never_notified_;
  std::jthread thread_;
};

}  // namespace lockbroker::redis
