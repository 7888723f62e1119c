#include "server/insight/judge.h"

#include <algorithm>

#include "server/insight/cycles.h"

namespace lockbroker::insight {

std::vector<Cycle> Judge::look(std::vector<Report> reports) {
  std::ranges::sort(reports, [](const Report& a, const Report& b) {
    return std::tie(a.instance, b.edition) < std::tie(b.instance, a.edition);
  });
  reports.erase(std::ranges::unique(reports, {}, &Report::instance).begin(), reports.end());

  std::vector<Cycle> confirmed;
  const auto earlier = std::exchange(suspects_, {});
  for (Cycle& cycle : find_cycles(reports)) {
    Waits waits;
    std::vector<uint32_t> editions;
    for (const Step& step : cycle.steps) {
      waits.emplace_back(step.instance, step.serial);
      editions.push_back(
          std::ranges::lower_bound(reports, step.instance, {}, &Report::instance)->edition);
    }
    const auto seen = earlier.find(waits);
    if (seen != earlier.end() && std::ranges::equal(editions, seen->second, std::greater())) {
      confirmed.push_back(std::move(cycle));
    }
    suspects_[waits] = seen != earlier.end() ? seen->second : editions;
  }
  return confirmed;
}

}  // namespace lockbroker::insight
