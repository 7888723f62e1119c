#include "client/cpp/src/call.h"

#include <algorithm>

#include "client/cpp/src/utf8.h"

namespace lockbroker::detail {
namespace {

constexpr size_t kCommandOverhead = 128;
constexpr size_t kNameOverhead = 8;

template <class T, class MakeValue>
void call_back(Answer& answer, const MakeValue& make_value) {
  const auto* callback = std::get_if<Callback<T>>(&answer.recipient);
  if (callback == nullptr) return;
  auto& error = answer.outcome.error;
  Result<T> result = error ? Result<T>(std::move(*error)) : Result<T>(make_value());
  if (*callback) (*callback)(std::move(result));
}

}  // namespace

std::optional<Error> Call::defect() const {
  if (bytes() > kMaxRequestBytes) {
    return Error(ErrorCode::kInvalid,
                 value ? "the value does not fit in 4 MiB" : "the request does not fit in 4 MiB");
  }
  // Protobuf refuses a whole batch for one such string.
  if (!is_utf8(name) || !is_utf8(options.label) || !is_utf8(options.reentry_key) ||
      !std::ranges::all_of(options.extra_names, is_utf8)) {
    return Error(ErrorCode::kInvalid, "names, keys and labels must be UTF-8");
  }
  return std::nullopt;
}

size_t Call::bytes() const {
  size_t total = kCommandOverhead;
  if (phase == Phase::kReleasing) return total + token.size();
  if (value) return total + value->size();
  for (const std::string& extra : options.extra_names) total += extra.size() + kNameOverhead;
  return total + name.size() + options.label.size() + options.reentry_key.size();
}

bool Call::valid(Time now) {
  Time until = valid_until.load();
  while (now >= until) {
    if (valid_until.compare_exchange_weak(until, Time::min())) return false;
  }
  return true;
}

bool Call::extend(Time until, Time now) {
  Time old = valid_until.load();
  return now < old && valid_until.compare_exchange_strong(old, std::max(old, until));
}

Lookup Call::lookup(CallPtr call, Outcome outcome) {
  if (outcome.granted) return {.load = Load(hold(std::move(call)))};
  return {.value = std::move(outcome.value)};
}

void Answer::deliver() {
  call->on_cancel.reset();
  call_back<Hold>(*this, [&] { return Call::hold(std::move(call)); });
  call_back<Lookup>(*this, [&] { return Call::lookup(std::move(call), std::move(outcome)); });
  call_back<bool>(*this, [&] { return outcome.stored; });
  call_back<std::monostate>(*this, [] { return std::monostate{}; });
}

}  // namespace lockbroker::detail
