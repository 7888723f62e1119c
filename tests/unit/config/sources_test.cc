#include "tests/unit/config/fixture.h"

namespace lockbroker::config {
namespace {

using namespace std::chrono_literals;

Variables active(const std::string& profiles) { return {{"SPRING_PROFILES_ACTIVE", profiles}}; }

std::string host_when(const std::string& condition) {
  return "spring.redis.host: base\n---\nspring.redis.host: chosen\n" + condition + "\n";
}

TEST_CASE("Variables alone are enough") {
  const Settings settings = load({.environment = {{"SPRING_DATA_REDIS_CLUSTER_NODES_0", "a:1"},
                                                  {"SPRING_DATA_REDIS_CLUSTER_NODES_1_", "b:2"},
                                                  {"SPRING_DATA_REDIS_CONNECTTIMEOUT", "2s"},
                                                  {"SPRING_DATA_REDIS_CLIENT_NAME", "orders"},
                                                  {"spring.data.redis.password", "p"},
                                                  {"LOCKBROKER_CACHE_ABSENT_TTL", "4s"},
                                                  {"LOCKBROKER_KEYPREFIX", "locks:"}}})
                                .settings;
  CHECK(settings.redis->cluster_nodes == std::vector<Address>{{"a", 1}, {"b", 2}});
  CHECK(settings.redis->connect_timeout == 2s);
  CHECK(settings.redis->client_name == "orders");
  CHECK(settings.redis->server.login.password == "p");
  CHECK(settings.cache.absent_ttl == 4s);
  CHECK(settings.key_prefix == "locks:");
}

TEST_CASE_METHOD(Folder, "JSON beats variables, which beat the file") {
  const Redis read =
      redis("spring.redis: {host: file, port: 1, database: 1}",
            {{"SPRING_REDIS_HOST", "variable"},
             {"SPRING_REDIS_PORT", "2"},
             {"SPRING_APPLICATION_JSON", R"({"spring":{"redis.port":3,"redis":{"host":null}}})"}});
  CHECK(read.server.address == Address{"variable", 3});
  CHECK(read.server.database == 1);
  refuses("", {"SPRING_APPLICATION_JSON:1"}, {{"SPRING_APPLICATION_JSON", "{"}});
}

TEST_CASE_METHOD(Folder, "An override replaces a whole list") {
  const std::string yaml = "spring.redis.cluster.nodes: ['a:1', 'b:2', 'c:3']";
  CHECK(redis(yaml, {{"SPRING_REDIS_CLUSTER_NODES_0", "d:4"}}).cluster_nodes ==
        std::vector<Address>{{"d", 4}});
  CHECK(redis(yaml, {{"SPRING_REDIS_CLUSTER_NODES", "d:4, [::1]:5,"}}).cluster_nodes ==
        std::vector<Address>{{"d", 4}, {"::1", 5}});
  refuses(yaml, {"NODES_1", "gap"}, {{"SPRING_REDIS_CLUSTER_NODES_1", "d:4"}});
}

TEST_CASE_METHOD(Folder, "Variables of the clients and of Kubernetes are ignored") {
  Variables variables{{"LOCKBROKER_SECRET", "s"}};
  for (const std::string name :
       {"ADDRESS", "TOKEN", "CA", "CERT", "KEY", "BIN", "PORT", "SERVICE_HOST", "SERVICE_PORT",
        "SERVICE_PORT_GRPC", "PORT_7379_TCP", "PORT_7379_TCP_ADDR", "REDIS_PORT",
        "REDIS_SERVICE_HOST"}) {
    variables["LOCKBROKER_" + name] = "tcp://10.0.0.1:7379";
  }
  const Settings settings =
      load(broker_keys("auth.token: '${LOCKBROKER_SECRET}'"), variables).settings;
  CHECK(settings.auth.token == "s");
  CHECK(settings.listen.front().address == Address{"127.0.0.1", 7379});
  refuses("spring.redis.port: ${REDIS_PORT:6379}", {"enableServiceLinks"},
          {{"REDIS_PORT", "tcp://10.0.0.1:6379"}});
}

TEST_CASE_METHOD(Folder, "A document applies when its profile expression matches") {
  const auto [expression, profiles, applies] =
      GENERATE(table<std::string, std::string, bool>({{"prod", "prod", true},
                                                      {"prod", "production", false},
                                                      {"default", "", true},
                                                      {"default", "prod", false},
                                                      {"'!prod'", "dev", true},
                                                      {"a, b", "b", true},
                                                      {"[a, b]", "b", true},
                                                      {"a & b", "a", false},
                                                      {"a & (b | !c)", "a", true},
                                                      {"a & (b | !c)", "a,c", false}}));
  const std::string key = GENERATE("spring.config.activate.on-profile: ", "spring.profiles: ");
  CHECK(host(host_when(key + expression), active(profiles)) == (applies ? "chosen" : "base"));
}

TEST_CASE_METHOD(Folder, "A document may depend on the cloud platform") {
  const std::string yaml = host_when("spring.config.activate.on-cloud-platform: kubernetes");
  CHECK(host(yaml) == "base");
  CHECK(host(yaml, {{"KUBERNETES_SERVICE_HOST", "k"}, {"KUBERNETES_SERVICE_PORT", "443"}}) ==
        "chosen");
  CHECK(host(yaml, {{"SPRING_MAIN_CLOUD_PLATFORM", "KUBERNETES"}}) == "chosen");
  CHECK(host(host_when("spring.config.activate.on-cloud-platform: none")) == "chosen");
}

TEST_CASE_METHOD(Folder, "Includes come first, and a group follows its profile") {
  const std::string yaml = R"(
spring.redis.host: a
spring.profiles:
  active: ${STAGE:dev}
  include: [common]
  group: {prod: "db, mq", db: [pool, prod]}
)";
  CHECK(load(yaml).profiles == Words{"common", "dev"});
  CHECK(load(yaml, {{"STAGE", "prod,eu"}}).profiles ==
        Words{"common", "prod", "db", "pool", "mq", "eu"});
  CHECK(load("spring.redis.host: a").profiles == Words{"default"});
  CHECK(load("spring: {redis.host: a, profiles.default: local}").profiles == Words{"local"});
}

TEST_CASE_METHOD(Folder, "A profile's file beats the base, and the last profile wins") {
  write("application-a.yml", "spring.redis.host: a");
  write("application-b.yaml", "spring.redis.host: b");
  const std::string yaml = host_when("spring.config.activate.on-profile: a");
  CHECK(host(yaml, active("a")) == "a");
  CHECK(host(yaml, active("a,b")) == "b");
  CHECK(host(yaml, active("b,a")) == "a");
  CHECK(host(yaml, active("c")) == "base");
}

TEST_CASE_METHOD(Folder, "Unclear conditions are refused") {
  refuses(host_when("spring.config.activate.on-profile: a & b | c"), {":4", "expression"});
  refuses(host_when("spring.config.activate.on-profiles: a"), {":4", "on-profile?"});
  refuses(host_when("spring.config.activate.on-cloud-platform: k8s"), {":4", "kubernetes"});
  refuses(host_when("spring: {config.activate.on-profile: a, profiles.active: b}"),
          {":4", "first document"});
  refuses("", {"profile names"}, active("../a"));
  write("application-a.yml", "spring.profiles.include: [b]");
  refuses("", {"application-a.yml:1", "first document"}, active("a"));
}

TEST_CASE_METHOD(Folder, "A config tree supplies secrets as Kubernetes mounts them") {
  write("secrets/..2030_01_01/spring.redis.password", "a${b}\n");
  std::filesystem::create_directory_symlink("..2030_01_01", path / "secrets/..data");
  std::filesystem::create_symlink("..data/spring.redis.password",
                                  path / "secrets/spring.redis.password");
  write("secrets/spring/redis/username", "user");
  write("secrets/CACHE_HOST", "tree\r\n");
  write("secrets/unrelated.jks", std::string(600'000, 'x'));
  const std::string location = GENERATE("/secrets/", "/secrets", "/*/");
  const Redis read = redis(
      "folder: " + path.string() + "\nspring.redis: {host: '${CACHE_HOST}', password: file}\n" +
      "spring.config.import: optional:configtree:${folder}/no/, configtree:${folder}" + location);
  CHECK(read.server.address.host == "tree");
  CHECK(read.server.login == Login{"user", "a${b}"});
}

TEST_CASE_METHOD(Folder, "An import beats its document, and later documents beat it") {
  write("more/redis.yml", "spring: {redis: {host: b, port: 2}, config.import: ../application.yml}");
  write("more/redis-prod.yml", "spring.redis.database: 4");
  const Redis read =
      redis("spring: {redis.host: a, config.import: more/redis.yml}\n---\nspring.redis.port: 3",
            active("prod"));
  CHECK(read.server.address == Address{"b", 3});
  CHECK(read.server.database == 4);
  CHECK(host("spring.redis.host: a",
             {{"SPRING_CONFIG_IMPORT", "file:" + write("other.yml", "spring.redis.host: c")}}) ==
        "c");
}

TEST_CASE_METHOD(Folder, "Sources that the service reads and the broker cannot are refused") {
  const std::string yaml = "spring.redis.host: a\n";
  refuses(yaml + "spring.config.import: optional:configserver:http://u:hunter2@c",
          {":2", "configserver:"});
  refuses(yaml + "spring.config.import: configtree:" + (path / "no").string(), {":2", "mount it"});
  refuses(yaml, {"JAVA_TOOL_OPTIONS"}, {{"JAVA_TOOL_OPTIONS", "-Dspring.profiles.active=prod"}});
  refuses(yaml, {"SPRING_CONFIG_NAME", "orders.yml"}, {{"SPRING_CONFIG_NAME", "orders"}});
  refuses(yaml, {"--config"}, {{"SPRING_CONFIG_ADDITIONAL_LOCATION", "/elsewhere/"}});
  CHECK(host(yaml, {{"SPRING_CONFIG_LOCATION", "classpath:/,file:" + path.string() + "/"}}) == "a");
  refuses(yaml + "spring.config.import: optional:file:a.yml;optional:file:b.yml", {":2", "commas"});
  refuses(yaml + "apollo.bootstrap.enabled: true", {":2", "config server"});
}

}  // namespace
}  // namespace lockbroker::config
