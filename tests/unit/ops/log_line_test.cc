#include "server/ops/log_line.h"

#include <catch2/catch.hpp>

namespace lockbroker::ops {
namespace {

using namespace std::literals;

LogEntry entry(std::string_view message) {
  return {std::chrono::system_clock::time_point(86'400'007ms), "info", message};
}

std::string shown(std::string_view message) {
  const std::string line = text_line(entry(message));
  const size_t start = "1970-01-02T00:00:00.007Z info "sv.size();
  return line.substr(start, line.size() - start - 1);
}

TEST_CASE("A line has the time in UTC, the level and the message") {
  CHECK(text_line(entry("hi")) == "1970-01-02T00:00:00.007Z info hi\n");
  CHECK(json_line(entry("hi")) ==
        R"({"time":"1970-01-02T00:00:00.007Z","level":"info","message":"hi"})"
        "\n");
}

TEST_CASE("Text in any script is kept") {
  CHECK(shown("库存 «é» 🔒 \"{}\" %s") == "库存 «é» 🔒 \"{}\" %s");
}

TEST_CASE("Nothing in a message ends the line or drives a terminal") {
  CHECK(shown("a\nb\r\0c"sv) == R"(a\nb\u000d\u0000c)");
  CHECK(shown("\x1b[2J\x7f") == R"(\u001b[2J\u007f)");
  CHECK(shown("\u009b\u0085\u2028") == R"(\u009b\u0085\u2028)");
  CHECK(shown("\u202eback\u202c") == R"(\u202eback\u202c)");
}

TEST_CASE("A typed backslash is told apart from an escape") { CHECK(shown(R"(\n)") == R"(\\n)"); }

TEST_CASE("Bytes that are not UTF-8 are shown in hexadecimal") {
  CHECK(shown("\x9b") == R"(\x9b)");
  CHECK(shown("\xff!") == R"(\xff!)");
  CHECK(shown("\xe5\xba") == R"(\xe5\xba)");                  // cut short
  CHECK(shown("\xe5\n!") == R"(\xe5\n!)");                    // interrupted
  CHECK(shown("\xc0\x8a") == R"(\xc0\x8a)");                  // an overlong newline
  CHECK(shown("\xed\xa0\x80") == R"(\xed\xa0\x80)");          // a surrogate
  CHECK(shown("\xf4\x90\x80\x80") == R"(\xf4\x90\x80\x80)");  // beyond Unicode
}

TEST_CASE("A message cannot add a field to its JSON object") {
  CHECK_THAT(json_line(entry("\",\"level\":\"\xff\\")),
             Catch::Contains(R"("message":"\",\"level\":\"\\xff\\"})"));
}

}  // namespace
}  // namespace lockbroker::ops
