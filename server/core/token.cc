#include "server/core/token.h"

#include <absl/strings/escaping.h>

#include "server/base/bytes.h"
#include "server/store/layout.h"

namespace lockbroker::core {

std::string encode_token(Token::Kind kind, const store::Id& id, int64_t ends_at,
                         std::span<const Member> members, const store::Id& lender) {
  thread_local std::string bytes;
  bytes.clear();
  put_all(bytes, BigEndian<1>(kind), id, BigEndian<6>(ends_at), BigEndian<3>(members.size()));
  for (const Member& member : members) {
    put_all(bytes, BigEndian<7>(member.fence), BigEndian<3>(member.key.text().size()),
            member.key.text());
  }
  if (kind == Token::Kind::kLoan) put_all(bytes, lender);
  return absl::WebSafeBase64Escape(bytes);
}

std::optional<Token> decode_token(std::string_view text) {
  std::string bytes;
  if (!absl::WebSafeBase64Unescape({text.data(), text.size()}, &bytes)) return std::nullopt;
  ByteReader reader(bytes);
  Token token{.kind = static_cast<Token::Kind>(reader.number<1>())};
  reader.fill(token.id);
  token.ends_at = reader.number<6>();
  const int64_t count = reader.number<3>();
  if (token.kind < Token::Kind::kHold || token.kind > Token::Kind::kLoan || count == 0 ||
      (token.kind >= Token::Kind::kLoad && count > 1)) {
    return std::nullopt;
  }
  for (int64_t i = 0; i < count; ++i) {
    const store::Fence fence = reader.number<7>();
    const std::string_view key = reader.text(reader.number<3>());
    if (fence == 0 || fence >= kFenceLimit || key.empty() ||
        key.starts_with(store::kReservedPrefix)) {
      return std::nullopt;
    }
    token.members.push_back({key, fence});
  }
  if (token.kind == Token::Kind::kLoan) reader.fill(token.lender);
  if (reader.overran() || reader.left() > 0) return std::nullopt;
  return token;
}

}  // namespace lockbroker::core
