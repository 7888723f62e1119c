#include "server/store/register_sweeper.h"

#include <spdlog/spdlog.h>

#include "server/base/random.h"

namespace lockbroker::store {
namespace {

constexpr size_t kSlotsAtOnce = 256;
// The replies of scripts/sweep.lua.
enum class Sweep : uint8_t { kGone, kLater, kAgain };

}  // namespace

RegisterSweeper::RegisterSweeper(Gates& gates)
    : gates_(gates), alarm_(gates.context().loop, [this] { sweep_some(); }) {
  alarm_.ring_by(Clock::now());
}

void RegisterSweeper::sweep_some() {
  const GateContext& context = gates_.context();
  alarm_.ring_by(Clock::now() + context.timing().check_period());
  if (under_way_ > 0) return;
  // For what brokers that have gone have left behind.
  note_use(static_cast<redis::Slot>(random_between(0, context.deployment.slots() - 1)));
  for (size_t left = std::min(in_use_.size(), kSlotsAtOnce); left > 0; --left) {
    const auto found = in_use_.lower_bound(next_);
    const redis::Slot slot = found == in_use_.end() ? *in_use_.begin() : *found;
    next_ = slot + 1;
    in_use_.erase(slot);
    sweep(slot);
  }
}

void RegisterSweeper::sweep(redis::Slot slot) {
  const auto gate = gates_.of_slot(slot);
  if (!gate || !gate->belief()->registers || !gate->is_usable()) return;
  const std::string_view tag = gates_.context().deployment.tag_of(slot);
  ++under_way_;
  send({kSweepScript,
        {Layout::register_key(tag), Layout::copy_prefix(tag)},
        {gate->belief()->record_key, fmt::format("register:{}", tag)}},
       gate->node(), redis::Lane::kScan, [this, slot](const redis::Response& response) {
         --under_way_;
         if (!response.failure.empty()) return note_use(slot);
         const redis::Reply reply = response[0];
         if (reply.is_error() && is_denial(reply.text()) && !std::exchange(refusal_logged_, true)) {
           spdlog::error("cannot sweep the register of locks; allow HSCAN and HLEN: {}",
                         reply.text());
         }
         const auto next = reply.is_error() ? Sweep::kLater : static_cast<Sweep>(reply.integer());
         if (next == Sweep::kAgain) sweep(slot);
         if (next == Sweep::kLater) note_use(slot);
       });
}

}  // namespace lockbroker::store
