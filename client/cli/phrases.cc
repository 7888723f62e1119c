#include "client/cli/phrases.h"

#include <algorithm>

#include "client/cli/duration.h"

namespace lockctl {
namespace {

constexpr const char* kWildcards = "*?[";

}  // namespace

std::string duration_phrase(int64_t milliseconds) { return format_duration(Millis(milliseconds)); }

std::string mode_name(v1::LockMode mode) {
  if (mode == v1::LOCK_MODE_SHARED) return "shared";
  return mode == v1::LOCK_MODE_SEMAPHORE ? "semaphore" : "exclusive";
}

std::string ending_name(v1::PastHold::Ending ending) {
  switch (ending) {
    case v1::PastHold::ENDING_RELEASED:
      return "released";
    case v1::PastHold::ENDING_LOST:
      return "lost";
    case v1::PastHold::ENDING_FORCED:
      return "forced";
    case v1::PastHold::ENDING_NOT_GRANTED:
      return "not-granted";
    default:
      return "unknown";
  }
}

std::string owner_phrase(const v1::Owner& owner, const std::string& unknown) {
  std::string phrase = owner.program();
  if (owner.pid() != 0) phrase += "[" + std::to_string(owner.pid()) + "]";
  if (!owner.host().empty()) phrase += "@" + owner.host();
  if (!owner.task().empty()) phrase += (phrase.empty() ? "" : " ") + owner.task();
  return phrase.empty() ? unknown : phrase;
}

std::string party_phrase(const v1::Party& party) {
  const std::string owner = party.lender() ? "a lender" : owner_phrase(party.owner(), "");
  const bool has_label = !party.label().empty();
  const std::string who = has_label ? party.label() : owner.empty() ? "a client" : owner;
  const std::string time = party.kept() ? duration_phrase(party.expires_in_ms()) + " more"
                                        : duration_phrase(party.age_ms());
  return who + " (" + (has_label && !owner.empty() ? owner + ", " : "") + "on " + party.broker() +
         ", for " + time + ")";
}

const v1::Party* oldest(const google::protobuf::RepeatedPtrField<v1::Party>& parties) {
  return parties.empty() ? nullptr : &*std::ranges::max_element(parties, {}, &v1::Party::age_ms);
}

std::string holders_phrase(const v1::LockState& lock) {
  std::string phrase = "free";
  if (!lock.foreign().empty()) {
    phrase = "taken by a key that no broker wrote (" + lock.foreign() + ")";
  } else if (const v1::Party* holder = oldest(lock.holders())) {
    phrase = (holder->kept() ? "kept by " : "held by ") + party_phrase(*holder);
    if (lock.holder_count() > 1)
      phrase += " and " + std::to_string(lock.holder_count() - 1) + " more";
  }
  if (lock.waiter_count() > 0)
    phrase += ", with " + std::to_string(lock.waiter_count()) + " waiting";
  return phrase;
}

std::string granting_phrase(const v1::BrokerStatus& status) {
  return status.granting() ? "granting" : "not granting: " + status.detail();
}

bool has_wildcards(const std::string& subject) {
  return subject.find_first_of(kWildcards) != std::string::npos;
}

std::string pattern_hint(const std::string& subject) {
  if (!has_wildcards(subject)) return {};
  const std::string prefix = subject.substr(0, subject.find_first_of(kWildcards));
  return "names and prefixes are plain text, not patterns; " +
         (prefix.empty() ? "`lockctl list` shows every lock"
                         : "list the prefix \"" + prefix + "\" to see all that begin with it");
}

bool is_unused(const v1::LockState& lock) {
  return lock.holder_count() + lock.waiter_count() == 0 && lock.foreign().empty();
}

}  // namespace lockctl
