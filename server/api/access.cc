#include "server/api/access.h"

#include <absl/strings/match.h>
#include <fmt/format.h>
#include <openssl/crypto.h>
#include <openssl/err.h>
#include <openssl/sha.h>
#include <openssl/ssl.h>

#include <array>
#include <stdexcept>

namespace lockbroker::api {
namespace {

constexpr unsigned kReloadSeconds = 1;

// Compares digests, so that not even the length shows in the time taken.
bool is_secret(std::string_view given, std::string_view secret) {
  const auto digest = [](std::string_view text) {
    std::array<unsigned char, SHA256_DIGEST_LENGTH> out{};
    SHA256(reinterpret_cast<const unsigned char*>(text.data()), text.size(), out.data());
    return out;
  };
  return !secret.empty() &&
         CRYPTO_memcmp(digest(given).data(), digest(secret).data(), SHA256_DIGEST_LENGTH) == 0;
}

std::string_view bearer_token(const grpc::ServerContext& context) {
  constexpr absl::string_view kScheme = "Bearer ";
  const auto found = context.client_metadata().find("authorization");
  if (found == context.client_metadata().end()) return {};
  const absl::string_view header(found->second.data(), found->second.size());
  if (!absl::StartsWithIgnoreCase(header, kScheme)) return {};
  return {header.data() + kScheme.size(), header.size() - kScheme.size()};
}

// gRPC would start with unusable files, and leave every handshake hanging.
void check_files(const config::Tls& tls) {
  const std::unique_ptr<SSL_CTX, decltype(&SSL_CTX_free)> context(SSL_CTX_new(TLS_server_method()),
                                                                  SSL_CTX_free);
  SSL_CTX_set_default_passwd_cb(context.get(), [](char*, int, int, void*) { return 0; });
  const auto require = [](int outcome, std::string_view key, const std::string& path) {
    if (outcome == 1) return;
    std::array<char, 256> cause{};
    ERR_error_string_n(ERR_get_error(), cause.data(), cause.size());
    throw std::runtime_error(
        fmt::format("cannot use lockbroker.tls.{} {}: {}", key, path, cause.data()));
  };
  require(SSL_CTX_use_certificate_chain_file(context.get(), tls.cert.c_str()), "cert", tls.cert);
  require(SSL_CTX_use_PrivateKey_file(context.get(), tls.key.c_str(), SSL_FILETYPE_PEM), "key",
          tls.key);
  require(SSL_CTX_check_private_key(context.get()), "key", tls.key);
  if (tls.client_ca.empty()) return;
  require(SSL_CTX_load_verify_file(context.get(), tls.client_ca.c_str()), "client-ca",
          tls.client_ca);
}

}  // namespace

grpc::Status check_access(const grpc::ServerContext& context, Access access, bool local,
                          const config::Auth& auth) {
  const bool needs_admin = access == Access::kAdmin && !local;
  if (access == Access::kAnyone || (!needs_admin && auth.token.empty())) return {};
  const std::string_view given = bearer_token(context);
  if (is_secret(given, auth.admin_token)) return {};
  if (!auth.token.empty() && !is_secret(given, auth.token)) {
    return {grpc::UNAUTHENTICATED, "send the broker's token as `authorization: Bearer TOKEN`"};
  }
  if (!needs_admin) return {};
  return {grpc::PERMISSION_DENIED,
          "beyond loopback, Admin needs the admin token (lockbroker.auth.admin-token)"};
}

std::shared_ptr<grpc::ServerCredentials> credentials_of(const config::Tls& tls) {
  if (tls.cert.empty()) return grpc::InsecureServerCredentials();
  check_files(tls);
  grpc::experimental::TlsServerCredentialsOptions options(
      std::make_shared<grpc::experimental::FileWatcherCertificateProvider>(
          tls.key, tls.cert, tls.client_ca, kReloadSeconds));
  options.watch_identity_key_cert_pairs();
  if (!tls.client_ca.empty()) {
    options.watch_root_certs();
    options.set_cert_request_type(GRPC_SSL_REQUEST_AND_REQUIRE_CLIENT_CERTIFICATE_AND_VERIFY);
  }
  return grpc::experimental::TlsServerCredentials(options);
}

}  // namespace lockbroker::api
