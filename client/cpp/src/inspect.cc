// The Client's calls that read a lock's state, outside the Session.

#include <grpcpp/channel.h>

#include <condition_variable>

#include "client/cpp/src/runner.h"
#include "common/utf8.h"
#include "lockbroker/client.h"
#include "lockbroker/v1/broker.grpc.pb.h"

namespace lockbroker {
namespace {

constexpr std::chrono::milliseconds kRewatchPause{250};
constexpr std::chrono::seconds kInspectWait{5};

v1::InspectRequest request_for(const std::string& name) {
  detail::Runner::forbid_in_callback();
  if (!detail::is_utf8(name)) throw Error(ErrorCode::kInvalid, "the name must be UTF-8");
  v1::InspectRequest request;
  request.set_name(name);
  return request;
}

Mode mode_of(v1::LockMode mode) {
  if (mode == v1::LOCK_MODE_SEMAPHORE) return Mode::kSemaphore;
  return mode == v1::LOCK_MODE_SHARED ? Mode::kShared : Mode::kExclusive;
}

std::vector<Party> parties_of(const google::protobuf::RepeatedPtrField<v1::Party>& wire) {
  std::vector<Party> parties;
  for (const v1::Party& party : wire) {
    const v1::Owner& owner = party.owner();
    parties.push_back({.label = party.label(),
                       .owner = {owner.program(), owner.host(), owner.pid(), owner.task()},
                       .broker = party.broker(),
                       .mode = mode_of(party.mode()),
                       .permits = party.permits(),
                       .fence = party.fence(),
                       .age = detail::Millis(party.age_ms()),
                       .expires_in = detail::Millis(party.expires_in_ms()),
                       .kept = party.kept(),
                       .lender = party.lender()});
  }
  return parties;
}

std::optional<Leader> leader_of(const v1::LockState& state) {
  for (const v1::Party& holder : state.holders()) {
    if (!holder.kept() && !holder.lender()) return Leader{holder.label(), holder.fence()};
  }
  return std::nullopt;
}

// Follows one Watch stream, and returns why it ended.
Error watch(const detail::Endpoint& endpoint, const v1::InspectRequest& request,
            const std::stop_token& stop, const std::function<void(const v1::LockState&)>& seen) {
  v1::Broker::Stub stub(endpoint.open_channel());
  grpc::ClientContext context;
  endpoint.authorize(context);
  const std::stop_callback cancel(stop, [&context] { context.TryCancel(); });
  const auto reader = stub.Watch(&context, request);
  for (v1::LockState state; reader->Read(&state);) seen(state);
  return endpoint.error(reader->Finish());
}

}  // namespace

LockInfo Client::inspect(const std::string& name) {
  const v1::InspectRequest request = request_for(name);
  const detail::Endpoint& endpoint = runner_->endpoint();
  grpc::ClientContext context;
  endpoint.authorize(context);
  context.set_deadline(std::chrono::system_clock::now() + kInspectWait);
  v1::LockState state;
  const grpc::Status status =
      v1::Broker::Stub(endpoint.open_channel()).Inspect(&context, request, &state);
  if (!status.ok()) endpoint.error(status).raise();
  return {.holders = parties_of(state.holders()),
          .waiters = parties_of(state.waiters()),
          .holder_count = state.holder_count(),
          .waiter_count = state.waiter_count(),
          .capacity = state.capacity(),
          .foreign = state.foreign()};
}

void Client::watch_leader(const std::string& name,
                          const std::function<void(const std::optional<Leader>&)>& changed,
                          const std::stop_token& stop) {
  v1::InspectRequest request = request_for(name);
  request.set_holders_only(true);
  bool told = false;
  std::optional<Leader> last;
  const auto seen = [&](const v1::LockState& state) {
    std::optional<Leader> leader = leader_of(state);
    if (std::exchange(told, true) && leader == last) return;
    last = std::move(leader);
    changed(last);
  };
  std::mutex mutex;
  std::unique_lock lock(mutex);
  std::condition_variable_any pause;
  while (!stop.stop_requested()) {
    const Error error = watch(runner_->endpoint(), request, stop, seen);
    if (error.code() != ErrorCode::kUnavailable) error.raise();
    pause.wait_for(lock, stop, kRewatchPause, [] { return false; });
  }
}

}  // namespace lockbroker
