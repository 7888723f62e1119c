#include "server/api/listener.h"

#include <fcntl.h>
#include <spdlog/spdlog.h>

#include <asio/ip/tcp.hpp>
#include <asio/ip/v6_only.hpp>
#include <asio/local/stream_protocol.hpp>
#include <cstring>
#include <set>

#include "server/config/values.h"

namespace lockbroker::api {
namespace {

using asio::ip::tcp;

constexpr Millis kAcceptPause{100};
constexpr Millis kAcceptPatience{10'000};
// The kernel would let a socket's buffers grow to megabytes, and charge them to the container. And
// gRPC turns all that has arrived into calls at once, which take hundreds of times as much.
constexpr int kReceiveBytes = 32 << 10;
constexpr int kSendBytes = 128 << 10;

// Whether the host lacks the address, or its whole family.
bool is_absent(const std::system_error& error) {
  return error.code().value() == EADDRNOTAVAIL || error.code().value() == EAFNOSUPPORT;
}

}  // namespace

Listener::Listener(Loop& loop, const config::Listener& setting, Handler handler)
    : loop_(loop), setting_(setting), handler_(std::move(handler)), retry_(loop, [this] {
        for (Acceptor* acceptor : std::exchange(paused_, {})) accept(*acceptor);
      }) {
  try {
    setting.unix_path.empty() ? listen_on_host(setting.address)
                              : listen(asio::local::stream_protocol::endpoint(setting.unix_path));
  } catch (const std::system_error& error) {
    throw std::runtime_error(
        fmt::format("cannot listen on {}: {}. Is the address in use by another broker, or not one "
                    "of this host's?",
                    config::format(setting), error.code().message()));
  }
  for (Acceptor& acceptor : acceptors_) accept(acceptor);
}

Listener::~Listener() {
  if (!setting_.unix_path.empty()) unlink(setting_.unix_path.c_str());
}

std::string Listener::trouble(Time now) const {
  if (!setting_.unix_path.empty() && access(setting_.unix_path.c_str(), F_OK) != 0 &&
      errno == ENOENT) {
    return fmt::format("the socket {} has been deleted", setting_.unix_path);
  }
  // One that is not paused has got over it, and only awaits a client.
  if (paused_.empty() || !failing_since_ || now < *failing_since_ + kAcceptPatience) return {};
  return fmt::format("no connection can be accepted on {}", config::format(setting_));
}

void Listener::listen_on_host(const config::Address& address) {
  std::set<tcp::endpoint> endpoints;
  for (const auto& found :
       tcp::resolver(loop_.executor())
           .resolve(address.host, std::to_string(address.port), tcp::resolver::numeric_service)) {
    endpoints.insert(found.endpoint());
  }
  // Either wildcard means every address of both families, which the IPv6 one covers if it exists.
  const bool wildcard = endpoints.begin()->address().is_unspecified();
  if (wildcard) endpoints = {{tcp::v4(), address.port}, {tcp::v6(), address.port}};
  for (auto endpoint = endpoints.rbegin(); endpoint != endpoints.rend(); ++endpoint) {
    try {
      listen(*endpoint);
      if (wildcard) return;
    } catch (const std::system_error& error) {
      const bool is_last_hope = acceptors_.empty() && std::next(endpoint) == endpoints.rend();
      if (!is_absent(error) || is_last_hope) throw;
    }
  }
}

void Listener::listen(const Protocol::endpoint& endpoint) {
  Acceptor acceptor(loop_.executor(), endpoint.protocol());
  fcntl(acceptor.native_handle(), F_SETFD, FD_CLOEXEC);
  acceptor.set_option(asio::socket_base::reuse_address(true));
  acceptor.set_option(asio::socket_base::receive_buffer_size(kReceiveBytes));
  acceptor.set_option(asio::socket_base::send_buffer_size(kSendBytes));
  if (endpoint.protocol().family() == AF_INET6) acceptor.set_option(asio::ip::v6_only(false));
  acceptor.bind(endpoint);
  acceptor.listen();
  acceptors_.push_back(std::move(acceptor));
}

void Listener::accept(Acceptor& acceptor) {
  acceptor.async_accept([this, &acceptor](asio::error_code error, Protocol::socket socket) {
    if (error == asio::error::operation_aborted) return;
    if (!error) {
      if (std::exchange(failing_since_, std::nullopt)) spdlog::info("accepting connections again");
      hand_on(std::move(socket), acceptor);
      return accept(acceptor);
    }
    // Most likely the descriptors have run out. The client waits in the backlog meanwhile.
    if (!failing_since_) {
      failing_since_ = Clock::now();
      spdlog::warn("cannot accept connections on {} for now: {}", config::format(setting_),
                   error.message());
    }
    paused_.push_back(&acceptor);
    retry_.ring_by(Clock::now() + kAcceptPause);
  });
}

void Listener::hand_on(Protocol::socket socket, Acceptor& acceptor) {
  asio::error_code error;
  std::string peer;
  if (setting_.unix_path.empty()) {
    const Protocol::endpoint generic = socket.remote_endpoint(error);
    if (error) return;  // it has gone already
    tcp::endpoint remote;
    std::memcpy(remote.data(), generic.data(), generic.size());
    peer = config::format(config::Address{remote.address().to_string(), remote.port()});
    socket.set_option(tcp::no_delay(true), error);
  }
  socket.native_non_blocking(true, error);
  if (error) return;
  handler_({socket.release(), acceptor.native_handle(), std::move(peer)});
}

}  // namespace lockbroker::api
