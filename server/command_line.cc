#include "server/command_line.h"

#include <unistd.h>

#include <algorithm>

#include "usage/parse.h"

namespace lockbroker {
namespace {

using usage::Mistake;

std::map<std::string, std::string> environment() {
  std::map<std::string, std::string> variables;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::string_view text = *entry;
    const size_t equals = text.find('=');
    if (equals != std::string_view::npos)
      variables.emplace(text.substr(0, equals), text.substr(equals + 1));
  }
  return variables;
}

std::vector<usage::Option> options(CommandLine& line) {
  config::Sources& sources = line.sources;
  return {
      {.name = "redis",
       .value = "URL",
       .help = "The Redis to use: redis://[user:password@]host[:port][/database], or rediss:// "
               "for TLS",
       .set = [&](const std::string& url) { sources.redis = url; }},
      {.name = "listen",
       .value = "ADDRESS",
       .help = "Serve at host:port or unix:/path. It may be repeated [127.0.0.1:7379]",
       .set = [&](const std::string& address) { sources.listen.push_back(address); },
       .repeats = true},
      {.name = "config",
       .letter = 'c',
       .value = "FILE",
       .help = "Read settings from a file, such as a Spring service's application.yml",
       .set =
           [&](const std::string& file) {
             // An error about the file would show the URL's password.
             if (file.find("://") != std::string::npos) {
               throw Mistake("expected a file; a URL goes with --redis");
             }
             sources.file = file;
           }},
      {.name = "dev",
       .help = "Use a private Redis that ends with the broker",
       .set = [&](const std::string&) { sources.dev = true; }},
      {.name = "check-config",
       .help = "Print the effective settings, secrets masked, and exit",
       .set = [&](const std::string&) { line.check_config = true; }},
  };
}

usage::Command program(CommandLine& line) {
  return {
      .name = "lockbroker",
      .summary = "Serve distributed locks over gRPC, and keep them in Redis",
      .options = options(line),
      .paragraphs =
          {"On a Redis that has only just started, the first lock is granted after about "
           "11 seconds. With --dev there is no such wait.",
           "Every setting also has a variable, such as LOCKBROKER_LEASE=30s. Options beat "
           "variables, and variables beat the file. To keep a password out of your "
           "shell's history, put the URL in SPRING_DATA_REDIS_URL. An address beyond "
           "loopback needs LOCKBROKER_AUTH_TOKEN, or mutual TLS.",
           "Exit status: 64 for a bad command line, 78 for bad settings, 1 for any other "
           "failure.",
           "lockctl takes and inspects locks from a shell."},
      .examples = {"redis-server --daemonize yes                  # unless you have a Redis",
                   "lockbroker --redis redis://localhost:6379 &   # serve at 127.0.0.1:7379",
                   "lockctl run demo --wait 30s -- echo hello     # run a command under a lock"},
      .choose =
          [&line](const usage::Words&, const usage::Words&) {
            if (line.sources.dev && line.sources.redis) {
              throw Mistake("--dev starts a Redis of its own; give either it or --redis");
            }
          },
  };
}

void hide_login(const std::string& url, std::span<char*> arguments) {
  const size_t end = url.rfind('@');
  if (end == std::string::npos) return;
  const size_t slashes = url.find("//");
  const size_t begin = slashes < end ? slashes + 2 : 0;
  for (char* argument : arguments) {
    const std::string_view word = argument;
    if (!word.ends_with(url)) continue;
    std::fill_n(argument + (word.size() - url.size()) + begin, end - begin, '*');
  }
}

}  // namespace

CommandLine read_command_line(std::span<char*> arguments) {
  CommandLine line{.sources = {.environment = environment()}};
  line.answer = usage::parse(program(line), {arguments.begin(), arguments.end()});
  if (line.sources.redis) hide_login(*line.sources.redis, arguments);
  return line;
}

}  // namespace lockbroker
