#include "server/redis/connection.h"

#include <hiredis/hiredis.h>

#include <algorithm>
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
constexpr std::chrono::seconds kLoginCheckPeriod{1};
constexpr std::chrono::seconds kRefusedLoginPause{5};

}  // namespace

class Connection::Socket : public std::enable_shared_from_this<Socket> {
 public:
  // `owner` must close it before it goes.
  explicit Socket(Connection& owner)
      : owner_(owner),
        endpoint_(owner.endpoint_),
        events_(owner.events_),
        resolver_(owner.loop_.executor()),
        tcp_(owner.loop_.executor()),
        alarm_(owner.loop_, [this] { check_silence(); }),
        login_alarm_(owner.loop_, [this] { check_login(); }) {}

  void start() {
    error_code not_numeric;
    const auto ip = asio::ip::make_address(endpoint_.address.host, not_numeric);
    if (not_numeric) return resolve();
    untried_.emplace_back(ip, endpoint_.address.port);
    connect_next();
  }

  void expect_replies(size_t count) { owed_ += count; }
  void expect_messages() { subscribes_ = true; }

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

  void settle() { waiting_ = waiting_ && new_login_; }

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

  // An AUTH that is on its way.
  struct NewLogin {
    config::Login login;
    size_t replies_before;
  };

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
    const std::vector<std::string>& hosts = endpoint_.certified_hosts;
    if (const auto name = std::ranges::find_if_not(hosts, is_ip_address); name != hosts.end()) {
      SSL_set_tlsext_host_name(ssl, name->c_str());
    }
    tls_->set_verify_callback([&hosts](bool trusted, asio::ssl::verify_context& step) {
      return trusted && verify_host(step, hosts);
    });
    tls_->async_handshake(asio::ssl::stream_base::client, then([this, ssl](error_code error) {
                            if (!error) return greet();
                            const auto verdict = SSL_get_verify_result(ssl);
                            if (verdict == X509_V_OK)
                              return refuse("TLS failed: " + error.message());
                            refuse(std::string("its TLS certificate is refused: ") +
                                   X509_verify_cert_error_string(verdict));
                          }));
  }

  void greet() {
    stage_ = Stage::kGreeting;
    settle();
    read();
    write(handshake_.next_wire());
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
      if (stage_ != Stage::kOpen) {
        take_greeting(Reply(reply.get()));
      } else if (new_login_ && new_login_->replies_before-- == 0) {
        take_login(Reply(reply.get()));
      } else {
        if (owed_ > 0) --owed_;
        events_.reply(std::move(reply));
      }
    }
  }

  void take_greeting(Reply reply) {
    entrance().accept(endpoint_.tls);
    if (const std::string why = handshake_.take(reply); !why.empty()) return refuse(why);
    if (std::string wire = handshake_.next_wire(); !wire.empty()) write(std::move(wire));
    if (!handshake_.done()) return;
    stage_ = Stage::kOpen;
    settle();
    entrance().hangs_up = false;
    entrance().accept(login_);
    if (!owner_.first_refusal_.empty()) entrance().report_refusal(owner_.first_refusal_);
    check_login_after(kLoginCheckPeriod);
    events_.opened();
  }

  [[nodiscard]] Entrance& entrance() const { return *endpoint_.entrance; }

  // On a whole second, so that all connections share one waking of the process.
  void check_login_after(std::chrono::seconds pause) {
    login_alarm_.ring_by(std::chrono::floor<std::chrono::seconds>(Clock::now()) + pause);
  }

  // A service that takes tokens as passwords ends a connection when its token expires.
  void check_login() {
    if (stage_ != Stage::kOpen) return;
    const auto keep = shared_from_this();
    config::Login wanted = entrance().choices().first.login;
    if (subscribes_ && wanted != login_ && !entrance().refuses_newest_login()) {
      return fail("its login was rotated");
    }
    Request request;
    if (subscribes_ || wanted == login_ || !add_login(request, wanted)) {
      return check_login_after(kLoginCheckPeriod);
    }
    new_login_ = {std::move(wanted), owed_};
    write(std::move(request.wire));
  }

  // A refusal leaves the connection logged in as it was.
  void take_login(Reply reply) {
    config::Login login = std::exchange(new_login_, std::nullopt)->login;
    if (owed_ == 0 && !subscribes_) settle();
    if (reply.is_error()) {
      entrance().report_refusal(endpoint_.name() + ": " + explain_login(reply.text()));
      return check_login_after(kRefusedLoginPause);
    }
    login_ = std::move(login);
    entrance().accept(login_);
    check_login_after(kLoginCheckPeriod);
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
    const std::string why =
        ended ? "it closed the connection" : "connection lost: " + error.message();
    stage_ == Stage::kGreeting ? refuse(why + handshake_.explain_hang_up(), true) : fail(why);
  }

  // A failure that other credentials might mend.
  void refuse(const std::string& why, bool hung_up = false) {
    close();
    owner_.on_refused(endpoint_.name() + ": " + why, hung_up);
  }

  void fail(const std::string& why) {
    close();
    events_.failed(endpoint_.name() + ": " + why);
  }

  Connection& owner_;
  const Endpoint endpoint_;
  const Events events_;
  Handshake handshake_{endpoint_, entrance().hangs_up};
  Stage stage_ = Stage::kResolving;

  tcp::resolver resolver_;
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

  config::Login login_ = endpoint_.login;
  std::optional<NewLogin> new_login_;
  size_t owed_ = 0;  // replies, to the owner's commands
  bool subscribes_ = false;
  Alarm login_alarm_;
};

Connection::Connection(Loop& loop, Endpoint endpoint, Events events)
    : loop_(loop), endpoint_(std::move(endpoint)), events_(std::move(events)) {
  auto [first, spare] = endpoint_.entrance->choices();
  endpoint_.login = std::move(first.login);
  endpoint_.tls = std::move(first.tls);
  spare_ = std::move(spare);
  attempt();
}

Connection::~Connection() { socket_->close(); }

void Connection::attempt() {
  socket_ = std::make_shared<Socket>(*this);
  socket_->start();
}

void Connection::on_refused(const std::string& why, bool hung_up) {
  if (hung_up && !handshake().stepwise()) {
    endpoint_.entrance->hangs_up = true;
    return attempt();
  }
  if (first_refusal_.empty()) first_refusal_ = why;
  if (!handshake().answered() && endpoint_.tls != spare_.tls) {
    endpoint_.tls = spare_.tls;
  } else if (endpoint_.login != spare_.login) {
    endpoint_.login = spare_.login;
  } else {
    // Copied, since the event may destroy this.
    return Events(events_).failed(std::string(first_refusal_));
  }
  attempt();
}

void Connection::ask(std::string wire, size_t commands) {
  socket_->expect_replies(commands);
  socket_->write(std::move(wire));
}

void Connection::write(std::string wire) {
  socket_->expect_messages();
  socket_->write(std::move(wire));
}

void Connection::settle() { socket_->settle(); }

const Handshake& Connection::handshake() const { return socket_->handshake(); }

}  // namespace lockbroker::redis
