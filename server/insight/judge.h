#pragma once

#include <map>
#include <utility>

#include "server/insight/records.h"

namespace lockbroker::insight {

// Tells deadlocks from cycles that only seem so because reports are made at different moments, or
// have outlived their broker. A cycle counts once each of its brokers has reported it a second
// time.
class Judge {
 public:
  // Takes the latest reports, in any order. Of one broker's, the highest edition counts.
  [[nodiscard]] std::vector<Cycle> look(std::vector<Report> reports);

 private:
  using Waits = std::vector<std::pair<std::string, uint64_t>>;  // instances and serials

  // The cycles of the last look, each with the editions in which its steps were first seen.
  std::map<Waits, std::vector<uint32_t>> suspects_;
};

}  // namespace lockbroker::insight
