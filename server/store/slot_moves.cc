#include "server/store/slot_moves.h"

#include <map>

namespace lockbroker::store {

void SlotMoves::follow(const std::vector<std::shared_ptr<Gate>>& owners, Time now) {
  absl::erase_if(moves_,
                 [&](auto& move) { return move.second.at + 2 * context_.longest_lease < now; });
  std::map<std::shared_ptr<Gate>, std::vector<redis::Slot>> gained;
  for (redis::Slot slot = 0; slot < redis::kSlots; ++slot) {
    const auto& to = owners[slot];
    if (!to || to == owners_[slot]) continue;
    const auto from = std::exchange(owners_[slot], to);
    if (!from) continue;
    from->check();
    // A master that is new has a quiet period of its own, or the proof that it needs none.
    const bool is_new = to->checked_at() == Time::min();
    moves_[slot] = {now, from, is_new ? Keys::kAccountedFor : Keys::kUnknown};
    if (!is_new) gained[to].push_back(slot);
  }
  for (const auto& [gate, slots] : gained) look_for_keys(gate, slots);
}

void SlotMoves::assume_moved(const Gate& gate, Time at) {
  for (redis::Slot slot = 0; slot < redis::kSlots; ++slot) {
    if (owners_[slot].get() == &gate) moves_.try_emplace(slot, Move{at});
  }
}

bool SlotMoves::holds_back(Verb verb, redis::Slot slot, Time now) {
  const auto found = moves_.find(slot);
  if (found == moves_.end()) return false;
  Move& move = found->second;
  if (now >= move.at + quiet_period(context_.longest_lease)) return false;
  // The slot may be moving on already, and renewals must not wait for that.
  if (verb != Verb::kAcquire) return move.keys == Keys::kBeingCounted && !move.asked;
  if (move.keys == Keys::kUnknown) look_for_keys(owners_[slot], {slot});
  return move.keys != Keys::kAccountedFor || (move.from && move.from->checked_at() < move.at);
}

void SlotMoves::extend(QuietPeriod& quiet, redis::Slot slot,
                       const std::vector<std::shared_ptr<Gate>>& gates) const {
  const auto found = moves_.find(slot);
  if (found == moves_.end()) return;
  const Move& move = found->second;
  quiet.include(move.quiet);
  if (move.from) quiet.include(move.from->quiet());
  // It may have passed through any of them.
  if (Clock::now() < move.at + context_.longest_lease) {
    for (const auto& gate : gates) quiet.include(gate->quiet());
  }
}

void SlotMoves::look_for_keys(const std::shared_ptr<Gate>& gate,
                              const std::vector<redis::Slot>& slots) {
  redis::Request request;
  for (const redis::Slot slot : slots) {
    moves_[slot].keys = Keys::kBeingCounted;
    request.add({"GET", Layout::counter_key(redis::tag_of(slot))});
    request.add({"EXISTS", Layout::register_key(redis::tag_of(slot))});
  }
  const auto samples = context_.sample_long_holds();
  absl::flat_hash_map<redis::Slot, size_t> sample_replies;
  for (const redis::Slot slot : slots) {
    const auto sample = samples.find(slot);
    if (sample == samples.end()) continue;
    sample_replies.emplace(slot, 2 * slots.size() + sample_replies.size());
    // A restored hold has a field, as in scripts/record.lua. A waiter alone would make the key.
    const auto& [key, party] = sample->second;
    request.add({"HGET", key.text(), "p" + std::string(party.begin(), party.end())});
  }
  gate->node()->send(
      redis::Lane::kControl, std::move(request),
      [this, gate, slots, sample_replies,
       belief = gate->belief()](const redis::Response& response) {
        bool closed = false;
        bool lost_long_holds = false;
        for (size_t i = 0; i < slots.size(); ++i) {
          const auto move = moves_.find(slots[i]);
          if (move == moves_.end() || owners_[slots[i]] != gate) continue;
          const bool answered = response.failure.empty() && !response[2 * i].is_error();
          move->second.asked = true;
          move->second.keys = answered ? Keys::kAccountedFor : Keys::kUnknown;
          if (!answered) continue;
          const Fence counter = MasterRecord::number_in(response[2 * i].text());
          closed |= judge(*gate, *belief, slots[i], counter, response[2 * i + 1].integer() == 1);
          const auto sample = sample_replies.find(slots[i]);
          lost_long_holds |= counter == 0 && sample != sample_replies.end() &&
                             response[sample->second].text().empty();
        }
        // Other brokers may have seen the move earlier, and be about to grant in the slot.
        if (lost_long_holds) gate->suspect(*belief, "went_back");
        context_.changed(closed ? GateContext::News::kNewEra : GateContext::News::kSlotsMoved);
      });
}

bool SlotMoves::judge(Gate& gate, const Belief& belief, redis::Slot slot, Fence counter,
                      bool registered) {
  Move& move = moves_[slot];
  if (counter < context_.counters[slot] && !belief.evicts_any_key)
    gate.suspect(belief, "went_back");

  const Gate* from = move.from.get();
  // An empty register is deleted, so its absence matters only where it might have been needed.
  const bool lacks_register = belief.registers && !registered &&
                              (!from || !from->belief()->registers ||
                               from->belief()->evicts_any_key || belief.evicts_any_key);
  // Leases that were set by one clock now run out by the other.
  const Time now = Clock::now();
  const bool clocks_differ =
      from != nullptr && from->clock().is_known() &&
      Millis(gate.clock().earliest(now) - from->clock().latest(now)) > context_.timing().lease / 20;
  if (counter > 0 && !lacks_register && !clocks_differ) return false;

  const Time until = move.at + quiet_period(context_.longest_lease);
  move.quiet = {until, gate.clock().earliest(until), "the lock's slot has changed masters"};
  return true;
}

}  // namespace lockbroker::store
