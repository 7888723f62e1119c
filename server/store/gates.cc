#include "server/store/gates.h"

#include <fmt/format.h>

#include <algorithm>

#include "server/store/quiet_period.h"

namespace lockbroker::store {

Gates::Gates(GateContext context) : context_(std::move(context)) {
  context_.checked = [this, tell = std::move(context_.checked)](bool closed) {
    note_check();
    tell(closed);
  };
  context_.deployment.on_change([this] {
    follow_topology();
    context_.checked(false);
  });
  follow_topology();
}

std::shared_ptr<Gate> Gates::find(const redis::Node* node) const {
  const auto found = std::ranges::find(gates_, node, [](auto& gate) { return &gate->node(); });
  return found == gates_.end() ? nullptr : *found;
}

void Gates::follow_topology() {
  std::vector<std::shared_ptr<Gate>> gates;
  for (const auto& node : context_.deployment.topology().masters()) {
    auto gate = find(node.get());
    if (!gate) {
      gate = std::make_shared<Gate>(context_, node);
      gate->check();
    }
    gates.push_back(std::move(gate));
  }
  std::swap(gates, gates_);
  for (const auto& gate : gates) {
    if (!find(&gate->node())) gate->retire();
  }
  if (context_.deployment.is_cluster()) note_moves(Clock::now());
}

void Gates::note_moves(Time now) {
  absl::erase_if(moves_,
                 [&](auto& move) { return move.second.at + 2 * context_.timing.lease < now; });
  owners_.resize(redis::kSlots);
  for (redis::Slot slot = 0; slot < redis::kSlots; ++slot) {
    const redis::Node* master = context_.deployment.topology().master_of(slot);
    auto& owner = owners_[slot];
    if (master == nullptr || (owner && &owner->node() == master)) continue;
    if (owner) {
      owner->check();
      moves_[slot] = {now, owner};
    }
    owner = find(master);
  }
}

void Gates::note_check() {
  if (!starting_ || gates_.empty() || std::ranges::any_of(gates_, &Gate::is_doubted)) return;
  starting_ = false;
  if (!context_.deployment.is_cluster()) return;
  for (const auto& gate : gates_) at_start_.include(gate->quiet());
}

QuietPeriod Gates::quiet(const Gate& gate, redis::Slot slot) const {
  QuietPeriod quiet = gate.quiet();
  quiet.include(at_start_);
  if (const auto move = moves_.find(slot); move != moves_.end()) {
    quiet.include(move->second.from->quiet());
    if (Clock::now() < move->second.at + context_.timing.lease) {
      for (const auto& other : gates_) quiet.include(other->quiet());
    }
  }
  return quiet;
}

bool Gates::is_closed(std::string_view key, Time now) const {
  const redis::Slot slot = context_.deployment.slot_of(key);
  const auto gate = find(context_.deployment.topology().master_of(slot));
  return !gate || now < quiet(*gate, slot).until;
}

bool Gates::came_unchecked(redis::Slot slot, Time now) const {
  const auto move = moves_.find(slot);
  return move != moves_.end() && move->second.from->checked_at() < move->second.at &&
         now < move->second.at + quiet_period(context_.timing.lease);
}

Time Gates::trusted_until(const Gate& gate) const {
  const Time named = gate.node().named_at();
  const Timing& timing = context_.timing;
  return named == Time::max() ? named : named + timing.lease - timing.allowance(timing.lease);
}

Result Gates::obstacle(const Gate& gate, Time now) const {
  if (gate.fault().outcome != Outcome::kDone) {
    return failure(gate.fault().outcome, gate.fault().detail);
  }
  if (!gate.eviction().empty()) return failure(Outcome::kImpossible, gate.eviction());
  // A grant that could be valid only briefly is of no use.
  if (trusted_until(gate) < now + context_.timing.lease / 3) {
    return failure(Outcome::kUnavailable,
                   fmt::format("no majority has lately named {} a master. {}",
                               gate.node().address(), context_.deployment.topology().trouble()));
  }
  return {};
}

Readiness Gates::readiness(Time now) const {
  if (gates_.empty()) return {.detail = context_.deployment.no_master()};
  QuietPeriod quiet = at_start_;
  for (const auto& gate : gates_) {
    if (Result result = obstacle(*gate, now); result.outcome != Outcome::kDone) {
      return {.detail = std::move(result.detail)};
    }
    if (gate->checked_at() == Time::min()) {
      return {.detail = fmt::format("connecting to Redis at {}", gate->node().address())};
    }
    quiet.include(gate->quiet());
  }
  if (now >= quiet.until) return {.granting = true};
  return {.detail = describe(quiet, now), .opens_in = std::chrono::ceil<Millis>(quiet.until - now)};
}

}  // namespace lockbroker::store
