#include "tests/bench/cpp/run.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cmath>
#include <filesystem>
#include <map>
#include <sstream>
#include <system_error>

namespace lockbroker::bench {
namespace {

// What the callers inside one lock may weigh together. A reader weighs 1.
constexpr int64_t kFull = 1 << 20;
constexpr size_t kSlotWords = 8;

}  // namespace

Job::Job(const std::string& line) {
  std::istringstream words(line);
  words >> verb;
  std::map<std::string, std::string> fields;
  for (std::string word; words >> word;) {
    const size_t equals = word.find('=');
    fields[word.substr(0, equals)] = word.substr(equals + 1);
  }
  library = fields.at("library");
  style = fields.at("style");
  prefix = fields.at("prefix");
  ca = fields.at("ca");
  guard = fields.at("guard");
  std::istringstream list(fields.at("addresses"));
  for (std::string address; std::getline(list, address, ',');) addresses.push_back(address);
  callers = std::stoi(fields.at("callers"));
  names = std::stoi(fields.at("names"));
  readers = std::stoi(fields.at("readers"));
  capacity = std::stoi(fields.at("capacity"));
  width = std::stoi(fields.at("width"));
  reentrant = fields.at("reentrant") == "1";
  hold = std::chrono::milliseconds(std::stoi(fields.at("hold_ms")));
  length = std::chrono::duration<double>(std::stod(fields.at("seconds")));
}

Run::Run(const Job& job) : job(job) {
  const size_t size = std::filesystem::file_size(job.guard);
  const int file = open(job.guard.c_str(), O_RDWR);
  void* memory = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
  if (memory == MAP_FAILED) throw std::system_error(errno, std::generic_category(), job.guard);
  close(file);
  guard_ = {static_cast<int64_t*>(memory), size / sizeof(int64_t)};
}

Run::~Run() { munmap(guard_.data(), guard_.size_bytes()); }

std::string Run::answer() const {
  const std::chrono::duration<double> elapsed = Clock::now() - started_;
  std::ostringstream json;
  int64_t cycles = 0;
  json << R"({"waits": {)";
  for (size_t bucket = 0; bucket < waits_.size(); ++bucket) {
    if (waits_[bucket] == 0) continue;
    json << (cycles > 0 ? ", \"" : "\"") << bucket << "\": " << waits_[bucket];
    cycles += waits_[bucket];
  }
  json << R"(}, "cycles": )" << cycles << R"(, "seconds": )" << elapsed.count()
       << R"(, "violations": )" << violations_ << '}';
  return json.str();
}

Caller::Caller(Run& run, int index)
    : run(run),
      index(index),
      name(run.job.name(index)),
      inside_(run.guard_[kSlotWords * (index % run.job.names)]),
      random_(std::random_device()()) {}

void Caller::ask() {
  shared_ = static_cast<int>(random_() % 100) < run.job.readers;
  asked_ = Clock::now();
}

void Caller::granted() {
  const std::chrono::duration<double, std::nano> wait = Clock::now() - asked_;
  ++run.waits_[static_cast<size_t>(100 * std::log1p(wait.count()))];
}

void Caller::enter() {
  if ((inside_ += weight()) > kFull) ++run.violations_;
}

void Caller::leave() { inside_ -= weight(); }

int64_t Caller::weight() const {
  if (run.job.capacity > 0) return kFull / run.job.capacity;
  return shared_ ? 1 : kFull;
}

}  // namespace lockbroker::bench
