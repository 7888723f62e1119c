#include "server/core/admission.h"

namespace lockbroker::core {
namespace {

constexpr size_t kBytesPerCommand = 2048;
// A stream with fewer commands than this is not what has used up the reserve.
constexpr size_t kFewTasks = 64;

// Whether it only keeps or ends what is held already.
bool is_upkeep(const Command& command) {
  return std::holds_alternative<Renew>(command) || std::holds_alternative<Free>(command) ||
         std::holds_alternative<Resume>(command) || std::holds_alternative<Evict>(command);
}

}  // namespace

void admit(Caller caller, Command& command) {
  MemoryBudget* const memory = caller.stream->memory;
  if (memory == nullptr) return;
  const auto* acquire = std::get_if<Acquire>(&command);
  memory->note(kBytesPerCommand * (acquire != nullptr ? acquire->hold.members.size() : 1));
  if (!memory->is_full()) return;

  if (auto* fill = std::get_if<Fill>(&command)) {
    // The turn must end either way.
    const bool fits = !fill->value || fill->value->size() < MemoryBudget::kLarge;
    if (!fits || memory->is_critical()) fill->refusal = out_of_memory(*memory);
    return;
  }
  const auto& tasks = caller.stream->tasks;
  const bool adds_nothing = std::holds_alternative<Failed>(command) ||
                            std::holds_alternative<Abandon>(command) || tasks.contains(caller.id);
  const bool has_reserve = !memory->is_critical() || tasks.size() < kFewTasks;
  if (!adds_nothing && !(is_upkeep(command) && has_reserve)) command = out_of_memory(*memory);
}

}  // namespace lockbroker::core
