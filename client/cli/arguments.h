#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "client/cli/duration.h"
#include "client/cli/report.h"
#include "lockbroker/client.h"

namespace lockctl {

// What the command line asks for. Each verb reads only its own fields.
struct Arguments {
  int (*verb)(const Arguments&) = nullptr;

  lockbroker::ClientOptions connection{.warn = say};
  Millis timeout{10'000};
  bool json = false;
  bool quiet = false;

  std::string subject;  // the name, token, key or prefix
  std::vector<std::string> command;
  lockbroker::LockOptions lock{.wait = Millis(0)};
  lockbroker::LoadOptions load;
  Millis keep{0};
  Millis grace{5'000};
  Millis min_age{0};
  Millis interval{2'000};
  int64_t fence = 0;
  std::string reason;
  std::string value;
  bool if_absent = false;
  bool busiest = false;
  bool shared = false;
  bool live = false;
  bool once = false;

  // What others are told of the command: its file's name, since its arguments may be secret.
  [[nodiscard]] std::string program() const;
};

// The arguments or, once help, the version or a mistake has been printed, the exit status.
std::variant<Arguments, int> parse_arguments(const std::vector<std::string>& words);

}  // namespace lockctl
