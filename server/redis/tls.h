#pragma once

#include <memory>
#include <string>
#include <vector>

#include "server/config/settings.h"

namespace asio::ssl {
class context;
class verify_context;
}  // namespace asio::ssl

namespace lockbroker::redis {

// Null if TLS is off. Throws std::runtime_error, naming the part, if the material is unusable.
[[nodiscard]] std::shared_ptr<asio::ssl::context> make_tls_context(const config::RedisTls& tls);

[[nodiscard]] bool is_ip_address(const std::string& host);

// The step of verifying a chain that requires the server's own certificate to carry one of `hosts`,
// which are names or IP addresses. A mismatch is reported as one with the first.
[[nodiscard]] bool verify_host(asio::ssl::verify_context& step,
                               const std::vector<std::string>& hosts);

}  // namespace lockbroker::redis
