#include "server/store/gates.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>

namespace lockbroker::store {

Gates::Gates(GateContext context) : context_(std::move(context)) {
  context_.changed = [this, tell = std::move(context_.changed)](GateContext::News news) {
    end_start();
    tell(news);
  };
  context_.deployment.on_change([this] {
    follow_topology();
    context_.changed(GateContext::News::kNone);
  });
  follow_topology();
}

std::shared_ptr<Gate> Gates::find(const redis::Node* node) const {
  const auto found = std::ranges::find(gates_, node, [](auto& gate) { return gate->node().get(); });
  return found == gates_.end() ? nullptr : *found;
}

void Gates::follow_topology() {
  std::vector<std::shared_ptr<Gate>> before;
  std::vector<std::shared_ptr<Gate>> fresh;
  for (const auto& node : context_.deployment.topology().masters()) {
    auto gate = find(node.get());
    before.push_back(gate ? gate : fresh.emplace_back(std::make_shared<Gate>(context_, node)));
  }
  std::swap(before, gates_);
  for (const auto& gate : before) {
    if (!find(gate->node().get())) gate->retire();
  }

  std::vector<std::shared_ptr<Gate>> owners(context_.deployment.slots());
  std::map<Gate*, Gate::Slots> slots;
  for (redis::Slot slot = 0; slot < context_.deployment.slots(); ++slot) {
    owners[slot] = of_slot(slot);
    size_t& digest = slots.try_emplace(owners[slot].get(), Gate::Slots{slot}).first->second.digest;
    digest = (digest * 31 + slot + 1) % 1'000'000'007;
  }
  for (const auto& gate : gates_) {
    if (slots.contains(gate.get())) gate->set_slots(slots[gate.get()]);
  }
  const bool cluster = context_.deployment.is_cluster();
  for (const auto& gate : fresh) {
    const auto old = cluster ? moves_.owner(slots[gate.get()].lowest)
                             : (before.empty() ? nullptr : before.front());
    if (old && old->is_retired()) gate->succeed(*old);
    gate->check();
  }
  if (cluster) moves_.follow(owners, Clock::now());
}

void Gates::end_start() {
  if (!starting_ || gates_.empty() || std::ranges::any_of(gates_, &Gate::is_doubted)) return;
  starting_ = false;
  if (!context_.deployment.is_cluster()) return;
  for (const auto& gate : gates_) {
    at_start_.include(gate->quiet());
    if (gate->resharded_at() > Clock::now() - context_.longest_lease) {
      moves_.assume_moved(*gate, gate->resharded_at());
    }
  }
}

QuietPeriod Gates::quiet(const Gate& gate, redis::Slot slot) const {
  QuietPeriod quiet = gate.quiet();
  quiet.include(at_start_);
  moves_.extend(quiet, slot, gates_);
  return quiet;
}

QuietPeriod Gates::quiet_from_move(redis::Slot slot) const {
  QuietPeriod quiet;
  moves_.extend(quiet, slot, gates_);
  return quiet;
}

bool Gates::is_closed(std::string_view key, Time now) const {
  const redis::Slot slot = context_.deployment.slot_of(key);
  const auto gate = of_slot(slot);
  return !gate || now < quiet(*gate, slot).until;
}

bool Gates::holds_back(Verb verb, const Gate& gate, redis::Slot slot, Time now) {
  if (!context_.deployment.is_cluster()) return false;
  // A MOVED corrects the map a moment before the change is announced.
  if (moves_.owner(slot).get() != &gate && of_slot(slot).get() == &gate) return true;
  return moves_.holds_back(verb, slot, now) && quiet(gate, slot).until <= now;
}

Readiness Gates::readiness(Time now) const {
  if (gates_.empty()) return {.detail = context_.deployment.no_master()};
  QuietPeriod quiet = at_start_;
  for (const auto& gate : gates_) {
    if (gate->checked_at() == Time::min() && gate->fault().outcome == Outcome::kDone) {
      return {.detail = fmt::format("connecting to Redis at {}", gate->node()->address())};
    }
    if (Result result = gate->obstacle(now); result.outcome != Outcome::kDone) {
      return {.detail = std::move(result.detail)};
    }
    if (std::string shortage = gate->shortage(); !shortage.empty())
      return {.detail = std::move(shortage)};
    quiet.include(gate->quiet());
  }
  if (now >= quiet.until) return {.granting = true};
  return {.detail = quiet.describe(now), .opens_in = std::chrono::ceil<Millis>(quiet.until - now)};
}

}  // namespace lockbroker::store
