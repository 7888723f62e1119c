#include "server/ops/management.h"

#include <absl/strings/str_split.h>
#include <spdlog/spdlog.h>

#include <asio/io_context.hpp>
#include <asio/ip/tcp.hpp>
#include <asio/read_until.hpp>
#include <asio/steady_timer.hpp>
#include <asio/write.hpp>
#include <deque>
#include <stdexcept>
#include <thread>

#include "server/ops/metrics.h"

namespace lockbroker::ops {
namespace {

using asio::ip::tcp;

constexpr size_t kMaxRequestBytes = size_t{16} << 10;
constexpr size_t kMaxConnections = 64;
constexpr Millis kAcceptBackoff{100};

struct Response {
  std::string_view status;
  std::string body;
  std::string_view type = "text/plain; charset=utf-8";
};

Response unavailable(const std::string& why) { return {"503 Service Unavailable", why + "\n"}; }

// One request and its response. It lives as long as an operation on it is pending.
struct Exchange {
  tcp::socket socket;
  std::string text;
};

tcp::acceptor listen_on(asio::io_context& io, const config::Address& address) {
  try {
    const auto endpoints = tcp::resolver(io).resolve(address.host, std::to_string(address.port),
                                                     tcp::resolver::passive);
    return {io, endpoints.begin()->endpoint()};
  } catch (const std::system_error& error) {
    throw std::runtime_error(fmt::format("cannot listen on {}:{} for management: {}", address.host,
                                         address.port, error.code().message()));
  }
}

}  // namespace

// Not prometheus-cpp's Exposer, which cannot answer 503 and spends a thread on each slow client.
class Management::Server {
 public:
  Server(const config::Address& address, Sources sources)
      : sources_(std::move(sources)), acceptor_(listen_on(io_, address)) {
    accept();
    thread_ = std::jthread([this] { io_.run(); });
  }
  ~Server() { io_.stop(); }

 private:
  void accept() {
    acceptor_.async_accept([this](std::error_code error, tcp::socket socket) {
      if (error) {  // out of descriptors, most likely
        backoff_.expires_after(kAcceptBackoff);
        backoff_.async_wait([this](std::error_code) { accept(); });
        return;
      }
      make_room();
      serve(std::make_shared<Exchange>(Exchange{.socket = std::move(socket)}));
      accept();
    });
  }

  // Closes the oldest connection, so that clients that never finish cannot keep a probe out.
  void make_room() {
    std::erase_if(exchanges_, [](const auto& exchange) { return exchange.expired(); });
    if (exchanges_.size() < kMaxConnections) return;
    std::error_code ignored;
    exchanges_.front().lock()->socket.close(ignored);
    exchanges_.pop_front();
  }

  void serve(const std::shared_ptr<Exchange>& exchange) {
    exchanges_.push_back(exchange);
    asio::async_read_until(exchange->socket, asio::dynamic_buffer(exchange->text, kMaxRequestBytes),
                           "\r\n\r\n", [this, exchange](std::error_code error, size_t) {
                             if (error) return;
                             exchange->text = answer(exchange->text);
                             asio::async_write(exchange->socket, asio::buffer(exchange->text),
                                               [exchange](std::error_code, size_t) {});
                           });
  }

  [[nodiscard]] std::string answer(const std::string& request) const {
    const auto [method, target] = std::pair<std::string, std::string>(absl::StrSplit(request, ' '));
    const Response response = method == "GET" || method == "HEAD"
                                  ? get(target.substr(0, target.find('?')))
                                  : Response{"405 Method Not Allowed", "use GET\n"};
    return fmt::format(
        "HTTP/1.1 {}\r\nContent-Type: {}\r\nContent-Length: {}\r\nAllow: GET, HEAD\r\n"
        "Connection: close\r\n\r\n{}",
        response.status, response.type, response.body.size(),
        method == "HEAD" ? "" : response.body);
  }

  [[nodiscard]] Response get(std::string_view path) const try {
    if (path == "/healthz") {
      const std::string trouble = sources_.trouble();
      return trouble.empty() ? Response{"200 OK", "ok\n"} : unavailable(trouble);
    }
    if (path == "/readyz") {
      const Readiness readiness = sources_.readiness();
      return readiness.granting ? Response{"200 OK", "ok\n"} : unavailable(readiness.detail);
    }
    if (path == "/metrics") {
      return {"200 OK", render_metrics(sources_.snapshot()),
              "text/plain; version=0.0.4; charset=utf-8"};
    }
    return {"404 Not Found", "try /metrics, /healthz or /readyz\n"};
  } catch (const std::runtime_error& error) {
    return unavailable(error.what());
  }

  const Sources sources_;
  asio::io_context io_{1};
  tcp::acceptor acceptor_;
  asio::steady_timer backoff_{io_};
  std::deque<std::weak_ptr<Exchange>> exchanges_;  // oldest first
  std::jthread thread_;
};

Management::Management(const config::Address& address, Sources sources)
    : server_(std::make_unique<Server>(address, std::move(sources))) {}

Management::~Management() = default;

}  // namespace lockbroker::ops
