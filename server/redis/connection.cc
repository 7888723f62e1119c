#include "server/redis/connection.h"

#include <hiredis/hiredis.h>

#include <array>
#include <asio/ip/tcp.hpp>
#include <asio/ssl/error.hpp>
#include <asio/ssl/stream.hpp>
#include <asio/write.hpp>
#include <deque>
#include <optional>
#include <utility>

#include "server/base/loop.h"
#include "server/redis/alarm.h"

namespace lockbroker::redis {
namespace {

using asio::error_code;
using asio::ip::tcp;

// Long enough for the resolver to try a second name server.
constexpr Millis kResolveTimeout{12'000};
// hiredis moves what is unread after each reply, so larger reads would cost more than they save.
constexpr size_t kReadBytes = size_t{32} * 1024;

}  // namespace

class Connection::Socket : public std::enable_shared_from_this<Socket> {
 public:
  Socket(Loop& loop, Endpoint endpoint, Events events)
      : endpoint_(std::move(endpoint)),
        events_(std::move(events)),
        resolver_(loop.executor()),
        tcp_(loop.executor()),
        alarm_(loop, [this] { check_silence(); }) {}

  void start() {
    error_code not_numeric;
    const auto ip = asio::ip::make_address(endpoint_.address.host, not_numeric);
    numeric_host_ = !not_numeric;
    if (numeric_host_) {
      untried_.emplace_back(ip, endpoint_.address.port);
      connect_next();
    } else {
      resolve();
    }
  }

  void write(std::string wire) {
    if (!writing_.empty()) {
      queued_ += wire;
    } else {
      size_t written = 0;
      if (!tls_) {
        error_code found_again_below;
        written = tcp_.write_some(asio::buffer(wire), found_again_below);
      }
      if (written < wire.size()) write_later(std::move(wire), written);
    }
    if (!waiting_) wait_for(endpoint_.timeout);
  }

  void settle() { waiting_ = false; }

  void close() {
    stage_ = Stage::kClosed;
    waiting_ = false;
    resolver_.cancel();
    error_code ignored;
    tcp_.close(ignored);
  }

  [[nodiscard]] const Handshake& handshake() const { return handshake_; }

 private:
  enum class Stage : uint8_t { kResolving, kConnecting, kSecuring, kGreeting, kOpen, kClosed };

  // A completion handler that keeps this alive, and calls `next` unless it has been closed.
  template <class Next>
  auto then(Next next) {
    return [self = shared_from_this(), next](error_code error, auto&&... results) {
      if (self->stage_ != Stage::kClosed) next(error, results...);
    };
  }

  void resolve() {
    wait_for(std::max(kResolveTimeout, endpoint_.connect_timeout));
    resolver_.async_resolve(
        endpoint_.address.host, std::to_string(endpoint_.address.port),
        tcp::resolver::numeric_service,
        then([this](error_code error, const tcp::resolver::results_type& results) {
          if (error) return fail("cannot resolve its name: " + error.message());
          untried_.assign(results.begin(), results.end());
          connect_next();
        }));
  }

  void connect_next() {
    stage_ = Stage::kConnecting;
    wait_for(endpoint_.connect_timeout);
    const tcp::endpoint target = untried_.front();
    untried_.pop_front();
    error_code ignored;
    tcp_.close(ignored);
    tcp_.async_connect(target, then([this, left = untried_.size()](error_code error) {
                         if (left != untried_.size()) return;  // given up for the next address
                         if (!error) tcp_.set_option(tcp::no_delay(true), error);
                         if (!error) tcp_.non_blocking(true, error);
                         if (error) return give_up_address(error.message());
                         endpoint_.tls ? secure() : greet();
                       }));
  }

  void give_up_address(const std::string& why) {
    untried_.empty() ? fail("cannot connect: " + why) : connect_next();
  }

  void secure() {
    stage_ = Stage::kSecuring;
    wait_for(endpoint_.connect_timeout);
    SSL* const ssl = tls_.emplace(tcp_, *endpoint_.tls).native_handle();
    const char* const host = endpoint_.address.host.c_str();
    const bool named =
        numeric_host_ ? X509_VERIFY_PARAM_set1_ip_asc(SSL_get0_param(ssl), host) == 1
                      : SSL_set1_host(ssl, host) == 1 && SSL_set_tlsext_host_name(ssl, host) == 1;
    if (!named) return fail("TLS cannot verify such a host name");
    tls_->async_handshake(asio::ssl::stream_base::client, then([this, ssl](error_code error) {
                            if (!error) return greet();
                            const auto verdict = SSL_get_verify_result(ssl);
                            if (verdict == X509_V_OK) return fail("TLS failed: " + error.message());
                            fail(std::string("its TLS certificate is refused: ") +
                                 X509_verify_cert_error_string(verdict));
                          }));
  }

  void greet() {
    stage_ = Stage::kGreeting;
    settle();
    read();
    write(handshake_.wire());
  }

  void write_later(std::string wire, size_t from) {
    writing_ = std::move(wire);
    auto done = then([this](error_code error, size_t) {
      if (error) return fail_with(error);
      writing_ = std::string();
      if (!queued_.empty()) write_later(std::exchange(queued_, {}), 0);
    });
    const auto rest = asio::buffer(writing_) + from;
    tls_ ? asio::async_write(*tls_, rest, std::move(done))
         : asio::async_write(tcp_, rest, std::move(done));
  }

  void read() {
    auto done = then([this](error_code error, size_t size) {
      if (error) return fail_with(error);
      if (waiting_) wait_for(endpoint_.timeout);
      parse(size);
      if (stage_ != Stage::kClosed) read();
    });
    tls_ ? tls_->async_read_some(asio::buffer(input_), std::move(done))
         : tcp_.async_read_some(asio::buffer(input_), std::move(done));
  }

  void parse(size_t size) {
    redisReaderFeed(reader_.get(), input_.data(), size);
    while (stage_ != Stage::kClosed) {
      void* raw = nullptr;
      if (redisReaderGetReply(reader_.get(), &raw) != REDIS_OK) {
        return fail(std::string("its answer is not Redis's protocol: ") + reader_->errstr);
      }
      if (raw == nullptr) return;
      OwnedReply reply(static_cast<redisReply*>(raw));
      stage_ == Stage::kOpen ? events_.reply(std::move(reply)) : take_greeting(Reply(reply.get()));
    }
  }

  void take_greeting(Reply reply) {
    if (const std::string why = handshake_.take(reply); !why.empty()) return fail(why);
    if (!handshake_.done()) return;
    stage_ = Stage::kOpen;
    settle();
    events_.opened();
  }

  // The last tenth of the wait starts only when the alarm has really rung. So after this process
  // was frozen or starved, what arrived meanwhile is read before the server is blamed.
  void wait_for(Millis patience) {
    waiting_ = true;
    last_chance_ = false;
    patience_ = patience;
    deadline_ = Clock::now() + Duration(patience) * 9 / 10;
    alarm_.ring_by(deadline_);
  }

  void check_silence() {
    if (!waiting_) return;
    const Time now = Clock::now();
    error_code ignored;
    if (now >= deadline_ && (!last_chance_ || tcp_.available(ignored) > 0)) {
      last_chance_ = true;
      deadline_ = now + Duration(patience_) / 10;
    }
    if (now < deadline_) return alarm_.ring_by(deadline_);

    const auto keep = shared_from_this();
    const std::string why = "no answer within " + std::to_string(patience_.count()) + " ms";
    if (stage_ == Stage::kConnecting) return give_up_address(why);
    if (stage_ == Stage::kResolving) return fail("cannot resolve its name: " + why);
    fail(stage_ == Stage::kSecuring ? "TLS failed: " + why + " (does it use TLS?)" : why);
  }

  void fail_with(error_code error) {
    const bool ended = error == asio::error::eof || error == asio::ssl::error::stream_truncated;
    std::string why = ended ? "it closed the connection" : "connection lost: " + error.message();
    if (stage_ == Stage::kGreeting) {
      why += tls_ ? " (does it require a client certificate?)" : " (does it require TLS?)";
    }
    fail(why);
  }

  void fail(const std::string& why) {
    close();
    events_.failed(endpoint_.name() + ": " + why);
  }

  const Endpoint endpoint_;
  const Events events_;
  Handshake handshake_{endpoint_};
  Stage stage_ = Stage::kResolving;

  tcp::resolver resolver_;
  bool numeric_host_ = false;
  std::deque<tcp::endpoint> untried_;
  tcp::socket tcp_;
  std::optional<asio::ssl::stream<tcp::socket&>> tls_;

  std::string writing_;
  std::string queued_;
  std::array<char, kReadBytes> input_{};
  std::unique_ptr<redisReader, decltype(&redisReaderFree)> reader_{redisReaderCreate(),
                                                                   redisReaderFree};

  Alarm alarm_;
  bool waiting_ = false;
  bool last_chance_ = false;
  Millis patience_{0};
  Time deadline_;
};

Connection::Connection(Loop& loop, const Endpoint& endpoint, Events events)
    : socket_(std::make_shared<Socket>(loop, endpoint, std::move(events))) {
  socket_->start();
}

Connection::~Connection() { socket_->close(); }

void Connection::write(std::string wire) { socket_->write(std::move(wire)); }

void Connection::settle() { socket_->settle(); }

const Handshake& Connection::handshake() const { return socket_->handshake(); }

}  // namespace lockbroker::redis
