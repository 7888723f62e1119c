#include "client/cli/job.h"

#include <sys/wait.h>

#include <cerrno>

#include "client/cli/invocation.h"
#include "client/cli/processes.h"

namespace lockctl {
namespace {

[[noreturn]] void become_command(const Arguments& arguments, const sigset_t& signal_mask,
                                 const Descriptor& gate) {
  const std::string fence = gate.receive();
  if (fence.empty()) _exit(kExitFailure);
  const Invocation command(arguments.command, "LOCK_FENCE", fence);
  sigprocmask(SIG_SETMASK, &signal_mask, nullptr);
  execvpe(command.program(), command.argv(), command.envp());
  const int error = errno;
  say(exec_failure(command.program(), error));
  _exit(exec_status(error));
}

// When one end of a pipe closes, the kernel signals the owner of the other. With both ends here,
// that happens however this process ends, and in the same instant as its other files close.
void kill_group_on_close(const Pipe& pipe, pid_t group) {
  constexpr const char* kWhat = "cannot tie the command's life to lockctl's";
  for (const int end : {pipe.reader.get(), pipe.writer.get()}) {
    checked(fcntl(end, F_SETOWN, -group), kWhat);
    checked(fcntl(end, F_SETSIG, SIGKILL), kWhat);
    checked(fcntl(end, F_SETFL, O_ASYNC), kWhat);
  }
}

}  // namespace

Job::Job(const Arguments& arguments, const sigset_t& signal_mask, pid_t caller_group)
    : caller_group_(caller_group), terminal_(open("/dev/tty", O_RDWR | O_CLOEXEC)) {
  adopt_orphans();
  Pipe gate;
  group_ = checked(fork(), "cannot start a process");
  if (group_ == 0) {
    gate.writer.close();
    become_command(arguments, signal_mask, gate.reader);
  }
  gate_ = std::move(gate.writer);
  checked(setpgid(group_, group_), "cannot create a process group");
  kill_group_on_close(tripwire_.emplace(), group_);
  // In a pipeline or a script, others in lockctl's group need the terminal too, and the command
  // gets it only once it has been stopped for using it.
  wants_terminal_ =
      caller_group == getppid() && isatty(STDIN_FILENO) != 0 && isatty(STDOUT_FILENO) != 0;
}

void Job::start(int64_t fence) {
  if (wants_terminal_) pass_terminal(caller_group_, group_);
  gate_.send(std::to_string(fence));
}

void Job::forward(int signal) {
  if (signal == SIGTSTP || signal == SIGCONT) suspended_ = signal == SIGTSTP;
  if (signal == SIGCONT && wants_terminal_) pass_terminal(caller_group_, group_);
  signal_group(signal);
  // A stopped process would not act on these.
  if (signal == SIGTERM || signal == SIGHUP || signal == SIGINT) signal_group(SIGCONT);
}

void Job::reap() {
  int wait_status = 0;
  pid_t child = 0;
  while ((child = waitpid(-1, &wait_status, WNOHANG | WUNTRACED)) > 0) {
    if (child != group_) continue;
    if (WIFSTOPPED(wait_status)) {
      on_stop(WSTOPSIG(wait_status));
    } else {
      status_ = exit_status(wait_status);
    }
  }
  has_children_ = child == 0;
}

void Job::on_stop(int signal) {
  if (signal == SIGSTOP || terminal_.get() < 0 || suspended_) return;
  if (signal != SIGTSTP) {
    wants_terminal_ = true;
    if (pass_terminal(caller_group_, group_)) return signal_group(SIGCONT);
  }
  // The shell knows only lockctl's group, so that must stop too.
  pass_terminal(group_, caller_group_);
  ::kill(-caller_group_, SIGTSTP);
}

bool Job::signal_all(int signal) {
  signal_group(signal);
  reap();
  if (!has_children_) return false;
  bool found = !status_;
  for (const Process& process : all_processes()) {
    const bool adopted = process.adopted();
    if (adopted && process.group != group_) ::kill(process.id, signal);
    found = found || adopted || (process.group == group_ && process.state != 'Z');
  }
  return found;
}

void Job::kill() {
  suspended_ = true;  // a stop no longer concerns the shell
  repeat_while([this] { return signal_all(SIGKILL); });
  has_children_ = false;
  pass_terminal(group_, caller_group_);
}

// Once the group is empty, its id may go to a stranger.
void Job::signal_group(int signal) const {
  if (has_children_) ::kill(-group_, signal);
}

bool Job::pass_terminal(pid_t from, pid_t to) const {
  return tcgetpgrp(terminal_.get()) == from && tcsetpgrp(terminal_.get(), to) == 0;
}

}  // namespace lockctl
