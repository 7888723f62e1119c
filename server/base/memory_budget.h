#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <utility>

namespace lockbroker {

// Says whether the broker has memory for more work. It goes by what the process really has in use,
// so everything counts; estimates only decide how soon that is measured again.
//
// Past the budget, new work is refused. The reserve above it, up to the ceiling, is for what must
// go on: requests on their way in, refusals, renewals, releases and resumes.
class MemoryBudget {
 public:
  // A value or a response of this size is new work in itself.
  static constexpr size_t kLarge = size_t{16} << 10;

  MemoryBudget(size_t budget, std::function<size_t()> in_use)
      : budget_(budget),
        ceiling_(budget + std::max(budget / 3, kLeastReserve)),
        in_use_(std::move(in_use)) {}

  void measure() {
    used_ = in_use_();
    unmeasured_ = 0;
    // Measuring takes time, so it is done less often while there is much room.
    step_ = std::max(kLeastStep, is_full() ? 0 : (budget_ - used_) / 32);
  }
  // About this much has just been taken.
  void note(size_t bytes) {
    if ((unmeasured_ += bytes) >= step_) measure();
  }

  [[nodiscard]] bool is_full() const { return used_ > budget_; }
  [[nodiscard]] bool is_critical() const { return used_ > ceiling_; }
  // Whether this much more would stay under the ceiling.
  [[nodiscard]] bool has_room_for(size_t bytes) const { return used_ + bytes <= ceiling_; }

  [[nodiscard]] size_t used() const { return used_; }
  [[nodiscard]] size_t budget() const { return budget_; }
  [[nodiscard]] size_t ceiling() const { return ceiling_; }

  uint64_t refusals = 0;

 private:
  static constexpr size_t kLeastStep = size_t{512} << 10;
  static constexpr size_t kLeastReserve = size_t{16} << 20;

  size_t budget_;
  size_t ceiling_;
  std::function<size_t()> in_use_;
  size_t used_ = 0;
  size_t unmeasured_ = 0;
  size_t step_ = kLeastStep;
};

}  // namespace lockbroker
