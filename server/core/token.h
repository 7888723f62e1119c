#pragma once

#include <absl/container/inlined_vector.h>

#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "server/store/op.h"

namespace lockbroker::core {

inline constexpr store::Fence kFenceLimit = store::Fence{1} << 53;

// One of the locks of a hold.
struct Member {
  Key key;
  store::Fence fence = 0;
};
using Members = absl::InlinedVector<Member, 1>;

// All that any broker needs to find a hold or a loader's turn. The id is what makes it secret.
struct Token {
  enum class Kind : uint8_t { kHold = 1, kRepeatableHold, kLoad, kLoan };

  Kind kind = Kind::kHold;
  store::Id id{};
  int64_t ends_at = 0;  // max_hold_ms, by Redis's clock; 0 for none
  Members members;      // a turn has one: the cache key
  store::Id lender{};   // of a loan
};

// Safe in URLs and shells, and never begins with a dash.
[[nodiscard]] std::string encode_token(Token::Kind kind, const store::Id& id, int64_t ends_at,
                                       std::span<const Member> members,
                                       const store::Id& lender = {});

// Nothing unless it is whole, and names only keys that a client may name.
[[nodiscard]] std::optional<Token> decode_token(std::string_view text);

}  // namespace lockbroker::core
