#include "server/ops/logging.h"

#include <poll.h>
#include <spdlog/sinks/sink.h>
#include <spdlog/spdlog.h>
#include <unistd.h>

#include <condition_variable>
#include <csignal>
#include <memory>
#include <mutex>
#include <thread>
#include <utility>

#include "server/ops/library_log.h"
#include "server/ops/log_line.h"

namespace lockbroker::ops {
namespace {

constexpr size_t kBacklogBytes = size_t{4} << 20;
constexpr std::chrono::seconds kFlushPatience{2};

void write_to_stderr(std::string_view text) {
  while (!text.empty()) {
    const ssize_t written = write(STDERR_FILENO, text.data(), text.size());
    if (written >= 0) {
      text.remove_prefix(written);
    } else if (errno == EAGAIN) {  // whoever shares the pipe made it non-blocking
      pollfd writable{.fd = STDERR_FILENO, .events = POLLOUT};
      poll(&writable, 1, -1);
    } else if (errno != EINTR) {
      return;
    }
  }
}

// Hands lines to a writing thread. spdlog's own asynchronous logger would not do: its shutdown
// waits for ever on a blocked stderr, and it drops lines without saying so.
class BackgroundSink final : public spdlog::sinks::sink {
 public:
  explicit BackgroundSink(bool json) : format_(json ? json_line : text_line) {}

  void log(const spdlog::details::log_msg& message) override {
    const spdlog::string_view_t level = spdlog::level::to_string_view(message.level);
    const std::string line = format_({.time = message.time,
                                      .level = {level.data(), level.size()},
                                      .message = {message.payload.data(), message.payload.size()},
                                      .fields = LogFields::current()});
    const std::scoped_lock lock(mutex_);
    if (backlog_.size() < kBacklogBytes) {
      backlog_ += line;
    } else {
      ++dropped_;
    }
    changed_.notify_all();
  }

  void flush() override {
    std::unique_lock lock(mutex_);
    changed_.wait_for(lock, kFlushPatience, [this] { return backlog_.empty() && !writing_; });
  }

  void set_pattern(const std::string& /*pattern*/) override {}
  void set_formatter(std::unique_ptr<spdlog::formatter> /*formatter*/) override {}

  [[noreturn]] void write_for_ever() {
    // Signals are other threads' business, and a closed stderr must not raise SIGPIPE.
    sigset_t signals;
    sigfillset(&signals);
    pthread_sigmask(SIG_BLOCK, &signals, nullptr);
    for (;;) write_to_stderr(take_backlog());
  }

 private:
  std::string take_backlog() {
    std::unique_lock lock(mutex_);
    writing_ = false;
    changed_.notify_all();
    changed_.wait(lock, [this] { return !backlog_.empty(); });
    writing_ = true;
    if (dropped_ > 0) {
      const std::string notice =
          fmt::format("dropped {} log lines: stderr was too slow", std::exchange(dropped_, 0));
      backlog_ += format_({std::chrono::system_clock::now(), "warning", notice});
    }
    return std::exchange(backlog_, {});
  }

  std::string (*const format_)(const LogEntry&);
  std::mutex mutex_;
  std::condition_variable changed_;
  std::string backlog_;
  size_t dropped_ = 0;
  bool writing_ = false;
};

// gRPC's threads may log while static objects are being destroyed, so this never is.
std::shared_ptr<spdlog::logger>& lasting_logger() {
  static auto* const logger = new std::shared_ptr<spdlog::logger>;
  return *logger;
}

}  // namespace

void start_logging(const config::Log& settings) {
  auto sink = std::make_shared<BackgroundSink>(settings.json);
  std::thread([sink] { sink->write_for_ever(); }).detach();

  lasting_logger() = std::make_shared<spdlog::logger>("lockbroker", sink);
  lasting_logger()->set_level(spdlog::level::from_str(settings.level));
  spdlog::set_default_logger(lasting_logger());
  capture_library_logs(*lasting_logger());
}

void stop_logging() { spdlog::default_logger()->flush(); }

}  // namespace lockbroker::ops
