#include "server/redis/keyring.h"

#include <spdlog/spdlog.h>

#include <utility>

namespace lockbroker::redis {

Credentials Keyring::newest() const {
  const std::scoped_lock lock(mutex_);
  return newest_;
}

void Keyring::set_newest(Credentials credentials) {
  const std::scoped_lock lock(mutex_);
  std::swap(newest_, credentials);
}

Credentials Keyring::accepted() const {
  const std::scoped_lock lock(mutex_);
  return accepted_;
}

void Keyring::set_accepted(Credentials credentials) {
  const std::scoped_lock lock(mutex_);
  std::swap(accepted_, credentials);
}

Entrance::Entrance(std::shared_ptr<Keyring> keyring)
    : keyring_(std::move(keyring)), accepted_(keyring_->accepted()) {}

Entrance::Choices Entrance::choices() const {
  Choices choices{.first = keyring_->newest(), .spare = accepted_};
  // A login that has vanished is more likely a file cut short, and a server may let strangers in
  // with too few rights. So the old login is used for as long as it works.
  if (choices.first.login.password.empty()) std::swap(choices.first.login, choices.spare.login);
  return choices;
}

bool Entrance::refuses_newest_login() const {
  const config::Login newest = keyring_->newest().login;
  return newest == refused_.login && newest != accepted_.login;
}

void Entrance::accept(const config::Login& login) {
  if (login == accepted_.login || login != keyring_->newest().login) return;
  accepted_.login = login;
  keyring_->set_accepted(accepted_);
}

void Entrance::accept(const std::shared_ptr<asio::ssl::context>& tls) {
  if (tls == accepted_.tls || tls != keyring_->newest().tls) return;
  accepted_.tls = tls;
  keyring_->set_accepted(accepted_);
}

void Entrance::report_refusal(std::string_view why) {
  const Credentials newest = keyring_->newest();
  if (newest == accepted_ || std::exchange(refused_, newest) == newest) return;
  spdlog::warn("{}; using the earlier credentials until it takes the new ones", why);
}

}  // namespace lockbroker::redis
