#include <grpcpp/channel.h>

#include <condition_variable>

#include "client/cpp/src/runner.h"
#include "client/cpp/src/utf8.h"
#include "lockbroker/client.h"
#include "lockbroker/v1/broker.grpc.pb.h"

namespace lockbroker {
namespace {

constexpr std::chrono::milliseconds kRewatchPause{250};

std::optional<Leader> leader_of(const v1::LockState& state) {
  for (const v1::Party& holder : state.holders()) {
    if (!holder.kept()) return Leader{holder.label(), holder.fence()};
  }
  return std::nullopt;
}

// Follows one Watch stream, and returns why it ended.
Error watch(const detail::Endpoint& endpoint, const std::string& name, const std::stop_token& stop,
            const std::function<void(const v1::LockState&)>& seen) {
  v1::Broker::Stub stub(endpoint.open_channel());
  grpc::ClientContext context;
  endpoint.authorize(context);
  const std::stop_callback cancel(stop, [&context] { context.TryCancel(); });
  v1::InspectRequest request;
  request.set_name(name);
  const auto reader = stub.Watch(&context, request);
  for (v1::LockState state; reader->Read(&state);) seen(state);
  return endpoint.error(reader->Finish());
}

}  // namespace

void Client::watch_leader(const std::string& name,
                          const std::function<void(const std::optional<Leader>&)>& changed,
                          const std::stop_token& stop) {
  detail::Runner::forbid_in_callback();
  if (!detail::is_utf8(name)) throw Error(ErrorCode::kInvalid, "the name must be UTF-8");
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
    const Error error = watch(runner_->endpoint(), name, stop, seen);
    if (error.code() != ErrorCode::kUnavailable) error.raise();
    pause.wait_for(lock, stop, kRewatchPause, [] { return false; });
  }
}

}  // namespace lockbroker
