#include "server/api/commands.h"

#include <fmt/format.h>

#include <algorithm>

#include "server/api/cache_commands.h"
#include "server/api/fields.h"
#include "server/api/owners.h"
#include "server/store/ids.h"

namespace lockbroker::api {
namespace {

using core::Command;
using core::Failed;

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

// Only a Session's holds are lent.
Command session_hold(const v1::AcquireRequest& request, const Reading& reading,
                     const Sending* sending) {
  Command command = acquire_command(request, reading, true, sending);
  if (auto* acquire = std::get_if<core::Acquire>(&command)) acquire->sticky = request.sticky();
  return command;
}

// A call of its own has no greeting, so it can name only its task.
Command lone_acquire(const v1::AcquireRequest& request, const Reading& reading, bool watched) {
  Command command = acquire_command(request, reading, watched);
  if (auto* acquire = std::get_if<core::Acquire>(&command)) {
    if (!request.task().empty()) acquire->hold.owner = Owners().of(request.task());
  }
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
  hold.party.lender = token->lender;
  hold.members = std::move(token->members);
  hold.ends_at = token->ends_at;
  hold.valid_until =
      std::min(sending.valid_until, reading.now + std::min(hold.lease, reading.settings.lease));
  return fields.or_fault(std::move(resume));
}

}  // namespace

Command read_acquire(const v1::AcquireRequest& request, const Reading& reading) {
  return lone_acquire(request, reading, false);
}

Command read_hold(const v1::AcquireRequest& request, const Reading& reading) {
  return lone_acquire(request, reading, true);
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

Command read_inspect(const v1::InspectRequest& request, const Reading& reading) {
  Fields fields(reading);
  return fields.or_fault(
      core::Inspect{fields.lock_key(request.name(), "name"), false, request.holders_only()});
}

Command read_watch(const v1::InspectRequest& request, const Reading& reading) {
  Fields fields(reading);
  return fields.or_fault(
      core::Inspect{fields.lock_key(request.name(), "name"), true, request.holders_only()});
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
      if (!resumes) return session_hold(command.acquire(), reading, sending);
      return as_resume(session_hold(command.acquire(), reading, sending));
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
      return read_get(command.get(), reading);
    case v1::SessionCommand::kPut:
      return read_put(command.put(), reading);
    case v1::SessionCommand::kClear:
      return read_clear(command.clear(), reading);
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
