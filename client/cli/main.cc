#include <fcntl.h>
#include <grpc/support/log.h>
#include <unistd.h>

#include "client/cli/arguments.h"
#include "client/cli/report.h"

int main(int argc, char** argv) try {
  // Otherwise a pipe or socket would take a closed stream's number, and get our messages.
  for (const int stream : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) {
    if (fcntl(stream, F_GETFD) == -1) open("/dev/null", O_RDWR);
  }
  // Whatever gRPC has to say also comes back in a status.
  gpr_set_log_function([](gpr_log_func_args*) {});
  const auto parsed = lockctl::parse_arguments({argv + 1, argv + argc});
  const auto* arguments = std::get_if<lockctl::Arguments>(&parsed);
  return arguments != nullptr ? arguments->verb(*arguments) : std::get<int>(parsed);
} catch (const std::exception& error) {
  return lockctl::report(error);
}
