#include "client/cpp/src/identity.h"

#include <pthread.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <climits>

#include "client/cpp/src/printable.h"
#include "lockbroker/v1/broker.pb.h"

namespace lockbroker::detail {
namespace {

constexpr size_t kLongestProgram = 64;
constexpr size_t kLongestThreadName = 15;

}  // namespace

void write_owner(const std::string& program, v1::Owner& owner) {
  std::array<char, HOST_NAME_MAX + 1> host{};
  gethostname(host.data(), host.size() - 1);
  owner.set_program(
      abridged(program.empty() ? program_invocation_short_name : program, kLongestProgram));
  owner.set_host(abridged(host.data(), HOST_NAME_MAX));
  owner.set_pid(getpid());
}

const std::string& this_task() {
  thread_local const std::string task = [] {
    std::array<char, kLongestThreadName + 1> name{};
    pthread_getname_np(pthread_self(), name.data(), name.size());
    return printable(name.data()) + "#" + std::to_string(gettid());
  }();
  return task;
}

}  // namespace lockbroker::detail
