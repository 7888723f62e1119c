#include "server/api/server.h"

#include <fmt/format.h>
#include <grpcpp/ext/proto_server_reflection_plugin.h>
#include <grpcpp/server.h>
#include <grpcpp/server_builder.h>

#include <thread>

#include "server/api/methods.h"
#include "server/base/loop.h"
#include "server/config/values.h"

namespace lockbroker::api {
namespace {

// How long clients get to read their last events.
constexpr Millis kFarewell{500};

void configure(grpc::ServerBuilder& builder, const config::Settings& settings) {
  const int lease = static_cast<int>(settings.lease.count());
  // Or a second broker would share the port, silently.
  builder.AddChannelArgument(GRPC_ARG_ALLOW_REUSEPORT, 0);
  // A silent client is dropped only after its own validity timer has fired.
  builder.AddChannelArgument(GRPC_ARG_KEEPALIVE_TIME_MS, lease / 2);
  builder.AddChannelArgument(GRPC_ARG_KEEPALIVE_TIMEOUT_MS, lease);
  builder.AddChannelArgument(GRPC_ARG_HTTP2_MAX_PINGS_WITHOUT_DATA, 0);
  // Clients may ping as often as they like.
  builder.AddChannelArgument(GRPC_ARG_HTTP2_MAX_PING_STRIKES, 0);
  builder.AddChannelArgument(GRPC_ARG_ENABLE_CHANNELZ, 0);
  // Well above the value limit, so that too large a value fails alone, with a clear message.
  builder.SetMaxReceiveMessageSize(static_cast<int>(
      std::clamp<size_t>(2 * settings.limits.value_bytes, size_t{16} << 20, size_t{1} << 30)));
}

}  // namespace

// One gRPC server. Local listeners have their own, since a call cannot tell which listener it
// came to, and its peer's address may be a proxy's.
class Server::Listeners {
 public:
  Listeners(Service& service, bool local) : endpoint_{service, local} {
    grpc::ServerBuilder builder;
    configure(builder, service.settings);
    const auto credentials = credentials_of(service.settings.tls);
    std::vector<std::string> addresses;
    for (const config::Listener& listener : service.settings.listen) {
      if (listener.local != local) continue;
      builder.AddListeningPort(
          addresses.emplace_back(config::format(listener)),
          listener.unix_path.empty() ? credentials : grpc::InsecureServerCredentials());
    }
    methods_.emplace(endpoint_, builder);
    queue_ = builder.AddCompletionQueue();
    endpoint_.queue = queue_.get();
    server_ = builder.BuildAndStart();
    if (!server_) {
      throw std::runtime_error(
          fmt::format("cannot listen on {}: is the address in use by another "
                      "broker, or not one of this host's?",
                      fmt::join(addresses, ", ")));
    }
    {
      const Loop::Turn turn(service.loop);
      methods_->accept();
    }
    thread_ = std::jthread([this] { serve(); });
  }

  Listeners(const Listeners&) = delete;
  Listeners& operator=(const Listeners&) = delete;

  ~Listeners() {
    server_->Shutdown(std::chrono::system_clock::now() + kFarewell);
    const Loop::Turn turn(endpoint_.service.loop);
    endpoint_.closed = true;
    queue_->Shutdown();
  }

 private:
  void serve() {
    void* tag = nullptr;
    for (bool ok = false; queue_->Next(&tag, &ok);) {
      const Loop::Turn turn(endpoint_.service.loop);
      Call::dispatch(tag, ok);
    }
  }

  Endpoint endpoint_;
  std::optional<Methods> methods_;
  std::unique_ptr<grpc::ServerCompletionQueue> queue_;
  std::unique_ptr<grpc::Server> server_;
  std::jthread thread_;
};

Server::Server(Parts parts)
    : service_(std::make_unique<Service>(Service{parts.loop, parts.settings, parts.broker,
                                                 parts.stats, std::move(parts.snapshot),
                                                 std::move(parts.readiness)})) {
  grpc::reflection::InitProtoReflectionServerBuilderPlugin();
  for (const bool local : {true, false}) {
    if (std::ranges::count(parts.settings.listen, local, &config::Listener::local) == 0) continue;
    listeners_.push_back(std::make_unique<Listeners>(*service_, local));
  }
}

Server::~Server() = default;

size_t Server::streams() const { return service_->streams; }

void Server::end_calls(Time now) {
  service_->stopping = true;
  for (Call* call : service_->calls) call->shut_down(now);
}

}  // namespace lockbroker::api
