#pragma once

#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "server/base/stats.h"
#include "server/store/op.h"

namespace lockbroker::store {

// Listens for as long as it lives.
using Subscription = std::shared_ptr<void>;

enum class Topic : uint8_t {
  kFreed,    // Redisson, or a broker, has freed the lock
  kHolders,  // the lock's holders have changed
};

struct ScanCursor {
  size_t master = 0;
  std::string position = "0";
  size_t skipped = 0;  // Redlock nodes that did not answer
};

struct ScanPage {
  std::string failure;
  std::vector<std::string> keys;  // may be locks; may repeat
  ScanCursor next;
  bool last = false;
};

// Where locks are kept. No callback runs inside the call that caused it.
class Locks {
 public:
  struct Events {
    std::function<void(Notice, Serial, Time)> notice;
    // A quiet period may have begun somewhere: see is_closed().
    std::function<void(Time)> closed;
    // Notices may have been lost.
    std::function<void(Time)> missed;
  };

  virtual ~Locks() = default;

  virtual void set_events(const Events& events) = 0;
  // Operations on one lock run in the order submitted, unless a fault comes between, or
  // Op::has_place says otherwise.
  virtual void submit(Op&& op) = 0;
  // `heard` is also called whenever a message may have been missed.
  [[nodiscard]] virtual Subscription listen(Topic topic, std::string_view key,
                                            std::function<void(Time)> heard) = 0;
  virtual void scan(std::string_view prefix, ScanCursor cursor,
                    std::function<void(ScanPage, Time)> done) = 0;

  // Whether the lock's holds need restoring.
  [[nodiscard]] virtual bool is_closed(std::string_view key, Time now) const = 0;
  [[nodiscard]] virtual Readiness readiness(Time now) const = 0;
};

}  // namespace lockbroker::store
