#pragma once

#include <absl/container/flat_hash_set.h>

#include "server/core/actor.h"
#include "server/store/locks.h"

namespace lockbroker::core {

// A task that only looks, and so ends with its stream.
class Look : public Task {
 public:
  using Task::Task;
  void orphan(Ending ending, Time now) override;

 protected:
  // The name that clients know a key by.
  [[nodiscard]] std::string name_of(const Key& key) const;
  void finish(Event::Body last);
};

// A lock's state, once.
class Inspection final : public Look {
 public:
  Inspection(Context& context, store::Serial serial, Caller caller, Key key, bool holders_only);

  void step(Time now) override;

 private:
  void on_result(const store::Result& result);

  Key key_;
  uint16_t most_waiters_;
  Time started_ = Time::max();
};

// Every lock whose name has a prefix, a page at a time, as fast as the client reads.
class Listing final : public Look {
 public:
  Listing(Context& context, store::Serial serial, Caller caller, std::string prefix,
          Millis min_age);

  void step(Time now) override;

 private:
  void on_page(store::ScanPage page, const std::shared_ptr<size_t>& parts, Time now);
  void on_state(const Key& key, const store::Result& result);

  std::string prefix_;
  Millis min_age_;
  store::ScanCursor cursor_;
  bool last_page_ = false;
  absl::flat_hash_set<store::Id> seen_;  // SCAN may repeat a key
};

// Evicts a lock's holders. Not a Look: it is logged even if the caller has gone.
class Eviction final : public Task {
 public:
  Eviction(Context& context, store::Serial serial, Caller caller, Key key, store::Fence fence,
           std::string reason);

  void step(Time now) override;

 private:
  void on_result(const store::Result& result);

  Key key_;
  store::Fence fence_;
  std::string reason_;
  Time started_ = Time::max();
};

}  // namespace lockbroker::core
