// `lockctl run` is three processes, each in a process group of its own:
//
//   lockctl        what the user started; it only passes on signals and the exit status
//    └ keeper      owns the stream, and so the lock
//       └ command
//
// The lock must outlast the job. So it belongs to a process that outlives lockctl, or lockctl's
// whole group, being killed or frozen. A broker frees it once the beacon's port closes, and both
// lockctl and the keeper hold that port: whichever of them is left kills the job before it lets go.

#include <sys/prctl.h>
#include <sys/wait.h>

#include <thread>

#include "client/cli/keeper.h"
#include "client/cli/processes.h"
#include "client/cli/verbs.h"
#include "client/cpp/src/beacon.h"

namespace lockctl {
namespace {

constexpr std::array kForwarded{SIGHUP,  SIGINT,  SIGQUIT,  SIGTERM, SIGUSR1,
                                SIGUSR2, SIGALRM, SIGWINCH, SIGTSTP};

// A signal that we were told to ignore, by nohup say, stays ignored.
sigset_t awaited_signals() {
  sigset_t signals;
  sigemptyset(&signals);
  sigaddset(&signals, SIGCHLD);
  for (const int signal : kForwarded) {
    struct sigaction action{};
    sigaction(signal, nullptr, &action);
    if (action.sa_handler != SIG_IGN) sigaddset(&signals, signal);
  }
  return signals;
}

// Has a blocked signal take its usual effect on this process.
void suffer(int signal) {
  sigset_t one;
  sigemptyset(&one);
  sigaddset(&one, signal);
  raise(signal);
  sigprocmask(SIG_UNBLOCK, &one, nullptr);
  sigprocmask(SIG_BLOCK, &one, nullptr);
}

// Returns the keeper's status from waitpid, once it has ended.
std::optional<int> reap(pid_t keeper) {
  int wait_status = 0;
  if (waitpid(keeper, &wait_status, WNOHANG | WUNTRACED) != keeper) return std::nullopt;
  if (!WIFSTOPPED(wait_status)) return wait_status;
  kill(keeper, SIGCONT);  // frozen, it would lose the lock and leave the command running
  return std::nullopt;
}

int relay(pid_t keeper, const Descriptor& to_keeper, const Orphans& orphans) {
  const sigset_t awaited = awaited_signals();
  const auto forward = [&](int signal) {
    to_keeper.send(std::string(1, static_cast<char>(signal)));
  };
  bool interrupted_by_terminal = false;
  std::optional<int> ended;
  while (!ended) {
    siginfo_t details{};
    const int signal = sigwaitinfo(&awaited, &details);
    if (signal == SIGCHLD) {
      ended = reap(keeper);
    } else if (signal == SIGTSTP) {
      forward(SIGTSTP);
      suffer(SIGTSTP);
      // Without a shell to continue us the kernel does not stop us, and this must not spin.
      std::this_thread::sleep_for(Millis(20));
      forward(SIGCONT);
    } else if (signal > 0) {
      interrupted_by_terminal |= signal == SIGINT && details.si_code == SI_KERNEL;
      forward(signal);
    }
  }
  if (WIFSIGNALED(*ended)) {
    orphans.kill();
    say("the process that kept the lock was killed, and the command with it");
  }
  const int status = exit_status(*ended);
  // A shell stops its script on Ctrl-C only if the child dies of it.
  if (interrupted_by_terminal && status == kExitSignal + SIGINT) suffer(SIGINT);
  return status;
}

}  // namespace

int run(const Arguments& arguments) {
  std::signal(SIGCHLD, SIG_DFL);  // if it is ignored, exit statuses are thrown away
  Caller caller{.beacon = lockbroker::detail::Beacon::listen(), .group = getpgrp()};
  const Orphans orphans;
  sigset_t all;
  sigfillset(&all);
  sigprocmask(SIG_SETMASK, &all, &caller.signal_mask);
  Pipe signals;
  const pid_t keeper = checked(fork(), "cannot start a process");
  if (keeper != 0) return relay(keeper, signals.writer, orphans);

  setpgid(0, 0);
  prctl(PR_SET_NAME, "lock-keeper");  // spared by `killall lockctl`
  signals.writer.close();
  caller.signals = std::move(signals.reader);
  return keep_lock(arguments, caller);
}

}  // namespace lockctl
