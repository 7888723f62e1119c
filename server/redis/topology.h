#pragma once

#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "server/base/time.h"
#include "server/config/settings.h"
#include "server/redis/protocol.h"
#include "server/redis/slot.h"

namespace lockbroker {
class Loop;
}

// All here is used within turns of the loop. No callback runs inside the call that caused it.
namespace lockbroker::redis {

// Requests of one lane are pipelined in order on one connection; lanes do not wait for each other
// while the pool has room. When it is full they take turns, the earlier here going first.
enum class Lane : uint8_t { kControl, kUpkeep, kMain, kValues, kScan };

// One Redis server, and the pool of connections to it.
class Node {
 public:
  virtual ~Node() = default;

  // Calls `done` exactly once, in the lane's order. A request is never sent twice.
  virtual void send(Lane lane, Request request, std::function<void(const Response&)> done) = 0;
  // Closes every connection, so that the host name is resolved again.
  virtual void reconnect() = 0;
  // The same, for only the connection that carries subscriptions.
  virtual void resubscribe() = 0;
  // Sent, with no care for an answer, on a connection that is dropped because the address has led
  // to another server, or because this one is a master no longer.
  virtual void set_farewell(Request request) = 0;

  // host:port
  [[nodiscard]] virtual const std::string& address() const = 0;
  // Its node id in a Cluster; otherwise empty.
  [[nodiscard]] virtual const std::string& cluster_id() const = 0;
  // Under Sentinel, which failover made it the master; otherwise empty.
  [[nodiscard]] virtual const std::string& epoch() const = 0;
  // When the latest poll was sent in which a majority of all Sentinels, or of Cluster masters,
  // named it a master. Time::max() for a standalone server; Time::min() if never.
  [[nodiscard]] virtual Time named_at() const = 0;
  // Where no majority can depose a master, on a standalone server or a Cluster of one shard: when
  // the latest connection to the configured address was begun that led to it. Else Time::max().
  [[nodiscard]] virtual Time reached_at() const = 0;
};

struct PoolUse {
  int open = 0;
  int busy = 0;
};

// Finds the masters, and keeps subscriptions alive on them.
class Topology {
 public:
  enum class Kind : uint8_t { kStandalone, kSentinel, kCluster };

  struct Options {
    Millis timeout;      // how long a connection that owes a reply may stay silent
    Millis poll_period;  // between polls of the Sentinels or the Cluster's masters
  };

  struct Events {
    // masters(), or the master of some slot, has changed.
    std::function<void()> changed;
    std::function<void(std::string_view channel, std::string_view message)> message;
    // A subscription is in force, for the first time or again: earlier messages may be lost.
    std::function<void(std::string_view channel)> subscribed;
  };

  // Starts connecting, and never gives up. Throws if the TLS material is unusable.
  [[nodiscard]] static std::unique_ptr<Topology> make(Loop& loop, const config::Redis& settings,
                                                      Options options, Events events);
  // Destroy it only after the loop has stopped.
  virtual ~Topology() = default;

  [[nodiscard]] virtual Kind kind() const = 0;
  // Those that a majority named last. A server keeps its Node for as long as it is among them.
  [[nodiscard]] virtual const std::vector<std::shared_ptr<Node>>& masters() const = 0;
  // One of masters(), or null while none is known. Outside Cluster the slot is ignored.
  [[nodiscard]] virtual Node* master_of(Slot slot) const = 0;
  // Why a master is missing or no longer named, in words; empty when all is well.
  [[nodiscard]] virtual std::string trouble() const = 0;
  [[nodiscard]] virtual PoolUse pool_use() const = 0;

  // Asks for the masters again soon. Cheap to call often.
  virtual void refresh() = 0;
  // Opens a new connection to the configured address, so as to bring Node::reached_at() up to date.
  // `done` gets why that failed, or nothing.
  virtual void redial(std::function<void(const std::string& failure)> done) = 0;
  // The same text for all brokers that redial the same address.
  [[nodiscard]] virtual const std::string& configured_address() const = 0;
  // Any server, such as a replica. No connection to it is kept.
  [[nodiscard]] virtual std::shared_ptr<Node> visit(const config::Address& address) = 0;
  // The master that a MOVED or ASK error points to, or null if it is not among masters().
  // MOVED also corrects the slot map.
  virtual Node* follow(std::string_view error) = 0;

  // With `sharded`, a Cluster of Redis 7 or later is asked by SSUBSCRIBE, and the subscription
  // follows the channel's slot. Each subscribe needs its own unsubscribe.
  virtual void subscribe(const std::string& channel, bool sharded) = 0;
  virtual void unsubscribe(const std::string& channel) = 0;
};

}  // namespace lockbroker::redis
