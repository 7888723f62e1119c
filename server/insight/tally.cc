#include "server/insight/tally.h"

#include <algorithm>
#include <span>
#include <utility>
#include <vector>

#include "server/base/owner.h"
#include "server/base/random.h"
#include "server/insight/records.h"

namespace lockbroker::insight {
namespace {

constexpr size_t kMostKeys = 1024;
constexpr int kMostSamples = 512;

}  // namespace

void Tally::sample(std::string_view key) {
  if (current_.size() == kMostKeys) forget_lighter_half();
  key = cut(key, kMostTextBytes);
  current_[absl::string_view(key.data(), key.size())] += stride_ - left_;
  if (++samples_ == kMostSamples) {
    stride_ *= 4;
    samples_ = kMostSamples / 2;
  }
  // At random, or callers that go round their names in order would always be met at the same one.
  left_ = random_between(1, 2 * stride_ - 1);
}

void Tally::pace() {
  const int samples = std::exchange(samples_, 0);
  if (stride_ == 1 || samples > kMostSamples / 4) return;
  stride_ = std::max<int64_t>(stride_ * samples / (kMostSamples / 4), 1);
  left_ = random_between(1, 2 * stride_ - 1);
}

void Tally::age() { earlier_ = std::exchange(current_, {}); }

void Tally::forget_lighter_half() {
  std::vector<Sums::iterator> all;
  all.reserve(current_.size());
  for (auto each = current_.begin(); each != current_.end(); ++each) all.push_back(each);
  const auto middle = all.begin() + std::ssize(all) / 2;
  std::ranges::nth_element(all, middle, {}, [](const auto& each) { return each->second; });
  for (const auto& light : std::span(all.begin(), middle)) current_.erase(light);
}

Tally::Sums Tally::sums() const {
  Sums sums = earlier_;
  for (const auto& [key, sum] : current_) sums[key] += sum;
  return sums;
}

}  // namespace lockbroker::insight
