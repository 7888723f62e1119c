#pragma once

#include <utility>

#include "server/core/stream.h"

namespace lockbroker::core {

class Context;
struct Hold;

// A state machine that the context owns. Redis's answers, notices and its one timer drive it.
class Actor {
 public:
  Actor(Context& context, store::Serial serial) : context_(context), serial_(serial) {}
  Actor(const Actor&) = delete;
  Actor& operator=(const Actor&) = delete;
  virtual ~Actor();

  [[nodiscard]] store::Serial serial() const { return serial_; }

  // Does whatever is due. It starts the actor, and is what its timer calls.
  virtual void step(Time now) = 0;
  virtual void on_notice(store::Notice /*notice*/, Time /*now*/) {}
  // A quiet period has begun, perhaps for its locks.
  virtual void on_closed(Time /*now*/) {}
  // When its hold was granted, if it has one.
  [[nodiscard]] virtual Time held_since() const { return Time::max(); }

 protected:
  // It stands for that hold, whose every name takes an operation to renew or to release.
  void count_names(const Hold& hold);
  [[nodiscard]] size_t names() const { return 1 + extra_names_; }
  void wake_at(Time due);
  // The same, unless it is to be woken sooner.
  void wake_by(Time due) {
    if (due < due_) wake_at(due);
  }
  // Arranges another step, unless a call that began at `started` has waited long enough for a
  // lender.
  [[nodiscard]] bool await_lender(Time started, Time now);
  // After this nothing calls the actor, and it is destroyed once it has returned.
  void end();
  [[nodiscard]] bool awaits_redis() const { return calls_ > 0; }

  // Wraps a callback, which must then be called once, and not by an actor. It is skipped if the
  // actor has ended.
  template <class Callback>
  auto reply_to(const Callback& callback) {
    ++calls_;
    return [this, callback](auto&&... results) {
      --calls_;
      sweep();
      ended_ ? bury() : callback(std::forward<decltype(results)>(results)...);
    };
  }

  Context& context_;

 private:
  friend class Context;
  void bury();
  void sweep();

  store::Serial serial_;
  Time due_ = Time::max();
  uint32_t calls_ = 0;
  uint16_t extra_names_ = 0;
  bool ended_ = false;
};

// How a stream has ended.
enum class Ending : uint8_t {
  kLetGo,   // by its client's own act, or its proven death
  kCut,     // perhaps with its client unaware, and still at work
  kSilent,  // the same, and the broker has cut it for want of a heartbeat
};

// How a client asks to end a hold or a wait.
struct Parting {
  Millis keep{0};
  // The request was at fault. The hold ends all the same, and this is the answer.
  std::optional<Failed> refusal;
};

// Where a command came from. The stream is null once nobody is listening.
struct Caller {
  Stream* stream = nullptr;
  int64_t id = 0;
};

// What a task holds and waits for, by which deadlocks are found.
struct Stake {
  const Hold* hold = nullptr;  // null for nothing
  size_t taken = 0;            // it has that many of the hold's first members
  // Since when it has waited for the next; Time::max() if it does not.
  Time waits_since = Time::max();
  bool is_refused = true;  // or else it waits only for Redis's answer

  [[nodiscard]] bool is_waiting() const { return waits_since != Time::max(); }
};

// An actor that serves one command of a stream.
class Task : public Actor {
 public:
  Task(Context& context, store::Serial serial, Caller caller);

  // The client asks to end it. By default it is about to end anyway, and gives its one answer.
  virtual void release(const Parting& /*parting*/, Time /*now*/) {}
  // The client's own timer has ended its hold.
  virtual void abandon(Time /*now*/) {}
  // The stream has ended. After a cut, what the task leaves in Redis may stay listed on the stream,
  // in case kLetGo follows.
  virtual void orphan(Ending ending, Time now);
  // The broker is about to exit.
  virtual void shut_down(Time now);
  // It tells the stream nothing more, and hears nothing more from it.
  void leave_stream();
  // Whether the client may use its id for a new command.
  [[nodiscard]] virtual bool is_over() const { return false; }
  [[nodiscard]] virtual Stake stake() const { return {}; }
  [[nodiscard]] Stream* stream() const { return caller_.stream; }

 protected:
  void tell(Event::Body&& body, bool last = false);
  // Tells the last event, and leaves the stream.
  void answer(Event::Body&& body);
  // For the task that succeeds this one.
  [[nodiscard]] Caller pass_caller() { return std::exchange(caller_, {}); }
  // If the stream is congested, arranges a step() for when it is not, and returns true.
  bool stall(size_t bytes);

 private:
  Caller caller_;
};

}  // namespace lockbroker::core
