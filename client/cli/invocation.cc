#include "client/cli/invocation.h"

#include <unistd.h>

#include <cstdlib>
#include <string_view>

namespace lockctl {
namespace {

// putenv puts this very array in the environment, so its address tells it from a user's setting.
char grpc_silence[] = "GRPC_VERBOSITY=NONE";

}  // namespace

void silence_grpc() {
  if (std::getenv("GRPC_VERBOSITY") == nullptr) putenv(grpc_silence);
}

Invocation::Invocation(std::vector<std::string> command, const std::string& variable,
                       const std::string& value)
    : command_(std::move(command)), assignment_(variable + "=" + value) {
  for (std::string& word : command_) argv_.push_back(word.data());
  argv_.push_back(nullptr);
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const bool replaced = std::string_view(*entry).starts_with(variable + "=");
    if (*entry != grpc_silence && !replaced) envp_.push_back(*entry);
  }
  envp_.insert(envp_.end(), {assignment_.data(), nullptr});
}

}  // namespace lockctl
