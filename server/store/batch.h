#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "server/redis/protocol.h"
#include "server/store/belief.h"
#include "server/store/layout.h"
#include "server/store/op.h"

namespace lockbroker::store {

// What the lock script must know besides the operations.
struct BatchHeader {
  bool cluster = false;
  redis::Slot slot = 0;
  bool closed = false;     // grant nothing
  int64_t opens_at = 0;    // if closed, restore until then; by Redis's clock, like void_after
  int64_t void_after = 0;  // an acquire that runs later does nothing
  Fence fence_floor = 0;   // grant only above this
  bool quorum = false;     // one node of a Redlock
  bool sharded = false;    // publish with SPUBLISH
  int64_t channels = 0;    // about how many channels have subscribers
  uint32_t queue_limit = 0;
  Fence least_counter = 0;  // the fence counter has been seen to reach this
  const Belief* belief = nullptr;
  bool with_source = false;  // Redis does not have the script
};

// One call of the lock script. Operations on one lock run in the order given, but see
// Op::has_place.
class Batch {
 public:
  explicit Batch(std::vector<Op> ops) : ops_(std::move(ops)) {}

  void write(const Layout& layout, const BatchHeader& header, redis::Request& request);

  // Redis's time, in a reply that is not an error.
  [[nodiscard]] static int64_t time_of(redis::Reply reply);
  // What a reply that is not an error says besides the results.
  struct Summary {
    Fence counter = 0;  // the fence counter is at least this
    Fence highest_fence = 0;
    std::string_view notices;
    std::vector<Key> unfinished;  // the locks that need a kTidy
  };
  // Calls each operation's `done`, with a result built on `common`, whose `detail` is for kClosed.
  Summary finish(redis::Reply reply, const Result& common, Millis opens_in);

  [[nodiscard]] std::vector<Op>& ops() { return ops_; }

 private:
  std::vector<Op> ops_;
  Fence set_aside_ = 0;          // above the first fence, if the batch has a lender
  std::vector<uint16_t> order_;  // script position -> index in ops_
  // The script positions of the plain acquires, if their owners' tasks were left out.
  std::pair<size_t, size_t> without_tasks_{0, 0};
};

}  // namespace lockbroker::store
