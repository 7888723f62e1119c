#include "server/api/session.h"

#include <google/protobuf/unknown_field_set.h>

#include <algorithm>
#include <limits>
#include <vector>

#include "server/api/arena.h"
#include "server/api/events.h"

namespace lockbroker::api {
namespace {

// One more event of the largest size still leaves a response under the 4 MiB that clients take.
constexpr size_t kFullResponse = size_t{512} << 10;

// How long after `earlier` a client's clock read `later`, within what a wait or a lease can be.
Millis between(int64_t earlier, int64_t later) {
  if (later <= earlier) return Millis(0);
  return Millis(std::min<uint64_t>(static_cast<uint64_t>(later) - static_cast<uint64_t>(earlier),
                                   std::numeric_limits<int32_t>::max()));
}

// Protobuf refuses a whole message for one text that is not UTF-8, so take the commands singly.
bool parse_leniently(std::string_view bytes, v1::SessionRequest& request,
                     std::vector<int64_t>& bad) {
  google::protobuf::UnknownFieldSet fields;
  if (!fields.ParseFromArray(bytes.data(), static_cast<int>(bytes.size()))) return false;
  request.Clear();
  for (int i = 0; i < fields.field_count(); ++i) {
    const google::protobuf::UnknownField& field = fields.field(i);
    if (field.number() == v1::SessionRequest::kClientTimeMsFieldNumber &&
        field.type() == field.TYPE_VARINT) {
      request.set_client_time_ms(static_cast<int64_t>(field.varint()));
    } else if (field.number() == v1::SessionRequest::kCommandsFieldNumber &&
               field.type() == field.TYPE_LENGTH_DELIMITED &&
               !request.add_commands()->ParseFromString(field.length_delimited())) {
      bad.push_back(request.commands().rbegin()->id());
      request.mutable_commands()->RemoveLast();
    }
  }
  return true;
}

// Of a command that takes a lock or resumes one; else null.
core::Hold* hold_of(core::Command& command) {
  if (auto* acquire = std::get_if<core::Acquire>(&command)) return &acquire->hold;
  auto* resume = std::get_if<core::Resume>(&command);
  return resume != nullptr && !resume->is_load ? &resume->hold : nullptr;
}

}  // namespace

Millis heartbeat_of(const config::Settings& settings) {
  return std::min(settings.lease / 10, Millis(1000));
}

Millis longest_silence(const config::Settings& settings) { return settings.lease * 3 / 2; }

// Well above the value limit, so that too large a value fails alone, with a clear message.
size_t most_request_bytes(const config::Settings& settings) {
  return std::clamp<size_t>(2 * settings.limits.value_bytes, size_t{16} << 20, size_t{1} << 30);
}

std::optional<std::string_view> Session::receive(std::string_view bytes, Time now) {
  Scratch<v1::SessionRequest> request;
  std::vector<int64_t> bad;
  if (!request->ParseFromArray(bytes.data(), static_cast<int>(bytes.size())) &&
      !parse_leniently(bytes, *request, bad)) {
    return "a message is not a SessionRequest";
  }
  const auto& commands = request->commands();
  const bool greets = !has_begun_ && !commands.empty() && commands[0].has_greeting();
  has_begun_ = has_begun_ || !commands.empty();
  if (greets) {
    if (commands[0].greeting().session_key().size() != HoldIds::kKeyBytes) {
      return "greeting.session_key is not 16 bytes long";
    }
    welcome(commands[0].greeting());
  }
  const int64_t client_time_ms = request->client_time_ms();
  clock_.note(client_time_ms, now);
  stream_.takes_repeats = stream_.takes_repeats || request->takes_repeats();
  if (has_heartbeat()) {
    broker_.hear(stream_, now + (stream_.resumable ? settings_.lease : longest_silence(settings_)),
                 now);
  }
  if (stream_.resumable && commands.empty() && !stream_.has_events()) {
    stream_.push({.body = core::Heartbeat{}});
  }

  for (const int64_t id : bad) {
    broker_.run({&stream_, id},
                core::Failed{Refusal::kMalformed, "a name, key or label is not valid UTF-8"}, now);
  }
  const Reading reading{settings_, now};
  const std::optional<core::Failed> too_many = check_batch(commands.size(), reading);
  for (int index = greets ? 1 : 0; index < commands.size(); ++index) {
    const v1::SessionCommand& command = commands[index];
    const core::Caller caller{&stream_, command.id()};
    // A release is never refused, or the client would think that it had let go.
    if (too_many && !command.has_release() && !command.has_abandon()) {
      broker_.run(caller, *too_many, now);
    } else if (stream_.resumable && command.id() == 0 && command.has_release()) {
      core::Broker::close(stream_, core::Ending::kLetGo, now);
    } else if (stream_.resumable) {
      const Sending sending = sending_of(command, client_time_ms);
      run(command, reading, &sending);
    } else {
      run(command, reading, nullptr);
    }
  }
  if (greets) welcomed_ = now;
  return std::nullopt;
}

void Session::run(const v1::SessionCommand& command, const Reading& reading,
                  const Sending* sending) {
  core::Command read = read_session_command(command, reading, sending);
  if (core::Hold* hold = hold_of(read)) {
    hold->owner = owners_.of(
        (command.has_acquire_fixed() ? command.acquire_fixed() : command.acquire()).task());
  }
  broker_.run({&stream_, command.id()}, std::move(read), reading.now);
}

void Session::welcome(const v1::Greeting& greeting) {
  owners_ = Owners(greeting.owner());
  hold_ids_.emplace(greeting.session_key());
  stream_.resumable = true;
  stream_.push(
      {.last = true,
       .body = core::Welcome{settings_.lease, heartbeat_of(settings_), settings_.limits.batch,
                             most_request_bytes(settings_), sees_death}});
}

Sending Session::sending_of(const v1::SessionCommand& command, int64_t client_time_ms) const {
  const int64_t asked_at_ms = command.asked_at_ms() != 0 ? command.asked_at_ms() : client_time_ms;
  Sending sending{.generation = static_cast<uint16_t>(command.generation()),
                  .age = between(asked_at_ms, client_time_ms)};
  if (command.has_resume()) {
    const int64_t deadline_ms = command.resume().deadline_ms();
    sending.was_valid = asked_at_ms < deadline_ms;
    // The request may have been held up for any time, so its arrival is no safe start.
    if (welcomed_) sending.valid_until = *welcomed_ + between(client_time_ms, deadline_ms);
  } else if (command.has_acquire() || command.has_acquire_fixed()) {
    sending.hold_id = hold_ids_->of(command.id());
  }
  return sending;
}

void Session::respond(v1::SessionResponse& response, Time deadline, Time now) {
  response.set_client_time_ms(clock_.at_least(now));
  for (size_t size = 0; size < kFullResponse && stream_.has_events();) {
    core::Event event = stream_.pop();
    size += core::Stream::size_of(event);
    if (std::holds_alternative<core::Heartbeat>(event.body)) continue;
    write(event, {now, deadline}, *response.add_events());
  }
}

}  // namespace lockbroker::api
