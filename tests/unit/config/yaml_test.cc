#include "tests/unit/config/fixture.h"

namespace lockbroker::config {
namespace {

using namespace std::chrono_literals;

std::string repeat(const std::string& text, int times) {
  std::string result;
  while (times-- > 0) result += text;
  return result;
}

TEST_CASE_METHOD(Folder, "Dotted, nested and relaxed names are the same key") {
  const std::string yaml = GENERATE(
      "spring.redis.lettuce.pool.max-active: 5", "spring.data.redis.lettuce.pool.maxActive: '5'",
      "spring:\n  data.redis:\n    lettuce:\n      pool.max_active: 5",
      "SPRING: {Data: {redis: {jedis: {pool: {MAX-ACTIVE: 0x5}}}}}");
  CHECK(redis(yaml).pool.max_active == 5);
}

TEST_CASE_METHOD(Folder, "A byte-order mark and CRLF change nothing") {
  const Redis read = redis("\xEF\xBB\xBFspring:\r\n  redis:\r\n    host: a\r\n    password: b\r\n");
  CHECK(read.server.address.host == "a");
  CHECK(read.server.login.password == "b");
  CHECK(host("# a lone CR ends a line too\rspring.redis.host: a\r") == "a");
}

TEST_CASE_METHOD(Folder, "A password is kept as typed") {
  const std::string typed = GENERATE("0123", "no", "1e3", "1_000", "a#b", "pa$$", "a${b", "é");
  CHECK(redis("spring.redis.password: " + typed).server.login.password == typed);
}

TEST_CASE_METHOD(Folder, "Anchors are followed, and a map's own keys beat merged ones") {
  const Redis read = redis(R"(
first: &first {host: a, port: 1}
second: &second {host: b, database: 3, client-name: &name orders}
spring.redis:
  port: 2
  <<: [*first, *second]
  username: *name
)");
  CHECK(read.server.address == Address{"a", 2});
  CHECK(read.server.database == 3);
  CHECK(read.server.login.username == "orders");
}

TEST_CASE_METHOD(Folder, "The rest of a service's file is ignored") {
  const Loaded loaded = load(R"(
spring:
  datasource.url: jdbc:${UNSET}
  cache.redis.time-to-live: 1.5s
  session.redis.namespace: x
  data.rest.base-path: /api
  redis2.host: other
  cloud.gateway.cors:
    [/**]: {origins: "*"}
    [/a]: {origins: !custom b}
  redis: {host: a}
logging.level: {a_b: INFO, ab: WARN}
redis.host: c
loop: ${loop}
---
)");
  CHECK(loaded.settings.redis->server.address.host == "a");
  CHECK(loaded.notes.empty());
}

TEST_CASE_METHOD(Folder, "Every duration form of Spring is read") {
  const auto [text, millis] = GENERATE(table<std::string, Millis>({{"250", 250ms},
                                                                   {"+250ms", 250ms},
                                                                   {"2S", 2s},
                                                                   {"3m", 3min},
                                                                   {"4h", 4h},
                                                                   {"1d", 24h},
                                                                   {"5000us", 5ms},
                                                                   {"7000000ns", 7ms},
                                                                   {"1ns", 1ms},
                                                                   {"PT1.5S", 1500ms},
                                                                   {"1.5s", 1500ms},
                                                                   {"1.1s", 1100ms},
                                                                   {"1h30m", 90min},
                                                                   {"PT1.001S", 1001ms},
                                                                   {"pt0,25s", 250ms},
                                                                   {"-PT-2M", 2min},
                                                                   {"P1DT1H1M1S", 25h + 61s}}));
  CHECK(redis("spring.redis.timeout: " + text).timeout == millis);
}

TEST_CASE_METHOD(Folder, "What Spring does not take as a duration is refused") {
  const std::string text = GENERATE("1.5", "1m30", "1,5s", "1..5s", "5 s", "s", "P", "PT", "PT1.5M",
                                    "PT1S1M", "1w", "99999999999d");
  refuses("\nspring.redis.timeout: " + text, {"application.yml:2", "timeout", "duration"});
}

TEST_CASE_METHOD(Folder, "Placeholders come from keys, variables and defaults") {
  const auto with = [&](const std::string& value) {
    return host("app: {zone-name: eu, which: zone-name}\nport: 1\nspring.redis.host: " + value,
                {{"NAME", "cache"}, {"MY_REDIS_HOST", "mine"}, {"EMPTY", ""}, {"NEXT", "${NAME}"}});
  };
  CHECK(with("${NAME}.${app.zone-name}") == "cache.eu");
  CHECK(with("${my.redis-host}") == "mine");
  CHECK(with("${UNSET:${ALSO_UNSET:::1}}") == "::1");
  CHECK(with("${app.${app.which}}") == "eu");
  CHECK(with("a${EMPTY:b}") == "a");
  CHECK(with("${NEXT}") == "cache");
  CHECK(with("${NAME:${UNSET}}") == "cache");
  CHECK(with("${PORT:unset}") == "unset");
  CHECK(redis("spring.redis.password: a\\${b}").server.login.password == "a${b}");
}

TEST_CASE_METHOD(Folder, "An unresolved placeholder is an error only in a key that is used") {
  refuses("\nspring.redis.password: ${SECRET}", {"application.yml:2", "${SECRET}", "default"});
  refuses("spring.redis.password: a${hunter2}", {"unresolved"});
  CHECK(redis("spring.redis: {host: '${UNSET}', cluster.nodes: 'a:1'}").cluster_nodes.size() == 1);
}

TEST_CASE_METHOD(Folder, "Broken YAML is refused with its line and a cure") {
  refuses("spring:\n  a: 1\nspring:\n  b: 2", {":3", "duplicate key `spring`"});
  refuses("spring.redis.host: a\nspring:\n  redis.host: b", {":3", "also set", ":1"});
  refuses("a: 1\nb: @version@", {":2", "Maven"});
  refuses("spring.profiles.active: '@profile@'", {":1", "Maven"});
  refuses("spring:\n\tredis: 1", {":2", "tabs"});
  refuses("spring.redis.host=a", {":1", "expected YAML keys"});
  refuses("spring:\n  redis:\n    password:hunter2", {":2", "space after each colon"});
  refuses("spring.redis.password: {hunter2}", {":1", "quote it"});
  refuses("spring.redis.password: !hunter2", {":1", "quotes"});
  refuses("spring.redis.host: [a, b]", {"expected one value"});
  refuses("spring.redis.host: {{ .Values.host }}", {"template"});
  refuses("spring.redis.cluster.nodes:\n- a: 1", {":2", "space"});
  refuses("spring.redis:\n  host: a\n  password:hunter2\n", {":3", "space after each colon"});
  refuses("spring.redis: {host: a, password:hunter2}", {":1", "space after the colon"});
  refuses("spring.redis:\n  password: 'hunter2\n  database: 2\n", {":2", "never closed"});
  refuses("spring.redis:\n  host:\u00A0a\n  port: 1", {"no-break space"});
  refuses("```yaml\na: 1\n```", {":1", "Markdown"});
  refuses("spring:\n  profiles:\n    active:prod", {":2", "profile expression"});
  refuses("a: {<<: 1}", {"takes a map"});
  refuses("spring.redis.database: 010", {"octal"});
  refuses(R"(spring.redis.host: "a\e[2J")", {"a\\x1b[2J"});
}

TEST_CASE_METHOD(Folder, "Input that would take unbounded time or memory is refused") {
  std::string aliases = "a0: &a0 [x]\n";
  std::string merges = "m: &m {";
  std::string placeholders = "spring.redis.host: ${a20}\na0: ''\n";
  for (int i = 1; i <= 20; ++i) {
    const std::string name = "a" + std::to_string(i);
    const std::string last = "a" + std::to_string(i - 1);
    aliases += name + ": &" + name + " [" + repeat("*" + last + ",", 9) + "x]\n";
    placeholders += name + ": " + repeat("${" + last + "}", 9) + "\n";
  }
  for (int i = 0; i < 1000; ++i) merges += "k" + std::to_string(i) + ": 1, ";
  refuses(aliases, {"too large", "aliases"});
  refuses(merges + "}\nn: {<<: [" + repeat("*m,", 1000) + "]}", {"too large"});
  refuses("a: &a " + repeat("x", 100'000) + "\nb: [" + repeat("*a,", 1000) + "]", {"too large"});
  refuses("a: &a [*a]", {"its own anchor"});
  refuses(placeholders, {":1", "expand too far"});
  refuses("spring.redis.host: ${a}\na: ${b}\nb: ${a}", {":1", "cycle"});
  refuses("spring.redis.host: " + repeat("${a:", 5000) + repeat("}", 5000), {"expand too far"});
  refuses("a: " + repeat("[", 5000) + repeat("]", 5000), {"nested"});
  refuses("spring.config.activate.on-profile: '" + repeat("!", 5000) + "a'", {"expression"});
  refuses(repeat("---\n", 5000), {"documents"});
  refuses(",", {"stray comma"});
  refuses(repeat("# comment\n", 60'000), {"512 KiB"});
  CHECK_THROWS_WITH(config::load({.file = "/dev/zero"}), Catch::Contains("512 KiB"));
}

TEST_CASE_METHOD(Folder, "A file that cannot be read is named with the reason") {
  CHECK_THROWS_WITH(config::load({.file = path / "no.yml"}), Catch::Contains("no.yml: No such"));
  CHECK_THROWS_WITH(config::load({.file = path}), Catch::Contains("Is a directory"));
}

}  // namespace
}  // namespace lockbroker::config
