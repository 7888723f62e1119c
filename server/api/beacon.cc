#include "server/api/beacon.h"

#include <algorithm>
#include <asio/read.hpp>
#include <charconv>

namespace lockbroker::api {
namespace {

constexpr Millis kNonceWait{250};
// A dying process closes its sockets one by one, so the first pauses are short.
constexpr Millis kFirstPause{1};
constexpr Millis kLongestPause{500};

}  // namespace

std::optional<Beacon::Address> Beacon::Address::parse(std::string_view text) {
  Address address;
  const char* const end = text.end();
  const auto [colon, error] = std::from_chars(text.begin(), end, address.port);
  if (error != std::errc() || address.port == 0 || end - colon != 1 + kNonceSize || *colon != ':') {
    return std::nullopt;
  }
  address.nonce.assign(colon + 1, end);
  const auto is_hex = [](unsigned char digit) { return std::isxdigit(digit) != 0; };
  if (!std::ranges::all_of(address.nonce, is_hex)) return std::nullopt;
  return address;
}

Beacon::Beacon(Loop& loop, Address address, std::function<void()> on_ready)
    : loop_(loop),
      address_(std::move(address)),
      on_ready_(std::move(on_ready)),
      ready_by_(Clock::now() + kNonceWait),
      alarm_(loop, [this] { on_alarm(Clock::now()); }) {
  alarm_.ring_by(ready_by_);
  dial();
}

void Beacon::watch(Time until, std::function<void(bool)> on_verdict) {
  watch_until_ = until;
  on_verdict_ = std::move(on_verdict);
  pause_ = kFirstPause;
  alarm_.ring_by(until);
  if (!dial_) dial();
}

void Beacon::dial() {
  dial_at_ = Time::max();
  dial_ = std::make_shared<Dial>(Dial{asio::ip::tcp::socket(loop_.executor())});
  const auto on_read = [this, weak = std::weak_ptr(dial_)](asio::error_code error, size_t size) {
    if (const auto dial = weak.lock()) on_dialled(error, {dial->text.data(), size});
  };
  dial_->socket.async_connect({asio::ip::address_v4::loopback(), address_.port},
                              [on_read, weak = std::weak_ptr(dial_)](asio::error_code error) {
                                const auto dial = weak.lock();
                                if (!dial || error) return on_read(error, 0);
                                asio::async_read(dial->socket, asio::buffer(dial->text), on_read);
                              });
}

// Each branch ends with its one callback, which may destroy the beacon.
void Beacon::on_dialled(asio::error_code error, std::string_view text) {
  dial_.reset();
  if (state_ == State::kUnverified) {
    state_ = text == address_.nonce ? State::kVerified : State::kUseless;
    if (on_ready_) return become_ready();
  }
  if (!on_verdict_) return;
  if (state_ == State::kUseless) return give_verdict(false);
  if (error == asio::error::connection_refused) return give_verdict(true);
  dial_at_ = Clock::now() + pause_;
  pause_ = std::min(pause_ * 3 / 2 + kFirstPause, kLongestPause);
  alarm_.ring_by(dial_at_);
}

void Beacon::on_alarm(Time now) {
  if (on_ready_) return now >= ready_by_ ? become_ready() : alarm_.ring_by(ready_by_);
  if (!on_verdict_) return;
  if (now >= watch_until_) return give_verdict(false);
  if (now >= dial_at_) dial();
  alarm_.ring_by(std::min(dial_at_, watch_until_));
}

void Beacon::become_ready() { std::exchange(on_ready_, nullptr)(); }

void Beacon::give_verdict(bool dead) { std::exchange(on_verdict_, nullptr)(dead); }

}  // namespace lockbroker::api
