#pragma once

#include <memory>
#include <optional>

#include "client/cpp/src/call.h"
#include "client/cpp/src/endpoint.h"

namespace lockbroker::v1 {
class SessionRequest;
class SessionResponse;
}  // namespace lockbroker::v1

namespace lockbroker::detail {

// One Session stream at a time, on a completion queue. One thread at a time may be in wait(), and
// one in write(); the caller's mutex must guard all other members.
class Transport {
 public:
  enum class Operation : uint8_t { kStart, kRead, kWrite, kFinish, kInterrupt };
  struct Completion {
    Operation operation;
    bool ok;
  };
  enum class Event : uint8_t { kNothing, kOpened, kResponse, kEnded };

  explicit Transport(const Endpoint& endpoint);
  // Cancels the stream, if there is one.
  ~Transport();

  // Requires that there is no stream. Throws Error if the PEM files cannot be read.
  void connect();
  [[nodiscard]] bool has_stream() const;

  [[nodiscard]] std::optional<Completion> wait(Time deadline);
  // Ends a wait() early.
  void interrupt();
  [[nodiscard]] Event complete(Completion completion);

  // After kResponse, until the next wait().
  [[nodiscard]] v1::SessionResponse& response();
  // After kEnded.
  [[nodiscard]] Error end_error() const;

  [[nodiscard]] bool writable() const;
  // Requires writable(). The request is empty, and write() must follow.
  [[nodiscard]] v1::SessionRequest& begin_write();
  void write();
  // Requires writable(), which is false from then on.
  void half_close();

 private:
  struct Stream;
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace lockbroker::detail
