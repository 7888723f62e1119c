#pragma once

#include <algorithm>
#include <deque>
#include <functional>
#include <string>

#include "server/base/time.h"

namespace lockbroker::store {

// What this broker has invalidated within the last minute, as far as that fits in 8 MiB. In an
// outage, that is the minute before it began, since the failover that ends it may take longer.
class RecentInvalidations {
 public:
  struct Entry {
    std::string key;
    bool is_prefix = false;
    Time confirmed;
  };

  void add(Entry entry) {
    bytes_ += size_of(entry);
    entries_.push_back(std::move(entry));
    forget_old(entries_.back().confirmed);
  }

  // A master is out of reach. The outage is over a minute after the last such call.
  void note_outage(Time now) {
    if (now >= outage_ends_) outage_began_ = now;
    outage_ends_ = now + kRecent;
  }

  [[nodiscard]] const std::deque<Entry>& at(Time now) {
    forget_old(now);
    return entries_;
  }

 private:
  static constexpr std::chrono::seconds kRecent{60};
  static constexpr std::chrono::minutes kLongestOutage{10};
  static constexpr size_t kMostBytes = size_t{8} << 20;

  static size_t size_of(const Entry& entry) { return sizeof entry + entry.key.size(); }

  void forget_old(Time now) {
    const Time end = now < outage_ends_ ? std::max(outage_began_, now - kLongestOutage) : now;
    while (bytes_ > kMostBytes || (bytes_ > 0 && entries_.front().confirmed < end - kRecent)) {
      bytes_ -= size_of(entries_.front());
      entries_.pop_front();
    }
  }

  std::deque<Entry> entries_;
  size_t bytes_ = 0;
  Time outage_began_;
  Time outage_ends_ = Time::min();
};

}  // namespace lockbroker::store
