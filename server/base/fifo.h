#pragma once

#include <cstddef>
#include <utility>
#include <vector>

namespace lockbroker {

// A queue that, unlike std::deque, allocates nothing until it is used, nor in a steady state.
template <class T>
class Fifo {
 public:
  [[nodiscard]] bool empty() const { return head_ == items_.size(); }
  [[nodiscard]] size_t size() const { return items_.size() - head_; }

  void push(T&& item) { items_.push_back(std::move(item)); }

  T pop() {
    T item = std::move(items_[head_++]);
    if (head_ * 2 >= items_.size() && (empty() || head_ > kRoom)) {
      items_.erase(items_.begin(), items_.begin() + head_);
      head_ = 0;
      if (items_.capacity() > 8 * kRoom && items_.size() < kRoom) items_.shrink_to_fit();
    }
    return item;
  }

 private:
  static constexpr size_t kRoom = 1024;

  std::vector<T> items_;
  size_t head_ = 0;
};

}  // namespace lockbroker
