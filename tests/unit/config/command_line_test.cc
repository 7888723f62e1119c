#include "tests/unit/config/fixture.h"

namespace lockbroker::config {

using Catch::Contains;

TEST_CASE("--redis needs no file, and says all about the server") {
  const Redis redis = *load({.redis = "rediss://me:p%40ss${x}@cache.test:6380/3"}).settings.redis;
  CHECK(redis.server.address == Address{"cache.test", 6380});
  CHECK(redis.server.login == Login{"me", "p@ss${x}"});
  CHECK(redis.server.database == 3);
  CHECK(redis.server.tls.enabled);
}

TEST_CASE_METHOD(Folder, "--redis replaces every other Redis and its login, but not its tuning") {
  const std::string other =
      GENERATE(redis_keys("host: '${UNSET}', database: 2, password: hunter2, ssl.enabled: true"),
               redis_keys("sentinel: {master: m, nodes: 'a:1'}, password: hunter2"),
               redis_keys("cluster.nodes: 'a:1'"),
               std::string("lockbroker.redlock.nodes: redis://a,redis://b,redis://c\n"));
  CAPTURE(other);
  const Loaded loaded = config::load({.file = write("application.yml", other),
                                      .environment = {{"SPRING_DATA_REDIS_TIMEOUT", "7s"}},
                                      .redis = "redis://mine"});
  const Redis& redis = *loaded.settings.redis;
  CHECK(redis.server.address == Address{"mine", 6379});
  CHECK(redis.server.login == Login{});
  CHECK(redis.server.database == 0);
  CHECK_FALSE(redis.server.tls.enabled);
  CHECK((!redis.sentinel && redis.cluster_nodes.empty() && loaded.settings.redlock_nodes.empty()));
  CHECK(redis.timeout == Millis(7000));
  REQUIRE_FALSE(loaded.notes.empty());
  CHECK_THAT(loaded.notes.front(), Contains("--redis replaces it"));
}

TEST_CASE("A bad --redis is named, and its password is not shown") {
  const std::string url =
      GENERATE("", "host:6379", "http://:hunter2@a", "redis://:hunter2@a/x", "redis://:hunter2");
  CHECK_THROWS_WITH(load({.redis = url}), Contains("--redis") && !Contains("hunter2"));
}

TEST_CASE("--listen replaces the listeners, and is checked as they are") {
  Sources sources{.environment = {{"LOCKBROKER_LISTEN", "127.0.0.1:1"}},
                  .dev = true,
                  .listen = {"127.0.0.1:2", "unix:/run/a.sock"}};
  CHECK_THAT(describe(load(sources).settings), Contains("listen=127.0.0.1:2,unix:/run/a.sock\n"));
  sources.listen = {"0.0.0.0:2"};
  CHECK_THROWS_WITH(load(sources), Contains("--listen") && Contains("beyond loopback"));
  sources.listen = {""};
  CHECK_THROWS_WITH(load(sources), Contains("--listen: expected an address"));
}

}  // namespace lockbroker::config
