#pragma once

#include <sys/types.h>

#include <csignal>
#include <cstdint>
#include <optional>

#include "client/cli/arguments.h"
#include "client/cli/pipe.h"

namespace lockctl {

// The command and all that it starts: its process group, and those of its descendants that moved to
// another group of this session, as timeout(1) does. Only setsid leaves a job.
//
// It must be the only source of this process's children. Should this process be killed, the kernel
// kills the group.
class Job {
 public:
  // Forks, so there must be no other thread yet. The child waits for start().
  // `signal_mask` is the command's, and `caller_group` is where the terminal came from.
  Job(const Arguments& arguments, const sigset_t& signal_mask, pid_t caller_group);
  Job(const Job&) = delete;
  Job& operator=(const Job&) = delete;
  ~Job() { kill(); }

  void start(int64_t fence);
  // Passes on a signal that lockctl got.
  void forward(int signal);
  // Collects the children that have ended, and does a shell's part for a command that has stopped.
  void reap();
  // The command's exit status, once reap() has seen it.
  [[nodiscard]] std::optional<int> status() const { return status_; }

  // Sends the signal to all of the job. False if nothing is left of it.
  bool signal_all(int signal);
  // Returns once nothing is left of the job, however long that takes.
  void kill();

 private:
  void on_stop(int signal);
  void signal_group(int signal) const;
  // True if `from` had the terminal.
  bool pass_terminal(pid_t from, pid_t to) const;

  const pid_t caller_group_;
  const Descriptor terminal_;
  Descriptor gate_;
  pid_t group_ = 0;  // also the command's process id
  std::optional<Pipe> tripwire_;
  std::optional<int> status_;
  bool has_children_ = true;
  bool wants_terminal_ = false;
  bool suspended_ = false;
};

}  // namespace lockctl
