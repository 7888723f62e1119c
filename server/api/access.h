#pragma once

#include <grpcpp/security/server_credentials.h>
#include <grpcpp/server_context.h>

#include <memory>

#include "server/config/settings.h"

namespace lockbroker::api {

enum class Access : uint8_t { kAnyone, kClient, kAdmin };

// OK if the call's bearer token admits it. On a `local` listener, clients are admins too.
[[nodiscard]] grpc::Status check_access(const grpc::ServerContext& context, Access access,
                                        bool local, const config::Auth& auth);

// For TCP listeners. They follow changes to the files. Throws if those are unusable now.
[[nodiscard]] std::shared_ptr<grpc::ServerCredentials> credentials_of(const config::Tls& tls);

}  // namespace lockbroker::api
