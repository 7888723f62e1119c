#pragma once

#include <functional>
#include <memory>
#include <string>

#include "server/store/op.h"

namespace lockbroker::store {

using Value = std::shared_ptr<const std::string>;

struct CacheResult : Result {
  bool absent = false;
  Value value;
};

enum class CacheVerb : uint8_t {
  kRead,  // kDone with a value, or kGone
  // kDone with an empty value, `absent`, or neither: the turn. kGone if there is a value to read.
  // kBusy if another has the turn, and a wake when that ends.
  kClaim,
  kRenew,  // of a turn, like the next two: kDone or kGone
  kYield,
  kFill,  // without a value: absent
  kInvalidate,
};

struct CacheOp {
  CacheVerb verb = CacheVerb::kRead;
  std::string key;
  Id id{};
  Serial serial = 0;
  Millis ttl{0};  // of the turn, or of the value
  Value value;
  std::function<void(const CacheResult&)> done;
};

// Where cached values are kept. No callback runs inside the call that caused it.
class Cache {
 public:
  virtual ~Cache() = default;

  virtual void set_notice_handler(std::function<void(Notice, Serial, Time)> handler) = 0;
  virtual void submit(CacheOp op) = 0;
};

}  // namespace lockbroker::store
