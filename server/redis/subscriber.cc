#include "server/redis/subscriber.h"

#include <spdlog/spdlog.h>

namespace lockbroker::redis {

Subscriber::Subscriber(Loop& loop, Endpoint endpoint, const Events& events)
    : loop_(loop),
      endpoint_(std::move(endpoint)),
      events_(events),
      backoff_(endpoint_.poll_period),
      alarm_(loop, [this] { tick(); }) {}

void Subscriber::add(const std::string& channel, bool sharded) {
  wanted_.emplace(channel, sharded);
  change({channel, sharded});
}

void Subscriber::remove(const std::string& channel, bool sharded) {
  wanted_.erase({channel, sharded});
  if (open_) change({channel, sharded});
}

void Subscriber::change(Channel channel) {
  if (open_) changed_.insert(std::move(channel));
  if (!awaiting_pong_) alarm_.ring_by(Clock::now());
}

void Subscriber::reconnect() {
  connection_.reset();
  open_ = awaiting_pong_ = false;
  changed_.clear();
  unconfirmed_.clear();
  refused_.clear();
  alarm_.ring_by(Clock::now());
}

void Subscriber::stop() {
  wanted_.clear();
  reconnect();
}

void Subscriber::tick() {
  if (open_) return send_changes();
  if (connection_) return;
  if (wanted_.empty()) return backoff_.succeed();
  if (Clock::now() < backoff_.retry_at()) return alarm_.ring_by(backoff_.retry_at());
  connection_.emplace(
      loop_, endpoint_,
      Connection::Events{.opened = [this] { on_opened(); },
                         .reply = [this](OwnedReply reply) { on_reply(Reply(reply.get())); },
                         .failed = [this](const std::string& why) { on_failed(why); }});
}

void Subscriber::send_changes() {
  if (awaiting_pong_) return;
  if (const Time now = Clock::now(); now >= heartbeat_at_) {
    heartbeat_at_ = now + endpoint_.poll_period;
    changed_.merge(std::exchange(refused_, {}));
  } else if (changed_.empty()) {
    return alarm_.ring_by(heartbeat_at_);
  }

  // A command for each channel, since one for several fails as a whole, and must keep to a slot.
  Request request;
  const bool can_shard = connection_->handshake().major_version() >= 7;
  for (const Channel& channel : std::exchange(changed_, {})) {
    const bool sharded = channel.second && can_shard;
    if (wanted_.contains(channel)) {
      request.add({sharded ? "SSUBSCRIBE" : "SUBSCRIBE", channel.first});
      unconfirmed_.insert(channel);
    } else {
      request.add({sharded ? "SUNSUBSCRIBE" : "UNSUBSCRIBE", channel.first});
    }
  }
  request.add({"PING"});
  awaiting_pong_ = true;
  connection_->write(std::move(request.wire));
}

void Subscriber::on_opened() {
  open_ = true;
  changed_ = wanted_;
  send_changes();
}

void Subscriber::on_reply(Reply reply) {
  if (reply.is_error()) return on_error(reply.text());
  const std::string_view kind = reply[0].text();
  const std::string_view name = reply[1].text();
  if (kind == "message" || kind == "smessage") {
    events_.message(name, reply[2].text());
  } else if (kind == "subscribe" || kind == "ssubscribe") {
    const auto found = unconfirmed_.find(std::string(name));
    if (found == unconfirmed_.end()) return;
    const Channel channel = *found;
    unconfirmed_.erase(found);
    if (wanted_.contains(channel) && !changed_.contains(channel)) events_.subscribed(name);
  } else if (kind == "sunsubscribe") {
    // If it is still wanted, its slot has moved; asking again brings a MOVED that says where.
    if (Channel channel(name, true); wanted_.contains(channel)) change(std::move(channel));
  } else if (kind == "pong" || reply.text() == "PONG") {
    on_pong();
  }
}

void Subscriber::on_error(std::string_view error) {
  if (error.starts_with("MOVED")) return events_.moved(error);
  // These refuse the PING as well.
  if (error.starts_with("LOADING") || error.starts_with("BUSY") ||
      error.starts_with("MASTERDOWN")) {
    return on_failed(endpoint_.name() + ": " + std::string(error));
  }
  if (!error.starts_with("CLUSTERDOWN") && !std::exchange(refusal_logged_, true)) {
    spdlog::warn("{} refuses a subscription, so waiters are woken late: {}", endpoint_.name(),
                 error);
  }
}

void Subscriber::on_pong() {
  backoff_.succeed();
  awaiting_pong_ = false;
  connection_->settle();
  for (const auto& channel : std::exchange(unconfirmed_, {})) refused_.emplace(channel);
  send_changes();
}

void Subscriber::on_failed(const std::string& why) {
  if (open_ && !backoff_.failing()) spdlog::info("{}; subscribing again", why);
  backoff_.fail(Clock::now());
  reconnect();
  events_.failed();
}

}  // namespace lockbroker::redis
