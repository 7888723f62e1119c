#include "server/redis/tls.h"

#include <openssl/x509v3.h>

#include <algorithm>
#include <asio/ip/address.hpp>
#include <asio/ssl/context.hpp>
#include <asio/ssl/verify_context.hpp>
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

bool is_ip_address(const std::string& host) {
  asio::error_code not_numeric;
  asio::ip::make_address(host, not_numeric);
  return !not_numeric;
}

bool verify_host(asio::ssl::verify_context& step, const std::vector<std::string>& hosts) {
  X509_STORE_CTX* const store = step.native_handle();
  if (X509_STORE_CTX_get_error_depth(store) > 0) return true;  // an issuer's certificate
  X509* const certificate = X509_STORE_CTX_get_current_cert(store);
  const auto carried = [certificate](const std::string& host) {
    return is_ip_address(host)
               ? X509_check_ip_asc(certificate, host.c_str(), 0) == 1
               : X509_check_host(certificate, host.data(), host.size(), 0, nullptr) == 1;
  };
  if (std::ranges::any_of(hosts, carried)) return true;
  X509_STORE_CTX_set_error(store, is_ip_address(hosts.front()) ? X509_V_ERR_IP_ADDRESS_MISMATCH
                                                               : X509_V_ERR_HOSTNAME_MISMATCH);
  return false;
}

}  // namespace lockbroker::redis
