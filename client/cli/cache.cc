#include <unistd.h>

#include "client/cli/loader.h"
#include "client/cli/text.h"
#include "client/cli/verbs.h"

namespace lockctl {

int cache_get(const Arguments& arguments) try {
  refuse_own_key(arguments);
  lockbroker::Client client(arguments.connection);
  const lockbroker::Value value = client.get_or_load(
      arguments.subject, [&] { return load_from_command(arguments); }, arguments.load);
  if (!value) {
    if (!arguments.quiet) say(arguments.subject + " does not exist");
    return kExitAbsent;
  }
  print(isatty(STDOUT_FILENO) != 0 ? printable(*value, "\n\t") : *value);
  return 0;
} catch (const LoaderFailed& failure) {
  say(std::string(failure.what()) + ", so nothing was stored");
  return failure.status;
}

int cache_invalidate(const Arguments& arguments) {
  lockbroker::Client(arguments.connection).invalidate(arguments.subject);
  return 0;
}

}  // namespace lockctl
