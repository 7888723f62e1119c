#include "server/redis/sentinel_votes.h"

#include <algorithm>
#include <set>
#include <utility>

#include "server/redis/endpoint.h"
#include "server/redis/majority.h"

namespace lockbroker::redis {
namespace {

std::optional<config::Address> address_from(std::string_view host, std::string_view port) {
  return parse_address(std::string(host) + ":" + std::string(port));
}

std::string_view field_of(Reply pairs, std::string_view name) {
  for (size_t i = 0; i < pairs.size(); i += 2) {
    if (pairs[i].text() == name) return pairs[i + 1].text();
  }
  return {};
}

}  // namespace

Request sentinel_poll(std::string_view master_name) {
  Request request;
  request.add({"SENTINEL", "GET-MASTER-ADDR-BY-NAME", master_name});
  request.add({"SENTINEL", "SENTINELS", master_name});
  request.add({"SENTINEL", "MYID"});
  request.add({"SENTINEL", "MASTER", master_name});
  return request;
}

std::optional<SentinelAnswer> parse_sentinel_answer(const Response& response) {
  const auto master = address_from(response[0][0].text(), response[0][1].text());
  const Reply peers = response[1];
  const std::string_view epoch = field_of(response[3], "config-epoch");
  if (!master || peers.is_error() || epoch.empty()) return std::nullopt;

  SentinelAnswer answer{.master = *master, .epoch = std::string(epoch)};
  if (!response[2].is_error()) answer.id = response[2].text();
  for (size_t i = 0; i < peers.size(); ++i) {
    const auto address = address_from(field_of(peers[i], "ip"), field_of(peers[i], "port"));
    // Port 0 marks one whose address another has taken over.
    if (address && address->port != 0) {
      answer.peers.push_back({std::string(field_of(peers[i], "runid")), *address});
    }
  }
  return answer;
}

SentinelVotes::SentinelVotes(std::vector<config::Address> configured)
    : configured_(std::move(configured)) {}

void SentinelVotes::record(const config::Address& source, const SentinelAnswer& answer, Time sent) {
  for (auto& [id, member] : members_) member.unlisted_since = member.unlisted_since.value_or(sent);
  for (const auto& peer : answer.peers) {
    // One that restarts without its state comes back at its address with a new id.
    std::erase_if(members_,
                  [&](const auto& entry) { return entry.second.address == peer.address; });
    members_[peer.id] = {.address = peer.address};
  }
  const std::string id = identify(source, answer);
  if (!id.empty()) members_[id].unlisted_since.reset();
  std::erase_if(members_, [&](const auto& entry) {
    return entry.second.unlisted_since && sent - *entry.second.unlisted_since >= kForgetAfter;
  });

  least_voters_ = answer.peers.size() + 1;
  ballots_[to_text(source)] = {id, answer.master, answer.epoch, sent};
  std::set<std::string> polled;
  for (const auto& address : sources()) polled.insert(to_text(address));
  std::erase_if(ballots_, [&](const auto& entry) { return !polled.contains(entry.first); });
}

std::string SentinelVotes::identify(const config::Address& source,
                                    const SentinelAnswer& answer) const {
  if (!answer.id.empty()) return answer.id;
  for (const auto& [id, member] : members_) {
    if (member.address == source) return id;
  }
  return answer.peers.empty() ? "alone" : "";
}

void SentinelVotes::withdraw(const config::Address& source) {
  const auto found = ballots_.find(to_text(source));
  if (found != ballots_.end()) found->second.master.reset();
}

std::optional<SentinelVotes::Verdict> SentinelVotes::verdict() const {
  std::map<std::string, const Ballot*> latest;
  for (const auto& [source, ballot] : ballots_) {
    if (!ballot.master || !members_.contains(ballot.id)) continue;
    const Ballot*& kept = latest[ballot.id];
    if (kept == nullptr || ballot.sent > kept->sent) kept = &ballot;
  }
  for (const auto& [id, candidate] : latest) {
    std::vector<Time> votes;
    for (const auto& [voter, ballot] : latest) {
      if (ballot->master == candidate->master && ballot->epoch == candidate->epoch) {
        votes.push_back(ballot->sent);
      }
    }
    if (const auto since = agreed_since(std::move(votes), voters())) {
      return Verdict{*candidate->master, candidate->epoch, *since};
    }
  }
  return std::nullopt;
}

size_t SentinelVotes::voters() const {
  // A configured address that has never answered may be a member under another name, or not.
  std::set<std::string> configured;
  for (const auto& address : configured_) {
    const auto found = ballots_.find(to_text(address));
    const bool known = found != ballots_.end() && !found->second.id.empty();
    configured.insert(known ? found->second.id : to_text(address));
  }
  return std::max({configured.size(), members_.size(), least_voters_});
}

std::vector<config::Address> SentinelVotes::sources() const {
  std::vector<config::Address> sources = configured_;
  for (const auto& [id, member] : members_) {
    const bool answers_as_configured = std::ranges::any_of(configured_, [&](const auto& address) {
      const auto found = ballots_.find(to_text(address));
      return found != ballots_.end() && found->second.master && found->second.id == id;
    });
    if (member.address && !answers_as_configured &&
        std::ranges::find(sources, *member.address) == sources.end()) {
      sources.push_back(*member.address);
    }
  }
  return sources;
}

}  // namespace lockbroker::redis
