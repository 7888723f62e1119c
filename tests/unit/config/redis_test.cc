#include "tests/unit/config/fixture.h"

namespace lockbroker::config {
namespace {

using namespace std::chrono_literals;
using Catch::VectorContains;

TEST_CASE_METHOD(Folder, "The two prefixes may agree or add to each other") {
  const Redis read = redis("spring.redis: {host: a, port: 6379, timeout: 1s, password: p}\n" +
                           redis_keys("host: a, timeout: 1000"));
  CHECK(read.server.address == Address{"a", 6379});
  CHECK(read.server.login.password == "p");
  CHECK(read.timeout == 1s);
}

TEST_CASE_METHOD(Folder, "Prefixes that disagree are refused, with both places") {
  const std::string other = GENERATE("host: b", "database: 2", "cluster.nodes: 'a:1'",
                                     "url: 'redis://b'", "password: other");
  refuses("spring.redis: {host: a, password: hunter2}\n" + redis_keys(other),
          {"disagrees", "application.yml:1", "application.yml:2"});
}

TEST_CASE_METHOD(Folder, "A URL replaces the address and the login") {
  const Loaded loaded =
      load(redis_keys("url: 'rediss://me:p%40s:s@[::1]:7000/3', database: 3, password: old"));
  const RedisServer& server = loaded.settings.redis->server;
  CHECK(server.address == Address{"::1", 7000});
  CHECK(server.login == Login{"me", "p@s:s"});
  CHECK(server.database == 3);
  CHECK(server.tls.enabled);
  CHECK(loaded.notes == Words{"spring.data.redis.password has no effect: `url` replaces it"});

  const RedisServer bare = redis(redis_keys("url: 'redis://secret@a/'")).server;
  CHECK(bare.address == Address{"a", 6379});
  CHECK(bare.login == Login{"", "secret"});
}

TEST_CASE_METHOD(Folder, "A URL whose database depends on the version of Boot is refused") {
  const std::string keys = GENERATE("url: 'redis://:hunter2@a/2'", "url: 'redis://a', database: 2",
                                    "url: 'redis://a/2', database: 1");
  refuses(redis_keys(keys), {":1", "3.5", "end the URL with /2"});
  CHECK(redis("spring.redis: {url: 'redis://a', database: 2}").server.database == 2);
}

TEST_CASE_METHOD(Folder, "A bad URL is refused without being shown") {
  const std::string url = GENERATE("http://:hunter2@a", "redis://:hunter2@a:x", "redis://:hunter2",
                                   "redis://:hunter2%@a", "redis://a/hunter2",
                                   "redis://a?password=hunter2", "redis://:hunter2@");
  refuses(redis_keys("url: '" + url + "'"), {":1", "URL"});
  refuses(redis_keys("host: '" + url + "'"), {":1", "host name"});
}

TEST_CASE_METHOD(Folder, "Sentinel comes before Cluster, and has its own login") {
  const Redis read =
      redis(redis_keys("password: data, database: 2, cluster.nodes: 'c:1', "
                       "sentinel: {master: m, nodes: 'a:1, b:2', username: watcher}"));
  CHECK(read.sentinel->master == "m");
  CHECK(read.sentinel->nodes == std::vector<Address>{{"a", 1}, {"b", 2}});
  CHECK(read.sentinel->login == Login{"watcher", ""});
  CHECK(read.server.login.password == "data");
  CHECK(read.server.database == 2);
  CHECK(read.cluster_nodes.empty());
}

TEST_CASE_METHOD(Folder, "Cluster ignores the database, and says so") {
  const Loaded loaded = load(redis_keys("database: 2, cluster.nodes: ['a:1']"));
  CHECK(loaded.settings.redis->server.database == 0);
  CHECK(loaded.notes ==
        Words{"spring.data.redis.database has no effect: Cluster has only database 0"});
}

TEST_CASE_METHOD(Folder, "Half a topology is refused") {
  refuses(redis_keys("sentinel.master: m"), {"needs sentinel.nodes"});
  refuses(redis_keys("sentinel.nodes: 'a:1'"), {"needs sentinel.master"});
  refuses(redis_keys("cluster.nodes: a"), {"host:port"});
  refuses(redis_keys("cluster.nodes: 'a:1', url: 'redis://hunter2@b'"), {"remove it"});
  refuses(redis_keys("host: '${HOST:}'"), {"host name"});
  refuses(redis_keys("host: 'a:6379'"), {"`port`"});
  refuses(redis_keys("port: 65536"), {"1 to 65535"});
}

TEST_CASE_METHOD(Folder, "TLS is turned on in either shape") {
  CHECK(redis(redis_keys("ssl: true")).server.tls.enabled);
  CHECK(redis(redis_keys("ssl.enabled: on")).server.tls.enabled);
  CHECK_FALSE(redis(redis_keys("ssl: {enabled: false, bundle: unused}")).server.tls.enabled);
  refuses(redis_keys("ssl: true, ssl.enabled: false"), {"disagrees"});
  refuses(redis_keys("ssl: maybe"), {"true or false"});
}

TEST_CASE_METHOD(Folder, "A PEM bundle comes from files, text or base64") {
  const std::string uses = redis_keys("ssl.bundle: my-redis");
  const std::string bundle = uses + "spring.ssl.bundle.pem.my-redis:\n";
  const RedisTls tls =
      redis(bundle + "  truststore.certificate: file:" + write("ca.pem", "-----BEGIN CA") + R"(
  keystore:
    certificate: base64:LS0tLS1CRUdJTiBD
    private-key: |
      -----BEGIN KEY
    private-key-password: p
)")
          .server.tls;
  CHECK(tls.enabled);
  CHECK(tls.ca == "-----BEGIN CA");
  CHECK(tls.cert == "-----BEGIN C");
  CHECK(tls.key == "-----BEGIN KEY\n");
  CHECK(tls.key_password == "p");

  refuses(uses + "spring.ssl.bundle.jks.my-redis.truststore.location: a", {":1", "JKS"});
  refuses(bundle + "  truststore.certificate: classpath:ca.pem", {":3", "classpath"});
  refuses(bundle + "  keystore.private-key: hunter2", {":3", "No such file"});
  refuses(bundle + "  keystore.certificate: -----BEGIN", {"needs both"});
}

TEST_CASE_METHOD(Folder, "The pool is that of the client in use") {
  const std::string both =
      "lettuce.pool: {max-active: 16, max-idle: -1, min-idle: 4, max-wait: 1s}, "
      "jedis.pool: {max-active: 3, min-idle: 5, max-wait: -1ms, time-between-eviction-runs: 5s}";
  const Pool lettuce = redis(redis_keys(both)).pool;
  CHECK(lettuce.max_active == 16);
  CHECK(lettuce.max_idle == -1);
  CHECK(lettuce.min_idle == 4);
  CHECK(lettuce.max_wait == 1s);

  const Pool jedis = redis(redis_keys(both + ", client-type: JEDIS")).pool;
  CHECK(jedis.max_active == 3);
  CHECK(jedis.min_idle == 3);
  CHECK_FALSE(jedis.max_wait);
  CHECK(jedis.time_between_eviction_runs == 5s);

  CHECK(redis(redis_keys("lettuce.pool: {enabled: false, max-active: 1}")).pool.max_active == 8);
  refuses(redis_keys("lettuce.pool.max-active: 1"), {"notifications", "2 or more"});
  refuses(redis_keys("jedis.pool.max-active: 0"), {"notifications", "2 or more"});
}

TEST_CASE_METHOD(Folder, "A near miss of a Redis key is refused with the right key") {
  const auto [typed, meant] = GENERATE(table<std::string, std::string>({
      {"spring.redis.hots", "spring.redis.host"},
      {"spring.data.reids.host", "spring.data.redis.host"},
      {"sprnig.redis.port", "spring.redis.port"},
      {"spring.data.redis.databse", "spring.data.redis.database"},
      {"spring.data.redis.db", "spring.data.redis.database"},
      {"spring.redis.uri", "spring.redis.url"},
      {"spring.redis.clutser.nodes", "spring.redis.cluster.nodes"},
      {"spring.redis.master", "spring.redis.sentinel.master"},
      {"spring.redis.pool.max-active", "spring.redis.lettuce.pool.max-active"},
      {"spring.redis.lettuce.database", "spring.redis.database"},
      {"spring.redis.connect.timeout", "spring.redis.connect-timeout"},
  }));
  refuses("\n" + typed + ": 1", {":2", typed, "did you mean " + meant + "?"});
}

TEST_CASE_METHOD(Folder, "Keys that could name another Redis are refused") {
  refuses(redis_keys("masterreplica.nodes: ['a:1']"), {":1", "not supported"});
  refuses(redis_keys("sentinel.master-name: m"), {":1", "no such key"});
  for (const std::string key :
       {"spring.redis.redisson.file", "spring.data.redis.redisson.config", "redisson.address",
        "redisson.single-server-config.database", "clusterServersConfig.nodeAddresses[0]"}) {
    refuses(redis_keys("host: a") + key + ": x", {":2", "Redisson"});
  }
}

TEST_CASE_METHOD(Folder, "Keys without effect are noted") {
  const Loaded loaded = load(redis_keys("host: a, ttl: 5, reports.host: b") +
                             "redisson: {threads: 16, nettyThreads: 32}");
  CHECK(loaded.notes.size() == 4);
  for (const std::string key : {"redisson.threads", "redisson.netty-threads",
                                "spring.data.redis.ttl", "spring.data.redis.reports.host"}) {
    CHECK_THAT(loaded.notes, VectorContains(key + " has no effect on the broker"));
  }
}

TEST_CASE_METHOD(Folder, "Some Redis must be set, except with --dev") {
  refuses("", {"application.yml", "no Redis is set", "--dev"});
  refuses("spring:\n  datasource:\n    redis.host: a", {":3", "move it under spring.data.redis"});
  CHECK_FALSE(config::load({.dev = true}).settings.redis);
  CHECK(host("spring.redis.timeout: 1s") == "localhost");
}

TEST_CASE_METHOD(Folder, "Redlock takes three or more distinct URLs") {
  const std::string two = "lockbroker.redlock.nodes: redis://a, rediss://u:hunter2@b:1/2";
  const Settings settings = load(two + ", redis://a:2").settings;
  REQUIRE(settings.redlock_nodes.size() == 3);
  CHECK_FALSE(settings.redis);
  CHECK_FALSE(settings.redlock_nodes[0].tls.enabled);
  CHECK(settings.redlock_nodes[1].tls.enabled);
  CHECK(settings.redlock_nodes[1].database == 2);
  CHECK_THAT(describe(settings),
             Catch::Contains("=redis://a:6379/0,rediss://u:******@b:1/2,redis://a:2/0\n"));
  refuses(two, {"3 or more"});
  refuses(two + ", redis://A:6379/1", {"listed twice"});
}

TEST_CASE_METHOD(Folder, "A block of Redisson's that only tunes is no obstacle") {
  const std::string block = "redisson.singleServerConfig: {clientName: '${x}', timeout: 3000";
  const Loaded loaded = load(redis_keys("host: a") + block + "}");
  CHECK(loaded.notes == Words{"redisson.single-server-config has no effect on the broker"});
  refuses(redis_keys("host: a") + block + ", address: 'redis://b:1'}", {":2", "Redisson"});
  refuses(redis_keys("host: a") + "redisson.sentinelServersConfig.masterName: m", {"Redisson"});
}

TEST_CASE_METHOD(Folder, "A random value may be in a name, and nowhere else") {
  const auto name = [this](const std::string& value) {
    return redis(redis_keys("client-name: 'shop-${random." + value + "}'")).client_name;
  };
  CHECK_THAT(name("uuid"), Catch::Matches("shop-[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}"));
  CHECK(name("value") != name("value"));
  CHECK(name("int[7,8]") == "shop-7");
  CHECK(name("long(1)") == "shop-0");
  refuses(redis_keys("database: '${random.int(3):0}'"), {":1", "differ from the service's"});
}

}  // namespace
}  // namespace lockbroker::config
