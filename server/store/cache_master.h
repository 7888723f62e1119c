#pragma once

#include <set>

#include "server/redis/alarm.h"
#include "server/store/cache_drops.h"
#include "server/store/recent_invalidations.h"

namespace lockbroker::store {

// Says whether the cache may use one master. A server that is new to this broker may have missed
// the last writes of the one before it, so it serves nothing until the recent invalidations have
// been repeated there. Own it by shared_ptr.
class CacheMaster : public std::enable_shared_from_this<CacheMaster> {
 public:
  // What all masters share.
  struct Context {
    Loop& loop;
    Deployment& deployment;
    SubmitDrop submit;
    // The answers of admits() or obstacle() may have changed.
    std::function<void()> changed;
    RecentInvalidations recent;
  };

  CacheMaster(Context& context, std::shared_ptr<redis::Node> node);

  [[nodiscard]] const std::shared_ptr<redis::Node>& node() const { return node_; }
  // Of the process that requests must go to.
  [[nodiscard]] const std::string& run_id() const { return run_id_; }

  [[nodiscard]] bool admits(CacheVerb verb) const {
    return identified_ && (owes_nothing() || !serves_values(verb));
  }
  // Why an operation that it does not admit should fail; empty if that should wait for `changed`.
  [[nodiscard]] std::string_view obstacle(CacheVerb verb) const;

  // Finds out which server it is, unless that is known or being asked.
  void identify();
  // A request that was sent then has got no answer.
  void note_failure(const std::string& why, Time sent);
  // Another server may be at the address by now.
  void doubt();

 private:
  [[nodiscard]] static bool serves_values(CacheVerb verb) {
    using enum CacheVerb;
    return verb == kRead || verb == kPeek || verb == kClaim || verb == kFail || verb == kAdd;
  }
  [[nodiscard]] bool owes_nothing() const { return owed_keys_.empty() && owed_prefixes_.empty(); }
  void read_identity(const redis::Response& response, Time sent);
  void list_debts(Time now);
  void repeat();
  void on_alarm();

  Context& context_;
  std::shared_ptr<redis::Node> node_;
  redis::Alarm alarm_;
  std::string run_id_;
  bool identified_ = false;
  bool identifying_ = false;
  bool silent_ = false;  // the last failure took so long that no caller should sit out another
  std::string failure_;
  std::set<std::string> owed_keys_;
  std::set<std::string> owed_prefixes_;
  uint64_t servers_ = 0;  // counts the servers that have been at the address
  bool repeating_ = false;
  Time owes_since_;
};

}  // namespace lockbroker::store
