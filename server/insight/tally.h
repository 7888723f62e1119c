#pragma once

#include <absl/container/flat_hash_map.h>

#include <string>
#include <string_view>

namespace lockbroker::insight {

// Sums weights by key, in bounded memory. It is exact while little is added. Under load it samples,
// so that most additions cost one subtraction, and it forgets the lightest keys.
class Tally {
 public:
  using Sums = absl::flat_hash_map<std::string, int64_t>;

  void add(std::string_view key, int64_t weight) {
    left_ -= weight;
    if (left_ <= 0) sample(key);
  }

  // Call it about once a second: it keeps the samples to some hundreds between two calls.
  void pace();
  // Forgets what was added before the last call.
  void age();
  [[nodiscard]] Sums sums() const;

 private:
  void sample(std::string_view key);
  void forget_lighter_half();

  int64_t left_ = 1;    // weight, until the next sample
  int64_t stride_ = 1;  // the mean of that
  int samples_ = 0;     // since the stride was last reviewed
  Sums current_;
  Sums earlier_;
};

}  // namespace lockbroker::insight
