#include "client/cli/processes.h"

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include <algorithm>
#include <filesystem>
#include <sstream>
#include <thread>

#include "client/cli/report.h"
#include "common/descriptor.h"

namespace lockctl {

std::vector<Process> all_processes() {
  std::vector<Process> processes;
  std::error_code ignored;
  for (const auto& entry : std::filesystem::directory_iterator("/proc", ignored)) {
    Process process;
    if (!(std::istringstream(entry.path().filename()) >> process.id)) continue;
    // "id (name) state parent group session ...", where the name may hold anything.
    const std::string stat =
        lockbroker::Descriptor(open((entry.path() / "stat").c_str(), O_RDONLY | O_CLOEXEC))
            .receive();
    std::istringstream fields(stat.substr(stat.rfind(')') + 1));
    if (fields >> process.state >> process.parent >> process.group >> process.session) {
      processes.push_back(process);
    }
  }
  return processes;
}

void adopt_orphans() {
  checked(prctl(PR_SET_CHILD_SUBREAPER, 1), "cannot adopt the command's children");
}

Orphans::Orphans() {
  adopt_orphans();
  siginfo_t ignored{};
  const bool has_children = waitid(P_ALL, 0, &ignored, WEXITED | WNOHANG | WNOWAIT) == 0;
  for (const Process& process : has_children ? all_processes() : std::vector<Process>()) {
    if (process.parent == getpid()) spared_groups_.push_back(process.group);
  }
}

// Each one that dies leaves its own children to us, for the next round.
void Orphans::kill() const {
  repeat_while([this] {
    bool found = false;
    for (const Process& process : all_processes()) {
      if (!process.adopted() || std::ranges::count(spared_groups_, process.group) > 0) continue;
      ::kill(process.id, SIGKILL);
      waitpid(process.id, nullptr, WNOHANG);
      found = true;
    }
    return found;
  });
}

void repeat_while(const std::function<bool()>& step) {
  using namespace std::chrono_literals;
  for (auto pause = 1ms; step(); pause = std::min(pause * 2, 100ms)) {
    std::this_thread::sleep_for(pause);
  }
}

}  // namespace lockctl
