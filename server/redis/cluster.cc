#include <spdlog/spdlog.h>

#include <algorithm>
#include <map>
#include <utility>
#include <vector>

#include "server/redis/basic_topology.h"
#include "server/redis/cluster_votes.h"
#include "server/redis/majority.h"
#include "server/redis/standing_query.h"

namespace lockbroker::redis {
namespace {

class ClusterTopology final : public BasicTopology {
 public:
  explicit ClusterTopology(const Setup& setup)
      : BasicTopology(setup), seeds_(setup.settings.cluster_nodes) {
    refresh();
  }

  [[nodiscard]] Kind kind() const override { return Kind::kCluster; }

  [[nodiscard]] std::string trouble() const override {
    std::string text;
    const auto add = [&text](const std::string& part) {
      if (!part.empty()) text += (text.empty() ? "" : "; ") + part;
    };
    if (votes_.voters() == 0) {
      add("no master of the Cluster is known");
    } else if (!all_named_) {
      add(fmt::format("not every master is named by {} of the Cluster's {} masters",
                      majority_of(votes_.voters()), votes_.voters()));
    } else if (unserved_ > 0) {
      add(fmt::format("{} of the Cluster's slots have no master", unserved_));
    }
    for (const auto& [address, source] : sources_) {
      if (!all_named_ || is_master(source)) add(source.failure);
    }
    return text;
  }

  // Each way in is dialled and then asked, and the first answer settles it.
  void redial(std::function<void(const std::string&)> done) override {
    struct Round {
      std::function<void(const std::string&)> done;
      size_t missing;
    };
    const std::vector<config::Address> ways = ways_in();
    const auto round = std::make_shared<Round>(Round{std::move(done), ways.size()});
    const auto answered = [round](const std::string& failure) {
      if ((--round->missing == 0 || failure.empty()) && round->done) {
        std::exchange(round->done, nullptr)(failure);
      }
    };
    for (const config::Address& way : ways) {
      source_at(way).server->pool().redial([this, way, answered](const Response& dialled) {
        dialled.failure.empty() ? send_poll(source_at(way), answered) : answered(dialled.failure);
      });
    }
  }

  Node* follow(std::string_view error) override {
    const auto redirect = parse_redirect(error);
    if (!redirect) return nullptr;
    Server* const target = master_at(redirect->target);
    if (redirect->moved || target == nullptr) refresh();
    if (redirect->moved && target != nullptr &&
        std::exchange(owners_[redirect->slot], target) != target) {
      announce_change_soon();
    }
    return target;
  }

 private:
  // A node that is polled. Masters are polled through their own pools, so within max-active.
  struct Source {
    config::Address address;
    std::shared_ptr<Server> server;
    bool asking = false;
    // As of its last answer: when it had been dialled, and which node it was.
    Time dialled_at = Time::min();
    std::string answered_as;
    std::string failure;
    StandingQuery nodes = StandingQuery::cluster_nodes();
  };

  [[nodiscard]] Server* server_of(Slot slot) const override { return owners_[slot]; }

  [[nodiscard]] static bool is_master(const Source& source) {
    return !source.server->cluster_id().empty();
  }

  // Null unless exactly one master fits.
  [[nodiscard]] Server* master_at(const config::Address& target) const {
    Server* found = nullptr;
    for (const auto& server : servers()) {
      const auto known = votes_.nodes().find(server->cluster_id());
      if (known == votes_.nodes().end()) continue;
      const ClusterNode& node = known->second;
      if (node.address.port != target.port) continue;
      if (!target.host.empty() && target.host != node.address.host && target.host != node.ip) {
        continue;
      }
      if (std::exchange(found, server.get()) != nullptr) return nullptr;
    }
    return found;
  }

  void poll() override {
    // While a master is out of reach its replica may take over, perhaps with nobody else to tell.
    const bool searching = !all_named_ || std::ranges::any_of(sources_, [](const auto& entry) {
      return is_master(entry.second) && !entry.second.failure.empty();
    });
    // Nor does anybody else tell, if a lone master is cut off from its replica.
    const bool lone = votes_.voters() == 1;
    std::map<std::string, config::Address> wanted;
    for (const auto& [id, node] : votes_.nodes()) {
      if (node.address.port != 0 && (searching || lone || node.owns_slots())) {
        wanted.emplace(to_text(node.address), node.address);
      }
    }
    if (!votes_.has_quorum() || lone) {
      for (const config::Address& seed : seeds_) wanted.emplace(to_text(seed), seed);
    }

    bool changed = false;
    std::erase_if(sources_, [&](const auto& entry) {
      if (wanted.contains(entry.first) || is_master(entry.second)) return false;
      entry.second.server->retire();
      changed = votes_.withdraw(entry.first) || changed;
      return true;
    });
    for (const auto& [key, address] : wanted) source_at(address);
    for (auto& [key, source] : sources_) ask(source);
    if (changed) follow_votes(true);
  }

  Source& source_at(const config::Address& address) {
    Source& source = sources_[to_text(address)];
    if (!source.server) source = {.address = address, .server = make_server(address)};
    return source;
  }

  void ask(Source& source) {
    if (!std::exchange(source.asking, true)) send_poll(source, [](const std::string&) {});
  }

  void send_poll(Source& source, std::function<void(const std::string& failure)> done) {
    source.nodes.ask(source.server,
                     [this, asked = std::weak_ptr(source.server), done = std::move(done),
                      sent = Clock::now()](const StandingQuery::Answer& answer) {
                       const auto server = asked.lock();
                       const auto found = sources_.find(server ? server->address() : "");
                       if (found == sources_.end() || found->second.server != server) {
                         return done("the Cluster's masters are changing");
                       }
                       const bool changed = take_answer(found->second, answer, sent);
                       const std::string failure = found->second.failure;
                       follow_votes(changed);
                       done(failure);
                     });
  }

  bool take_answer(Source& source, const StandingQuery::Answer& answer, Time sent) {
    const std::string& key = source.server->address();
    source.asking = false;
    source.failure = answer.failure;
    if (source.failure.empty()) {
      if (auto view = parse_cluster_nodes(answer.text, source.address.host)) {
        source.dialled_at = source.server->pool().dialled_at();
        source.answered_as = view->front().id;
        return votes_.record(key, std::move(*view), sent);
      }
      source.failure = fmt::format("Redis at {}: CLUSTER NODES failed: {}", key,
                                   answer.is_error ? answer.text : "malformed reply");
    }
    return votes_.withdraw(key);
  }

  void follow_votes(bool views_changed) {
    // A minority may be the stale side of a split, so it changes no routing.
    const bool changed = (views_changed || !all_named_) && votes_.has_quorum() && update_routing();
    size_t named = 0;
    for (const auto& server : servers()) {
      server->set_reached_at(reached_at(*server));
      if (const auto at = votes_.named_at(server->cluster_id())) {
        server->name(*at);
        ++named;
      }
    }
    all_named_ = named > 0 && named == votes_.voters();
    if (views_changed && !all_named_) refresh();
    if (changed) announce_change();
  }

  // For a lone master, the addresses at which a successor would show: the seeds. If none of them
  // has led to this master they may all have gone with an earlier one, so its own counts too.
  [[nodiscard]] std::vector<config::Address> ways_in() const {
    std::vector<config::Address> ways = seeds_;
    for (const auto& [key, source] : sources_) {
      const auto leads_here = [&](const config::Address& seed) {
        const auto found = sources_.find(to_text(seed));
        return found != sources_.end() && found->second.answered_as == source.server->cluster_id();
      };
      if (is_master(source) && std::ranges::none_of(seeds_, leads_here))
        ways.push_back(source.address);
    }
    return ways;
  }

  [[nodiscard]] Time reached_at(const Server& master) const {
    if (votes_.voters() != 1) return Time::max();
    Time latest = master.reached_at() == Time::max() ? Time::min() : master.reached_at();
    if (!votes_.named_at(master.cluster_id())) return latest;
    for (const config::Address& way : ways_in()) {
      const auto source = sources_.find(to_text(way));
      if (source != sources_.end()) latest = std::max(latest, source->second.dialled_at);
    }
    return latest;
  }

  bool update_routing() {
    std::vector<std::shared_ptr<Server>> masters;
    std::vector<Server*> owners(kSlots);
    for (const auto& [id, node] : votes_.nodes()) {
      if (!node.owns_slots() || node.address.port == 0) continue;
      const auto server = server_for(node);
      if (!server) continue;
      masters.push_back(server);
      for (const SlotRange range : node.slots) {
        std::fill(owners.begin() + range.first, owners.begin() + range.last + 1, server.get());
      }
    }
    // Polls cross a slot's move, so for a moment neither side may claim it. MOVED settles that.
    for (Slot slot = 0; slot < kSlots; ++slot) {
      const auto same = [&](const auto& master) { return master.get() == owners_[slot]; };
      if (owners[slot] == nullptr && std::ranges::any_of(masters, same))
        owners[slot] = owners_[slot];
    }
    if (masters == servers() && owners == owners_) return false;

    for (auto& [key, source] : sources_) {
      if (!is_master(source) || std::ranges::find(masters, source.server) != masters.end())
        continue;
      spdlog::info("{} is no longer a master of the Cluster", key);
      source = {.address = source.address, .server = make_server(source.address)};
    }
    owners_ = std::move(owners);
    unserved_ = static_cast<size_t>(std::ranges::count(owners_, nullptr));
    set_masters(std::move(masters));
    return true;
  }

  // Null unless it is a master already, or a majority names it now.
  std::shared_ptr<Server> server_for(const ClusterNode& node) {
    const auto found = sources_.find(to_text(node.address));
    if (found != sources_.end() && is_master(found->second)) {
      const auto& server = found->second.server;
      return server->cluster_id() == node.id ? server : nullptr;
    }
    if (!votes_.named_at(node.id)) return nullptr;
    const auto server = source_at(node.address).server;
    server->set_cluster_id(node.id);
    spdlog::info("the Cluster names {} as a master", server->address());
    return server;
  }

  const std::vector<config::Address> seeds_;
  ClusterVotes votes_;
  std::map<std::string, Source> sources_;  // by address
  std::vector<Server*> owners_ = std::vector<Server*>(kSlots);
  size_t unserved_ = kSlots;
  bool all_named_ = false;
};

}  // namespace

std::unique_ptr<Topology> make_cluster_topology(const BasicTopology::Setup& setup) {
  return std::make_unique<ClusterTopology>(setup);
}

}  // namespace lockbroker::redis
