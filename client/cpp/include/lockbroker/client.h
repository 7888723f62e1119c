// The C++ client of lockbroker.
//
//   lockbroker::Client client;
//   const lockbroker::Hold hold = client.lock("stock:5001", {.wait = 3s});
//   write_stock(hold.fence());
#pragma once

#include <any>
#include <chrono>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <stop_token>
#include <string>
#include <string_view>
#include <vector>

#include "lockbroker/error.h"
#include "lockbroker/insight.h"

namespace lockbroker {

namespace detail {
struct Command;
class Runner;
}  // namespace detail

// Logs a warning. It runs as a callback does, so it must not block or throw.
using Warn = std::function<void(std::string_view message)>;

// An empty string is read from the environment variable beside it.
struct ClientOptions {
  std::string address;    // LOCKBROKER_ADDRESS: host:port or unix:/path; else 127.0.0.1:7379
  std::string token;      // LOCKBROKER_TOKEN
  std::string ca_file;    // LOCKBROKER_CA: a PEM file; it turns TLS on
  std::string cert_file;  // LOCKBROKER_CERT: with key_file, for mutual TLS
  std::string key_file;   // LOCKBROKER_KEY
  // Told of each loss, each unconfirmed release and each loaded value that could not be sent.
  // Unset, they go to standard error.
  Warn warn;
  // The default for LockOptions::sticky. It never applies to elections.
  bool sticky = false;
  // Shown to whoever inspects this client's locks. Empty takes the process's own name.
  std::string program;
  // Told of each grant, refusal, release and loss of a lock. It runs as a callback does, so it must
  // not block. What it throws goes to `warn`, and harms nothing.
  std::function<void(const LockEvent&)> on_event;
};

struct LockOptions {
  // How long to queue. Zero tries once; unset waits until `cancel`.
  std::optional<std::chrono::milliseconds> wait;
  Mode mode = Mode::kExclusive;
  int capacity = 0;  // semaphores: how many permits exist
  int permits = 0;   // semaphores: how many to take; 0 takes one
  // More locks to take with the first: all or none.
  std::vector<std::string> extra_names;
  // Shown to whoever inspects or watches the lock.
  std::string label;
  // Holds with the same key re-enter. Make it random for each thread or task.
  std::string reentry_key;
  // How long the lock outlives its last renewal. Zero takes the broker's lease.
  std::chrono::milliseconds lease{0};
  // The hold is lost this long after the grant. Zero sets no limit.
  std::chrono::milliseconds max_hold{0};
  // Ends the wait with kCancelled. A grant that is already on its way is released.
  std::stop_token cancel;
  // Lets the broker keep the lock and lend it to its own callers, which saves trips to Redis.
  // Callers of different brokers are then not served in strict arrival order.
  // Unset takes the client's default.
  std::optional<bool> sticky;
  // Who waits for the lock and will hold it. Deadlocks are found by it, so no two in the process
  // may share it. Unset, a blocking call names its thread. Empty names nobody.
  std::optional<std::string> task;
  // Copied into each LockEvent of this acquire, since the hook runs on another thread. It should
  // be a plain value, such as the ids of a trace: its copies must not call the client.
  std::any context;
};

// A granted lock, which the broker renews until it is released or lost.
// Its const members are thread-safe. It may outlive its Client, whose end loses it.
class Hold {
 public:
  // Holds nothing. As after a move, fence(), lost() and release_async() throw std::logic_error.
  Hold() = default;
  Hold(Hold&&) noexcept = default;
  Hold& operator=(Hold&& other) noexcept;
  // Releases and ignores errors. It waits for the broker's answer, except inside a callback.
  ~Hold();

  // Above the fence of every earlier holder of the first name.
  [[nodiscard]] int64_t fence() const;
  // The fence of any of the hold's names. Throws std::out_of_range for another name.
  [[nodiscard]] int64_t fence(std::string_view name) const;

  // False once released or lost, and past the hold's deadline. It reads the clock, so it is right
  // in a process just thawed or on a host just woken. A hold with a longer lease than the broker's
  // is then held again, if the broker confirms that it was never interrupted.
  [[nodiscard]] bool held() const;
  // Throws LostError, with the cause, unless held().
  void check() const;
  // Stop is requested, on the client's thread, when the hold is lost. Releasing does not stop it.
  [[nodiscard]] std::stop_token lost() const;

  // Ends the hold, and keeps others out for `keep` longer. Repeating it does nothing.
  // Throws LostError if the hold had been lost, and Error if `keep` is refused. A release that is
  // not confirmed within five seconds is only logged, and is still carried out when it can be.
  void release(std::chrono::milliseconds keep = {});
  void release_async(Callback<> done = {}, std::chrono::milliseconds keep = {});

 private:
  friend struct detail::Command;
  friend class Client;
  friend class Load;
  explicit Hold(std::shared_ptr<detail::Command> command) : command_(std::move(command)) {}

  std::shared_ptr<detail::Command> command_;
};

// A cached value. Unset means that the loader found no such thing.
using Value = std::optional<std::string>;

// What is cached at a key.
struct Entry {
  Value value;
};

// Two TTLs with a meaning of their own. Any other that is zero or less is refused.
inline constexpr auto kBrokersTtl = std::chrono::milliseconds::min();
inline constexpr auto kNeverExpires = std::chrono::milliseconds::max();

struct LoadOptions {
  // How long to wait for another caller's load. Unset takes the broker's default.
  std::optional<std::chrono::milliseconds> wait;
  // How long a loaded value is kept.
  std::chrono::milliseconds ttl = kBrokersTtl;
  std::stop_token cancel;
  // For this long after its TTL, the old value is served while one caller reloads it, and if that
  // reload fails. Nothing stale is served after an invalidation.
  std::chrono::milliseconds stale{0};
};

struct PutOptions {
  std::chrono::milliseconds ttl = kBrokersTtl;
  // Keeps the value for this long after its TTL, for loads that accept a stale one.
  std::chrono::milliseconds stale{0};
  // Leaves a value that is already there.
  bool if_absent = false;
};

// The turn to load a missing key. Destroying it unfilled passes the turn to a waiter.
class Load {
 public:
  explicit Load(Hold turn) : turn_(std::move(turn)) {}

  // Stop is requested when the turn is lost, after which a fill stores nothing.
  [[nodiscard]] std::stop_token lost() const { return turn_.lost(); }
  // Stores the value and ends the turn. False if the broker did not store it, as after an
  // invalidation. Throws Error if it could not be handed over.
  bool fill(Value value);
  void fill_async(Value value, Callback<bool> done = {});
  // Ends the turn as a failure, which waiters hear of if the next loader fails too.
  // Returns the stale value, if one may still be served.
  std::optional<Entry> fail(std::string_view why);
  void fail_async(std::string_view why, Callback<std::optional<Entry>> done = {});

 private:
  friend class Client;

  Hold turn_;
};

// The cached value or, on a miss, the turn to load it.
struct Lookup {
  Value value;
  std::optional<Load> load;
};

struct Leader {
  std::string label;
  int64_t fence = 0;

  bool operator==(const Leader&) const = default;
};

// One stream to a broker, shared by any number of threads. It connects on first use. Whenever the
// stream breaks it connects again, and goes on with the same holds and waits.
// Blocking calls throw Error, or std::logic_error if they are made inside a callback.
class Client {
 public:
  // Throws Error if a PEM file cannot be read or the options contradict each other.
  explicit Client(ClientOptions options = {});
  Client(const Client&) = delete;
  Client& operator=(const Client&) = delete;
  // Cancels what is pending, loses what is held, and gives releases five seconds to be confirmed.
  // It must not run inside a callback.
  ~Client();

  [[nodiscard]] Hold lock(std::string name, LockOptions options = {});
  // As lock(), but with nothing in place of BusyError. An unset wait tries once.
  [[nodiscard]] std::optional<Hold> try_lock(std::string name, LockOptions options = {});
  void lock_async(std::string name, LockOptions options, Callback<Hold> done);

  // Who holds the lock and who waits for it. Each call opens a connection of its own.
  [[nodiscard]] LockInfo inspect(const std::string& name);

  // Waits to become the leader of `name`, known to others by `label`, for as long as the hold
  // lasts.
  [[nodiscard]] Hold campaign(std::string name, std::string label, std::stop_token cancel = {});
  // Calls `changed`, on this thread, with the leader now and after each change, until `stop`.
  // It outlasts the broker's restarts.
  void watch_leader(const std::string& name,
                    const std::function<void(const std::optional<Leader>&)>& changed,
                    const std::stop_token& stop);

  // The value at `key`. On a miss one caller in the whole fleet runs its loader, on its own thread,
  // and the others get that value. A loaded value is returned even if it cannot be stored.
  // If the loader throws, so does this, unless a stale value can be served, and a waiter takes
  // over. If that one fails too, those who then wait get LoadFailedError.
  Value get_or_load(std::string key, const std::function<Value()>& loader,
                    LoadOptions options = {});
  // The first half of get_or_load, for callers that load in their own way.
  [[nodiscard]] Lookup lookup(std::string key, LoadOptions options = {});
  void lookup_async(std::string key, LoadOptions options, Callback<Lookup> done);

  // What is cached and fresh at `key`. It neither loads nor waits for a load.
  [[nodiscard]] std::optional<Entry> get(std::string key);
  void get_async(std::string key, Callback<std::optional<Entry>> done);

  // Stores the value, and keeps a load that is under way from storing its own.
  // Returns whether it was stored.
  bool put(std::string key, std::string value, PutOptions options = {});
  void put_async(std::string key, std::string value, PutOptions options = {},
                 Callback<bool> done = {});

  // Drops the value, and keeps a load that is under way from storing its own.
  void invalidate(std::string key);
  void invalidate_async(std::string key, Callback<> done = {});
  // Invalidates every string whose key starts with `prefix`, which is plain text and must not be
  // empty. Returns how many values were dropped.
  int64_t clear(std::string prefix);
  void clear_async(std::string prefix, Callback<int64_t> done = {});

 private:
  friend class detail::Runner;
  explicit Client(std::shared_ptr<detail::Runner> runner) : runner_(std::move(runner)) {}

  std::shared_ptr<detail::Runner> runner_;
};

}  // namespace lockbroker
