#include <spdlog/spdlog.h>

#include <map>
#include <utility>

#include "server/redis/basic_topology.h"
#include "server/redis/majority.h"
#include "server/redis/sentinel_votes.h"

namespace lockbroker::redis {
namespace {

class SentinelTopology final : public BasicTopology {
 public:
  explicit SentinelTopology(const Setup& setup)
      : BasicTopology(setup), settings_(*setup.settings.sentinel), votes_(settings_.nodes) {
    refresh();
  }

  [[nodiscard]] Kind kind() const override { return Kind::kSentinel; }

  [[nodiscard]] std::string trouble() const override {
    if (agreed_) return servers()[0]->pool().trouble();
    std::string text = fmt::format("fewer than {} of the {} Sentinels agree on the master '{}'",
                                   majority_of(votes_.voters()), votes_.voters(), settings_.master);
    for (const auto& [address, source] : sources_) text += "; " + source.last_word;
    return text;
  }

 private:
  struct Source {
    config::Address address;
    std::shared_ptr<Pool> pool;
    bool asking = false;
    std::string last_word;
  };

  void poll() override {
    update_sources();
    for (auto& [address, source] : sources_) ask(source);
  }

  // Asks new ones at once, so that starting takes no poll period.
  void update_sources() {
    std::map<std::string, Source> old = std::exchange(sources_, {});
    for (const config::Address& address : votes_.sources()) {
      const std::string key = to_text(address);
      if (auto kept = old.extract(key)) sources_.insert(std::move(kept));
      if (sources_.contains(key)) continue;
      const Endpoint endpoint = sentinel_at(address);
      ask(sources_[key] = {.address = address,
                           .pool = std::make_shared<Pool>(loop(), endpoint, config::Pool{}),
                           .last_word = endpoint.name() + ": no answer yet"});
    }
    for (auto& [address, source] : old) source.pool->retire();
  }

  void ask(Source& source) {
    if (std::exchange(source.asking, true)) return;
    source.pool->send(Lane::kControl, sentinel_poll(settings_.master),
                      [this, key = to_text(source.address), pool = source.pool.get(),
                       sent = Clock::now()](const Response& response) {
                        const auto found = sources_.find(key);
                        if (found == sources_.end() || found->second.pool.get() != pool) return;
                        take_answer(found->second, response, sent);
                        update_sources();
                        follow_verdict();
                      });
  }

  void take_answer(Source& source, const Response& response, Time sent) {
    source.asking = false;
    const auto answer = response.failure.empty() ? parse_sentinel_answer(response) : std::nullopt;
    const std::string name = "Sentinel at " + to_text(source.address);
    if (answer) {
      votes_.record(source.address, *answer, sent);
      source.last_word =
          fmt::format("{} names {} in epoch {}", name, to_text(answer->master), answer->epoch);
      return;
    }
    votes_.withdraw(source.address);
    if (!response.failure.empty()) {
      source.last_word = response.failure;
    } else if (response[0].is_nil()) {
      source.last_word = name + " knows no master of that name";
    } else {
      const size_t refused = response[0].is_error() ? 0 : response[1].is_error() ? 1 : 3;
      const std::string refusal = fmt::format("{}: {}", name, response[refused].text());
      if (std::exchange(source.last_word, refusal) != refusal) spdlog::warn("{}", refusal);
    }
  }

  void follow_verdict() {
    const auto verdict = votes_.verdict();
    agreed_ = verdict.has_value();
    if (!verdict) return;
    if (Server* master = server_of(0)) {
      if (master->address() == to_text(verdict->master) && master->epoch() == verdict->epoch) {
        return master->name(verdict->named_at);
      }
      if (verdict->named_at < master->named_at()) return;
    }
    const auto master = make_server(verdict->master);
    master->set_epoch(verdict->epoch);
    master->name(verdict->named_at);
    spdlog::info("the Sentinels name {} as the master '{}'", master->address(), settings_.master);
    set_masters({master});
    announce_change();
  }

  const config::Sentinel settings_;
  SentinelVotes votes_;
  std::map<std::string, Source> sources_;  // by address
  bool agreed_ = false;
};

}  // namespace

std::unique_ptr<Topology> make_sentinel_topology(const BasicTopology::Setup& setup) {
  return std::make_unique<SentinelTopology>(setup);
}

}  // namespace lockbroker::redis
