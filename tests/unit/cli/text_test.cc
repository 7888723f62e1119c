#include "client/cli/text.h"

#include <catch2/catch.hpp>

#include "client/cli/duration.h"

namespace lockctl {

using namespace std::chrono_literals;

TEST_CASE("Durations are read in every unit, with fractions and in sums") {
  CHECK(parse_duration("0") == 0ms);
  CHECK(parse_duration("250ms") == 250ms);
  CHECK(parse_duration("1.5s") == 1500ms);
  CHECK(parse_duration("1h30m5s") == 1h + 30min + 5s);
  CHECK(parse_duration("2d") == 48h);
  CHECK(parse_duration("0.0001s") == 1ms);
  CHECK(parse_duration("1500us") == 2ms);
  CHECK(parse_duration("PT1M30S") == 90s);
  CHECK(parse_duration("99999999999999999999d") == 24h * 36'500);
}

TEST_CASE("What is no duration is refused") {
  const std::string text =
      GENERATE("", "30", "s", "-5s", "5 s", "5sec", "1e3s", "nans", "1s2", "5x");
  CAPTURE(text);
  CHECK_FALSE(parse_duration(text));
}

TEST_CASE("Durations are shown in at most two units") {
  CHECK(format_duration(-5ms) == "0ms");
  CHECK(format_duration(999ms) == "999ms");
  CHECK(format_duration(1s) == "1s");
  CHECK(format_duration(4299ms) == "4.2s");
  CHECK(format_duration(59'999ms) == "59s");
  CHECK(format_duration(1min) == "1m");
  CHECK(format_duration(3min + 5s) == "3m05s");
  CHECK(format_duration(2h + 10min + 59s) == "2h10m");
  CHECK(format_duration(76h) == "3d04h");
}

TEST_CASE("Nothing printable can act on a terminal") {
  CHECK(printable("{a b}*库存🔒") == "{a b}*库存🔒");
  CHECK(printable("\x1b[2J\r\n\x7f") == R"(\x1b[2J\x0d\x0a\x7f)");
  CHECK(printable("\xc2\x9b") == R"(\u009b)");
  CHECK(printable("a\xe2\x80\xa8z") == R"(a\u2028z)");
  CHECK(printable(std::string(1, '\0')) == R"(\x00)");
  CHECK(printable("a\n\x1b", "\n") == "a\n\\x1b");

  SECTION("bytes that are not UTF-8") {
    CHECK(printable("\x9b") == R"(\x9b)");
    CHECK(printable("\xc0\x9b") == R"(\xc0\x9b)");
    CHECK(printable("\xed\xa0\x80") == R"(\xed\xa0\x80)");
    CHECK(printable("\xe5\xba") == R"(\xe5\xba)");
  }
}

TEST_CASE("Tables align by the columns that text takes on the screen") {
  CHECK(format_table({{"NAME", "N", "LABEL"}, {"库存库", "10", ""}, {"\t", "", "x"}}) ==
        "NAME    N   LABEL\n"
        "库存库  10\n"
        "\\x09        x\n");
}

TEST_CASE("Clipping keeps whole characters") {
  CHECK(clip("abcd", 4) == "abcd");
  CHECK(clip("abcde", 4) == "abc…");
  CHECK(clip("库存库存", 4) == "库…");
}

TEST_CASE("JSON nests, and escapes quotes and controls") {
  const auto inner = JsonObject().flag("kept", true);
  CHECK(JsonObject().text("a\"", "\\\n\xc2\x9bé").number("n", -1).list("l", {inner, {}}).str() ==
        R"({"a\"":"\\\u000a\u009bé","n":-1,"l":[{"kept":true},{}]})");
}

}  // namespace lockctl
