// The input is tried as a token, and as the bytes that a token encodes.

#include "server/core/token.h"

#include <absl/strings/escaping.h>

#include "server/store/layout.h"
#include "tests/fuzz/check.h"

namespace lockbroker::core {
namespace {

std::string encode(const Token& token) {
  return encode_token(token.kind, token.id, token.ends_at, token.members, token.lender);
}

std::optional<Token> decode_checked(const std::string& text) {
  std::optional<Token> token = decode_token(text);
  if (!token) return token;
  check(!token->members.empty(), "a token names a key");
  for (const Member& member : token->members) {
    const std::string_view key = member.key.text();
    check(!key.empty() && !key.starts_with(store::kReservedPrefix),
          "a token names only keys that a client may name");
    check(member.fence > 0 && member.fence < int64_t{1} << 53, "a fence is exact in a double");
  }
  return token;
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  const std::string input(data, data + size);
  decode_checked(input);
  const std::string text = absl::WebSafeBase64Escape(input);
  if (const auto token = decode_checked(text)) check(encode(*token) == text, "nothing is lost");
  return 0;
}

}  // namespace lockbroker::core
