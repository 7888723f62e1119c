#include "client/cli/report.h"

#include <sys/wait.h>

#include <cerrno>
#include <cstdio>
#include <system_error>

#include "client/cli/text.h"
#include "lockbroker/error.h"

namespace lockctl {

void say(std::string_view message) {
  std::fputs(("lockctl: " + printable(message) + "\n").c_str(), stderr);
}

void print(std::string_view text) {
  if (std::fwrite(text.data(), 1, text.size(), stdout) != text.size() || std::fflush(stdout) != 0) {
    checked(-1, "cannot write the output");
  }
}

int report(const std::exception& error) {
  using lockbroker::ErrorCode;
  const std::string_view message = error.what();
  say(message);
  const auto* known = dynamic_cast<const lockbroker::Error*>(&error);
  switch (known != nullptr ? known->code() : ErrorCode::kRefused) {
    case ErrorCode::kBusy:
      return kExitBusy;
    case ErrorCode::kLost:
      return kExitLost;
    case ErrorCode::kInvalid:
      return kExitUsage;
    case ErrorCode::kDenied:
      say("give the broker's token in LOCKBROKER_TOKEN or with --token-file");
      return kExitDenied;
    case ErrorCode::kUnavailable:
      if (message.ends_with("Connection refused") ||
          message.ends_with("No such file or directory")) {
        say("is lockbroker running? If it is elsewhere, set --address or LOCKBROKER_ADDRESS");
      } else if (message.ends_with("Socket closed")) {
        say("if that broker uses TLS, set --ca or LOCKBROKER_CA, and --cert and --key if it asks");
      }
      return kExitUnavailable;
    default:
      return kExitFailure;
  }
}

std::string exec_failure(std::string_view program, int error) {
  return "cannot run " + std::string(program) + ": " + std::generic_category().message(error);
}

int exec_status(int error) {
  constexpr int kNotExecutable = 126;
  constexpr int kNotFound = 127;
  return error == ENOENT ? kNotFound : kNotExecutable;
}

int exit_status(int wait_status) {
  return WIFSIGNALED(wait_status) ? kExitSignal + WTERMSIG(wait_status) : WEXITSTATUS(wait_status);
}

int checked(int result, const char* what) {
  if (result == -1) throw std::system_error(errno, std::generic_category(), what);
  return result;
}

}  // namespace lockctl
