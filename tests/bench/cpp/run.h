#pragma once

#include <array>
#include <atomic>
#include <chrono>
#include <cstdint>
#include <random>
#include <span>
#include <string>
#include <vector>

namespace lockbroker::bench {

using Clock = std::chrono::steady_clock;

// One command of the protocol in tests/bench/workers.py.
struct Job {
  explicit Job(const std::string& line);

  [[nodiscard]] std::string name(int caller) const {
    return prefix + std::to_string(caller % names);
  }

  std::string verb, library, style, prefix, ca, guard;
  std::vector<std::string> addresses;
  int callers, names, readers, capacity, width;
  bool reentrant;
  std::chrono::milliseconds hold;
  std::chrono::duration<double> length;
};

// The clock, the tallies and the exclusion check of one `run`. Thread-safe.
class Run {
 public:
  explicit Run(const Job& job);
  Run(const Run&) = delete;
  Run& operator=(const Run&) = delete;
  ~Run();

  void start() { started_ = Clock::now(); }
  [[nodiscard]] bool over() const { return Clock::now() - started_ >= job.length; }
  [[nodiscard]] std::string answer() const;

  const Job& job;

 private:
  friend class Caller;

  Clock::time_point started_ = Clock::now();
  std::span<int64_t> guard_;
  std::atomic<int64_t> violations_ = 0;
  std::array<std::atomic<int64_t>, 3000> waits_{};
};

// One caller's part in a run. Each cycle is ask(), granted(), enter(), leave().
class Caller {
 public:
  Caller(Run& run, int index);

  // Starts the wait, and draws whether this cycle is `shared`.
  void ask();
  void granted();
  void enter();
  void leave();

  [[nodiscard]] bool shared() const { return shared_; }

  Run& run;
  const int index;
  const std::string name;

 private:
  [[nodiscard]] int64_t weight() const;

  std::atomic_ref<int64_t> inside_;
  std::minstd_rand random_;
  Clock::time_point asked_;
  bool shared_ = false;
};

}  // namespace lockbroker::bench
