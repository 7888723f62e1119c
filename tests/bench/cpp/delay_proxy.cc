// delay_proxy UPSTREAM_PORT DELAY_US: a loopback TCP proxy that adds round-trip time.
// It prints the port that it listens on, and runs until its standard input ends.
//
// The whole delay is put on the replies. A client cannot tell that from half each way, and it
// takes half as many timer wake-ups from the cores that the benchmark is measuring.

#include <arpa/inet.h>
#include <fcntl.h>
#include <netinet/tcp.h>
#include <sys/epoll.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <chrono>
#include <deque>
#include <iostream>
#include <memory>
#include <string>
#include <string_view>
#include <system_error>
#include <unordered_map>

namespace {

using Clock = std::chrono::steady_clock;

int checked(int result, const char* call) {
  if (result < 0) throw std::system_error(errno, std::generic_category(), call);
  return result;
}

sockaddr_in loopback(uint16_t port) {
  return {.sin_family = AF_INET, .sin_port = htons(port), .sin_addr = {htonl(INADDR_LOOPBACK)}};
}

struct Socket {
  int fd = -1;
  bool upstream = false;
  std::weak_ptr<Socket> peer;
  std::string unsent;
};

struct Parcel {
  Clock::time_point due;
  std::weak_ptr<Socket> to;
  std::string bytes;
};

class Proxy {
 public:
  Proxy(uint16_t upstream_port, Clock::duration delay)
      : upstream_(loopback(upstream_port)), delay_(delay) {
    sockaddr_in address = loopback(0);
    socklen_t size = sizeof address;
    checked(bind(listener_, reinterpret_cast<sockaddr*>(&address), size), "bind");
    checked(listen(listener_, SOMAXCONN), "listen");
    checked(getsockname(listener_, reinterpret_cast<sockaddr*>(&address), &size), "getsockname");
    watch(EPOLL_CTL_ADD, listener_, EPOLLIN);
    watch(EPOLL_CTL_ADD, STDIN_FILENO, EPOLLIN);
    std::cout << ntohs(address.sin_port) << '\n' << std::flush;
  }

  void run() {
    std::array<epoll_event, 256> events{};
    while (true) {
      const timespec timeout = until_due();
      const int ready = epoll_pwait2(epoll_, events.data(), events.size(), &timeout, nullptr);
      for (int i = 0; i < ready; ++i) {
        const int fd = events[i].data.fd;
        if (fd == STDIN_FILENO) return;
        if (fd == listener_) {
          accept_client();
        } else if (const auto found = sockets_.find(fd); found != sockets_.end()) {
          const std::shared_ptr<Socket> socket = found->second;
          if ((events[i].events & EPOLLOUT) != 0) flush(*socket);
          if ((events[i].events & ~EPOLLOUT) != 0) receive(*socket);
        }
      }
      deliver_due();
    }
  }

 private:
  void watch(int operation, int fd, uint32_t events) const {
    epoll_event event{.events = events, .data = {.fd = fd}};
    checked(epoll_ctl(epoll_, operation, fd, &event), "epoll_ctl");
  }

  [[nodiscard]] timespec until_due() const {
    if (parcels_.empty()) return {.tv_sec = 60};
    const auto left = std::max(parcels_.front().due - Clock::now(), Clock::duration::zero());
    const int64_t nanos = std::chrono::nanoseconds(left).count();
    return {.tv_sec = nanos / 1'000'000'000, .tv_nsec = nanos % 1'000'000'000};
  }

  void accept_client() {
    const int client_fd = checked(accept(listener_, nullptr, nullptr), "accept");
    const int server_fd = checked(socket(AF_INET, SOCK_STREAM, 0), "socket");
    if (connect(server_fd, reinterpret_cast<sockaddr*>(&upstream_), sizeof upstream_) != 0) {
      close(client_fd);
      close(server_fd);
      return;
    }
    const auto client = adopt(client_fd, false);
    const auto server = adopt(server_fd, true);
    client->peer = server;
    server->peer = client;
  }

  std::shared_ptr<Socket> adopt(int fd, bool upstream) {
    const int on = 1;
    checked(setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on), "setsockopt");
    checked(fcntl(fd, F_SETFL, O_NONBLOCK), "fcntl");
    watch(EPOLL_CTL_ADD, fd, EPOLLIN);
    return sockets_[fd] = std::make_shared<Socket>(Socket{.fd = fd, .upstream = upstream});
  }

  void receive(const Socket& from) {
    const ssize_t size = read(from.fd, buffer_.data(), buffer_.size());
    if (size < 0 && errno == EAGAIN) return;
    const std::string_view bytes(buffer_.data(), std::max<ssize_t>(size, 0));
    if (from.upstream) {
      parcels_.push_back({Clock::now() + delay_, from.peer, std::string(bytes)});
    } else {
      deliver(from.peer, bytes);
    }
    if (bytes.empty()) drop(from.fd);
  }

  void deliver_due() {
    for (; !parcels_.empty() && parcels_.front().due <= Clock::now(); parcels_.pop_front()) {
      deliver(parcels_.front().to, parcels_.front().bytes);
    }
  }

  // No bytes at all mean that the other side has closed.
  void deliver(const std::weak_ptr<Socket>& destination, std::string_view bytes) {
    if (const auto to = destination.lock()) bytes.empty() ? drop(to->fd) : forward(*to, bytes);
  }

  void drop(int fd) {
    close(fd);
    sockets_.erase(fd);
  }

  // How much the socket took. A broken one takes nothing, and is closed when it is next read.
  static size_t write_some(const Socket& to, std::string_view bytes) {
    return std::max<ssize_t>(send(to.fd, bytes.data(), bytes.size(), MSG_NOSIGNAL), 0);
  }

  void forward(Socket& to, std::string_view bytes) const {
    if (to.unsent.empty()) {
      bytes.remove_prefix(write_some(to, bytes));
      if (!bytes.empty()) watch(EPOLL_CTL_MOD, to.fd, EPOLLIN | EPOLLOUT);
    }
    to.unsent += bytes;
  }

  void flush(Socket& to) const {
    to.unsent.erase(0, write_some(to, to.unsent));
    if (to.unsent.empty()) watch(EPOLL_CTL_MOD, to.fd, EPOLLIN);
  }

  sockaddr_in upstream_;
  Clock::duration delay_;
  int epoll_ = checked(epoll_create1(0), "epoll_create1");
  int listener_ = checked(socket(AF_INET, SOCK_STREAM, 0), "socket");
  std::unordered_map<int, std::shared_ptr<Socket>> sockets_;
  std::deque<Parcel> parcels_;  // in the order in which they are due, as the delay is constant
  std::array<char, 65'536> buffer_{};
};

}  // namespace

int main(int argc, char** argv) try {
  if (argc != 3) throw std::invalid_argument("usage: delay_proxy UPSTREAM_PORT DELAY_US");
  prctl(PR_SET_TIMERSLACK, 1);  // By default the kernel may wake a timer 50 µs late.
  Proxy(std::stoi(argv[1]), std::chrono::microseconds(std::stoi(argv[2]))).run();
} catch (const std::exception& error) {
  std::cerr << "delay_proxy: " << error.what() << '\n';
  return 1;
}
