"""The Spring Boot starter, and the shop example that uses it."""

import re
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from http.client import HTTPConnection
from itertools import cycle, islice
from pathlib import Path

import pytest

from tests.clients.driver import BUILT, needs
from tests.clients.maven import QUICK_START, install_artifacts, maven, write_pom
from tests.clients.snippets import snippet
from tests.support import BIN, HOST, ROOT, Broker, Redis, Server, environment, free_port

pytestmark = needs("java")

SHOP = ROOT / "client/java/examples/shop"
slow = pytest.mark.slow


@pytest.mark.timeout(600)
@pytest.mark.parametrize("boot", [4, pytest.param(3, marks=slow)])
def test_the_starter(own, boot):
    redis, other, *nodes = (own(Redis(opened=True)) for _ in range(4))
    urls = ",".join(f"redis://{HOST}:{node.port}" for node in (other, *nodes))
    redlock = own(Broker({"lockbroker.redlock.nodes": urls}, wait="listening"))
    token = {"lockbroker.auth.token": "secret"}
    guarded = own(Broker(redis, token, lease=None, host="0.0.0.0", wait="listening"))
    variables = {
        "LOCKBROKER_ADDRESS": own(Broker(redis, lease=None, unix=True)).address,
        "LOCKBROKER_BIN": BIN,
        "SPRING_DATA_REDIS_PORT": redis.port,
        "OTHER_REDIS_PORT": other.port,
        "CLOSED_PORT": free_port(),
        "GUARDED_PORT": guarded.port,
        "REDLOCK_BROKER": redlock.address,
    }
    tests = (ROOT / "tests/clients/drivers/spring").glob("*Test.java")
    classes = [f"--select-class={each.stem}" for each in tests]
    result = subprocess.run(
        [BUILT / f"java/junit_boot{boot}", "execute", "--fail-if-no-tests", *classes],
        env=environment(variables | {"NO_COLOR": 1}),
        capture_output=True,
        text=True,
    )
    assert result.returncode == 0, result.stdout + result.stderr
    assert "will check later" in result.stdout + result.stderr


class Program(Server):
    def __init__(self, command, variables):
        super().__init__()
        self._spawn(command, variables)


class Shop:
    """Replicas by port. Each and its broker read one application.yml and one set of overrides."""

    def __init__(self, redis, virtual):
        self.redis = redis
        self.virtual = virtual
        self.replicas = {}

    def add_replica(self, running, command):
        port = free_port()
        variables = {
            "SERVER_PORT": port,
            "SPRING_DATA_REDIS_PORT": self.redis.port,
            "SPRING_THREADS_VIRTUAL_ENABLED": self.virtual,
            "LOCKBROKER_LISTEN": f"{HOST}:{free_port()}",
        }
        broker = [BIN / "lockbroker", "--config", SHOP / "src/main/resources/application.yml"]
        running.enter_context(Program(broker, variables)).wait_for_log("listening on")
        self.replicas[port] = running.enter_context(Program(command, variables))

    def crowd(self, method, path, count):
        """Sends the requests together, to the replicas in turn. Gives each status and body."""

        def request(port):
            connection = HTTPConnection(HOST, port, timeout=60)
            connection.request(method, path, headers={"Connection": "close"})
            with connection.getresponse() as response:
                return response.status, response.read()

        with ThreadPoolExecutor(8) as pool:
            return list(pool.map(request, islice(cycle(self.replicas), count)))


def java_with_virtual_threads():
    for release in sorted(Path("/usr/lib/jvm").glob("*/release")):
        if int(re.search(r'JAVA_VERSION="(\d+)', release.read_text())[1]) >= 21:
            return release.parent / "bin/java"
    pytest.skip("virtual threads need Java 21 or later in /usr/lib/jvm")


def build_shop(folder, boot):
    """Builds it as a reader would, on a version of Boot, and returns its class path."""
    install_artifacts()
    shutil.copytree(SHOP, folder, ignore=shutil.ignore_patterns("target"), dirs_exist_ok=True)
    pom = (SHOP / "pom.xml").read_text()
    if boot == 3:
        pom = re.sub(r"<version>4\.[\d.]+", "<version>3.5.16", pom).replace("-webmvc", "-web")
    (folder / "pom.xml").write_text(pom)
    maven(folder, "compile", copy_jars=True)
    assert list(folder.glob(f"jars/spring-boot-{boot}.*"))
    return f"{folder}/target/classes:{folder}/jars/*"


@pytest.mark.timeout(600)
class TestShop:
    @pytest.fixture(
        scope="class",
        params=[
            pytest.param(None, marks=pytest.mark.xdist_group("java-shop"), id="one-replica"),
            *(
                pytest.param(boot, marks=[slow, pytest.mark.xdist_group("java-artifacts")], id=id)
                for boot, id in [(3, "two-on-boot-3"), (4, "two-on-boot-4-virtual-threads")]
            ),
        ],
    )
    @classmethod
    def shop(cls, request, tmp_path_factory):
        boot = request.param
        command = [BUILT / "java/shop"]
        if boot:
            java = java_with_virtual_threads() if boot == 4 else "java"
            classpath = build_shop(tmp_path_factory.mktemp("shop"), boot)
            command = [java, *QUICK_START, "-cp", classpath, "shop.Shop"]
        with ExitStack() as running:
            redis = running.enter_context(Redis(opened=True))
            shop = Shop(redis, virtual=boot == 4)
            for _ in range(2 if boot else 1):
                shop.add_replica(running, command)
            for replica in shop.replicas.values():
                replica.wait_for_log("Started Shop", timeout=150)
            yield shop

    def test_stock_is_never_oversold(self, shop):
        assert shop.crowd("POST", "/stock/unknown/deduct", 1)[0][0] == 409
        shop.redis.client.hset("stock:item_5001", "count", 20)
        answers = shop.crowd("POST", "/stock/item_5001/deduct", 30)
        assert sorted(int(left) for status, left in answers if status == 200) == list(range(20))
        assert sum(status == 409 for status, _ in answers) == 10
        assert shop.redis.client.hget("stock:item_5001", "count") == "0"

    def test_a_crowd_queries_a_product_once(self, shop):
        assert set(shop.crowd("GET", "/products/42", 16)) == {(200, b'{"name":"Kettle"}')}
        assert {status for status, _ in shop.crowd("GET", "/products/7", 16)} == {404}
        log = "".join(replica.log for replica in shop.replicas.values())
        assert log.count("querying product") == 2
        assert ("on VirtualThread" in log) == shop.virtual
        assert 300 < shop.redis.client.ttl("product::42") <= 600


@slow
@pytest.mark.timeout(600)
@pytest.mark.xdist_group("java-artifacts")
def test_the_manuals_test_runs_with_no_redis_library_and_a_grpc_of_its_own(tmp_path):
    install_artifacts()
    write_pom(
        tmp_path,
        "org.springframework.boot:spring-boot-starter-test:3.5.16",
        "lockbroker:lockbroker-spring-boot-starter:0.2.0",
        "org.springframework.grpc:spring-grpc-core:0.12.0",
        "com.google.protobuf:protobuf-java:3.21.12",
        "org.junit.platform:junit-platform-console:1.12.2",
    )
    maven(tmp_path, copy_jars=True)
    (tmp_path / "ReportsTest.java").write_text(snippet("spring.md", "Testing"))
    subprocess.run(["javac", "-cp", "jars/*", "ReportsTest.java"], cwd=tmp_path, check=True)
    junit = ["org.junit.platform.console.ConsoleLauncher", "execute", "--fail-if-no-tests"]
    subprocess.run(
        ["java", *QUICK_START, "-cp", ".:jars/*", *junit, "--select-class=ReportsTest"],
        cwd=tmp_path,
        env=environment({"LOCKBROKER_BIN": BIN}),
        check=True,
    )
