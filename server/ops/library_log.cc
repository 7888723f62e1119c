#include "server/ops/library_log.h"

#include <google/protobuf/stubs/common.h>

// gRPC has had no log of its own since 1.65, and Protobuf since 22.
#ifdef LOCKBROKER_GRPC_LOGS_WITH_ABSEIL
#include <absl/log/globals.h>
#include <absl/log/initialize.h>
#include <absl/log/log_sink.h>
#include <absl/log/log_sink_registry.h>
#else
#include <grpc/support/log.h>
#endif

#if GOOGLE_PROTOBUF_VERSION < 4022000
#include <google/protobuf/stubs/logging.h>
#endif

#include <string_view>

namespace lockbroker::ops {
namespace {

spdlog::logger* target = nullptr;

void log(bool is_error, std::string_view message) {
  target->log(is_error ? spdlog::level::warn : spdlog::level::debug, "grpc: {}", message);
}

}  // namespace

void capture_library_logs(spdlog::logger& logger) {
  target = &logger;
#if GOOGLE_PROTOBUF_VERSION < 4022000
  google::protobuf::SetLogHandler([](google::protobuf::LogLevel level, const char* /*file*/,
                                     int /*line*/, const std::string& message) {
    // Its errors are about a request, whose sender is told.
    const bool fatal = level == google::protobuf::LOGLEVEL_FATAL;
    target->log(fatal ? spdlog::level::critical : spdlog::level::debug, "protobuf: {}", message);
  });
#endif
#ifdef LOCKBROKER_GRPC_LOGS_WITH_ABSEIL
  struct Sink : absl::LogSink {
    void Send(const absl::LogEntry& line) override {
      log(line.log_severity() >= absl::LogSeverity::kError, line.text_message());
    }
  };
  absl::InitializeLog();
  absl::SetStderrThreshold(absl::LogSeverityAtLeast::kFatal);
  static auto* const sink = new Sink;
  absl::AddLogSink(sink);
#else
  gpr_set_log_function([](gpr_log_func_args* line) {
    log(line->severity == GPR_LOG_SEVERITY_ERROR, line->message);
  });
#endif
}

}  // namespace lockbroker::ops
