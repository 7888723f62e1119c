#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "server/store/op.h"

namespace lockbroker::store {

using Value = std::shared_ptr<const std::string>;

// A value that is past its TTL.
struct Stale {
  Value value;  // null if the thing does not exist
  Millis age{0};

  [[nodiscard]] bool is_within(Millis window) const { return window > Millis(0) && age <= window; }
};

// Its `fence` is the number of the turn that the operation met.
struct CacheResult : Result {
  bool absent = false;
  bool turn_is_void = false;  // the key has been invalidated since the turn began
  bool turn_is_takeover = false;
  Value value;
  std::optional<Stale> stale;  // from kClaim and kFail
  int64_t dropped = 0;         // by kClear
};

// What came of a turn that stored nothing, for those who waited for it.
struct Handout {
  Fence turn = 0;
  bool failed = false;
  bool was_takeover = false;  // the turn before it had failed
  Value text;                 // why it failed; or the value, null if the thing does not exist
};

enum class CacheVerb : uint8_t {
  kRead,  // kDone with a value, or kGone
  // After a kRead that found nothing: kDone with an empty value or `absent`, kBusy if there is a
  // value to read by now, or kGone.
  kPeek,
  // kDone with an empty value, `absent`, or neither: the turn. kGone if there is a value to read.
  // kBusy if another has the turn, and a wake when that ends, unless `stale` suits every caller.
  kClaim,
  kRenew,  // of a turn, like the next three: kDone or kGone
  kYield,
  kFill,  // without a value: absent. On kFull, other brokers that wait have had it handed out.
  kFail,  // the value says why, and is handed out
  kPut,   // on kFull, it has invalidated the key
  kAdd,   // the same, but kGone if there is a value already
  kInvalidate,
  kDrop,   // the same, but it passes over another type, and is kGone if there was no value
  kClear,  // drops every key that begins with `key`
};

// Whether the verb ends what was cached before it, and what is being loaded.
[[nodiscard]] constexpr bool invalidates(CacheVerb verb) {
  using enum CacheVerb;
  return verb == kPut || verb == kAdd || verb == kInvalidate || verb == kClear;
}

// Those who want a key through one broker.
struct Askers {
  Millis narrowest = Millis::max();  // of their stale windows
  Millis widest{0};
  bool take_over = false;  // from a loader that has failed
};

struct CacheOp {
  CacheVerb verb = CacheVerb::kRead;
  std::string key;
  Id id{};
  Serial serial = 0;
  Millis ttl{0};     // of the turn, or of the value; 0 for none
  Millis window{0};  // kClaim and kPut: for how long after its TTL the value may be served
  Askers askers;     // kClaim
  Value value;
  std::function<void(const CacheResult&)> done;
};

// Where cached values are kept. No callback runs inside the call that caused it.
class Cache {
 public:
  struct News {
    std::function<void(Notice, Serial, Time)> notice;
    // From another broker. It comes before the wake for that turn, or not at all.
    std::function<void(std::string_view key, const Handout&, Time)> handout;
  };

  virtual ~Cache() = default;

  virtual void set_news(News news) = 0;
  virtual void submit(CacheOp op) = 0;
};

}  // namespace lockbroker::store
