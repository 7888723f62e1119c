#include "server/api/commands.h"

#include <fmt/format.h>

#include <algorithm>

#include "server/base/random.h"
#include "server/store/ids.h"
#include "server/store/layout.h"

namespace lockbroker::api {
namespace {

using core::Command;
using core::Failed;

constexpr Millis kShortestLease{10};
constexpr Millis kLongestTtl = std::chrono::years(100);

// Reads the fields of one request. The first fault is kept, and later reads give harmless values.
class Fields {
 public:
  explicit Fields(const Reading& reading) : reading_(reading), limits_(reading.settings.limits) {}

  void require(bool holds, std::string_view field, std::string_view complaint) {
    if (!holds && !fault_)
      fault_ = Failed{Refusal::kMalformed, fmt::format("{} {}", field, complaint)};
  }

  void bound(size_t size, size_t limit, std::string_view field, std::string_view setting) {
    if (size <= limit || fault_) return;
    fault_ = Failed{Refusal::kLimit,
                    fmt::format("{} is over its limit: {}, where lockbroker.limits.{} is {}", field,
                                size, setting, limit)};
  }

  std::string_view name(std::string_view text, std::string_view field) {
    bound(text.size(), limits_.name_bytes, field, "name-bytes");
    return text;
  }

  std::string_view label(std::string_view text, std::string_view field) {
    bound(text.size(), limits_.label_bytes, field, "label-bytes");
    return text;
  }

  Key key(std::string_view prefix, const std::string& text, std::string_view field) {
    require(!name(text, field).empty(), field, "is empty");
    if (fault_) return {};
    Key key = prefix.empty() ? Key(text) : Key(std::string(prefix) + text);
    require(!text.starts_with(store::kReservedPrefix) &&
                !key.text().starts_with(store::kReservedPrefix),
            field, "begins with \"lockbroker:\", which is reserved");
    return key;
  }

  Key lock_key(const std::string& text, std::string_view field) {
    return key(reading_.settings.key_prefix, text, field);
  }

  std::string cache_key(const std::string& text) {
    return std::string(key("", text, "key").text());
  }

  Millis span(int64_t ms, std::string_view field) {
    require(ms >= 0, field, "is negative");
    return Millis(std::max<int64_t>(ms, 0));
  }

  Millis keep(int32_t ms, std::string_view field) {
    const Millis length = span(ms, field);
    bound(length.count(), limits_.lease.count(), field, "lease");
    return length;
  }

  Millis lease(int32_t ms) {
    require(ms != -1, "lease_ms", "is -1; for a lock that is renewed for you, use Hold or Session");
    require(ms <= 0 || ms >= kShortestLease.count(), "lease_ms", "is below 10");
    return ms == 0 ? reading_.settings.lease : keep(ms, "lease_ms");
  }

  Time deadline(int64_t wait_ms, Millis age) {
    require(wait_ms >= -1, "wait_ms", "is negative, and not -1");
    return wait_ms < 0 ? Time::max() : reading_.now + Millis(wait_ms) - age;
  }

  std::optional<core::Token> token(const std::string& text, bool required) {
    require(!text.empty() || !required, "token", "is empty");
    if (text.empty()) return std::nullopt;
    auto token = core::decode_token(text);
    require(token.has_value(), "token", "is not one that a broker gave out");
    if (token) bound(token->members.size(), limits_.names, "token", "names");
    return token;
  }

  [[nodiscard]] std::optional<Failed>& fault() { return fault_; }
  [[nodiscard]] Command or_fault(Command command) {
    if (fault_) return std::move(*fault_);
    return command;
  }

 private:
  const Reading& reading_;
  const config::Limits& limits_;
  std::optional<Failed> fault_;
};

store::Party read_party(const v1::AcquireRequest& request, Fields& fields) {
  store::Party party;
  fields.require(v1::LockMode_IsValid(request.mode()), "mode", "is not one that this broker knows");
  fields.name(request.reentry_key(), "reentry_key");
  if (request.mode() == v1::LOCK_MODE_SEMAPHORE) {
    fields.require(request.capacity() > 0, "capacity", "must be at least 1 for a semaphore");
    fields.require(request.permits() >= 0, "permits", "is negative");
    fields.require(request.permits() <= request.capacity(), "permits", "is more than capacity");
    party.mode = Mode::kSemaphore;
    party.capacity = request.capacity();
    party.permits = std::max(request.permits(), 1);
    return party;
  }
  fields.require(request.capacity() == 0, "capacity", "is only for LOCK_MODE_SEMAPHORE");
  fields.require(request.permits() == 0, "permits", "is only for LOCK_MODE_SEMAPHORE");
  if (request.mode() == v1::LOCK_MODE_SHARED) party.mode = Mode::kShared;
  if (!request.reentry_key().empty()) party.reentry = store::derived_id(request.reentry_key());
  return party;
}

void read_members(const v1::AcquireRequest& request, const Reading& reading, Fields& fields,
                  core::Acquire& acquire) {
  core::Members& members = acquire.hold.members;
  members.push_back({fields.lock_key(request.name(), "name")});
  if (request.extra_names().empty()) return;
  fields.bound(request.extra_names_size() + 1, reading.settings.limits.names, "extra_names",
               "names");
  if (fields.fault()) return;
  const Key primary = members[0].key;
  for (const std::string& name : request.extra_names()) {
    members.push_back({fields.lock_key(name, "extra_names")});
    acquire.lists_primary = acquire.lists_primary || name == request.name();
  }
  std::ranges::sort(members, {}, &core::Member::key);
  members.erase(std::ranges::unique(members, {}, &core::Member::key).begin(), members.end());
  acquire.primary = std::ranges::find(members, primary, &core::Member::key) - members.begin();
}

// A request_id that is used again for something else must not return this hold.
store::Id repeatable_id(const std::string& request_id, const core::Hold& hold) {
  std::string text = fmt::format("{}:{}:{}:{}", static_cast<int>(hold.party.mode),
                                 hold.party.permits, request_id.size(), request_id);
  for (const core::Member& member : hold.members) {
    text += fmt::format("{}:{}", member.key.text().size(), member.key.text());
  }
  return store::derived_id(text);
}

Command acquire_command(const v1::AcquireRequest& request, const Reading& reading, bool watched,
                        const Sending* sending = nullptr) {
  Fields fields(reading);
  Command command(std::in_place_type<core::Acquire>);
  auto& acquire = std::get<core::Acquire>(command);
  core::Hold& hold = acquire.hold;
  read_members(request, reading, fields, acquire);
  acquire.arrived = reading.now;
  acquire.deadline =
      fields.deadline(request.wait_ms(), sending != nullptr ? sending->age : Millis(0));
  hold.lease = fields.lease(request.lease_ms());
  hold.party = read_party(request, fields);
  acquire.max_hold = fields.span(request.max_hold_ms(), "max_hold_ms");
  fields.require(acquire.max_hold == Millis(0) || acquire.max_hold >= kShortestLease, "max_hold_ms",
                 "is below 10");
  fields.label(request.label(), "label");
  fields.name(request.request_id(), "request_id");
  if (fields.fault()) {
    command = std::move(*fields.fault());
    return command;
  }
  if (!watched && acquire.max_hold > Millis(0)) hold.lease = std::min(hold.lease, acquire.max_hold);
  hold.label = request.label();
  hold.owned = true;
  hold.party.watched = watched;
  hold.party.repeatable = !request.request_id().empty();
  if (hold.party.repeatable) {
    hold.party.id = repeatable_id(request.request_id(), hold);
  } else {
    hold.party.id = sending != nullptr ? sending->hold_id : store::random_id();
  }
  if (sending != nullptr) hold.generation = sending->generation;
  return command;
}

// A fault in the request never keeps the hold from ending.
core::Free release_command(const v1::ReleaseRequest& request, const std::string& token,
                           const Reading& reading, bool needs_token) {
  if (!needs_token && token.empty() && request.keep_ms() == 0) return {};
  Fields fields(reading);
  core::Free free{fields.token(token, needs_token)};
  if (fields.fault()) free.token.reset();
  const Millis keep = fields.keep(request.keep_ms(), "keep_ms");
  free.parting = {fields.fault() ? Millis(0) : keep, std::move(fields.fault())};
  return free;
}

Command fill_command(const v1::FillRequest& request, const std::string& token,
                     const Reading& reading, bool needs_token) {
  Fields fields(reading);
  const config::Cache& cache = reading.settings.cache;
  core::Fill fill{.token = fields.token(token, needs_token),
                  .ttl = fields.span(request.ttl_ms(), "ttl_ms")};
  fields.require(!fill.token || fill.token->kind == core::Token::Kind::kLoad, "token",
                 "is that of a lock, not of a load");
  fields.require(fill.ttl <= kLongestTtl, "ttl_ms", "is over 100 years");
  fields.require(!request.absent() || request.value().empty(), "value", "is set, and so is absent");
  fields.bound(request.value().size(), reading.settings.limits.value_bytes, "value", "value-bytes");
  fill.refusal = std::move(fields.fault());
  if (fill.refusal) return fill;
  if (fill.ttl == Millis(0)) fill.ttl = request.absent() ? cache.absent_ttl : cache.ttl;
  const auto most_cut = static_cast<int64_t>(static_cast<double>(fill.ttl.count()) * cache.jitter);
  fill.ttl = std::max(fill.ttl - Millis(random_between(0, most_cut)), Millis(1));
  if (!request.absent()) fill.value = std::make_shared<std::string>(request.value());
  return fill;
}

Command get_or_load_command(const v1::GetOrLoadRequest& request, const Reading& reading,
                            const Sending& sending) {
  Fields fields(reading);
  const int64_t wait_ms =
      request.has_wait_ms() ? request.wait_ms() : reading.settings.cache.wait.count();
  return fields.or_fault(core::GetOrLoad{
      fields.cache_key(request.key()), fields.deadline(wait_ms, sending.age), sending.generation});
}

// `first` is the command as it was first sent, which has all that restoring the hold takes.
Command resume_command(Command first, const std::string& text, const Reading& reading,
                       const Sending& sending) {
  if (std::holds_alternative<Failed>(first)) return first;
  Fields fields(reading);
  std::optional<core::Token> token = fields.token(text, true);
  if (fields.fault()) return *fields.fault();
  core::Resume resume{.is_load = std::holds_alternative<core::GetOrLoad>(first)};
  core::Hold& hold = resume.hold;
  if (resume.is_load) {
    hold = {.party = {.watched = true},
            .members = {{std::get<core::GetOrLoad>(first).key}},
            .lease = reading.settings.lease};
  } else {
    hold = std::move(std::get<core::Acquire>(first).hold);
  }
  fields.require(resume.is_load == (token->kind == core::Token::Kind::kLoad) &&
                     std::ranges::equal(hold.members, token->members, {}, &core::Member::key,
                                        &core::Member::key),
                 "resume.token", "is not from a grant of this command");
  hold.party.id = token->id;
  hold.members = std::move(token->members);
  hold.ends_at = token->ends_at;
  hold.valid_until =
      std::min(sending.valid_until, reading.now + std::min(hold.lease, reading.settings.lease));
  return fields.or_fault(std::move(resume));
}

}  // namespace

Command read_acquire(const v1::AcquireRequest& request, const Reading& reading) {
  return acquire_command(request, reading, false);
}

Command read_hold(const v1::AcquireRequest& request, const Reading& reading) {
  return acquire_command(request, reading, true);
}

Command read_renew(const v1::RenewRequest& request, const Reading& reading) {
  Fields fields(reading);
  core::Renew renew{fields.token(request.token(), true).value_or(core::Token{}),
                    fields.lease(request.lease_ms())};
  fields.require(renew.token.kind != core::Token::Kind::kLoad, "token",
                 "is that of a load, which its stream renews");
  return fields.or_fault(std::move(renew));
}

Command read_release(const v1::ReleaseRequest& request, const Reading& reading) {
  return release_command(request, request.token(), reading, true);
}

Command read_get_or_load(const v1::GetOrLoadRequest& request, const Reading& reading) {
  return get_or_load_command(request, reading, {});
}

Command read_fill(const v1::FillRequest& request, const Reading& reading) {
  return fill_command(request, request.token(), reading, true);
}

Command read_invalidate(const v1::InvalidateRequest& request, const Reading& reading) {
  Fields fields(reading);
  return fields.or_fault(core::Invalidate{fields.cache_key(request.key())});
}

Command read_inspect(const v1::InspectRequest& request, const Reading& reading) {
  Fields fields(reading);
  return fields.or_fault(core::Inspect{fields.lock_key(request.name(), "name"), false});
}

Command read_watch(const v1::InspectRequest& request, const Reading& reading) {
  Fields fields(reading);
  return fields.or_fault(core::Inspect{fields.lock_key(request.name(), "name"), true});
}

Command read_list(const v1::ListRequest& request, const Reading& reading) {
  Fields fields(reading);
  return fields.or_fault(
      core::List{reading.settings.key_prefix + std::string(fields.name(request.prefix(), "prefix")),
                 fields.span(request.min_age_ms(), "min_age_ms")});
}

Command read_force_release(const v1::ForceReleaseRequest& request, const Reading& reading) {
  Fields fields(reading);
  fields.require(request.fence() >= 0 && request.fence() < core::kFenceLimit, "fence",
                 "is negative, or above every fence");
  return fields.or_fault(core::Evict{fields.lock_key(request.name(), "name"), request.fence(),
                                     std::string(fields.label(request.reason(), "reason"))});
}

Command read_session_command(const v1::SessionCommand& command, const Reading& reading,
                             const Sending* sending) {
  const bool resumes = sending != nullptr && command.has_resume();
  const std::string& resumed = command.resume().token();
  const auto as_resume = [&](Command first) {
    return resume_command(std::move(first), resumed, reading, *sending);
  };
  switch (command.kind_case()) {
    case v1::SessionCommand::kAcquire:
      if (!resumes) return acquire_command(command.acquire(), reading, true, sending);
      return as_resume(acquire_command(command.acquire(), reading, true, sending));
    case v1::SessionCommand::kAcquireFixed:
      return acquire_command(command.acquire_fixed(), reading, false, sending);
    case v1::SessionCommand::kRelease: {
      const v1::ReleaseRequest& release = command.release();
      core::Free free =
          release_command(release, resumes ? resumed : release.token(), reading, false);
      if (resumes) {
        free.repeated = sending->was_valid;
        free.valid_until = std::min(sending->valid_until, reading.now + reading.settings.lease);
      }
      return free;
    }
    case v1::SessionCommand::kGetOrLoad: {
      Command get = get_or_load_command(command.get_or_load(), reading,
                                        sending != nullptr ? *sending : Sending{});
      return resumes ? as_resume(std::move(get)) : get;
    }
    case v1::SessionCommand::kFill:
      return fill_command(command.fill(), resumes ? resumed : command.fill().token(), reading,
                          false);
    case v1::SessionCommand::kInvalidate:
      return read_invalidate(command.invalidate(), reading);
    case v1::SessionCommand::kAbandon:
      return core::Abandon{};
    case v1::SessionCommand::kGreeting:
      return Failed{Refusal::kMalformed, "greeting is not the stream's first command"};
    case v1::SessionCommand::kGet:
    case v1::SessionCommand::kPut:
    case v1::SessionCommand::kClear:
    case v1::SessionCommand::KIND_NOT_SET:
      break;
  }
  return Failed{Refusal::kMalformed, "kind is not set, or is not one that this broker knows"};
}

std::optional<Failed> check_batch(size_t commands, const Reading& reading) {
  Fields batch(reading);
  batch.bound(commands, reading.settings.limits.batch, "commands", "batch");
  return std::move(batch.fault());
}

}  // namespace lockbroker::api
