#include "server/ops/socket_claim.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>

#include <stdexcept>

namespace lockbroker::ops {
namespace {

std::string lock_path(const std::string& path) { return path + ".lock"; }

std::string cannot_listen(const std::string& path) { return "cannot listen on unix:" + path; }

[[noreturn]] void refuse(const std::string& path, const std::string& cause) {
  throw std::runtime_error(cannot_listen(path) + ": " + cause);
}

[[noreturn]] void refuse_for_errno(const std::string& path) {
  refuse(path, std::generic_category().message(errno));
}

Descriptor take_lock(const std::string& path) {
  for (;;) {
    Descriptor lock(open(lock_path(path).c_str(), O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0600),
                    cannot_listen(path) + ": cannot create " + lock_path(path));
    if (flock(lock.get(), LOCK_EX | LOCK_NB) != 0) {
      if (errno == EWOULDBLOCK) refuse(path, "it is in use by another broker");
      refuse_for_errno(path);
    }
    // A broker that was just leaving may have unlinked the file that we opened.
    struct stat locked{};
    struct stat named{};
    if (fstat(lock.get(), &locked) != 0) refuse_for_errno(path);
    if (stat(lock_path(path).c_str(), &named) == 0 && named.st_ino == locked.st_ino) return lock;
  }
}

void remove_stale_socket(const std::string& path) {
  sockaddr_un address{.sun_family = AF_UNIX};
  if (path.size() >= sizeof address.sun_path) refuse(path, "the path is longer than 107 bytes");
  path.copy(address.sun_path, path.size());

  struct stat file{};
  if (lstat(path.c_str(), &file) != 0) {
    if (errno == ENOENT) return;
    refuse_for_errno(path);
  }
  if (!S_ISSOCK(file.st_mode)) refuse(path, "the path exists and is not a socket");

  const Descriptor probe(socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0),
                         cannot_listen(path));
  const bool connected =
      connect(probe.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) == 0;
  if (connected || errno == EAGAIN || errno == EPROTOTYPE) {
    refuse(path, "it is in use by another program");
  }
  if (errno != ECONNREFUSED || unlink(path.c_str()) != 0) refuse_for_errno(path);
}

}  // namespace

SocketClaim::SocketClaim(const std::string& path) : path_(path), lock_(take_lock(path)) {
  try {
    remove_stale_socket(path);
  } catch (...) {
    unlink(lock_path(path).c_str());
    throw;
  }
}

SocketClaim::~SocketClaim() { unlink(lock_path(path_).c_str()); }

void SocketClaim::set_mode(uint32_t mode) {
  if (chmod(path_.c_str(), mode) != 0) refuse_for_errno(path_);
}

}  // namespace lockbroker::ops
