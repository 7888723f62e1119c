#include "client/cli/keeper.h"

#include <poll.h>
#include <sys/signalfd.h>

#include <future>
#include <thread>

#include "client/cli/job.h"
#include "client/cli/waiting.h"
#include "client/cpp/src/runner.h"

namespace lockctl {
namespace {

using namespace std::chrono_literals;

// The command's leftovers need not be our children, whose end alone is signalled.
constexpr Millis kLeftoverPoll = 50ms;
constexpr Millis kForever{-1};

Descriptor child_signals() {
  sigset_t signals;
  sigemptyset(&signals);
  sigaddset(&signals, SIGCHLD);
  return Descriptor(checked(signalfd(-1, &signals, SFD_CLOEXEC), "cannot watch the command"));
}

class Keeper {
 public:
  Keeper(const Arguments& arguments, const Caller& caller)
      : arguments_(arguments),
        caller_(caller),
        job_(arguments, caller.signal_mask, caller.group),
        client_(lockbroker::detail::Runner::client_with_beacon(connection(), caller.beacon)) {}
  Keeper(const Keeper&) = delete;
  Keeper& operator=(const Keeper&) = delete;
  ~Keeper() { job_.kill(); }  // before the hold and the beacon go

  int run() {
    if (const auto signal = take_lock()) return kExitSignal + *signal;
    on_loss_.emplace(hold_.lost(), [this] {
      lost_ = true;
      wake_.writer.send("!");
    });
    hold_.check();
    job_.start(hold_.fence());
    while (!job_.status() && may_go_on()) supervise(kForever);
    const bool finished = job_.status().has_value();
    const bool dismissed = finished && dismiss_leftovers();
    bool was_protected = hold_.held();
    // After a loss, others may be granted within a tenth of a lease: too soon for SIGTERM.
    job_.kill();
    if (!caller_alive_) say("lockctl was killed, so its command was too");
    try {
      hold_.release(arguments_.keep);
      was_protected = true;
    } catch (const lockbroker::Error& error) {
      say(error.what() + std::string(finished ? "" : "; the command was killed"));
    }
    if (dismissed && !arguments_.quiet) say("the command left processes behind; they got SIGTERM");
    return finished && was_protected ? *job_.status() : kExitLost;
  }

 private:
  // A hold that is past its deadline may yet be confirmed, so only its loss ends the job.
  [[nodiscard]] bool may_go_on() const { return caller_alive_ && !lost_; }

  // A loss is told once the job is dead, since a write to standard error may block.
  [[nodiscard]] lockbroker::ClientOptions connection() const {
    lockbroker::ClientOptions options = arguments_.connection;
    options.program = arguments_.program();
    options.warn = [this](std::string_view message) {
      if (!lost_) say(message);
    };
    return options;
  }

  // The signal that ended the wait, if one did.
  std::optional<int> take_lock() {
    std::packaged_task<void()> task([&] {
      lockbroker::LockOptions options = arguments_.lock;
      options.label = label_of(arguments_);
      options.task = "lockctl";  // it does nothing else while it waits
      options.cancel = cancel_wait_.get_token();
      const auto attempt = [&](std::optional<Millis> wait) {
        options.wait = wait;
        hold_ = client_.lock(arguments_.subject, options);
      };
      wait_for_lock(arguments_, attempt, options.cancel);
    });
    std::future<void> taken = task.get_future();
    const std::jthread taker([&] {
      task();
      wake_.writer.send("!");
    });
    for (bool suspended = false; suspended || taken.wait_for(0s) != std::future_status::ready;) {
      for (const int signal : next_signals(kForever)) {
        if (signal == SIGTSTP || signal == SIGCONT) {
          suspended = signal == SIGTSTP;
        } else if (signal != SIGWINCH) {
          cancel_wait_.request_stop();
          return signal;
        }
      }
    }
    taken.get();
    return std::nullopt;
  }

  void supervise(Millis timeout) {
    for (const int signal : next_signals(timeout)) job_.forward(signal);
    job_.reap();
  }

  // They may be finishing the command's output, as tee does, or on their way to setsid.
  // Returns whether they had to be signalled. It prints nothing, since a write may block.
  bool dismiss_leftovers() {
    if (!leftovers_outlast_grace()) return false;
    job_.signal_all(SIGTERM);
    leftovers_outlast_grace();
    return true;
  }

  // False as soon as they are gone, or must be killed at once.
  bool leftovers_outlast_grace() {
    const auto deadline = Clock::now() + arguments_.grace;
    while (may_go_on() && job_.signal_all(0)) {
      if (Clock::now() >= deadline) return true;
      supervise(kLeftoverPoll);
    }
    return false;
  }

  // Waits until something happens, and returns the signals that the caller got, SIGKILL included.
  std::vector<int> next_signals(Millis timeout) {
    std::array<pollfd, 3> sources{{{.fd = caller_.signals.get(), .events = POLLIN},
                                   {.fd = children_.get(), .events = POLLIN},
                                   {.fd = wake_.reader.get(), .events = POLLIN}}};
    poll(sources.data(), sources.size(), static_cast<int>(timeout.count()));
    if (sources[1].revents != 0) std::ignore = children_.receive();
    if (sources[2].revents != 0) std::ignore = wake_.reader.receive();
    if (sources[0].revents == 0) return {};
    const std::string signals = caller_.signals.receive();
    caller_alive_ = !signals.empty();
    return caller_alive_ ? std::vector<int>(signals.begin(), signals.end()) : std::vector{SIGKILL};
  }

  const Arguments& arguments_;
  const Caller& caller_;
  Job job_;  // forks, so it comes before the client and its threads
  const Descriptor children_ = child_signals();
  const Pipe wake_;
  std::atomic<bool> lost_ = false;
  lockbroker::Client client_;
  lockbroker::Hold hold_;
  std::optional<std::stop_callback<std::function<void()>>> on_loss_;
  std::stop_source cancel_wait_;
  bool caller_alive_ = true;
};

}  // namespace

int keep_lock(const Arguments& arguments, const Caller& caller) try {
  return Keeper(arguments, caller).run();
} catch (const std::exception& error) {
  return report(error);
}

}  // namespace lockctl
