#pragma once

#include <cstddef>
#include <vector>

#include "client/cpp/src/call.h"

namespace lockbroker::detail {

// At most one timer for each call, in a binary heap. Each call knows its own place in it.
class Timers {
 public:
  [[nodiscard]] Time next() const { return heap_.empty() ? Time::max() : heap_.front().at; }
  // Requires a timer.
  [[nodiscard]] Call& first() const { return *heap_.front().call; }

  void set(Call& call, Time at) {
    if (call.timer == Call::kNoTimer) {
      call.timer = heap_.size();
      heap_.emplace_back();
    }
    settle(call.timer, {at, &call});
  }

  void clear(Call& call) {
    const size_t hole = std::exchange(call.timer, Call::kNoTimer);
    if (hole == Call::kNoTimer) return;
    const Entry last = heap_.back();
    heap_.pop_back();
    if (hole < heap_.size()) settle(hole, last);
  }

 private:
  struct Entry {
    Time at;
    Call* call = nullptr;
  };

  void settle(size_t hole, Entry entry) {
    while (hole > 0 && entry.at < heap_[(hole - 1) / 2].at) {
      place(hole, heap_[(hole - 1) / 2]);
      hole = (hole - 1) / 2;
    }
    for (size_t child = 2 * hole + 1; child < heap_.size(); child = 2 * hole + 1) {
      if (child + 1 < heap_.size() && heap_[child + 1].at < heap_[child].at) ++child;
      if (entry.at <= heap_[child].at) break;
      place(hole, heap_[child]);
      hole = child;
    }
    place(hole, entry);
  }

  void place(size_t index, Entry entry) {
    heap_[index] = entry;
    entry.call->timer = index;
  }

  std::vector<Entry> heap_;
};

}  // namespace lockbroker::detail
