#include "server/ops/dev_redis.h"

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <netinet/in.h>
#include <spdlog/spdlog.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include <array>
#include <csignal>
#include <stdexcept>
#include <thread>

#include "common/descriptor.h"

namespace lockbroker::ops {
namespace {

constexpr const char* kFailure = "--dev cannot start redis-server";
constexpr int kCannotExecute = 127;
constexpr int kAttempts = 3;  // another program may take the port before Redis does
constexpr std::chrono::seconds kPatience{30};

[[noreturn]] void fail(std::string_view cause) {
  throw std::runtime_error(fmt::format("{}: {}", kFailure, cause));
}

uint16_t free_port() {
  const Descriptor probe(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0), kFailure);
  sockaddr_in address{.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
  auto* const generic = reinterpret_cast<sockaddr*>(&address);
  socklen_t size = sizeof address;
  if (bind(probe.get(), generic, size) != 0 || getsockname(probe.get(), generic, &size) != 0) {
    throw std::system_error(errno, std::generic_category(), kFailure);
  }
  return ntohs(address.sin_port);
}

pid_t spawn(uint16_t port, const Descriptor& output) {
  const std::string port_text = std::to_string(port);
  // Redis loads a dump even when it saves none, so name one that does not exist.
  const auto arguments = std::to_array<const char*>(
      {"redis-server", "--bind", "127.0.0.1", "--port", port_text.c_str(), "--save", "",
       "--appendonly", "no", "--dir", "/", "--dbfilename", "lockbroker-dev-has-no-dump", nullptr});
  const pid_t parent = getpid();
  const pid_t child = fork();
  if (child < 0) throw std::system_error(errno, std::generic_category(), kFailure);
  if (child > 0) return child;

  setsid();
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  if (getppid() != parent) _exit(1);
  sigset_t none;
  sigemptyset(&none);
  sigprocmask(SIG_SETMASK, &none, nullptr);
  dup2(output.get(), STDOUT_FILENO);
  dup2(output.get(), STDERR_FILENO);
  execvp(arguments[0], const_cast<char* const*>(arguments.data()));
  _exit(kCannotExecute);
}

std::string read_log(const Descriptor& output) {
  std::string text(size_t{16} << 10, '\0');
  text.resize(std::max<ssize_t>(pread(output.get(), text.data(), text.size(), 0), 0));
  return text;
}

void end(pid_t pid) {
  kill(pid, SIGKILL);
  while (waitpid(pid, nullptr, 0) < 0 && errno == EINTR) {
  }
}

// False if it exited instead. Its own log is the proof: a reply on the port could be a stranger's.
bool becomes_ready(pid_t pid, const Descriptor& output) {
  const Time deadline = Clock::now() + kPatience;
  while (!absl::StrContains(read_log(output), "Ready to accept connections")) {
    int status = 0;
    if (waitpid(pid, &status, WNOHANG) != 0) {
      if (WIFEXITED(status) && WEXITSTATUS(status) == kCannotExecute) {
        fail("it is not on the PATH; install it (on Debian: apt-get install redis-server)");
      }
      return false;
    }
    if (Clock::now() > deadline) {
      end(pid);
      fail(fmt::format("it was not ready after {} s", kPatience.count()));
    }
    std::this_thread::sleep_for(Millis{5});
  }
  return true;
}

}  // namespace

DevRedis::DevRedis() {
  for (int attempt = 1;; ++attempt) {
    const Descriptor output(memfd_create("redis-log", MFD_CLOEXEC), kFailure);
    port_ = free_port();
    pid_ = spawn(port_, output);
    if (becomes_ready(pid_, output)) break;
    if (attempt == kAttempts) {
      fail("it exited, saying: " + std::string(absl::StripAsciiWhitespace(read_log(output))));
    }
  }
  spdlog::info("started a private redis-server (pid {}) on 127.0.0.1:{}", pid_, port_);
}

DevRedis::~DevRedis() { end(pid_); }

config::Redis DevRedis::settings() const { return {.server = {.address = {"127.0.0.1", port_}}}; }

}  // namespace lockbroker::ops
