// The C++ worker of the benchmark; tests/bench/workers.py has the protocol.
// Libraries: lockbroker, lockbroker-cache, redisson-commands, redis-get.
// An error inside a callback or a thread ends the process, which fails the row.

#include <condition_variable>
#include <deque>
#include <iostream>
#include <latch>
#include <map>
#include <mutex>
#include <thread>

#include "lockbroker/client.h"
#include "tests/bench/cpp/direct.h"
#include "tests/bench/cpp/run.h"

namespace lockbroker::bench {
namespace {

constexpr int kParkingWindow = 1024;

// A caller that goes through the broker. The `_async` calls cycle until the run is over.
class BrokerCaller : public Caller {
 public:
  BrokerCaller(Run& run, int index, Client& client, std::latch& finished)
      : Caller(run, index), client_(client), finished_(finished) {
    options_.capacity = run.job.capacity;
    if (run.job.reentrant) options_.reentry_key = std::to_string(std::random_device()());
    for (int extra = 1; extra < run.job.width; ++extra) {
      options_.extra_names.push_back(name + ":" + std::to_string(extra));
    }
  }

  void lock_blocking() {
    do {
      Hold hold = client_.lock(name, next_options());
      granted();
      enter();
      std::this_thread::sleep_for(run.job.hold);
      leave();
      hold.release();
    } while (!run.over());
    finished_.count_down();
  }

  void lock_async() {
    client_.lock_async(name, next_options(), [this](Result<Hold> result) {
      hold_ = std::move(result).value();
      granted();
      enter();
      if (run.job.hold.count() == 0) return release_async();
      sleeper_ = std::jthread([this] {
        std::this_thread::sleep_for(run.job.hold);
        release_async();
      });
    });
  }

  void get_async() {
    ask();
    client_.lookup_async(name, {}, [this](Result<Lookup> result) {
      if (!result.value().value) throw std::runtime_error("a cache lookup missed");
      granted();
      run.over() ? finished_.count_down() : get_async();
    });
  }

 private:
  const LockOptions& next_options() {
    ask();
    const Mode unshared = options_.capacity > 0 ? Mode::kSemaphore : Mode::kExclusive;
    options_.mode = shared() ? Mode::kShared : unshared;
    return options_;
  }

  void release_async() {
    leave();
    Hold(std::move(hold_)).release_async([this](Result<> result) {
      result.value();
      run.over() ? finished_.count_down() : lock_async();
    });
  }

  Client& client_;
  std::latch& finished_;
  LockOptions options_;
  Hold hold_;
  std::jthread sleeper_;
};

class Worker {
 public:
  std::string answer(const Job& job) {
    if (job.verb == "run") return run(job);
    if (job.verb == "park") return park(job);
    if (job.verb == "unpark") return unpark();
    if (job.verb != "close") throw std::invalid_argument("no such verb: " + job.verb);
    clients_.clear();
    return "{}";
  }

 private:
  Client& client(const Job& job, int caller) {
    const std::string& address = job.addresses[caller % job.addresses.size()];
    const ClientOptions options{.address = address, .ca_file = job.ca};
    return clients_.try_emplace(address, options).first->second;
  }

  std::string run(const Job& job) {
    Run run(job);
    if (job.library == "redisson-commands") {
      run_redisson_commands(run);
    } else if (job.library == "redis-get") {
      run_gets(run);
    } else {
      return run_through_broker(run);
    }
    return run.answer();
  }

  std::string run_through_broker(Run& run) {
    const Job& job = run.job;
    std::latch finished(job.callers);
    std::latch gate(1);
    std::deque<BrokerCaller> callers;
    std::vector<std::jthread> threads;
    for (int index = 0; index < job.callers; ++index) {
      BrokerCaller& caller = callers.emplace_back(run, index, client(job, index), finished);
      if (job.style != "threads") continue;
      threads.emplace_back([&] {
        gate.wait();
        caller.lock_blocking();
      });
    }
    run.start();
    gate.count_down();
    if (job.style == "async") {
      const bool cache = job.library == "lockbroker-cache";
      for (BrokerCaller& caller : callers) cache ? caller.get_async() : caller.lock_async();
    }
    finished.wait();
    return run.answer();
  }

  // Calls start(i, done) for each i below `count`, with a bounded number under way.
  template <class Start>
  static void windowed(size_t count, Start start) {
    std::mutex mutex;
    std::condition_variable changed;
    int under_way = 0;
    const auto done = [&] {
      const std::lock_guard lock(mutex);
      if (--under_way % (kParkingWindow / 2) == 0) changed.notify_one();
    };
    std::unique_lock lock(mutex);
    for (size_t index = 0; index < count; ++index) {
      changed.wait(lock, [&] { return under_way < kParkingWindow; });
      ++under_way;
      lock.unlock();
      start(index, done);
      lock.lock();
    }
    changed.wait(lock, [&] { return under_way == 0; });
  }

  std::string park(const Job& job) {
    const LockOptions options{.mode = job.readers > 0 ? Mode::kShared : Mode::kExclusive};
    const size_t first = parked_.size();
    parked_.resize(first + job.callers);
    windowed(job.callers, [&](int index, auto done) {
      Hold& place = parked_[first + index];
      client(job, index).lock_async(job.name(index), options, [&place, done](Result<Hold> result) {
        place = std::move(result).value();
        done();
      });
    });
    return "{}";
  }

  std::string unpark() {
    std::atomic<int> lost = 0;
    windowed(parked_.size(), [&](size_t index, auto done) {
      parked_[index].release_async([&lost, done](const Result<>& result) {
        if (!result.ok()) ++lost;
        done();
      });
    });
    parked_ = std::vector<Hold>();
    return R"({"lost": )" + std::to_string(lost) + "}";
  }

  std::map<std::string, Client> clients_;
  std::vector<Hold> parked_;
};

}  // namespace
}  // namespace lockbroker::bench

int main() try {
  lockbroker::bench::Worker worker;
  for (std::string line; std::getline(std::cin, line);) {
    std::cout << worker.answer(lockbroker::bench::Job(line)) << '\n' << std::flush;
  }
} catch (const std::exception& error) {
  std::cerr << "bench_worker: " << error.what() << '\n';
  return 1;
}
