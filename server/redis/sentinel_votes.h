#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "server/base/time.h"
#include "server/config/settings.h"
#include "server/redis/protocol.h"

namespace lockbroker::redis {

// What one Sentinel says.
struct SentinelAnswer {
  struct Peer {
    std::string id;
    config::Address address;
  };

  std::string id;  // empty before Redis 6.2, where only its peers can tell
  config::Address master;
  // Every failover changes it, even one back to a master that never heard that it was replaced.
  std::string epoch;
  std::vector<Peer> peers;
};

[[nodiscard]] Request sentinel_poll(std::string_view master_name);
// Nothing if the replies to that poll name no master.
[[nodiscard]] std::optional<SentinelAnswer> parse_sentinel_answer(const Response& response);

// Works out who all the Sentinels are, and which master a majority of them names.
class SentinelVotes {
 public:
  // A Sentinel stops counting once those that answer have not listed it for this long, as after
  // SENTINEL RESET. They would have found a live one again within two seconds.
  static constexpr Millis kForgetAfter{10'000};

  struct Verdict {
    config::Address master;
    std::string epoch;
    Time named_at;
  };

  explicit SentinelVotes(std::vector<config::Address> configured);

  // The Sentinel reached at `source` gave this answer to a poll sent at `sent`.
  void record(const config::Address& source, const SentinelAnswer& answer, Time sent);
  // A poll of `source` failed, so its last vote no longer counts.
  void withdraw(const config::Address& source);

  [[nodiscard]] std::optional<Verdict> verdict() const;
  [[nodiscard]] size_t voters() const;
  // The addresses to poll.
  [[nodiscard]] std::vector<config::Address> sources() const;

 private:
  struct Member {
    std::optional<config::Address> address;  // as its peers know it
    std::optional<Time> unlisted_since;
  };
  struct Ballot {
    std::string id;
    std::optional<config::Address> master;
    std::string epoch;
    Time sent;
  };

  [[nodiscard]] std::string identify(const config::Address& source,
                                     const SentinelAnswer& answer) const;

  std::vector<config::Address> configured_;
  std::map<std::string, Member> members_;  // by id
  std::map<std::string, Ballot> ballots_;  // by source
  size_t least_voters_ = 0;                // the last to answer, and its peers
};

}  // namespace lockbroker::redis
