#include "client/cpp/src/beacon.h"

#include <absl/strings/escaping.h>
#include <netinet/in.h>
#include <pthread.h>
#include <sys/socket.h>
#include <unistd.h>

#include <mutex>
#include <set>
#include <utility>

#include "client/cpp/src/random.h"

namespace lockbroker::detail {
namespace {

constexpr std::chrono::milliseconds kAcceptPause{10};

// The sockets of all beacons. A child's copy would keep the port open after this process has died.
struct Sockets {
  static Sockets& all() {
    static Sockets& sockets = *new Sockets;  // a Client may be a static that is destroyed later
    return sockets;
  }

  Sockets() {
    pthread_atfork([] { all().mutex.lock(); }, [] { all().mutex.unlock(); },
                   [] {
                     for (int* socket : all().open) close(std::exchange(*socket, -1));
                     all().mutex.unlock();
                   });
  }

  std::mutex mutex;
  std::set<int*> open;
};

void answer(const std::stop_token& stop, int socket, const std::string& nonce) {
  while (!stop.stop_requested()) {
    if (const int peer = accept4(socket, nullptr, nullptr, SOCK_CLOEXEC); peer >= 0) {
      send(peer, nonce.data(), nonce.size(), MSG_NOSIGNAL);
      close(peer);
    } else if (!stop.stop_requested()) {
      std::this_thread::sleep_for(kAcceptPause);  // out of descriptors, say: the port stays open
    }
  }
}

}  // namespace

int Beacon::listen() {
  const int listener = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
  const sockaddr_in address{.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
  if (listener < 0) return -1;
  if (bind(listener, reinterpret_cast<const sockaddr*>(&address), sizeof address) == 0 &&
      ::listen(listener, SOMAXCONN) == 0) {
    return listener;
  }
  close(listener);
  return -1;
}

Beacon::Beacon(int socket) : socket_(socket) {
  sockaddr_in address{};
  socklen_t size = sizeof address;
  if (getsockname(socket, reinterpret_cast<sockaddr*>(&address), &size) != 0) return;
  const std::string nonce = absl::BytesToHexString(random_key());
  proof_ = std::to_string(ntohs(address.sin_port)) + ":" + nonce;
  thread_ = std::jthread(answer, socket, nonce);
  const std::scoped_lock lock(Sockets::all().mutex);
  Sockets::all().open.insert(&socket_);
}

Beacon::~Beacon() {
  thread_.request_stop();
  shutdown(socket_, SHUT_RDWR);  // ends the accept
  thread_ = {};
  const std::scoped_lock lock(Sockets::all().mutex);
  Sockets::all().open.erase(&socket_);
  if (socket_ >= 0) close(socket_);
}

}  // namespace lockbroker::detail
