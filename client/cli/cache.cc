#include <unistd.h>

#include "client/cli/loader.h"
#include "client/cli/phrases.h"
#include "client/cli/text.h"
#include "client/cli/verbs.h"

namespace lockctl {
namespace {

int absent(const Arguments& arguments, const char* why) {
  if (!arguments.quiet) say(arguments.subject + why);
  return kExitAbsent;
}

int print_value(const Arguments& arguments, const lockbroker::Value& value) {
  if (!value) return absent(arguments, " does not exist");
  print(isatty(STDOUT_FILENO) != 0 ? printable(*value, "\n\t") : *value);
  return 0;
}

}  // namespace

int cache_get(const Arguments& arguments) {
  const auto entry = lockbroker::Client(arguments.connection).get(arguments.subject);
  return entry ? print_value(arguments, entry->value) : absent(arguments, " is not cached");
}

int cache_load(const Arguments& arguments) try {
  refuse_own_key(arguments);
  lockbroker::Client client(arguments.connection);
  const auto loader = [&] { return load_from_command(arguments); };
  return print_value(arguments, client.get_or_load(arguments.subject, loader, arguments.load));
} catch (const LoaderFailed& failure) {
  say(std::string(failure.what()) + ", so nothing was stored");
  return failure.status;
}

int cache_put(const Arguments& arguments) {
  const auto value = arguments.value == "-" ? read_value(STDIN_FILENO) : arguments.value;
  if (!value) throw lockbroker::Error(lockbroker::ErrorCode::kInvalid, "the value is too large");
  const lockbroker::PutOptions options{
      .ttl = arguments.load.ttl, .stale = arguments.load.stale, .if_absent = arguments.if_absent};
  const bool stored =
      lockbroker::Client(arguments.connection).put(arguments.subject, *value, options);
  show(arguments, JsonObject().flag("stored", stored), "");
  if (stored) return 0;
  say(arguments.if_absent ? "nothing was stored; with --if-absent, a value that is there stays"
                          : "nothing was stored; the broker's log says why");
  return kExitFailure;
}

int cache_invalidate(const Arguments& arguments) {
  lockbroker::Client(arguments.connection).invalidate(arguments.subject);
  return 0;
}

int cache_clear(const Arguments& arguments) {
  const int64_t count = lockbroker::Client(arguments.connection).clear(arguments.subject);
  if (count == 0 && !arguments.quiet && has_wildcards(arguments.subject)) {
    say("a prefix is plain text, not a pattern: write rates: and not rates:*");
  }
  return show(arguments, JsonObject().number("count", count),
              "dropped " + std::to_string(count) + (count == 1 ? " value\n" : " values\n"));
}

}  // namespace lockctl
