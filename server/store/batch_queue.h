#pragma once

#include <bit>
#include <deque>
#include <vector>

#include "server/store/op.h"

namespace lockbroker::store {

// Operations that wait for their trip to Redis, in order, cut into batches.
class BatchQueue {
 public:
  // Bounds the time for which a batch keeps Redis from its other clients. Two batches of this size
  // also go faster than one of twice the size, since clients work on one while Redis has the other.
  static constexpr size_t kBatch = 128;

  // Returns whether that has filled a batch.
  bool push(Op&& op) {
    if (batches_.empty() || batches_.back().size() == kBatch) {
      batches_.emplace_back().reserve(usual_size_);
    }
    batches_.back().push_back(std::move(op));
    return batches_.back().size() == kBatch;
  }

  [[nodiscard]] std::vector<Op> pop() {
    std::vector<Op> ops = std::move(batches_.front());
    batches_.pop_front();
    usual_size_ = std::bit_ceil(ops.size());
    return ops;
  }

  [[nodiscard]] const std::vector<Op>& front() const { return batches_.front(); }
  [[nodiscard]] bool empty() const { return batches_.empty(); }
  [[nodiscard]] size_t batches() const { return batches_.size(); }
  [[nodiscard]] bool has_large_batch() const {
    return !batches_.empty() && batches_.front().size() >= kBatch / 2;
  }

 private:
  std::deque<std::vector<Op>> batches_;  // all but the last are full
  size_t usual_size_ = 1;
};

}  // namespace lockbroker::store
