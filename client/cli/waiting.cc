#include "client/cli/waiting.h"

#include <pwd.h>
#include <unistd.h>

#include <array>
#include <climits>
#include <condition_variable>
#include <cstdio>

#include "client/cli/broker.h"
#include "client/cli/phrases.h"
#include "client/cli/report.h"
#include "client/cli/text.h"

namespace lockctl {
namespace {

using namespace std::chrono_literals;
using lockbroker::Error;
using lockbroker::ErrorCode;

constexpr Millis kRetryPause = 250ms;

void pause(Clock::duration duration, const std::stop_token& stop) {
  std::mutex mutex;
  std::unique_lock lock(mutex);
  std::condition_variable_any().wait_for(lock, stop, duration, [] { return false; });
}

// Who is in the way. The answer is only a courtesy, so a failure to get it is no error.
std::string obstacle(const Arguments& arguments) {
  std::vector<std::string> names = arguments.lock.extra_names;
  names.insert(names.begin(), arguments.subject);
  try {
    const Broker broker(arguments);
    for (const std::string& name : names) {
      const v1::LockState lock = broker.inspect(name);
      if (!is_unused(lock)) return name + " is " + holders_phrase(lock);
    }
  } catch (const Error&) {  // the plain message will do
  }
  return arguments.subject + " is busy";
}

// A unary call's status does not carry the time left.
Millis quiet_period_left(const Arguments& arguments, const Error& error) {
  if (error.opens_in() > 0ms) return error.opens_in();
  if (error.code() != ErrorCode::kUnavailable ||
      std::string_view(error.what()).find("quiet period") == std::string_view::npos) {
    return 0ms;
  }
  try {
    return std::max(kRetryPause, Millis(Broker(arguments).status().opens_in_ms()));
  } catch (const Error&) {  // it may need the admin token
    return 1s;
  }
}

void count_down(Millis duration, bool shown, const std::stop_token& stop) {
  const auto end = Clock::now() + duration;
  for (auto now = Clock::now(); now < end && !stop.stop_requested(); now = Clock::now()) {
    const auto left = std::chrono::ceil<std::chrono::seconds>(end - now);
    if (shown)
      std::fprintf(stderr, "\rlockctl: granting in %s\x1b[K", format_duration(left).c_str());
    pause(end - now - (left - 1s), stop);
  }
  if (shown) std::fputs("\r\x1b[K", stderr);
}

}  // namespace

void wait_for_lock(const Arguments& arguments, const Attempt& attempt,
                   const std::stop_token& stop) {
  const std::optional<Millis>& wait = arguments.lock.wait;
  auto start = Clock::now();
  const auto left = [&]() -> std::optional<Millis> {
    if (!wait) return std::nullopt;
    return std::max(0ms, std::chrono::floor<Millis>(start + *wait - Clock::now()));
  };
  const auto tell_once = [&](bool& told, const std::string& message) {
    if (!std::exchange(told, true) && !arguments.quiet) say(message);
  };
  bool told_of_quiet = false;
  bool told_of_outage = false;
  // Trying once first shows what there is to wait for.
  for (bool queue = false; !stop.stop_requested();) {
    try {
      attempt(queue ? left() : 0ms);
      return;
    } catch (const Error& error) {
      const bool busy = error.code() == ErrorCode::kBusy;
      if (const Millis quiet = quiet_period_left(arguments, error); quiet > 0ms) {
        tell_once(told_of_quiet, std::string(error.what()) + "; waiting for it to end");
        count_down(quiet, !arguments.quiet && isatty(STDERR_FILENO) != 0, stop);
        start += quiet;
      } else if (busy && (queue || left() == 0ms)) {
        const std::string waited = queue ? "gave up after " + format_duration(*wait) + ": " : "";
        throw Error(ErrorCode::kBusy, waited + obstacle(arguments));
      } else if (busy) {
        if (!arguments.quiet) say("waiting: " + obstacle(arguments));
        queue = true;
      } else if (error.code() == ErrorCode::kUnavailable && left() != 0ms) {
        tell_once(told_of_outage, std::string("waiting: ") + error.what());
        pause(kRetryPause, stop);
      } else {
        throw;
      }
    }
  }
  throw Error(ErrorCode::kCancelled, "the wait was cancelled");
}

std::string label_of(const Arguments& arguments) {
  if (!arguments.lock.label.empty()) return arguments.lock.label;
  std::array<char, HOST_NAME_MAX + 1> host{};
  gethostname(host.data(), HOST_NAME_MAX);
  const passwd* user = getpwuid(getuid());
  std::string label =
      (user != nullptr ? user->pw_name : std::to_string(getuid())) + "@" + host.data();
  if (!arguments.command.empty()) label += ":" + arguments.program();
  return printable(label);
}

}  // namespace lockctl
