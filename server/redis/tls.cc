#include "server/redis/tls.h"

#include <asio/ssl/context.hpp>
#include <stdexcept>
#include <string>
#include <system_error>

namespace lockbroker::redis {

std::shared_ptr<asio::ssl::context> make_tls_context(const config::RedisTls& tls) {
  using Context = asio::ssl::context;
  if (!tls.enabled) return nullptr;

  auto context = std::make_shared<Context>(Context::tls_client);
  SSL_CTX_set_min_proto_version(context->native_handle(), TLS1_2_VERSION);
  context->set_verify_mode(asio::ssl::verify_peer);
  std::string part = "the trusted certificates";
  try {
    if (tls.ca.empty()) {
      context->set_default_verify_paths();
    } else {
      context->add_certificate_authority(asio::buffer(tls.ca));
    }
    if (!tls.cert.empty() || !tls.key.empty()) {
      part = "the client certificate";
      context->use_certificate_chain(asio::buffer(tls.cert));
      part = "the private key";
      // Set even if empty, or OpenSSL would ask on the terminal.
      context->set_password_callback(
          [password = tls.key_password](size_t, Context::password_purpose) { return password; });
      context->use_private_key(asio::buffer(tls.key), Context::pem);
    }
  } catch (const std::system_error& error) {
    throw std::runtime_error("TLS to Redis: cannot use " + part + ": " + error.code().message());
  }
  return context;
}

}  // namespace lockbroker::redis
