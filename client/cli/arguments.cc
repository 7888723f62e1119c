#include "client/cli/arguments.h"

#include "client/cli/grammar.h"
#include "client/cli/text.h"
#include "usage/parse.h"

namespace lockctl {

std::string Arguments::program() const {
  return printable(command.front().substr(command.front().rfind('/') + 1));
}

std::variant<Arguments, int> parse_arguments(const std::vector<std::string>& words) try {
  Arguments arguments;
  const auto answer = lockbroker::usage::parse(grammar(arguments), words);
  if (!answer) return arguments;
  print(*answer);
  return 0;
} catch (const lockbroker::usage::Mistake& mistake) {
  say(mistake.what());
  return kExitUsage;
}

}  // namespace lockctl
