#include "client/cpp/src/endpoint.h"

#include <grpcpp/client_context.h>
#include <grpcpp/create_channel.h>
#include <grpcpp/security/credentials.h>

#include <algorithm>
#include <cerrno>
#include <cstdlib>
#include <fstream>
#include <sstream>
#include <system_error>

namespace lockbroker::detail {
namespace {

constexpr const char* kDefaultAddress = "127.0.0.1:7379";
// A Session has heartbeats. Pings free the other calls from a connection that has gone silent.
constexpr int kKeepaliveMs = 20'000;

void default_from_environment(std::string& option, const char* variable) {
  const char* value = std::getenv(variable);
  if (option.empty() && value != nullptr) option = value;
}

std::string read_pem(const std::string& path) {
  if (path.empty()) return {};
  const std::ifstream file(path);
  if (!file) {
    throw Error(ErrorCode::kInvalid,
                "cannot read " + path + ": " + std::generic_category().message(errno));
  }
  std::ostringstream text;
  text << file.rdbuf();
  if (text.view().find("-----BEGIN ") == std::string_view::npos) {
    throw Error(ErrorCode::kInvalid, path + " is not a PEM file");
  }
  return std::move(text).str();
}

grpc::SslCredentialsOptions read_pems(const ClientOptions& options) {
  return {.pem_root_certs = read_pem(options.ca_file),
          .pem_private_key = read_pem(options.key_file),
          .pem_cert_chain = read_pem(options.cert_file)};
}

ErrorCode error_code(int status) {
  switch (status) {
    case grpc::ABORTED:
      return ErrorCode::kBusy;
    case grpc::NOT_FOUND:
      return ErrorCode::kLost;
    case grpc::INVALID_ARGUMENT:
      return ErrorCode::kInvalid;
    case grpc::UNAUTHENTICATED:
    case grpc::PERMISSION_DENIED:
      return ErrorCode::kDenied;
    case grpc::RESOURCE_EXHAUSTED:
      return ErrorCode::kExhausted;
    case grpc::FAILED_PRECONDITION:
    case grpc::UNIMPLEMENTED:
      return ErrorCode::kRefused;
    default:
      return ErrorCode::kUnavailable;
  }
}

}  // namespace

Endpoint::Endpoint(ClientOptions options) : options_(std::move(options)) {
  default_from_environment(options_.address, "LOCKBROKER_ADDRESS");
  default_from_environment(options_.token, "LOCKBROKER_TOKEN");
  default_from_environment(options_.ca_file, "LOCKBROKER_CA");
  default_from_environment(options_.cert_file, "LOCKBROKER_CERT");
  default_from_environment(options_.key_file, "LOCKBROKER_KEY");
  if (options_.address.empty()) options_.address = kDefaultAddress;

  const std::string& address = options_.address;
  if (!address.starts_with("unix:") &&
      (address.find(':') == std::string::npos || address.find('/') != std::string::npos)) {
    throw Error(ErrorCode::kInvalid, "the address must be host:port or unix:/path, not " + address);
  }
  // gRPC aborts the process on such metadata, and on half of a key pair.
  if (!std::ranges::all_of(options_.token, [](char c) { return c >= ' ' && c <= '~'; })) {
    throw Error(ErrorCode::kInvalid, "the token must be printable ASCII, with no line break");
  }
  if (options_.cert_file.empty() != options_.key_file.empty()) {
    throw Error(ErrorCode::kInvalid, "a client certificate and its key must be given together");
  }
  if (!options_.cert_file.empty() && options_.ca_file.empty()) {
    throw Error(ErrorCode::kInvalid, "a client certificate needs a CA, which turns TLS on");
  }
  read_pems(options_);
}

std::shared_ptr<grpc::Channel> Endpoint::open_channel() const {
  grpc::ChannelArguments arguments;
  arguments.SetInt(GRPC_ARG_USE_LOCAL_SUBCHANNEL_POOL, 1);
  arguments.SetInt(GRPC_ARG_ENABLE_RETRIES, 0);
  arguments.SetInt(GRPC_ARG_ENABLE_CHANNELZ, 0);
  // A proxy in the environment is meant for other traffic than a sidecar's.
  arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
  arguments.SetInt(GRPC_ARG_KEEPALIVE_TIME_MS, kKeepaliveMs);
  arguments.SetInt(GRPC_ARG_KEEPALIVE_TIMEOUT_MS, kKeepaliveMs);
  arguments.SetInt(GRPC_ARG_HTTP2_MAX_PINGS_WITHOUT_DATA, 0);
  arguments.SetMaxReceiveMessageSize(-1);
  const auto credentials = options_.ca_file.empty() ? grpc::InsecureChannelCredentials()
                                                    : grpc::SslCredentials(read_pems(options_));
  return grpc::CreateCustomChannel(options_.address, credentials, arguments);
}

void Endpoint::authorize(grpc::ClientContext& context) const {
  if (!options_.token.empty()) context.AddMetadata("authorization", "Bearer " + options_.token);
}

Error Endpoint::error(const grpc::Status& status) const {
  std::string message = status.error_message();
  if (status.ok()) message = "it ended the stream";
  if (error_code(status.error_code()) == ErrorCode::kUnavailable) {
    // gRPC wraps the cause of a failed connection in words that say nothing.
    constexpr std::string_view kCause = "last error: ";
    if (const size_t at = message.find(kCause); at != std::string::npos) {
      message.erase(0, message.find(": ", at + kCause.size()) + 2);
    }
    message = "the broker at " + address() + " is unavailable: " + message;
  }
  return {error_code(status.error_code()), message};
}

Error status_error(int code, const std::string& message, std::chrono::milliseconds opens_in) {
  // A whole call that ends with UNKNOWN has only been cut off.
  return {code == grpc::UNKNOWN ? ErrorCode::kLoadFailed : error_code(code), message, opens_in};
}

}  // namespace lockbroker::detail
