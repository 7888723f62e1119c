#pragma once

#include <absl/container/flat_hash_set.h>

#include <memory>

#include "server/store/batch.h"
#include "server/store/batch_queue.h"
#include "server/store/gates.h"
#include "server/store/register_sweeper.h"
#include "server/store/unconfirmed_grants.h"

namespace lockbroker::store {

// Takes operations to their masters. What is submitted while a master is busy is its next batch.
class Dispatcher {
 public:
  // `deliver` gets the notices that replies carry for this broker.
  Dispatcher(Loop& loop, Deployment& deployment, Gates& gates, Stats& stats,
             std::function<void(std::string_view)> deliver);

  void submit(Op&& op);
  // Sends what can be sent, as this turn ends.
  void flush_soon();

 private:
  // The operations bound for one master on one lane.
  struct Queue : std::enable_shared_from_this<Queue> {
    Queue(std::shared_ptr<Gate> to, redis::Lane on) : gate(std::move(to)), lane(on) {}

    std::shared_ptr<Gate> gate;
    redis::Lane lane;
    BatchQueue waiting;
    size_t in_flight = 0;
    bool lacks_script = false;
  };
  struct Call {
    Batch batch;
    redis::Slot slot;
    QuietPeriod quiet;
  };
  struct Flight;

  void flush();
  // Null unless the node is a master.
  Queue* queue_for(const redis::Node* master, redis::Lane lane);
  void drain(const std::shared_ptr<Queue>& queue, Time now);
  // Whether a batch goes as one call, with none of its operations answered here.
  [[nodiscard]] bool sends_all(const Gate& gate, Time now) const;
  [[nodiscard]] std::vector<Call> take_calls(Queue& queue, Time now);
  void send(const std::shared_ptr<Queue>& queue, std::vector<Call> calls, bool asking);
  [[nodiscard]] static bool is_confirmed(const Flight& flight, const redis::Response& response,
                                         Time now);
  void land(Flight& flight, const redis::Response& response);
  void tidy(const Key& key);
  void redirect(const std::shared_ptr<Queue>& queue, Call& call, std::string_view error,
                bool asking);

  Loop& loop_;
  Deployment& deployment_;
  Gates& gates_;
  const LockOptions& options_;
  Stats& stats_;
  std::function<void(std::string_view)> deliver_;
  RegisterSweeper sweeper_;
  UnconfirmedGrants unconfirmed_;
  std::vector<Op> masterless_;
  std::vector<std::shared_ptr<Queue>> queues_;
  absl::flat_hash_set<Key> tidying_;
  bool flush_due_ = false;
  Duration shortest_trip_ = Duration::max();
};

}  // namespace lockbroker::store
