#pragma once

#include <cstdint>
#include <string>

#include "server/redis/protocol.h"

namespace lockbroker::store {

// What a broker believed of a master when it sent a batch. A few commands follow each batch on its
// connection, and the batch counts only if their answers bear this out.
struct Belief {
  std::string run_id;
  std::string replid;  // empty if INFO has none
  std::string record_key;
  std::string era;
  std::string dial_field;  // the record's field for this broker's address
  std::string evicted;     // INFO's evicted_keys
  int64_t opens_at = 0;
  int64_t beat = 0;
  bool registers = false;
  bool evicts_any_key = false;

  struct Finding {
    bool holds = false;
    bool record_moved = false;  // its slot is moving, so only INFO has spoken
    int64_t reached_at = 0;     // when a broker last dialled the address, by Redis's clock
  };

  void append_checks(redis::Request& request) const;
  // The checks are the last commands of `response`. `closed` is how the batch was sent.
  [[nodiscard]] Finding judge(const redis::Response& response, bool closed) const;
};

}  // namespace lockbroker::store
