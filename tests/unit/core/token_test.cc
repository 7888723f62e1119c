#include "server/core/token.h"

#include <catch2/catch.hpp>

#include "server/store/ids.h"

namespace lockbroker::core {

TEST_CASE("A token gives back what it was made of, and no part of it does") {
  const store::Id id = store::random_id();
  const Members members{{"a{b} *", 7}, {std::string("z\0z", 3), kFenceLimit - 1}};
  const std::string text = encode_token(Token::Kind::kRepeatableHold, id, 1234, members);

  const Token token = decode_token(text).value();
  CHECK(token.kind == Token::Kind::kRepeatableHold);
  CHECK(token.id == id);
  CHECK(token.ends_at == 1234);
  REQUIRE(token.members.size() == 2);
  CHECK(token.members[1].key == members[1].key);
  CHECK(token.members[1].fence == members[1].fence);
  for (size_t size = 0; size < text.size(); ++size) CHECK_FALSE(decode_token(text.substr(0, size)));
  CHECK_FALSE(decode_token(text + "AAAA"));
}

TEST_CASE("A token cannot name one of the broker's own keys") {
  const Members members{{"lockbroker:master", 1}};
  CHECK_FALSE(decode_token(encode_token(Token::Kind::kHold, {}, 0, members)));
}

}  // namespace lockbroker::core
