// The C++ driver of the conformance suite. tests/clients/README.md has its protocol.

#include <lockbroker/client.h>
#include <malloc.h>

#include <condition_variable>
#include <cstdlib>
#include <deque>
#include <fstream>
#include <future>
#include <iostream>
#include <map>
#include <mutex>
#include <sstream>
#include <thread>

namespace {

using lockbroker::ErrorCode;
using Millis = std::chrono::milliseconds;

struct LoaderFailure : std::runtime_error {
  using std::runtime_error::runtime_error;
};

std::vector<std::string> split(const std::string& text, char separator) {
  std::vector<std::string> parts;
  std::istringstream stream(text);
  for (std::string part; std::getline(stream, part, separator);) parts.push_back(part);
  return parts;
}

struct Command {
  std::vector<std::string> words;

  [[nodiscard]] const std::string& verb() const { return words.at(0); }
  [[nodiscard]] const std::string& id() const { return words.at(1); }
  [[nodiscard]] std::string text(const std::string& option) const {
    for (const std::string& word : words) {
      if (word.starts_with(option + "=")) return word.substr(option.size() + 1);
    }
    return {};
  }
  [[nodiscard]] int number(const std::string& option) const {
    return text(option).empty() ? 0 : std::stoi(text(option));
  }
  [[nodiscard]] std::string word_or_nothing(size_t index) const {
    return index < words.size() ? words[index] : "";
  }
  [[nodiscard]] Millis ttl() const {
    if (text("ttl").empty()) return lockbroker::kBrokersTtl;
    return text("ttl") == "never" ? lockbroker::kNeverExpires : Millis(number("ttl"));
  }
  [[nodiscard]] std::optional<Millis> wait() const {
    return text("wait").empty() ? std::nullopt : std::optional(Millis(number("wait")));
  }
};

void emit(const std::string& event, const std::string& id, const std::string& rest = {}) {
  static std::mutex mutex;
  const std::scoped_lock lock(mutex);
  std::cout << event << ' ' << id << (rest.empty() ? "" : " ") << rest << std::endl;
}

std::string describe(const lockbroker::Error& error) {
  switch (error.code()) {
    case ErrorCode::kBusy:
      return std::string("busy ") + error.what();
    case ErrorCode::kUnavailable:
      return std::string("unavailable ") + error.what();
    case ErrorCode::kLost:
      return std::string("lost ") + error.what();
    case ErrorCode::kLoadFailed:
      return std::string("load-failed ") + error.what();
    case ErrorCode::kCancelled:
      return "cancelled";
    default:
      return std::string("other ") + error.what();
  }
}

void emit_value(const std::string& id, const lockbroker::Value& value) {
  emit(value ? "value" : "absent", id, value.value_or(""));
}

// What the commands with one ID share.
struct Task {
  std::stop_source cancel;
  std::condition_variable_any ordered;
  std::mutex mutex;            // guards the rest
  std::deque<Command> orders;  // for its loader
  std::optional<lockbroker::Hold> hold;
  std::optional<std::stop_callback<std::function<void()>>> on_loss;
};

class Driver {
 public:
  void start(const Command& command) {
    std::erase_if(running_, [](const std::future<void>& thread) {
      return thread.wait_for(Millis(0)) == std::future_status::ready;
    });
    Task& task = task_of(command);
    const std::string& verb = command.verb();
    if (verb.starts_with("return") || verb == "throw" || verb == "nest") {
      const std::scoped_lock lock(task.mutex);
      task.orders.push_back(command);
      return task.ordered.notify_one();
    }
    running_.push_back(
        std::async(std::launch::async, [this, command, &task] { run_and_report(command, task); }));
  }

  // The holds are left to the client's destructor.
  void close() {
    std::unique_lock lock(tasks_mutex_);
    for (auto& [id, task] : tasks_) task.cancel.request_stop();
    lock.unlock();
    running_.clear();
    client_.reset();
  }

 private:
  Task& task_of(const Command& command) {
    const std::scoped_lock lock(tasks_mutex_);
    return tasks_[command.id()];
  }

  void run_and_report(const Command& command, Task& task) try {
    run(command, task);
  } catch (const lockbroker::Error& error) {
    emit("error", command.id(), describe(error));
  } catch (const LoaderFailure&) {
    emit("error", command.id(), "loader");
  } catch (const std::exception& error) {
    emit("error", command.id(), std::string("other ") + error.what());
  }

  void run(const Command& command, Task& task) {
    const std::string& verb = command.verb();
    if (verb == "lock") return lock(command, task);
    if (verb == "campaign") return campaign(command, task);
    if (verb == "check") return check(command, task);
    if (verb == "unlock") return unlock(command, task);
    if (verb == "cancel") return cancel(command, task);
    if (verb == "observe") return observe(command, task);
    if (verb == "load") return load(command, task);
    if (verb == "get") return get(command);
    if (verb == "put") return put(command);
    if (verb == "clear") return clear(command);
    if (verb == "inspect") return inspect(command);
    if (verb == "sell") return sell(command, task);
    if (verb == "neglect") return neglect(command);
    if (verb == "memory") return memory(command);
    if (verb != "invalidate") throw std::invalid_argument("unknown command " + verb);
    client_->invalidate(command.words.at(2));
    emit("invalidated", command.id());
  }

  void lock(const Command& command, Task& task) {
    const std::vector<std::string> names = split(command.words.at(2), ',');
    lockbroker::LockOptions options{.wait = command.wait(),
                                    .capacity = command.number("capacity"),
                                    .permits = command.number("permits"),
                                    .extra_names = {names.begin() + 1, names.end()},
                                    .label = command.text("label"),
                                    .reentry_key = command.text("reentry"),
                                    .lease = Millis(command.number("lease")),
                                    .max_hold = Millis(command.number("max_hold")),
                                    .cancel = task.cancel.get_token()};
    if (!command.text("sticky").empty()) options.sticky = command.text("sticky") == "true";
    if (command.text("mode") == "shared") options.mode = lockbroker::Mode::kShared;
    if (command.text("mode") == "semaphore") options.mode = lockbroker::Mode::kSemaphore;
    keep(command.id(), task, client_->lock(names.front(), options), names);
  }

  void campaign(const Command& command, Task& task) {
    const std::string& name = command.words.at(2);
    keep(command.id(), task, client_->campaign(name, command.words.at(3), task.cancel.get_token()),
         {name});
  }

  static void keep(const std::string& id, Task& task, lockbroker::Hold hold,
                   const std::vector<std::string>& names) {
    const std::scoped_lock lock(task.mutex);
    if (task.cancel.stop_requested()) {
      hold = {};
      return emit("error", id, "cancelled");
    }
    std::string fences;
    for (const std::string& name : names) fences += " " + std::to_string(hold.fence(name));
    emit("granted", id, fences.substr(1));
    const lockbroker::Hold& kept = task.hold.emplace(std::move(hold));
    task.on_loss.emplace(kept.lost(), [id, &kept] {
      try {
        kept.check();
      } catch (const lockbroker::LostError& error) {
        emit("lost", id, error.what());
      }
    });
  }

  static void check(const Command& command, Task& task) {
    const std::scoped_lock lock(task.mutex);
    emit("valid", command.id(), task.hold.value().held() ? "true" : "false");
  }

  static void unlock(const Command& command, Task& task) {
    const std::scoped_lock lock(task.mutex);
    task.on_loss.reset();
    try {
      task.hold.value().release(Millis(command.number("keep")));
      emit("unlocked", command.id(), "held");
    } catch (const lockbroker::LostError&) {
      emit("unlocked", command.id(), "lost");
    }
  }

  static void cancel(const Command& command, Task& task) {
    const std::scoped_lock lock(task.mutex);
    task.cancel.request_stop();
    if (!task.hold) return;
    task.on_loss.reset();
    task.hold.reset();
    emit("error", command.id(), "cancelled");
  }

  void observe(const Command& command, Task& task) {
    const auto changed = [&](const std::optional<lockbroker::Leader>& leader) {
      emit("leader", command.id(), leader ? leader->label : "-");
    };
    client_->watch_leader(command.words.at(2), changed, task.cancel.get_token());
  }

  static Command next_order(Task& task) {
    std::unique_lock lock(task.mutex);
    if (!task.ordered.wait(lock, task.cancel.get_token(), [&] { return !task.orders.empty(); })) {
      throw lockbroker::Error(ErrorCode::kCancelled, "");
    }
    Command order = std::move(task.orders.front());
    task.orders.pop_front();
    return order;
  }

  void load(const Command& command, Task& task) {
    const auto loader = [&]() -> lockbroker::Value {
      emit("loading", command.id());
      Command order = next_order(task);
      for (; order.verb() == "nest"; order = next_order(task)) {
        const Command inner{{"load", order.words.at(2), order.words.at(3)}};
        run_and_report(inner, task_of(inner));
      }
      if (order.verb() == "throw") throw LoaderFailure(order.word_or_nothing(2));
      if (order.verb() == "return-absent") return std::nullopt;
      return order.words.at(2);
    };
    emit_value(command.id(), client_->get_or_load(command.words.at(2), loader,
                                                  {.wait = command.wait(),
                                                   .ttl = command.ttl(),
                                                   .cancel = task.cancel.get_token(),
                                                   .stale = Millis(command.number("stale"))}));
  }

  void get(const Command& command) {
    const std::optional<lockbroker::Entry> entry = client_->get(command.words.at(2));
    if (entry) return emit_value(command.id(), entry->value);
    emit("missing", command.id());
  }

  void put(const Command& command) {
    const bool stored = client_->put(command.words.at(2), command.words.at(3),
                                     {.ttl = command.ttl(),
                                      .stale = Millis(command.number("stale")),
                                      .if_absent = command.text("if_absent") == "true"});
    emit("stored", command.id(), stored ? "true" : "false");
  }

  void clear(const Command& command) {
    emit("cleared", command.id(), std::to_string(client_->clear(command.word_or_nothing(2))));
  }

  void inspect(const Command& command) {
    const lockbroker::LockInfo info = client_->inspect(command.words.at(2));
    std::ostringstream line;
    line << info.holder_count << ' ' << info.waiter_count;
    for (const lockbroker::Party& holder : info.holders) {
      line << ' ' << (holder.label.empty() ? "-" : holder.label) << ' ' << holder.fence << ' '
           << holder.owner.pid;
    }
    emit("state", command.id(), line.str());
  }

  void sell(const Command& command, Task& task) {
    const std::string& path = command.words.at(3);
    int sales = 0;
    for (int left = std::stoi(command.words.at(4)); left > 0; --left) {
      auto hold = client_->lock(command.words.at(2), {.cancel = task.cancel.get_token()});
      int stock = 0;
      std::ifstream(path) >> stock;
      if (stock > 0) {
        std::this_thread::sleep_for(Millis(1));
        std::ofstream(path) << stock - 1;
        ++sales;
      }
      hold.release();
    }
    emit("sold", command.id(), std::to_string(sales));
  }

  void neglect(const Command& command) {
    const lockbroker::LockOptions options{.max_hold = Millis(std::stoi(command.words.at(4)))};
    const std::scoped_lock lock(neglected_mutex_);
    for (int n = 1; n <= std::stoi(command.words.at(3)); ++n) {
      neglected_.push_back(client_->lock(command.words.at(2) + std::to_string(n), options));
    }
    emit("neglected", command.id());
  }

  void memory(const Command& command) {
    const std::scoped_lock lock(neglected_mutex_);
    neglected_ = std::vector<lockbroker::Hold>();
    emit("memory", command.id(), std::to_string(mallinfo2().uordblks));
  }

  std::optional<lockbroker::Client> client_{
      std::in_place, lockbroker::ClientOptions{.sticky = std::getenv("DRIVER_STICKY") != nullptr}};
  std::mutex neglected_mutex_;
  std::vector<lockbroker::Hold> neglected_;
  std::mutex tasks_mutex_;
  std::map<std::string, Task> tasks_;
  std::vector<std::future<void>> running_;
};

}  // namespace

int main() {
  std::cin.tie(nullptr);
  Driver driver;
  std::cout << "ready" << std::endl;
  for (std::string line; std::getline(std::cin, line);) driver.start({split(line, ' ')});
  driver.close();
}
