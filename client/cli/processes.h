#pragma once

#include <unistd.h>

#include <functional>
#include <vector>

namespace lockctl {

struct Process {
  pid_t id = 0;
  char state = 0;
  pid_t parent = 0;
  pid_t group = 0;
  pid_t session = 0;

  // Our child, by birth or as an orphan, and no daemon.
  [[nodiscard]] bool adopted() const { return parent == getpid() && session == getsid(0); }
};

std::vector<Process> all_processes();

// Makes this process the parent of its descendants' orphans, so that it sees them end.
void adopt_orphans();

// Runs `step` until it returns false, with pauses that grow.
void repeat_while(const std::function<bool()>& step);

// Ends what is left of a job whose keeper was killed, for the process above the keeper.
class Orphans {
 public:
  // Must come before the keeper is forked. Children that this process already has are no part of
  // the job: a shell leaves them when it runs `lockctl ... > >(tee log)`.
  Orphans();

  // Returns once they are all dead, however long that takes.
  void kill() const;

 private:
  std::vector<pid_t> spared_groups_;
};

}  // namespace lockctl
