#include "server/api/connections.h"

#include <absl/strings/numbers.h>
#include <absl/strings/str_replace.h>
#include <fcntl.h>
#include <linux/sockios.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <utility>

namespace lockbroker::api {
namespace {

ino_t inode_of(int descriptor) {
  struct stat status{};
  return fstat(descriptor, &status) == 0 && S_ISSOCK(status.st_mode) ? status.st_ino : 0;
}

int backlog_of(int descriptor) {
  int bytes = 0;
  return ioctl(descriptor, SIOCINQ, &bytes) == 0 ? bytes : 0;
}

// In one read, so that gRPC cannot get later bytes without the earlier ones.
void discard_backlog(int descriptor) {
  std::vector<char> backlog(static_cast<size_t>(backlog_of(descriptor)));
  if (!backlog.empty()) recv(descriptor, backlog.data(), backlog.size(), MSG_DONTWAIT);
}

}  // namespace

bool Connections::Socket::is_open() const {
  pollfd hang_up{.fd = descriptor, .events = POLLRDHUP};
  // In this order, so that the socket that was polled is known to have been this one.
  return poll(&hang_up, 1, 0) == 0 && inode != 0 && inode_of(descriptor) == inode;
}

Time Connections::Socket::last_heard(Time now) {
  tcp_info info{};
  socklen_t size = sizeof info;
  if (getsockopt(descriptor, IPPROTO_TCP, TCP_INFO, &info, &size) == 0) {
    return now - Millis(info.tcpi_last_data_recv);
  }
  const int earlier = std::exchange(unread, 0);
  ioctl(descriptor, SIOCOUTQ, &unread);
  if (earlier == 0 || unread < earlier) seen_reading = now;
  return seen_reading;
}

int Connections::Socket::backlog() const {
  const int bytes = backlog_of(descriptor);
  return is_open() ? bytes : 0;
}

void Connections::Socket::shut_down() const {
  // Through a copy, which gRPC cannot close between the check and the act.
  const int copy = fcntl(descriptor, F_DUPFD_CLOEXEC, 0);
  if (copy < 0) return;
  if (inode_of(copy) == inode && shutdown(copy, SHUT_RDWR) == 0) discard_backlog(copy);
  close(copy);
}

void Connections::add(int descriptor, const std::string& peer) {
  if (const auto earlier = peers_.find(descriptor); earlier != peers_.end()) {
    Sockets& sockets = by_peer_[earlier->second];
    sockets.erase(std::ranges::find(sockets, descriptor, &Socket::descriptor));
    if (sockets.empty()) by_peer_.erase(earlier->second);
  }
  peers_[descriptor] = peer;
  by_peer_[peer].push_back({descriptor, inode_of(descriptor)});
}

std::vector<Connections::Socket> Connections::all() const {
  std::vector<Socket> sockets;
  for (const auto& [peer, some] : by_peer_) sockets.insert(sockets.end(), some.begin(), some.end());
  return sockets;
}

Connections::Sockets Connections::find(std::string_view peer) const {
  const std::string address(peer.substr(peer.find(':') + 1));
  Sockets open;
  int descriptor = -1;
  if (peer.starts_with("fd:") && absl::SimpleAtoi(address, &descriptor)) {
    const Socket socket{descriptor, inode_of(descriptor)};
    if (socket.is_open()) open.push_back(socket);
    return open;
  }
  const auto found = by_peer_.find(absl::StrReplaceAll(address, {{"%5B", "["}, {"%5D", "]"}}));
  if (found == by_peer_.end()) return open;
  std::ranges::copy_if(found->second, std::back_inserter(open), &Socket::is_open);
  return open;
}

}  // namespace lockbroker::api
