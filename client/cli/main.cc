#include <fcntl.h>
#include <unistd.h>

#include "client/cli/arguments.h"
#include "client/cli/invocation.h"
#include "client/cli/report.h"

int main(int argc, char** argv) try {
  // Otherwise a pipe or socket would take a closed stream's number, and get our messages.
  for (const int stream : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) {
    if (fcntl(stream, F_GETFD) == -1) open("/dev/null", O_RDWR);
  }
  lockctl::silence_grpc();
  const auto parsed = lockctl::parse_arguments({argv + 1, argv + argc});
  const auto* arguments = std::get_if<lockctl::Arguments>(&parsed);
  return arguments != nullptr ? arguments->verb(*arguments) : std::get<int>(parsed);
} catch (const std::exception& error) {
  return lockctl::report(error);
}
