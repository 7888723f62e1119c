#pragma once

#include "server/base/log_fields.h"
#include "server/config/settings.h"
#include "server/core/actor.h"
#include "server/core/hold.h"
#include "server/insight/recorder.h"

namespace lockbroker::core {

class Observer;

// A member of each task that waits for a lock, by which the observer finds it. It costs no
// allocation. The task's stake() says what it waits for.
class Waiting {
 public:
  Waiting(Observer& observer, const Task& task);
  Waiting(const Waiting&) = delete;
  Waiting& operator=(const Waiting&) = delete;
  ~Waiting() {
    before_->after_ = after_;
    after_->before_ = before_;
  }

 private:
  friend class Observer;
  Waiting() = default;

  const Task* task_ = nullptr;
  Waiting* before_ = this;
  Waiting* after_ = this;
};

// Is told of each grant, and of the end of each hold and wait, and keeps what an operator may ask
// about. For a short hold that is a few comparisons.
class Observer {
 public:
  explicit Observer(const config::Settings& settings) : settings_(settings) {}

  // The hold's `waited` is set.
  void note_grant(const Hold& hold) {
    for (const Member& member : hold.members) {
      recorder.count_grant(member.key.text());
      recorder.count_wait(member.key.text(), hold.waited);
    }
  }
  void note_release(const Hold& hold, Time now) {
    if (std::max(now - hold.granted, hold.waited) > insight::kNotable) {
      remember(hold, insight::Ending::kReleased, {}, now);
    }
  }
  void note_loss(const Hold& hold, std::string_view cause, Time now) {
    remember(hold, insight::Ending::kLost, cause, now);
  }
  // The broker that evicts tells of it, since it knows the reason, and the holder's may be dead.
  void note_eviction(const Key& key, const store::LockView& evicted, std::string_view reason,
                     Time now);
  // The task's wait ends without a grant. If it has run out in a deadlock, `answer` then says so.
  void note_giving_up(const Task& task, Event::Body& answer, Time now);

  // Takes time in proportion to the waiters, and to the holds of the streams that have long ones.
  [[nodiscard]] insight::Survey survey(const store::Locks& locks, Time now) const;

  // For the log lines about a hold.
  [[nodiscard]] LogFields fields_of(const Hold& hold, std::string_view cause) const {
    return {name_of(hold.members[0].key.text(), settings_.key_prefix), hold.members[0].fence,
            cause};
  }

  insight::Recorder recorder;

 private:
  friend class Waiting;

  [[nodiscard]] insight::PastHold past_of(const Hold& hold, const Member& member) const;
  void remember(const Hold& hold, insight::Ending ending, std::string_view cause, Time now);

  const config::Settings& settings_;
  Waiting waiting_;  // the head of a ring, oldest first
};

inline Waiting::Waiting(Observer& observer, const Task& task)
    : task_(&task), before_(observer.waiting_.before_), after_(&observer.waiting_) {
  before_->after_ = after_->before_ = this;
}

}  // namespace lockbroker::core
