#pragma once

#include <optional>
#include <string_view>

#include "server/api/client_clock.h"
#include "server/api/commands.h"
#include "server/api/hold_ids.h"
#include "server/api/owners.h"

namespace lockbroker::api {

// How often a client that has greeted must be heard.
[[nodiscard]] Millis heartbeat_of(const config::Settings& settings);
// How long any other may be silent: it owes a request, or the answer to a ping, within a lease.
[[nodiscard]] Millis longest_silence(const config::Settings& settings);
// The size of the largest request that the broker reads.
[[nodiscard]] size_t most_request_bytes(const config::Settings& settings);

// The protocol of one Session stream, without gRPC: requests to commands, and events to responses.
class Session {
 public:
  Session(const config::Settings& settings, core::Broker& broker, core::Stream& stream)
      : settings_(settings), broker_(broker), stream_(stream) {}

  // Runs the commands of one serialised SessionRequest. A bad command fails alone. If the stream
  // must end instead, nothing is run, and the result says why.
  [[nodiscard]] std::optional<std::string_view> receive(std::string_view bytes, Time now);
  // Takes events from the stream, as many as fit. No validity reaches past `deadline`.
  void respond(v1::SessionResponse& response, Time deadline, Time now);

  [[nodiscard]] bool has_heartbeat() const { return stream_.resumable || clock_.is_known(); }

  bool sees_death = false;  // as in Welcome

 private:
  void welcome(const v1::Greeting& greeting);
  // Runs a command other than a greeting, under its owner's name.
  void run(const v1::SessionCommand& command, const Reading& reading, const Sending* sending);
  [[nodiscard]] Sending sending_of(const v1::SessionCommand& command, int64_t client_time_ms) const;

  const config::Settings& settings_;
  core::Broker& broker_;
  core::Stream& stream_;
  ClientClock clock_;
  std::optional<HoldIds> hold_ids_;  // after a greeting
  Owners owners_;
  // Every request but the first was written after this, since its client had read the welcome.
  std::optional<Time> welcomed_;
  bool has_begun_ = false;
};

}  // namespace lockbroker::api
