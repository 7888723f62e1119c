#include "server/insight/recorder.h"

#include <algorithm>
#include <utility>

namespace lockbroker::insight {
namespace {

// The busiest names cover between one and two of these.
constexpr std::chrono::minutes kGeneration{1};
constexpr size_t kMostBusiest = 20;
constexpr size_t kMostUnwritten = 512;

Recorder::Shelf shelf_of(Ending ending) {
  return ending == Ending::kLost || ending == Ending::kForced ? Recorder::kLosses : Recorder::kSlow;
}

template <class Figure>
std::vector<Busiest::Name> top(std::vector<Busiest::Name> names, Figure Busiest::Name::* figure) {
  std::erase_if(names, [&](const Busiest::Name& name) { return name.*figure == Figure(0); });
  std::ranges::sort(names, [&](const Busiest::Name& a, const Busiest::Name& b) {
    return std::tie(b.*figure, a.key) < std::tie(a.*figure, b.key);
  });
  names.resize(std::min(names.size(), kMostBusiest));
  return names;
}

}  // namespace

void Recorder::tick(Time now) {
  grants_.pace();
  waits_.pace();
  if (aged_ == Time::max()) counted_since_ = aged_ = now;
  if (now - aged_ < kGeneration) return;
  grants_.age();
  waits_.age();
  counted_since_ = std::exchange(aged_, now);
}

Busiest Recorder::busiest(Time now) const {
  Tally::Sums grants = grants_.sums();
  Tally::Sums waits = waits_.sums();
  for (const auto& [key, waited] : waits) grants.try_emplace(key, 0);
  std::vector<Busiest::Name> names;
  names.reserve(grants.size());
  for (const auto& [key, count] : grants) names.push_back({key, count, Millis(waits[key] / 1000)});
  return {top(names, &Busiest::Name::grants), top(names, &Busiest::Name::waited),
          std::chrono::ceil<Millis>(now - std::min(counted_since_, now))};
}

bool Recorder::has_room(Ending ending) const {
  return unwritten[shelf_of(ending)].size() < kMostUnwritten;
}

void Recorder::remember(const PastHold& hold, Time ended) {
  if (!has_room(hold.ending)) return;
  // By the clock, so that a restarted broker does not repeat them.
  last_mark_ = std::max(last_mark_ + 1, ended.time_since_epoch().count());
  unwritten[shelf_of(hold.ending)].push_back({encode(hold), ended, last_mark_});
}

}  // namespace lockbroker::insight
