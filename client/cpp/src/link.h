#pragma once

#include <grpcpp/alarm.h>
#include <grpcpp/completion_queue.h>

#include <mutex>

#include "client/cpp/src/beacon.h"
#include "client/cpp/src/endpoint.h"
#include "client/cpp/src/random.h"
#include "client/cpp/src/session.h"

namespace lockbroker::detail {

// Carries a Session's commands and events on one stream at a time, each on a new connection.
// One mutex must guard both. Members that are given its lock let go of it around their I/O.
class Link {
 public:
  using Lock = std::unique_lock<std::mutex>;

  Link(const Endpoint& endpoint, Session& session, int beacon_socket)
      : endpoint_(endpoint), session_(session), beacon_(beacon_socket) {}
  // Requires that there is no stream.
  ~Link();

  // Opens a stream if one is needed, then waits for one completion or the Session's timer, and
  // handles it. Only one thread at a time may poll.
  void poll(Lock& lock);
  // Ends the wait of a poll that has become out of date.
  void interrupt();
  // Sends one request, if there is something to send and none is in flight.
  void flush(Lock& lock);

  [[nodiscard]] bool has_stream() const { return stream_ != nullptr; }
  [[nodiscard]] bool needs_stream() const { return !stream_ && !session_.empty(); }

 private:
  struct Stream;

  void open(Time now);
  void complete(void* tag, bool ok, Time now);
  void end(const Error& error, Time now);
  [[nodiscard]] bool can_flush() const;
  void pack(v1::SessionRequest& request);

  const Endpoint& endpoint_;
  Session& session_;
  const Beacon beacon_;
  const std::string session_key_ = random_key();
  grpc::CompletionQueue queue_;
  grpc::Alarm alarm_;
  std::shared_ptr<Stream> stream_;
  bool waiting_ = false;
  bool alarm_set_ = false;
  Millis pause_{0};
  Time open_at_;
};

}  // namespace lockbroker::detail
