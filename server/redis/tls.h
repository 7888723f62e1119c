#pragma once

#include <memory>

#include "server/config/settings.h"

namespace asio::ssl {
class context;
}

namespace lockbroker::redis {

// Null if TLS is off. Throws std::runtime_error, naming the part, if the material is unusable.
[[nodiscard]] std::shared_ptr<asio::ssl::context> make_tls_context(const config::RedisTls& tls);

}  // namespace lockbroker::redis
