#pragma once

#include <string>
#include <vector>

namespace lockctl {

// Keeps gRPC's own log off standard error, unless the user has set GRPC_VERBOSITY. Whatever it has
// to say also comes back in a status. Call it before any thread starts.
void silence_grpc();

// The user's command in the form that exec takes. Its environment is the one that lockctl got, with
// `variable` set to `value`.
class Invocation {
 public:
  Invocation(std::vector<std::string> command, const std::string& variable,
             const std::string& value);
  Invocation(const Invocation&) = delete;
  Invocation& operator=(const Invocation&) = delete;

  [[nodiscard]] const char* program() const { return argv_.front(); }
  [[nodiscard]] char* const* argv() const { return argv_.data(); }
  [[nodiscard]] char* const* envp() const { return envp_.data(); }

 private:
  std::vector<std::string> command_;
  std::string assignment_;
  std::vector<char*> argv_;
  std::vector<char*> envp_;
};

}  // namespace lockctl
