#include "server/redis/topology.h"

#include <utility>

#include "server/redis/basic_topology.h"

namespace lockbroker::redis {
namespace {

class Standalone final : public BasicTopology {
 public:
  explicit Standalone(const Setup& setup) : BasicTopology(setup) {
    const auto server = make_server(setup.settings.server.address);
    server->name(Time::max());
    server->set_reached_at(std::nullopt);
    set_masters({server});
    announce_change_soon();
  }

  [[nodiscard]] Kind kind() const override { return Kind::kStandalone; }
  [[nodiscard]] std::string trouble() const override { return servers()[0]->pool().trouble(); }

  void redial(std::function<void(const std::string&)> done) override {
    servers()[0]->pool().redial(
        [done = std::move(done)](const Response& response) { done(response.failure); });
  }

 private:
  void poll() override {}  // there is nobody to ask
};

}  // namespace

std::unique_ptr<Topology> Topology::make(Loop& loop, const config::Redis& settings, Options options,
                                         Events events) {
  const BasicTopology::Setup setup{loop, settings, options, std::move(events)};
  if (settings.sentinel) return make_sentinel_topology(setup);
  if (!settings.cluster_nodes.empty()) return make_cluster_topology(setup);
  return std::make_unique<Standalone>(setup);
}

}  // namespace lockbroker::redis
