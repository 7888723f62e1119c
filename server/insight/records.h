#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "server/base/mode.h"
#include "server/base/time.h"

// What brokers tell each other about their callers, and its form in Redis. None of it is secret.
namespace lockbroker::insight {

// A hold or a wait is worth telling of once it has lasted this long.
inline constexpr Millis kNotable{1000};
// Longer keys, labels and causes are shown cut.
inline constexpr size_t kMostTextBytes = 255;

// In the order of PastHold.Ending in the API.
enum class Ending : uint8_t { kReleased = 1, kLost, kForced, kNotGranted };

struct PastHold {
  std::string key;
  std::string owner;
  std::string label;
  std::string broker;
  Mode mode = Mode::kExclusive;
  int64_t fence = 0;
  Millis waited{0};
  Millis held{0};
  Ending ending = Ending::kReleased;
  std::string cause;
  int64_t ended_at = 0;  // by Redis's clock, in ms; not part of the encoding
};

// How much of which lock a party has or wants.
struct Share {
  uint64_t lock = 0;  // see lock_number()
  Mode mode = Mode::kExclusive;
  uint32_t permits = 0;
};

struct Wait {
  uint64_t serial = 0;  // of the waiter, in its broker
  Share share;
  uint32_t capacity = 0;
  Millis waited{0};
  std::string key;
};

// A caller that holds something, and has long waited for something.
struct Blocked {
  std::string owner;
  // It can release nothing until its one wait ends. Otherwise it is a whole process.
  bool is_task = false;
  std::vector<Wait> waits;
  std::vector<Share> holds;
};

// This broker's blocked callers, most worth reporting first.
struct Survey {
  std::vector<Blocked> blocked;
  size_t work = 0;  // how many holds and waits were looked at
};

// One broker's blocked callers, at one moment.
struct Report {
  std::string instance;
  std::string broker;
  uint32_t edition = 0;  // rises with each report
  std::vector<Blocked> blocked;
};

struct Step {
  std::string instance;
  uint64_t serial = 0;
  std::string broker;
  std::string owner;
  std::string awaits;  // the key, which the next step holds
  Millis waited{0};
};

struct Cycle {
  std::vector<Step> steps;
  bool only_possible = false;
};

// The same for the same key, on every broker.
[[nodiscard]] uint64_t lock_number(std::string_view key);

// It begins with the key, after one byte of length.
[[nodiscard]] std::string encode(const PastHold& hold);
[[nodiscard]] PastHold decode_past_hold(std::string_view bytes);

// Callers and holds that do not fit in about `room` bytes are left out, the later ones first.
[[nodiscard]] std::string encode(const Report& report, size_t room);
// `age` is added to each wait.
[[nodiscard]] Report decode_report(std::string_view bytes, Millis age);

// Leaves out the cycles that would begin past `room` bytes.
[[nodiscard]] std::string encode(std::span<const Cycle> cycles, size_t room);
[[nodiscard]] std::vector<Cycle> decode_cycles(std::string_view bytes, Millis age);

}  // namespace lockbroker::insight
