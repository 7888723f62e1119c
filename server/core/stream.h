#pragma once

#include <absl/container/flat_hash_map.h>
#include <absl/container/flat_hash_set.h>

#include <optional>

#include "server/base/fifo.h"
#include "server/base/memory_budget.h"
#include "server/core/event.h"

namespace lockbroker::core {

class Task;

// Counts a refusal by the memory budget, and words it.
[[nodiscard]] Failed out_of_memory(MemoryBudget& memory);

// One call of a client: the commands that it has under way, and the events not yet sent to it.
class Stream {
 public:
  Stream() = default;
  Stream(const Stream&) = delete;
  Stream& operator=(const Stream&) = delete;
  virtual ~Stream() = default;

  void push(Event&& event);
  // There must be one. Large values come last, so that they delay no renewal.
  [[nodiscard]] Event pop();

  [[nodiscard]] bool has_events() const { return !events_.empty() || !values_.empty(); }
  // The client or Redis reads too slowly: take no more commands, and queue no more values.
  [[nodiscard]] bool is_congested() const {
    return bytes_ + filling_bytes > (lacks_memory() ? MemoryBudget::kLarge : kMostBytes);
  }
  // A mark for the events queued so far, large values aside, and whether they have all been taken.
  [[nodiscard]] uint32_t mark() const { return pushed_; }
  [[nodiscard]] bool has_passed(uint32_t mark) const { return pushed_ - mark >= events_.size(); }

  // Without one, nothing is refused for lack of memory.
  MemoryBudget* memory = nullptr;
  absl::flat_hash_map<int64_t, Task*> tasks;
  // It began with a greeting, so its client may go on with its commands on another stream.
  bool resumable = false;
  bool has_client = true;  // and is not the broker's own
  // No validity reaches past this, so that a client that falls silent soon relies on nothing.
  Time horizon = Time::max();
  // Tasks that have more validity to tell once the horizon moves.
  absl::flat_hash_set<store::Serial> held_back;
  bool takes_repeats = false;  // as in SessionRequest
  size_t filling_bytes = 0;    // of values that Redis has yet to take
  // Tasks to wake when the events have gone, and how many bytes each will add.
  Fifo<std::pair<store::Serial, size_t>> stalled;

  // About how much memory, and how much of a message, the event takes.
  [[nodiscard]] static size_t size_of(const Event& event);

 protected:
  // There is an event to pop. It must not call back into core.
  virtual void on_event() = 0;

 private:
  static constexpr size_t kMostBytes = size_t{8} << 20;

  [[nodiscard]] bool lacks_memory() const { return memory != nullptr && memory->is_full(); }
  // Puts a refusal in the place of a large value or listing, if the budget is used up.
  void afford(Event& event) const;

  Fifo<Event> events_;
  Fifo<Event> values_;
  store::Value::weak_type last_value_;
  size_t bytes_ = 0;
  uint32_t pushed_ = 0;
};

}  // namespace lockbroker::core
