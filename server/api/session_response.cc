#include "server/api/session_response.h"

#include <google/protobuf/wire_format_lite.h>

#include <array>

namespace lockbroker::api {
namespace {

using Wire = google::protobuf::internal::WireFormatLite;

// So that an event is under 256 bytes, and each length takes two bytes at most.
constexpr size_t kLongestToken = 192;

// Writes a field whose content `fill` writes. The length is padded to two bytes, as varints may be.
template <class Fill>
uint8_t* nest(int field, uint8_t* out, const Fill& fill) {
  uint8_t* const length = Wire::WriteTagToArray(field, Wire::WIRETYPE_LENGTH_DELIMITED, out);
  uint8_t* const end = fill(length + 2);
  const size_t size = end - length - 2;
  length[0] = static_cast<uint8_t>(size | 0x80U);
  length[1] = static_cast<uint8_t>(size >> 7U);
  return end;
}

}  // namespace

SessionResponse::SessionResponse(int64_t client_time_ms, const Writing& writing)
    : writing_(writing) {
  scratch_.set_client_time_ms(client_time_ms);
  scratch_.SerializeToString(&bytes_);
  scratch_.Clear();
}

void SessionResponse::add(core::Event& event) {
  if (add_directly(event)) return;
  write(event, writing_,
        scratch_.events().empty() ? *scratch_.add_events() : *scratch_.mutable_events(0));
  scratch_.AppendToString(&bytes_);
}

bool SessionResponse::add_directly(const core::Event& event) {
  const auto* released = std::get_if<core::Released>(&event.body);
  const auto* grant = std::get_if<core::Granted>(&event.body);
  if (grant != nullptr ? grant->token.size() > kLongestToken || !grant->extra_fences.empty()
                       : released == nullptr) {
    return false;
  }
  const auto write_body = [&](uint8_t* out) {
    if (grant == nullptr) {
      return Wire::WriteBoolToArray(v1::Released::kWasHeldFieldNumber, released->was_held, out);
    }
    out = Wire::WriteStringToArray(v1::Grant::kTokenFieldNumber, grant->token, out);
    out = Wire::WriteInt64ToArray(v1::Grant::kFenceFieldNumber, grant->fence, out);
    out = Wire::WriteInt32ToArray(v1::Grant::kValidMsFieldNumber,
                                  writing_.valid_ms(grant->valid_until), out);
    return Wire::WriteInt64ToArray(v1::Grant::kWaitedMsFieldNumber,
                                   writing_.ms_since(grant->arrived), out);
  };
  std::array<uint8_t, 256> buffer;  // NOLINT(cppcoreguidelines-pro-type-member-init): written next
  const uint8_t* end =
      nest(v1::SessionResponse::kEventsFieldNumber, buffer.data(), [&](uint8_t* out) {
        out = Wire::WriteInt64ToArray(v1::SessionEvent::kIdFieldNumber, event.id, out);
        return nest(grant != nullptr ? v1::SessionEvent::kGranted : v1::SessionEvent::kReleased,
                    out, write_body);
      });
  bytes_.append(reinterpret_cast<const char*>(buffer.data()), end - buffer.data());
  return true;
}

}  // namespace lockbroker::api
