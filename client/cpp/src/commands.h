#pragma once

#include "client/cpp/src/call.h"

namespace lockbroker::v1 {
class AcquireRequest;
class SessionCommand;
}  // namespace lockbroker::v1

namespace lockbroker::detail {

// A duration as the API's milliseconds, cut to their range.
int32_t to_wire(Millis duration);

// Everything but the wait.
void write_acquire(const std::string& name, const LockOptions& options,
                   v1::AcquireRequest& request);

// The command that the call's phase asks for. A fill's value is moved into it.
void write_command(Call& call, Time now, v1::SessionCommand& command);

}  // namespace lockbroker::detail
