#include "server/api/server.h"

#include <grpcpp/alarm.h>
#include <grpcpp/ext/proto_server_reflection_plugin.h>
#include <grpcpp/resource_quota.h>
#include <grpcpp/server.h>
#include <grpcpp/server_builder.h>
#include <grpcpp/server_posix.h>
#include <spdlog/spdlog.h>
#include <unistd.h>

#include <climits>
#include <list>
#include <thread>

#include "server/api/listener.h"
#include "server/api/memory_guard.h"
#include "server/api/methods.h"
#include "server/api/session.h"
#include "server/base/loop.h"

namespace lockbroker::api {
namespace {

// How long clients get to read their last events.
constexpr Millis kFarewell{500};
constexpr Millis kPulsePeriod{1000};
constexpr Millis kLongestStall{5000};
// While gRPC reads nothing for so long, a flood leaves more than this waiting, and heartbeats less.
constexpr Millis kFloodPause{5};
constexpr int kFloodBytes = 8 << 10;
// Only reflection is served by gRPC's own threads: one for each stream, and one that awaits the
// next.
constexpr int kReflectionThreads = 4;

void configure(grpc::ServerBuilder& builder, const Service& service, bool local) {
  const config::Settings& settings = service.settings;
  const int lease = static_cast<int>(settings.lease.count());
  // Pings find the silent clients of calls that have no heartbeat, once their validity is over.
  builder.AddChannelArgument(GRPC_ARG_KEEPALIVE_TIME_MS, lease / 2);
  // Or an idle connection whose peer has vanished would take memory for ever.
  builder.AddChannelArgument(GRPC_ARG_KEEPALIVE_PERMIT_WITHOUT_CALLS, 1);
  // On a local listener a timeout of gRPC's would pass for a cancel: see Call::check_connection.
  const int timeout = local ? INT_MAX : lease;
  builder.AddChannelArgument(GRPC_ARG_KEEPALIVE_TIMEOUT_MS, timeout);
  builder.AddChannelArgument("grpc.http2.ping_timeout_ms", timeout);  // what later versions go by
  builder.AddChannelArgument(GRPC_ARG_HTTP2_MAX_PINGS_WITHOUT_DATA, 0);
  // Clients may ping as often as they like.
  builder.AddChannelArgument(GRPC_ARG_HTTP2_MAX_PING_STRIKES, 0);
  builder.AddChannelArgument(GRPC_ARG_ENABLE_CHANNELZ, 0);
  // Probing would widen each stream's window to megabytes, which gRPC buffers unasked.
  builder.AddChannelArgument(GRPC_ARG_HTTP2_BDP_PROBE, 0);
  // gRPC takes memory for each call that arrives, before the broker can refuse it. This makes a
  // client that is faster than the broker keep the rest of its calls to itself.
  builder.AddChannelArgument(GRPC_ARG_MAX_CONCURRENT_STREAMS, service.most_calls());
  // gRPC inflates a message whole, and looks at its size only then.
  builder.SetCompressionAlgorithmSupportStatus(GRPC_COMPRESS_DEFLATE, false);
  builder.SetCompressionAlgorithmSupportStatus(GRPC_COMPRESS_GZIP, false);
  // The quota sets no size, since gRPC would keep to that by cancelling any stream, holders' too.
  builder.SetResourceQuota(grpc::ResourceQuota().SetMaxThreads(kReflectionThreads));
  builder.SetMaxReceiveMessageSize(static_cast<int>(most_request_bytes(settings)));
}

}  // namespace

// One gRPC server. Local listeners have their own, since a call cannot tell which listener it
// came to, and its peer's address may be a proxy's.
class Server::Listeners {
 public:
  Listeners(Service& service, bool local) : endpoint_{service, local} {
    grpc::ServerBuilder builder;
    configure(builder, service, local);
    acceptor_ = builder.experimental().AddExternalConnectionAcceptor(
        grpc::ServerBuilder::experimental_type::ExternalConnectionType::FROM_FD,
        credentials_of(service.settings.tls));
    methods_.emplace(endpoint_, builder);
    queue_ = builder.AddCompletionQueue();
    endpoint_.queue = queue_.get();
    {
      const Loop::Turn turn(service.loop);
      for (const config::Listener& listener : service.settings.listen) {
        if (listener.local != local) continue;
        listeners_.emplace_back(service.loop, listener,
                                [this](const auto& connection) { take(connection); });
      }
      server_ = builder.BuildAndStart();
      if (!server_) throw std::runtime_error("gRPC cannot start a server");
      methods_->accept();
    }
    thread_ = std::jthread([this] { serve(); });
  }

  Listeners(const Listeners&) = delete;
  Listeners& operator=(const Listeners&) = delete;

  ~Listeners() {
    listeners_.clear();
    server_->Shutdown(std::chrono::system_clock::now() + kFarewell);
    const Loop::Turn turn(endpoint_.service.loop);
    endpoint_.closed = true;
    queue_->Shutdown();
  }

  // Makes the thread ask for a turn.
  void wake() {
    called_at_ = Clock::now();
    grpc::Alarm().Set(queue_.get(), gpr_inf_past(GPR_CLOCK_MONOTONIC), nullptr);
  }

  [[nodiscard]] std::string trouble(Time now) const {
    if (now > woken_at_ + kLongestStall) return "the broker's loop is stuck";
    for (const Listener& listener : listeners_) {
      if (std::string trouble = listener.trouble(now); !trouble.empty()) return trouble;
    }
    return {};
  }

  [[nodiscard]] const Connections& connections() const { return endpoint_.connections; }

 private:
  void take(const Listener::Connection& connection) {
    const int descriptor = connection.descriptor;
    MemoryBudget& memory = endpoint_.service.memory;
    memory.measure();
    if (memory.is_critical()) {
      ++memory.refusals;
      close(descriptor);
      return;
    }
    endpoint_.connections.add(descriptor, connection.peer);
    // A unix socket has no TLS, and gRPC 1.51 names the peer of such a channel by its descriptor.
    if (connection.peer.empty()) return grpc::AddInsecureChannelFromFd(server_.get(), descriptor);
    grpc::experimental::ExternalConnectionAcceptor::NewConnectionParameters parameters{
        .listener_fd = connection.listener_descriptor, .fd = descriptor};
    acceptor_->HandleNewConnection(&parameters);
  }

  void serve() {
    void* tag = nullptr;
    for (bool ok = false; queue_->Next(&tag, &ok);) {
      const Loop::Turn turn(endpoint_.service.loop);
      woken_at_ = called_at_;
      Call::dispatch(tag, ok);
    }
  }

  Endpoint endpoint_;
  std::optional<Methods> methods_;
  std::unique_ptr<grpc::ServerCompletionQueue> queue_;
  std::unique_ptr<grpc::Server> server_;
  std::unique_ptr<grpc::experimental::ExternalConnectionAcceptor> acceptor_;
  std::list<Listener> listeners_;
  Time called_at_ = Clock::now();  // the last wake()
  Time woken_at_ = called_at_;     // the last one that the thread has had a turn since
  std::jthread thread_;
};

Server::Server(Parts parts)
    : service_(std::make_unique<Service>(
          Service{parts.loop, parts.settings, parts.broker, parts.insight, parts.stats,
                  parts.memory, std::move(parts.snapshot), std::move(parts.readiness),
                  [this] { return trouble(Clock::now()).empty(); }})),
      round_(parts.loop, [this] { check_connections(Clock::now()); }),
      pulse_(parts.loop, [this] { take_pulse(); }) {
  grpc::reflection::InitProtoReflectionServerBuilderPlugin();
  for (const bool local : {true, false}) {
    if (std::ranges::count(parts.settings.listen, local, &config::Listener::local) == 0) continue;
    listeners_.push_back(std::make_unique<Listeners>(*service_, local));
  }
  const Loop::Turn turn(parts.loop);
  check_connections(Clock::now());
  take_pulse();
  guard_ = std::make_unique<MemoryGuard>(
      *service_, [this] { cut_floods(); }, std::move(parts.trim_memory));
}

// It passes through the thread of the timers, and then through each of gRPC's.
void Server::take_pulse() {
  for (const auto& listeners : listeners_) listeners->wake();
  pulse_.ring_by(Clock::now() + kPulsePeriod);
}

std::string Server::trouble(Time now) const {
  for (const auto& listeners : listeners_) {
    if (std::string trouble = listeners->trouble(now); !trouble.empty()) return trouble;
  }
  return {};
}

// gRPC does not say whose bytes it has. But while its threads wait for this turn to end, they pile
// up in the sockets of those who are sending.
void Server::cut_floods() {
  for (const auto& listeners : listeners_) listeners->wake();
  std::this_thread::sleep_for(kFloodPause);
  size_t cut = 0;
  for (const auto& listeners : listeners_) {
    for (const Connections::Socket& socket : listeners->connections().all()) {
      if (socket.backlog() < kFloodBytes) continue;
      socket.shut_down();
      ++cut;
    }
  }
  service_->memory.refusals += cut;
  if (cut > 0) spdlog::warn("closed {} connections that send more than there is memory for", cut);
}

void Server::check_connections(Time now) {
  if (now - std::exchange(last_round_, now) > service_->settings.lease / 2) awake_since_ = now;
  for (Call* call : service_->calls) call->check_connection(awake_since_, now);
  round_.ring_by(now + service_->settings.lease / 8);
}

Server::~Server() = default;

size_t Server::streams() const { return service_->streams; }

void Server::drain(Time now) {
  service_->draining = true;
  for (Call* call : service_->calls) {
    if (call->must_move()) call->shut_down(now);
  }
}

void Server::end_calls(Time now) {
  service_->stopping = true;
  // A call that only awaits its client's death ends here, which changes the set.
  for (Call* call : std::vector(service_->calls.begin(), service_->calls.end()))
    call->shut_down(now);
}

}  // namespace lockbroker::api
