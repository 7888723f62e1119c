"""The Java client's own tests, its manual's code and its Spring Boot example."""

import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor
from http.client import HTTPConnection

import pytest

from tests.clients.driver import BUILT, needs
from tests.clients.snippets import check_bare_hold, snippet
from tests.support import BIN, HOST, ROOT, Broker, Redis, Server, environment, free_port, spawn

pytestmark = needs("java")

APPLICATION_POM = """
<project>
  <modelVersion>4.0.0</modelVersion>
  <groupId>example</groupId><artifactId>application</artifactId><version>0</version>
  <dependencies>
    <dependency>
      <groupId>lockbroker</groupId><artifactId>lockbroker-client</artifactId>
      <version>0.1.0</version>
    </dependency>
  </dependencies>
</project>
"""


def test_the_library(own, redis):
    broker = own(Broker(redis, lease=None))
    classes = ["--select-class=BrokerLockTest", "--select-class=LockClientTest"]
    result = subprocess.run(
        [BUILT / "java/junit", "execute", "--fail-if-no-tests", "--disable-ansi-colors", *classes],
        env=environment({"LOCKBROKER_ADDRESS": broker.address}),
        capture_output=True,
        text=True,
    )
    assert result.returncode == 0, result.stdout + result.stderr


def test_the_bare_stub_snippet(broker, redis):
    variables = {"LOCKBROKER_ADDRESS": broker.address}
    check_bare_hold(
        lambda: spawn([BUILT / "java/bare_hold"], variables, stdout=subprocess.PIPE), broker, redis
    )


class Program(Server):
    def __init__(self, command, variables):
        super().__init__()
        self._spawn(command, variables)


@pytest.mark.xdist_group("java-shop")
class TestShop:
    @pytest.fixture(scope="class")
    @classmethod
    def redis(cls, own_for_module):
        return own_for_module(Redis(opened=True))

    @pytest.fixture(scope="class")
    @classmethod
    def shop(cls, own_for_module, redis):
        """The service and its broker, on one application.yml and one set of overrides."""
        config = ROOT / "client/java/examples/shop/src/main/resources/application.yml"
        variables = {
            "SERVER_PORT": free_port(),
            "SPRING_DATA_REDIS_PORT": redis.port,
            "LOCKBROKER_LISTEN": f"{HOST}:{free_port()}",
        }
        broker = own_for_module(Program([BIN / "lockbroker", "--config", config], variables))
        shop = own_for_module(Program([BUILT / "java/shop"], variables))
        broker.wait_for_log("listening on")
        shop.wait_for_log("Started Shop", timeout=150)
        shop.port = variables["SERVER_PORT"]
        return shop

    @staticmethod
    def crowd(shop, method, path, count):
        """Sends the requests together, and returns each one's status and body."""

        def request(_):
            connection = HTTPConnection(HOST, shop.port, timeout=60)
            connection.request(method, path, headers={"Connection": "close"})
            with connection.getresponse() as response:
                return response.status, response.read()

        with ThreadPoolExecutor(8) as pool:
            return list(pool.map(request, range(count)))

    def test_stock_is_never_oversold(self, shop, redis):
        assert self.crowd(shop, "POST", "/stock/unknown/deduct", 1)[0][0] == 409
        redis.client.hset("stock:item_5001", "count", 20)
        answers = self.crowd(shop, "POST", "/stock/item_5001/deduct", 30)
        assert sorted(int(left) for status, left in answers if status == 200) == list(range(20))
        assert sum(status == 409 for status, _ in answers) == 10
        assert redis.client.hget("stock:item_5001", "count") == "0"

    def test_a_crowd_queries_a_product_once(self, shop, redis):
        assert set(self.crowd(shop, "GET", "/products/42", 16)) == {(200, b'{"name":"Kettle"}')}
        assert {status for status, _ in self.crowd(shop, "GET", "/products/7", 16)} == {404}
        assert shop.log.count("querying product") == 2
        assert redis.client.ttl("product:detail:42") > 300  # the shared file's, not the default


@pytest.mark.slow
@pytest.mark.timeout(600)
def test_the_artifact_works_outside_the_checkout(broker, tmp_path):
    for folder in ("client/java", "proto"):
        shutil.copytree(ROOT / folder, tmp_path / folder, ignore=shutil.ignore_patterns("target"))
    (tmp_path / "pom.xml").write_text(APPLICATION_POM)
    (tmp_path / "Main.java").write_text(snippet("java.md", "Taking a lock"))
    variables = environment({"LOCKBROKER_ADDRESS": broker.address})

    def run(*command):
        return subprocess.check_output(command, cwd=tmp_path, env=variables)

    run("mvn", "--batch-mode", "--file", "client/java", "install")
    plugin = "org.apache.maven.plugins:maven-dependency-plugin:3.11.0"
    run("mvn", "--batch-mode", f"{plugin}:copy-dependencies", "-DoutputDirectory=jars")
    assert int(run("java", "-cp", "jars/*", "Main.java").split()[-1]) > 0
