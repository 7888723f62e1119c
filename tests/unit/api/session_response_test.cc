#include "server/api/session_response.h"

#include <catch2/catch.hpp>

namespace lockbroker::api {
namespace {

using namespace std::chrono_literals;

constexpr Writing kWriting{.now = Time(1h), .deadline = Time::max()};

core::Granted grant_with_token_of(size_t size) {
  return {.token = std::string(size, 't'),
          .fence = (int64_t{1} << 53) - 1,
          .arrived = kWriting.now - 7ms,
          .valid_until = kWriting.now + 9s};
}

// The events as a client reads them, once they are seen to be what the generated code would send.
v1::SessionResponse sent(const std::vector<core::Event>& events) {
  SessionResponse response(5, kWriting);
  v1::SessionResponse generated;
  generated.set_client_time_ms(5);
  for (core::Event event : events) {
    core::Event copy = event;
    REQUIRE(write(copy, kWriting, *generated.add_events()));
    response.add(event);
  }
  v1::SessionResponse read;
  REQUIRE(read.ParseFromString(response.bytes()));
  CHECK(read.DebugString() == generated.DebugString());
  return read;
}

TEST_CASE("A response reads the same whichever way its events were written") {
  const int64_t id = GENERATE(0, 1, -1, std::numeric_limits<int64_t>::max());
  core::Granted several = grant_with_token_of(80);
  several.extra_fences = {{"other", 3}};
  std::vector<core::Event> events{{.id = id, .body = core::Released{true}},
                                  {.id = id, .body = core::Renewed{kWriting.now + 1s}},
                                  {.id = id, .body = core::Released{false}},
                                  {.id = id, .body = several}};
  for (size_t size = 1; size < 300; ++size) {
    events.push_back({.id = id, .body = grant_with_token_of(size)});
  }
  CHECK(sent(events).events_size() == std::ssize(events));
}

// It goes by the descriptors, so that a field added to the API cannot be forgotten.
TEST_CASE("A grant and a release that are written directly have all their fields") {
  const auto lacks = [](const google::protobuf::Message& message) {
    std::vector<const google::protobuf::FieldDescriptor*> set;
    message.GetReflection()->ListFields(message, &set);
    return message.GetDescriptor()->field_count() - std::ssize(set);
  };
  const auto read = sent({{.body = grant_with_token_of(60)}, {.body = core::Released{true}}});
  CHECK(lacks(read.events(0).granted()) == 1);  // extra_fences
  CHECK(lacks(read.events(1).released()) == 0);
}

}  // namespace
}  // namespace lockbroker::api
