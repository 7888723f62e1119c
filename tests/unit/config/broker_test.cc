#include <unistd.h>

#include <algorithm>
#include <sstream>

#include "server/config/files.h"
#include "tests/unit/config/fixture.h"

namespace lockbroker::config {
namespace {

using namespace std::chrono_literals;
using Catch::Contains;

const std::filesystem::path kTop = LOCKBROKER_SOURCE_DIR;

Words lines_of(const std::string& text) {
  Words lines;
  std::istringstream stream(text);
  for (std::string line; std::getline(stream, line);) lines.push_back(line);
  return lines;
}

TEST_CASE_METHOD(Folder, "Each of the broker's keys is read, and is described as it was set") {
  const std::string pem = write("some.pem", "");
  const Variables keys{{"cache.absent-ttl", "2s"},
                       {"cache.jitter", "0.25"},
                       {"cache.ttl", "60s"},
                       {"cache.wait", "500ms"},
                       {"id", "orders-1"},
                       {"key-prefix", "a:b"},
                       {"lease", "1500ms"},
                       {"limits.batch", "1"},
                       {"limits.holds", "2"},
                       {"limits.label-bytes", "3"},
                       {"limits.lease", "4s"},
                       {"limits.name-bytes", "5"},
                       {"limits.names", "6"},
                       {"limits.queue", "7"},
                       {"limits.streams", "8"},
                       {"limits.value-bytes", "9"},
                       {"limits.waiters", "10"},
                       {"listen", "0.0.0.0:1,[::1]:2,unix:/run/a.sock"},
                       {"log.format", "json"},
                       {"log.level", "debug"},
                       {"management.listen", "0.0.0.0:3"},
                       {"shutdown-grace", "0s"},
                       {"socket-mode", "0666"},
                       {"tls.cert", pem},
                       {"tls.client-ca", pem},
                       {"tls.key", pem}};
  std::string yaml = redis_keys("host: a");
  for (const auto& [key, value] : keys) yaml += "lockbroker." + key + ": " + value + "\n";
  const Settings settings = load(yaml).settings;
  for (const auto& [key, value] : keys) {
    CHECK_THAT(describe(settings), Contains("lockbroker." + key + "=" + value + "\n"));
  }
  CHECK(settings.socket_mode == 0666);
  CHECK(settings.limits.name_bytes == 5);
  CHECK(settings.limits.queue == 7);
}

TEST_CASE_METHOD(Folder, "The description is sorted, one line for each key, without secrets") {
  const std::string text = describe(
      load(redis_keys("password: hunter2, sentinel: {master: m, nodes: 'a:1', password: hunter2}") +
           R"(lockbroker: {auth: {token: hunter2, admin-token: hunter2}, key-prefix: "a\nb"})")
          .settings);
  CHECK(std::ranges::is_sorted(lines_of(text)));
  CHECK_THAT(text, !Contains("hunter2"));
  CHECK_THAT(text, Contains("spring.data.redis.password=******\n"));
  CHECK_THAT(text, Contains("lockbroker.key-prefix=a\\nb\n"));
  CHECK_THAT(describe(load("spring.redis.port: 1").settings),
             Contains("spring.data.redis.host=localhost\n"));
}

TEST_CASE_METHOD(Folder, "allow-eviction has no effect, and does not stop the start") {
  const Words notes{"lockbroker.allow-eviction has no effect on the broker"};
  CHECK(load(broker_keys("allow-eviction: false")).notes == notes);
  CHECK(load(broker_keys(""), {{"LOCKBROKER_ALLOW_EVICTION", "true"}}).notes == notes);
}

TEST_CASE("The id is the host name by default") {
  char name[256] = {};
  REQUIRE(gethostname(name, sizeof name - 1) == 0);
  CHECK(load({.dev = true}).settings.id == name);
}

TEST_CASE_METHOD(Folder, "Loopback and unix listeners need no credentials") {
  const std::string address =
      GENERATE("127.0.0.1:1", "127.9.9.9:1", "localhost:1", "[::1]:1", "unix:/a", "unix:///a");
  CHECK(load(broker_keys("listen: '" + address + "'")).settings.listen.at(0).local);
}

TEST_CASE_METHOD(Folder, "Any other listener needs a token or client certificates") {
  const std::string address = GENERATE("0.0.0.0:1", "[::]:1", "10.0.0.1:1", "127.example.com:1");
  const std::string listen = "listen: ['unix:/a', '" + address + "'], ";
  const std::string pem = write("some.pem", "");
  const std::string tls = "tls.cert: " + pem + ", tls.key: " + pem;
  refuses(broker_keys(listen), {":2", address, "lockbroker.auth.token"});
  refuses(broker_keys(listen + "auth.admin-token: hunter2, " + tls), {"beyond loopback"});
  CHECK_FALSE(load(broker_keys(listen + "auth.token: t")).settings.listen.at(1).local);
  CHECK(load(broker_keys(listen + tls + ", tls.client-ca: " + pem)).notes.empty());
}

TEST_CASE_METHOD(Folder, "A bad value is refused with its line and what is expected") {
  const auto [keys, cure] = GENERATE(table<std::string, std::string>({
      {"lease: 500ms", "at least 1s"},
      {"lease: 10", "write 10s or 10ms"},
      {"shutdown-grace: 300", "write 300s or 300ms"},
      {"cache.wait: 3", "write 3s or 3ms"},
      {"cache.ttl: 3600", "write 3600s or 3600ms"},
      {"limits.lease: 604800", "looks like seconds"},
      {"lease: 8d", "limits.lease"},
      {"limits.lease: 5s", "at least 10s"},
      {"limits.holds: 0", "from 1"},
      {"limits.value-bytes: 5000000", "to 4000000"},
      {"listen: 7379", "127.0.0.1:7379"},
      {"listen: 'unix:/" + std::string(200, 'a') + "'", "107 bytes"},
      {"listen: 'unix:/a,unix:///a'", "twice"},
      {"management.listen: 'unix:/a'", "host:port"},
      {"socket-mode: 438", "octal"},
      {"cache.jitter: nan", "0.1"},
      {"log.level: loud", "debug"},
      {"log.format: xml", "json"},
      {"key-prefix: 'lockbroker:'", "broker's own"},
      {"auth.token: \"hunter2\\n\"", "newline"},
      {"tls.key: hunter2", "no such file"},
      {"tls.client-ca: " LOCKBROKER_SOURCE_DIR "/CMakeLists.txt", "needs both"},
      {"lesae: 5s", "did you mean lockbroker.lease?"},
      {"token: hunter2", "did you mean lockbroker.auth.token?"},
      {"redis.host: a", "under spring.data.redis"},
      {"colour: red", "unknown key"},
  }));
  refuses(broker_keys(keys), {"application.yml:2", cure});
}

TEST_CASE_METHOD(Folder, "A bare number that makes sense as milliseconds is taken as that") {
  const Settings settings =
      load(broker_keys("lease: 9000, shutdown-grace: 0, cache: {wait: 500, ttl: 1500}")).settings;
  CHECK(settings.lease == 9s);
  CHECK(settings.shutdown_grace == 0s);
  CHECK(settings.cache.wait == 500ms);
  CHECK(settings.cache.ttl == 1500ms);
}

TEST_CASE_METHOD(Folder, "An unknown variable is refused with the right one") {
  refuses("", {"LOCKBROKER_ADMIN_TOKEN", "LOCKBROKER_AUTH_ADMIN_TOKEN?"},
          {{"LOCKBROKER_ADMIN_TOKEN", "hunter2"}});
  refuses("", {"SPRING_DATA_REDIS_HOST?"}, {{"SPRING_DATA_REDIS_HOSTS", "a"}});
}

TEST_CASE("The examples load, and mean what they say") {
  const auto example = [](const char* name) {
    const Loaded loaded = load({.file = kTop / "config" / name});
    CHECK(loaded.notes.empty());
    return loaded.settings;
  };
  CHECK(describe(example("application.yml")) ==
        describe(load({.environment = {{"SPRING_DATA_REDIS_HOST", "localhost"}}}).settings));
  CHECK(example("sentinel.yml").redis->sentinel->nodes.size() == 3);
  CHECK(example("sentinel.yml").lease == 30s);
  CHECK(example("cluster.yml").redis->cluster_nodes.size() == 3);
  CHECK(example("cluster.yml").lease == 30s);
  CHECK(example("redlock.yml").redlock_nodes.size() == 3);
}

TEST_CASE("The manual lists each of the broker's keys, and each limit's default") {
  const std::string manual = files::read(kTop / "docs/configuration.md");
  for (const std::string& line : lines_of(describe(load({.dev = true}).settings))) {
    const size_t start = line.find('.') + 1;
    const size_t equals = line.find('=');
    std::string row = "| `" + line.substr(start, equals - start) + "` |";
    if (line.starts_with("lockbroker.limits.")) row += " `" + line.substr(equals + 1) + "`";
    INFO(row);
    CHECK(manual.find(row) != std::string::npos);
  }
}

}  // namespace
}  // namespace lockbroker::config
