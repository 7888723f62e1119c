#include "client/cli/arguments.h"

#include <catch2/catch.hpp>

#include "client/cli/report.h"
#include "client/cli/verbs.h"
#include "usage/spelling.h"

namespace lockctl {
namespace {

using namespace std::chrono_literals;
using lockbroker::usage::likely_meant;
using Words = std::vector<std::string>;

Arguments parsed(const Words& words) { return std::get<Arguments>(parse_arguments(words)); }

}  // namespace

TEST_CASE("All that follows -- belongs to the command") {
  const Arguments arguments = parsed({"run", "a", "list", "--", "ls", "--json", "--", "--help"});
  CHECK(arguments.verb == run);
  CHECK(arguments.subject == "a");
  CHECK(arguments.lock.extra_names == Words{"list"});
  CHECK(arguments.command == Words{"ls", "--json", "--", "--help"});
  CHECK_FALSE(arguments.json);
}

TEST_CASE("Without a command, -- protects a name that looks like an option") {
  CHECK(parsed({"inspect", "--", "--json"}).subject == "--json");
}

TEST_CASE("A name is taken as typed") {
  const std::string name = GENERATE("[a,b]", "a,b", "{}", "[]", "a b", "status");
  CHECK(parsed({"inspect", name}).subject == name);
}

TEST_CASE("A lock is tried once unless there is a wait") {
  CHECK(parsed({"acquire", "a"}).lock.wait == 0ms);
  CHECK(parsed({"acquire", "a", "--wait", "2m"}).lock.wait == 2min);
  CHECK_FALSE(parsed({"acquire", "-w", "forever", "a"}).lock.wait);
}

TEST_CASE("Flags choose the mode") {
  CHECK(parsed({"acquire", "a"}).lock.mode == lockbroker::Mode::kExclusive);
  CHECK(parsed({"acquire", "a", "--shared"}).lock.mode == lockbroker::Mode::kShared);
  const auto semaphore = parsed({"acquire", "a", "--capacity", "5", "--permits", "2"}).lock;
  CHECK(semaphore.mode == lockbroker::Mode::kSemaphore);
  CHECK(semaphore.capacity == 5);
  CHECK(semaphore.permits == 2);
}

TEST_CASE("Global options go before or after the verb") {
  CHECK(parsed({"--json", "status"}).json);
  CHECK(parsed({"cache", "invalidate", "k", "--address", "b:1"}).connection.address == "b:1");
}

TEST_CASE("A word before the verb is never its operand") {
  const Words words = GENERATE(Words{"a", "force-release"}, Words{"--json", "hlep", "acquire"},
                               Words{"a", "acquire", "b"}, Words{"cache", "k", "invalidate"},
                               Words{"k", "cache", "invalidate"}, Words{"a", "run", "--", "true"},
                               Words{"-x", "force-release", "a"});
  CAPTURE(words);
  CHECK(std::get<int>(parse_arguments(words)) == kExitUsage);
}

TEST_CASE("Help is a name only where it can mean nothing else") {
  CHECK(std::get<int>(parse_arguments({"force-release", "help"})) == kExitUsage);
  CHECK(parsed({"force-release", "--", "help"}).subject == "help");
  CHECK(parsed({"run", "help", "--", "true"}).subject == "help");
}

TEST_CASE("An option is another's value only after =") {
  CHECK(std::get<int>(parse_arguments({"force-release", "a", "--reason", "--help"})) == kExitUsage);
  CHECK(std::get<int>(parse_arguments({"acquire", "a", "--label", "--shared"})) == kExitUsage);
  CHECK(parsed({"acquire", "a", "--label=--shared"}).lock.label == "--shared");
}

TEST_CASE("Letters may be joined, but a part of an option's name is not that option") {
  const Arguments arguments = parsed({"acquire", "-qsw5s", "a"});
  CHECK((arguments.quiet && arguments.shared && arguments.lock.wait == 5s));
  const Words words =
      GENERATE(Words{"force-release", "--rea", "a", "b"}, Words{"force-release", "-address", "a"},
               Words{"acquire", "a", "--shared=no"}, Words{"acquire", "a", "-w", "1s", "-w", "2s"});
  CAPTURE(words);
  CHECK(std::get<int>(parse_arguments(words)) == kExitUsage);
}

TEST_CASE("cache get loads only with a command") {
  CHECK(parsed({"cache", "get", "k"}).verb == cache_get);
  const Arguments load = parsed({"cache", "get", "k", "--ttl", "forever", "--", "true"});
  CHECK(load.verb == cache_load);
  CHECK(load.load.ttl == lockbroker::kNeverExpires);
}

TEST_CASE("A cache verb with a word too many or too few does nothing") {
  const Words words = GENERATE(
      Words{"cache", "get", "k", "--"}, Words{"cache", "get", "k", "echo"},
      Words{"cache", "get", "k", "--ttl", "1m"}, Words{"cache", "put", "k"},
      Words{"cache", "put", "k", "two", "words"}, Words{"cache", "put", "k", "help"},
      Words{"cache", "clear"}, Words{"cache", "clear", "a", "b"}, Words{"cache", "clear", "help"},
      Words{"clear", "a"}, Words{"cache", "a", "clear"}, Words{"cache", "--", "clear", "a"});
  CAPTURE(words);
  CHECK(std::get<int>(parse_arguments(words)) == kExitUsage);
}

TEST_CASE("Only run has a stream, and so a sticky lock") {
  CHECK(parsed({"run", "a", "--sticky", "--", "true"}).lock.sticky == true);
  CHECK(std::get<int>(parse_arguments({"acquire", "a", "--sticky"})) == kExitUsage);
}

TEST_CASE("A slip or a beginning finds its word, and a strange word finds none") {
  const Words known{"acquire", "force-release", "list", "release", "run", "top"};
  CHECK(likely_meant("aquire", known) == "acquire");
  CHECK(likely_meant("lsit", known) == "list");
  CHECK(likely_meant("RUN", known) == "run");
  CHECK(likely_meant("relaes", known) == "release");
  CHECK(likely_meant("force", known) == "force-release");
  CHECK_FALSE(likely_meant(GENERATE("", "rm", "frobnicate"), known));
}

TEST_CASE("Mistakes are usage errors") {
  const Words words = GENERATE(
      Words{"run", "a", "echo"}, Words{"run", "--", "echo"}, Words{"inspect"}, Words{"cache"},
      Words{"inspect", "a", "b"}, Words{"inspect", "\xff"}, Words{"acquire", "a", "--wait", "30"},
      Words{"acquire", "a", "--lease", "25d"}, Words{"acquire", "a", "--permits", "2"},
      Words{"acquire", "a", "--shared", "--capacity", "2"}, Words{"frobnicate"},
      Words{"run", "a", "--wiat", "--", "true"}, Words{"acquire", "a", "--", "echo", "hi"},
      Words{"acquire", "a", "--shared", "false"}, Words{"force-release", "a", "--reason", "-q"});
  CAPTURE(words);
  CHECK(std::get<int>(parse_arguments(words)) == kExitUsage);
}

TEST_CASE("Odd names and values can still be given") {
  const Words words =
      GENERATE(Words{"acquire", "a", "--", "-b"}, Words{"acquire", "--shared", "--", "false", "a"},
               Words{"acquire", "false", "--shared"}, Words{"force-release", "a", "--reason=-q"},
               Words{"cache", "put", "key", "--", "value"});
  CAPTURE(words);
  CHECK(std::holds_alternative<Arguments>(parse_arguments(words)));
}

}  // namespace lockctl
