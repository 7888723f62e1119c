// The C++ driver of the conformance suite. tests/clients/README.md has its protocol.

#include <lockbroker/client.h>
#include <malloc.h>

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

struct LoaderFailure {};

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
    case ErrorCode::kCancelled:
      return "cancelled";
    default:
      return std::string("other ") + error.what();
  }
}

// What the commands with one ID share.
struct Task {
  std::stop_source cancel;
  std::promise<lockbroker::Value> loaded;
  std::mutex mutex;  // guards the rest
  std::optional<lockbroker::Hold> hold;
  std::optional<std::stop_callback<std::function<void()>>> on_loss;
};

class Driver {
 public:
  void start(const Command& command) {
    std::erase_if(running_, [](const std::future<void>& thread) {
      return thread.wait_for(Millis(0)) == std::future_status::ready;
    });
    Task& task = tasks_[command.id()];
    running_.push_back(std::async(std::launch::async, [this, command, &task] {
      try {
        run(command, task);
      } catch (const lockbroker::Error& error) {
        emit("error", command.id(), describe(error));
      } catch (const LoaderFailure&) {
        emit("error", command.id(), "loader");
      } catch (const std::exception& error) {
        emit("error", command.id(), std::string("other ") + error.what());
      }
    }));
  }

  // The holds are left to the client's destructor.
  void close() {
    for (auto& [id, task] : tasks_) task.cancel.request_stop();
    running_.clear();
    client_.reset();
  }

 private:
  void run(const Command& command, Task& task) {
    const std::string& verb = command.verb();
    if (verb == "lock") return lock(command, task);
    if (verb == "campaign") return campaign(command, task);
    if (verb == "check") return check(command, task);
    if (verb == "unlock") return unlock(command, task);
    if (verb == "cancel") return cancel(command, task);
    if (verb == "observe") return observe(command, task);
    if (verb == "load") return load(command, task);
    if (verb == "return") return task.loaded.set_value(command.words.at(2));
    if (verb == "return-absent") return task.loaded.set_value(std::nullopt);
    if (verb == "throw") return task.loaded.set_exception(std::make_exception_ptr(LoaderFailure{}));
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

  void load(const Command& command, Task& task) {
    const auto loader = [&] {
      emit("loading", command.id());
      auto loaded = task.loaded.get_future();
      while (loaded.wait_for(Millis(50)) != std::future_status::ready) {
        if (task.cancel.stop_requested()) throw lockbroker::Error(ErrorCode::kCancelled, "");
      }
      return loaded.get();
    };
    const lockbroker::Value value = client_->get_or_load(command.words.at(2), loader,
                                                         {.wait = command.wait(),
                                                          .ttl = Millis(command.number("ttl")),
                                                          .cancel = task.cancel.get_token()});
    emit(value ? "value" : "absent", command.id(), value.value_or(""));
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

  std::optional<lockbroker::Client> client_{std::in_place};
  std::mutex neglected_mutex_;
  std::vector<lockbroker::Hold> neglected_;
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
