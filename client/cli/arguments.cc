#include "client/cli/arguments.h"

#include <CLI/CLI.hpp>
#include <algorithm>
#include <fstream>
#include <functional>
#include <map>
#include <ranges>

#include "client/cli/report.h"
#include "client/cli/spelling.h"
#include "client/cli/verbs.h"
#include "client/cpp/src/utf8.h"

namespace lockctl {
namespace {

constexpr const char* kFooter = R"(Examples:
  lockctl run nightly-report --keep 10m -- ./report.sh
  lockctl run deploy --wait 5m -- make deploy
  lockctl inspect deploy
  lockctl help run

Durations are written as 500ms, 30s, 5m or 1h30m. LOCKBROKER_TOKEN gives the broker's token.
Exit status: 64 bad input, 69 broker unavailable, 75 busy, 76 lost, 77 denied, 1 anything else.)";

constexpr const char* kRunFooter =
    R"(COMMAND gets the fence in LOCK_FENCE, and the signals that lockctl gets. If the lock is lost, or
lockctl is killed, its whole process group is killed. The lock is freed once that group is dead.
Exit status: COMMAND's, or 128 + its signal; 75 if the lock is busy; 76 if it was lost.)";

constexpr const char* kCacheFooter =
    R"(On a miss, one caller in the whole fleet runs its COMMAND, whose output becomes the value.
If COMMAND fails, nothing is stored and a waiter takes over. If it exits with 66, "does not exist"
is remembered briefly, and every caller exits with 66.)";

// The longest that the API's 32-bit milliseconds can carry, in whole days.
constexpr std::chrono::days kLongest{24};

// What a verb takes besides options.
enum class Operands : uint8_t { kNone, kOptional, kOne, kMany };

struct Verb {
  int (*function)(const Arguments&);
  std::string usage;
  Operands operands;
  bool takes_command;
};

Millis duration_from(const std::string& option, const std::string& text, Millis longest) {
  const auto duration = parse_duration(text);
  if (!duration) throw CLI::ValidationError(option, text + " is not a duration like 500ms or 30s");
  if (*duration > longest) {
    throw CLI::ValidationError(option, "the longest is " + format_duration(longest));
  }
  return *duration;
}

void add_duration(CLI::App& app, const std::string& option, Millis& target, const std::string& help,
                  Millis longest = kLongest) {
  const auto set = [=, &target](const std::string& text) {
    target = duration_from(option, text, longest);
  };
  app.add_option_function<std::string>(option, set, help)->type_name("DURATION");
}

void add_wait(CLI::App& app, std::optional<Millis>& target, const std::string& help) {
  const auto set = [&target](const std::string& text) {
    target = text == "forever" ? Millis::max() : duration_from("--wait", text, kLongest);
  };
  app.add_option_function<std::string>("-w,--wait", set, help)->type_name("DURATION");
}

std::string read_token(const std::string& path) {
  std::string token;
  if (!std::getline(std::ifstream(path), token) || token.empty()) {
    throw CLI::ValidationError("--token-file", "cannot read a token from " + path);
  }
  return token.substr(0, token.find('\r'));
}

// CLI11 is told nothing of operands, since it would split a name such as "[a,b]".
class Help : public CLI::Formatter {
 public:
  explicit Help(const std::map<const CLI::App*, Verb>& verbs) : verbs_(verbs) { column_width(27); }

  std::string make_usage(const CLI::App* app, std::string name) const override {
    const auto verb = verbs_.find(app);
    return "\nUsage: " + name + " [OPTIONS] " +
           (verb == verbs_.end() ? "VERB" : verb->second.usage) + "\n";
  }
  std::string make_option_opts(const CLI::Option* option) const override {
    return option->get_type_size() == 0 ? "" : " " + option->get_type_name();
  }
  std::string make_footer(const CLI::App* app) const override { return app->get_footer() + "\n"; }

 private:
  const std::map<const CLI::App*, Verb>& verbs_;
};

std::string path(const CLI::App& app) {
  return (app.get_parent() != nullptr ? path(*app.get_parent()) + " " : "") + app.get_name();
}

std::vector<const CLI::App*> verbs_of(const CLI::App& app) {
  return app.get_subcommands([](const CLI::App*) { return true; });
}

// The error for a word that `app` has no use for, with what may have been meant.
CLI::ValidationError unknown(const CLI::App& app, const std::string& word) {
  std::map<std::string, std::string> meanings;
  const bool is_option = word.starts_with('-');
  for (const CLI::App* owner = &app; is_option && owner != nullptr; owner = owner->get_parent()) {
    for (const CLI::Option* option : owner->get_options()) {
      for (const std::string& name : option->get_lnames()) meanings.emplace(name, "--" + name);
    }
  }
  for (const CLI::App* verb : is_option ? std::vector<const CLI::App*>() : verbs_of(app)) {
    meanings[verb->get_name()] = path(*verb);
    for (const CLI::App* inner : verbs_of(*verb)) meanings.emplace(inner->get_name(), path(*inner));
  }
  const auto known = std::views::keys(meanings);
  const std::string typed = word.substr(0, word.find('='));
  const auto meant =
      likely_meant(typed.substr(std::min(typed.find_first_not_of('-'), typed.size())),
                   {known.begin(), known.end()});
  return CLI::ValidationError((is_option ? "unknown option " : "unknown verb ") + typed +
                              (meant ? "; did you mean `" + meanings[*meant] + "`?" : ""));
}

// In `--reason --help`, the reason is missing: the second option is not its value.
void refuse_options_as_values(const CLI::App& app, const std::vector<std::string>& words) {
  for (const CLI::Option* option : app.get_options()) {
    for (const std::string& value : option->results()) {
      const bool is_option = value.starts_with("--") || value == "-h";
      if (!is_option || std::ranges::find(words, value) == words.end()) continue;
      throw CLI::ValidationError(option->get_name() + " needs a value; if that is " + value +
                                 ", write " + option->get_name() + "=" + value);
    }
  }
  for (const CLI::App* verb : app.get_subcommands()) refuse_options_as_values(*verb, words);
}

class Parser {
 public:
  Parser() {
    app_.formatter(std::make_shared<Help>(verbs_));
    app_.allow_extras()->fallthrough()->require_subcommand(0, 1)->group("Verbs");
    app_.footer("See `lockctl --help` for the options that find the broker, and for --json.");
    add_global_options();
    add_lock_verbs();
    add_operator_verbs();
    add_cache_verbs();
    add_help_verb(app_);
    app_.footer(kFooter);
  }

  std::variant<Arguments, int> parse(std::vector<std::string> words) {
    if (words.empty()) words = {"--help"};
    const auto dashes = std::ranges::find(words, "--");
    std::vector<std::string> tail(dashes == words.end() ? dashes : dashes + 1, words.end());
    words.erase(dashes, words.end());
    try {
      app_.parse(std::vector<std::string>(words.rbegin(), words.rend()));
      refuse_options_as_values(app_, words);
      operands_ = app_.remaining(true);
      if (chosen().get_name() == "help") return explain(*chosen().get_parent());
      const auto verb = verbs_.find(&chosen());
      for (const std::string& word : operands_) {
        if (word.starts_with('-') || verb == verbs_.end()) throw unknown(chosen(), word);
      }
      if (verb == verbs_.end()) throw CLI::ValidationError("a verb is missing");
      complete(verb->second, std::move(tail));
      return arguments_;
    } catch (const CLI::Success& done) {
      return app_.exit(done);
    } catch (const CLI::ParseError& mistake) {
      say(mistake.what());
      const CLI::App& topic = chosen().get_name() == "help" ? app_ : chosen();
      say("see `" + path(topic) + " --help`");
      return kExitUsage;
    }
  }

 private:
  [[nodiscard]] const CLI::App& chosen() const {
    const CLI::App* app = &app_;
    while (!app->get_subcommands().empty()) app = app->get_subcommands().front();
    return *app;
  }

  // Prints the help of the verb that the operands name.
  [[nodiscard]] int explain(const CLI::App& parent) const {
    const CLI::App* topic = &parent;
    for (const std::string& word : operands_) {
      const auto verbs = verbs_of(*topic);
      if (verbs.empty()) break;
      const auto found = std::ranges::find(verbs, word, &CLI::App::get_name);
      if (found == verbs.end()) throw unknown(*topic, word);
      topic = *found;
    }
    print(topic->get_formatter()->make_help(topic, path(*topic), CLI::AppFormatMode::Normal));
    return 0;
  }

  void complete(const Verb& verb, std::vector<std::string> tail) {
    if (!verb.takes_command && std::ranges::find(operands_, "help") != operands_.end()) {
      throw CLI::ValidationError("if help is meant as a name, put -- before it");
    }
    auto& destination = verb.takes_command ? arguments_.command : operands_;
    destination.insert(destination.end(), tail.begin(), tail.end());
    const size_t least =
        verb.operands == Operands::kOne || verb.operands == Operands::kMany ? 1 : 0;
    const size_t most = verb.operands == Operands::kMany   ? SIZE_MAX
                        : verb.operands == Operands::kNone ? 0
                                                           : 1;
    if (operands_.size() < least || operands_.size() > most ||
        (verb.takes_command && arguments_.command.empty())) {
      throw CLI::ValidationError("expected " + path(chosen()) + " " + verb.usage);
    }
    lockbroker::LockOptions& lock = arguments_.lock;
    if (!operands_.empty()) {
      arguments_.subject = operands_.front();
      lock.extra_names.assign(operands_.begin() + 1, operands_.end());
    }
    if (lock.capacity > 0) lock.mode = lockbroker::Mode::kSemaphore;
    if (lock.wait == Millis::max()) lock.wait.reset();
    operands_.insert(operands_.end(), {lock.label, lock.reentry_key, arguments_.reason});
    if (!std::ranges::all_of(operands_, lockbroker::detail::is_utf8)) {
      throw CLI::ValidationError("names, keys, labels and reasons must be UTF-8");
    }
    arguments_.verb = verb.function;
  }

  // CLI11 finds a verb anywhere, and would take the words before it for operands.
  CLI::App& add_subcommand(CLI::App& parent, const std::string& name, const std::string& help) {
    return *parent.add_subcommand(name, help)->preparse_callback([this, &parent](size_t) {
      const std::vector<std::string> before = app_.remaining(true);
      if (before.empty()) return;
      say("the verb must come before its names and its own options");
      throw unknown(parent, before.front());
    });
  }

  CLI::App& add_verb(CLI::App& parent, const std::string& name, const std::string& help,
                     Verb verb) {
    CLI::App& app = add_subcommand(parent, name, help);
    verbs_.emplace(&app, std::move(verb));
    return app;
  }

  void add_help_verb(CLI::App& parent) {
    add_verb(parent, "help", "Explain a verb", {nullptr, "[VERB]", Operands::kOptional, false});
  }

  void add_global_options() {
    auto& connection = arguments_.connection;
    app_.set_version_flag("--version", "lockctl " LOCKBROKER_VERSION);
    app_.add_option("-a,--address", connection.address,
                    "host:port or unix:/path [LOCKBROKER_ADDRESS, else 127.0.0.1:7379]")
        ->type_name("ADDRESS");
    app_.add_option_function<std::string>(
            "--token-file", [&](const std::string& file) { connection.token = read_token(file); },
            "Read the broker's token from a file")
        ->type_name("FILE");
    app_.add_option("--ca", connection.ca_file, "Use TLS, and trust this CA [LOCKBROKER_CA]")
        ->type_name("FILE");
    app_.add_option("--cert", connection.cert_file, "Client certificate [LOCKBROKER_CERT]")
        ->type_name("FILE");
    app_.add_option("--key", connection.key_file, "Its private key [LOCKBROKER_KEY]")
        ->type_name("FILE");
    add_duration(app_, "--timeout", arguments_.timeout, "How long an answer may take [10s]");
    app_.add_flag("--json", arguments_.json, "Print JSON, one object on each line");
    app_.add_flag("-q,--quiet", arguments_.quiet, "Print results and errors, but no progress");
  }

  void add_lock_options(CLI::App& app) {
    auto& lock = arguments_.lock;
    add_wait(app, lock.wait, "Queue this long, or `forever` [try once]");
    auto* shared = app.add_flag_callback(
        "-s,--shared", [&] { lock.mode = lockbroker::Mode::kShared; }, "Take a read lock");
    const CLI::Validator positive = CLI::Range(1, INT32_MAX).description("");
    auto* capacity = app.add_option("--capacity", lock.capacity, "Use a semaphore of N permits");
    capacity->type_name("N")->check(positive)->excludes(shared);
    app.add_option("--permits", lock.permits, "Take N of them [1]")
        ->type_name("N")
        ->check(positive)
        ->needs(capacity);
    app.add_option("--label", lock.label, "Shown to whoever inspects the lock");
    app.add_option("--reentry-key", lock.reentry_key, "Enter beside holds that have the same key");
    add_duration(app, "--lease", lock.lease, "How long the lock outlives its last renewal");
    add_duration(app, "--max-hold", lock.max_hold, "Lose the lock this long after the grant");
  }

  void add_lock_verbs() {
    const std::string keep_help = "Keep others out for this much longer after the release";
    auto& runner = add_verb(app_, "run", "Run a command while holding a lock",
                            {run, "NAME... -- COMMAND...", Operands::kMany, true});
    add_lock_options(runner);
    add_duration(runner, "--keep", arguments_.keep, keep_help);
    add_duration(runner, "--grace", arguments_.grace,
                 "For what COMMAND leaves behind: until SIGTERM, then until SIGKILL [5s]");
    runner.footer(kRunFooter);
    add_lock_options(add_verb(app_, "acquire", "Take a lock for one lease, and print its token",
                              {acquire, "NAME...", Operands::kMany, false}));
    add_duration(add_verb(app_, "renew", "Extend a lease", {renew, "TOKEN", Operands::kOne, false}),
                 "--lease", arguments_.lock.lease, "The new lease [the broker's]");
    add_duration(add_verb(app_, "release", "End a hold", {release, "TOKEN", Operands::kOne, false}),
                 "--keep", arguments_.keep, keep_help);
  }

  void add_operator_verbs() {
    auto& lister =
        add_verb(app_, "list", "List locks", {list, "[PREFIX]", Operands::kOptional, false});
    add_duration(lister, "--min-age", arguments_.min_age, "Only locks held for at least this long",
                 Millis::max());
    add_verb(app_, "inspect", "Show a lock's holders and waiters",
             {inspect, "NAME", Operands::kOne, false});
    add_verb(app_, "watch", "Print a line whenever a lock changes hands",
             {watch, "NAME", Operands::kOne, false});
    auto& live = add_verb(app_, "top", "Show the longest holds and queues, live",
                          {top, "[PREFIX]", Operands::kOptional, false});
    add_duration(live, "--interval", arguments_.interval, "Between scans of Redis [2s]");
    live.add_flag("--once", arguments_.once, "Print once, as when the output is no terminal");
    auto& evictor =
        add_verb(app_, "force-release", "Evict a lock's holders, who may still be working",
                 {force_release, "NAME", Operands::kOne, false});
    evictor.add_option("--fence", arguments_.fence, "Only the holder with this fence")
        ->type_name("FENCE")
        ->check(CLI::Range(int64_t{1}, INT64_MAX).description(""));
    evictor.add_option("--reason", arguments_.reason, "Written to the broker's log");
    add_verb(app_, "status", "Show the broker's state", {status, "", Operands::kNone, false});
    add_verb(app_, "health", "Exit with 0 if the broker is ready to grant, else with 1",
             {health, "", Operands::kNone, false})
        .add_flag("--live", arguments_.live, "Ask only whether it is alive");
  }

  void add_cache_verbs() {
    auto& cache =
        add_subcommand(app_, "cache", "Load a missing value once (get), or drop one (invalidate)");
    auto& getter = add_verb(cache, "get", "Print a cached value, loading it if it is missing",
                            {cache_get, "KEY -- COMMAND...", Operands::kOne, true});
    add_wait(getter, arguments_.load.wait,
             "For another caller's load, or `forever` [the broker's]");
    add_duration(getter, "--ttl", arguments_.load.ttl, "How long to keep the value [the broker's]",
                 Millis::max());
    getter.footer(kCacheFooter);
    add_verb(cache, "invalidate", "Drop a cached value",
             {cache_invalidate, "KEY", Operands::kOne, false});
    add_help_verb(cache);
  }

  CLI::App app_{"Takes and inspects distributed locks, through a lockbroker.", "lockctl"};
  std::map<const CLI::App*, Verb> verbs_;
  Arguments arguments_;
  std::vector<std::string> operands_;
};

}  // namespace

std::vector<char*> Arguments::argv() const {
  std::vector<char*> pointers;
  pointers.reserve(command.size() + 1);
  for (const std::string& word : command) pointers.push_back(const_cast<char*>(word.c_str()));
  pointers.push_back(nullptr);
  return pointers;
}

std::variant<Arguments, int> parse_arguments(std::vector<std::string> words) {
  return Parser().parse(std::move(words));
}

}  // namespace lockctl
