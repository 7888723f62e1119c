#pragma once

#include <absl/container/flat_hash_set.h>
#include <grpcpp/completion_queue.h>
#include <grpcpp/generic/async_generic_service.h>

#include <array>

#include "server/api/access.h"
#include "server/api/beacon.h"
#include "server/api/connections.h"
#include "server/api/wire.h"
#include "server/base/loop.h"
#include "server/core/broker.h"

namespace lockbroker::insight {
class Insight;
}

namespace lockbroker::api {

class Call;

// What all calls share. Use it only within a turn.
struct Service {
  Loop& loop;
  const config::Settings& settings;
  core::Broker& broker;
  insight::Insight& insight;
  Stats& stats;
  MemoryBudget& memory;
  std::function<Snapshot()> snapshot;  // without the oldest hold
  std::function<Readiness()> readiness;
  std::function<bool()> is_live;

  SharedResponses responses;
  absl::flat_hash_set<Call*> calls;  // that have begun, until they are done with their commands
  size_t streams = 0;
  bool draining = false;
  // The broker is ending the streams, so their clients may still be at work.
  bool stopping = false;

  // How many calls one connection may have open. Its client holds back any more.
  [[nodiscard]] int most_calls() const;
};

// The listeners of one gRPC server: the local ones, or the others.
struct Endpoint {
  Service& service;
  bool local;
  grpc::ServerCompletionQueue* queue = nullptr;
  Connections connections;
  bool closed = false;  // nothing more may be put on the queue
};

// One gRPC call. It deletes itself when gRPC has handed back all its tags.
class Call : public core::Stream {
 public:
  // Takes a tag from the completion queue.
  static void dispatch(void* tag, bool ok);

  // Ends the call, and tells the client of the holds that it cannot resume.
  void shut_down(Time now);
  // Ends a call on a local listener whose client has stopped answering pings. Call it often.
  // Silence before `awake_since` does not count: the broker had stalled, and sent no pings.
  void check_connection(Time awake_since, Time now);
  // Ends a call that takes memory and holds nothing. Call it while the budget is used up.
  void shed(Time now);
  // Whether its client should go on at another broker, since this one is draining.
  [[nodiscard]] bool must_move() const {
    return service_.draining && resumable && !endpoint_.local && is_open();
  }

 protected:
  enum Step : uint8_t { kAccepted, kRead, kWritten, kDone, kSteps };
  struct Terms {
    Access access;
    bool streams;
    bool is_upkeep;  // it may begin past the memory budget
  };

  explicit Call(Endpoint& endpoint);

  // Makes another call of this kind wait for the next client.
  virtual void accept_next() = 0;
  // Nothing if the broker has no such method.
  [[nodiscard]] virtual std::optional<Terms> identify() = 0;
  virtual void begin(Time now) = 0;
  virtual void on_read(bool /*ok*/, Time /*now*/) {}
  // Starts one write, of one event or more; or leaves them for end_with().
  virtual void write_events(Time now) = 0;
  // Called when a write has ended.
  virtual void on_written() {}
  // Whether its client shows life in requests, which no proxy answers for it.
  [[nodiscard]] virtual bool has_heartbeat() const { return false; }
  virtual void finish(const grpc::Status& status) = 0;
  // Whether a call with no commands under way should end, now that the memory budget is used up.
  [[nodiscard]] virtual bool is_dispensable(Time now) const = 0;

  // Takes the message in `received_`. If it cannot be had or afforded, ends the call instead.
  [[nodiscard]] std::optional<grpc::Slice> take_received(const google::protobuf::Descriptor& type);
  // The tag for an operation that is being started. A write's also holds back the next one.
  [[nodiscard]] void* tag(Step step);
  // The same for the call's last operation.
  [[nodiscard]] void* finishing_tag();
  // Finishes once the events have gone. The first status stands.
  void end_with(grpc::Status status);
  void flush_soon();
  [[nodiscard]] bool is_ending() const { return ending_.has_value(); }
  // Runs `work` as the turn ends, after what is bound for Redis so far has been sent.
  template <class Work>
  void defer(Work work) {
    ++references_;
    service_.loop.defer([this, work] {
      work();
      unref();
    });
  }
  [[nodiscard]] bool sees_death() const { return beacon_ && beacon_->is_verified(); }
  // Frees all that the call has if its client, which must offer proof, dies before `until`.
  void watch_for_death(Time until);
  void cut_for_silence(Time now);
  // Whether operations may still be started.
  [[nodiscard]] bool is_open() const { return !finished_ && !done_ && !endpoint_.closed; }

  Endpoint& endpoint_;
  Service& service_;
  grpc::GenericServerContext context_;
  grpc::ByteBuffer received_;
  Time deadline_ = Time::max();
  bool half_closed_ = false;  // or so it seems: only kDone tells that from a cut

 private:
  struct Tag {
    Call* call;
    Step step;
  };

  void on_event() override { flush_soon(); }
  void on_accepted(Time now);
  void begin_stream(Time now);
  void refuse_for_memory();
  void on_done(Time now);
  void on_verdict(bool dead);
  void forget_commands();
  void cut(grpc::Status status);
  [[nodiscard]] core::Ending how_it_ended(Time now) const;
  void flush();
  void unref();

  std::array<Tag, kSteps> tags_{
      {{this, kAccepted}, {this, kRead}, {this, kWritten}, {this, kDone}}};
  Time writing_since_ = Time::max();  // as far as shed() has seen
  int references_ = 0;
  std::optional<grpc::Status> ending_;
  std::unique_ptr<Beacon> beacon_;
  Connections::Sockets sockets_;  // on a local listener; a unary call's are found only if it lasts
  bool awaits_verdict_ = false;   // it is done, and lives on in case its client proves to be dead
  bool counted_ = false;          // among the streams
  bool flush_due_ = false;
  bool writing_ = false;
  bool finished_ = false;
  bool done_ = false;
};

}  // namespace lockbroker::api
