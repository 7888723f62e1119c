#include "tests/unit/config/fixture.h"

namespace lockbroker::config {
namespace {

const Variables kProd{{"SPRING_PROFILES_ACTIVE", "prod"}};

std::string host_is(const std::string& host) { return "spring.redis.host: " + host + "\n"; }

std::string host_from(const std::string& file, const Variables& environment = {}) {
  return load({.file = file, .environment = environment}).settings.redis->server.address.host;
}

TEST_CASE_METHOD(Folder, "Each file that Spring finds beats those before it") {
  const std::string given = write("application.yaml", host_is("given"));
  int number = 0;
  for (const char* file :
       {"application.yml", "application.properties", "config/application.yml",
        "config/a/application.yml", "config/b/application.yml", "config/a/application.properties",
        "application-prod.yml", "application-prod.properties", "config/application-prod.yaml"}) {
    const std::string host = "host" + std::to_string(++number);
    write(file, host_is(host));
    CHECK(host_from(given, kProd) == host);
  }
}

TEST_CASE_METHOD(Folder, "The variant of an import beats the variant of the file that imports it") {
  const std::string yaml = host_is("given") + "spring.config.import: one.yml, two.yml";
  write("one.yml", "");
  int number = 0;
  for (const char* file : {"two.yml", "config/application.yml", "application-prod.yml",
                           "one-prod.yml", "two-prod.yml"}) {
    const std::string expected = "host" + std::to_string(++number);
    write(file, host_is(expected));
    CHECK(host(yaml, kProd) == expected);
  }
}

TEST_CASE_METHOD(Folder, "The files that were read unasked are named") {
  const std::string other = write("config/application.yml", host_is("b"));
  write("config/..data/application.yml", host_is("hidden"));
  CHECK(load(host_is("a")).notes == Words{"also read " + other});
}

TEST_CASE_METHOD(Folder, "A file in config/ is read together with the one above it") {
  write("application.yml", "spring.redis: {host: above, database: 3}");
  const Redis read =
      *config::load({.file = write("config/application.yml", host_is("a"))}).settings.redis;
  CHECK(read.server.address.host == "a");
  CHECK(read.server.database == 3);
}

TEST_CASE_METHOD(Folder,
                 "Spring does not search below config/ on the classpath, or once told where") {
  write("resources/config/test/application.yml", host_is("test"));
  CHECK(host_from(write("resources/application.yml", host_is("a"))) == "a");
  write("config/application.yml", host_is("b"));
  CHECK(host(host_is("a"), {{"SPRING_CONFIG_LOCATION", path.string() + "/"}}) == "a");
  write("application.properties", host_is("c"));
  CHECK(host(host_is("a"), {{"SPRING_CONFIG_LOCATION", path / "application.yml"}}) == "a");
}

TEST_CASE_METHOD(Folder, "bootstrap.yml chooses profiles, and is the weakest file") {
  const std::string bootstrap = write("bootstrap.yml", "spring.profiles.active: prod");
  write("bootstrap-prod.yml", "spring.redis: {port: 1, database: 1}");
  write("application-prod.yml", host_is("prod"));
  const Redis read = redis("spring.redis: {host: base, port: 2}");
  CHECK(read.server.address == Address{"prod", 2});
  CHECK(read.server.database == 1);
  CHECK(host_from(bootstrap) == "prod");
  CHECK(host(host_is("base"), {{"SPRING_CLOUD_BOOTSTRAP_ENABLED", "false"}}) == "base");

  refuses("spring.profiles.active: dev", {"application.yml:1", "bootstrap.yml:1"});
  CHECK(host("spring.profiles.active: dev", kProd) == "prod");
  CHECK(host("spring.profiles.active: prod") == "prod");
  write("bootstrap.yml", "spring.profiles.include: a");
  CHECK(load(host_is("a") + "spring.profiles.include: b").profiles == Words{"a", "b"});
}

TEST_CASE_METHOD(Folder,
                 "A profile that application.yml chooses comes too late for bootstrap.yml") {
  write("bootstrap.yml", host_is("a"));
  write("bootstrap-prod.yml", host_is("b"));
  CHECK(host("spring.profiles.active: prod") == "a");
}

TEST_CASE_METHOD(Folder, "What bootstrap.yml imports beats application.yml") {
  write("bootstrap.yml", "spring.config.import: more.yml");
  write("more.yml", host_is("b"));
  CHECK(host(host_is("a")) == "b");
  write("bootstrap.yml", "spring.config.name: orders");
  refuses(host_is("a"), {"bootstrap.yml:1", "orders.yml"});
}

TEST_CASE_METHOD(Folder, "A config server in bootstrap.yml is refused, with two ways out") {
  const auto [keys, variable] = GENERATE(table<std::string, std::string>(
      {{"config.uri: http://u:hunter2@c", "SPRING_CLOUD_CONFIG_ENABLED"},
       {"nacos.config.server-addr: c", "SPRING_CLOUD_NACOS_CONFIG_ENABLED"},
       {"vault.token: hunter2", "SPRING_CLOUD_VAULT_ENABLED"}}));
  write("bootstrap.yml", "spring.cloud." + keys);
  refuses(host_is("a"), {"bootstrap.yml:1", "config server", variable + "=false"});
  CHECK(host(host_is("a"), {{variable, "false"}}) == "a");
  CHECK(host_from(write("lockbroker.yml", host_is("own"))) == "own");

  write("bootstrap.yml", "spring.cloud.nacos.discovery.server-addr: c");
  CHECK(host(host_is("a")) == "a");
  refuses(host_is("a"), {"config server"}, {{"SPRING_CLOUD_CONFIG_URI", "http://c"}});
}

TEST_CASE_METHOD(Folder, "A classpath import is looked for beside the file") {
  const std::string yaml =
      host_is("a") + "spring.config.import: optional:classpath:/more/redis.yml";
  refuses(yaml, {":2", "jar", (path / "more/redis.yml").string()});
  write("more/redis.yml", host_is("b"));
  write("more/redis-prod.yml", host_is("c"));
  CHECK(host(yaml) == "b");
  CHECK(host(yaml, kProd) == "c");
  // Here the whole classpath can be seen, so a file that is missing is missing for Spring too.
  CHECK(host_from(write("classes/application.yml", yaml)) == "a");
}

TEST_CASE_METHOD(Folder, "An import may be a folder, or a file with a hint of its format") {
  write("more/application.properties", "spring.redis.host=b");
  write(".env", "CACHE=c");
  CHECK(host(host_is("a") + "spring.config.import: more/") == "b");
  CHECK(host(host_is("${CACHE}") + "spring.config.import: .env[.properties]") == "c");
}

TEST_CASE_METHOD(Folder, "A .properties file has Java's syntax") {
  const auto [line, password] = GENERATE(table<std::string, std::string>({
      {"spring.redis.password=a=b:c # d ", "a=b:c # d "},
      {" \tspring.redis.password  :  'a'\r\n", "'a'"},
      {"spring.redis.password a", "a"},
      {"spring.redis.password=a\\\r\n   #b\\\\\nx=y", "a#b\\"},
      {"spring.redis.pass\\\n  word=\\ \\t\\q", " \tq"},
      {"spring.redis.password=\\u00e9\xE9\\uD83D\\uDD12", "éé🔒"},
      {"\uFEFFspring.redis.password=a\n# b\\\nspring.redis.password=c\n!spring.redis.password=d",
       "c"},
      {"spring.redis.password=${x}\nx=y", "y"},
  }));
  const std::string file = write("application.properties", line);
  CHECK(config::load({.file = file}).settings.redis->server.login.password == password);
}

TEST_CASE_METHOD(Folder, "A .properties file has lists and documents, and errors name their line") {
  write("application.properties", "spring.redis.cluster.nodes[]=a:1,b:2");
  CHECK(redis("").cluster_nodes == std::vector<Address>{{"a", 1}, {"b", 2}});

  const std::string prod = "spring.config.activate.on-profile=prod\nspring.redis.host=b\n";
  write("application.properties", "spring.redis.host=a\n#---\n" + prod);
  CHECK(host("") == "a");
  CHECK(host("", kProd) == "b");
  write("application.properties", "spring.redis.host=a\n#---\n# a banner\n" + prod);
  CHECK(host(host_is("yaml")) == "yaml");

  write("application.properties", "a=b\n#--- \n spring.redis.host=a");
  refuses("", {"application.properties:2", "blanks"});
  write("application.properties", "a=\\\nb\nspring.redis.prot=1");
  refuses("", {"application.properties:3", "spring.redis.port?"});
  write("application.properties", "greeting=é\nspring.redis.password=hunter2é");
  refuses("", {"application.properties:2", "UTF-8"});
  CHECK(host_from(write("other.PROPERTIES", "spring.redis.host=a")) == "a");
  write("application.properties", "spring.redis.password=hunter2\\users");
  refuses("", {"application.properties:1", "four hexadecimal"});
}

}  // namespace
}  // namespace lockbroker::config
