"""The Java client's own tests, its manual's code and its Spring Boot example."""

import queue
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from http.client import HTTPConnection

import grpc
import pytest

from tests.clients.driver import BUILT, needs
from tests.clients.snippets import check_bare_hold, snippet
from tests.support import (
    BIN,
    HOST,
    PATIENCE,
    ROOT,
    Broker,
    Redis,
    Server,
    environment,
    eventually,
    free_port,
    pb,
    rpc,
    spawn,
)

pytestmark = needs("java")

PLAIN = "lockbroker:lockbroker-client:0.1.0"
SHADED = "lockbroker:lockbroker-client-shaded:0.1.0"
SPRING_GRPC = "org.springframework.grpc:spring-grpc-core:0.12.0"
PROTOBUF = "com.google.protobuf:protobuf-java"

COOLDOWN = """
    client.getLock(name + ":fixed").lock(1, HOURS);
    client.lock(name + ":renewed");
    System.out.println("holding");
"""
INTERRUPTED = """
    var asking = java.util.concurrent.Executors.newSingleThreadExecutor()
        .submit(() -> client.getLock(name).tryLock(1, 1, HOURS));
    System.in.read();
    asking.cancel(true);
"""


@pytest.fixture
def program(tmp_path, name):
    """Starts Java statements that use `client` and `name`. It is killed as its block ends."""

    @contextmanager
    def start(statements, address):
        (tmp_path / "Main.java").write_text(f"""
            import static java.util.concurrent.TimeUnit.HOURS;
            public class Main {{
              public static void main(String[] arguments) throws Exception {{
                var client = lockbroker.LockClient.create();
                var name = "{name}";
                {statements}
                System.in.read();
              }}
            }}""")
        library = (BUILT / "java/classpath").read_text().strip()
        command = ["java", "-XX:TieredStopAtLevel=1", "-cp", library, tmp_path / "Main.java"]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}
        with spawn(command, {"LOCKBROKER_ADDRESS": address}, **pipes) as process:
            try:
                yield process
            finally:
                process.kill()

    return start


def test_the_library(own, redis):
    broker = own(Broker(redis, lease=None))
    tests = (ROOT / "tests/clients/drivers/java").glob("*Test.java")
    classes = [f"--select-class={each.stem}" for each in tests]
    result = subprocess.run(
        [BUILT / "java/junit", "execute", "--fail-if-no-tests", "--disable-ansi-colors", *classes],
        env=environment({"LOCKBROKER_ADDRESS": broker.address}),
        capture_output=True,
        text=True,
    )
    assert result.returncode == 0, result.stdout + result.stderr


def test_a_fixed_lease_outlives_a_killed_process(program, broker, redis, name):
    with program(COOLDOWN, broker.address) as holder:
        assert holder.stdout.readline() == b"holding\n"
    eventually(lambda: not redis.client.exists(f"{name}:renewed"))
    assert redis.client.ttl(f"{name}:fixed") > 3000


class CrossingBroker(rpc.BrokerServicer):
    """Grants a fixed lease just as it is cancelled, and breaks the stream at its release."""

    def __init__(self):
        self.seen = queue.SimpleQueue()

    def Session(self, requests, context):
        welcome = pb.Welcome(heartbeat_ms=1000, max_commands=10, max_request_bytes=1000)
        for request in requests:
            events = []
            for command in request.commands:
                if command.HasField("greeting"):
                    events.append({"welcome": welcome})
                elif command.HasField("acquire_fixed"):
                    self.seen.put("acquire")
                elif command.release.token:
                    self.seen.put(f"release {command.release.token}")
                    context.abort(grpc.StatusCode.UNAVAILABLE, "a break")
                else:
                    events.append({"id": command.id, "granted": {"token": "T", "valid_ms": 9000}})
                    events.append({"id": command.id, "released": {}})
            yield pb.SessionResponse(events=events, client_time_ms=request.client_time_ms)


def test_a_fixed_lease_that_crossed_its_cancel_is_released_through_a_break(program, request):
    address, broker = f"{HOST}:{free_port()}", CrossingBroker()
    server = grpc.server(ThreadPoolExecutor(4))
    rpc.add_BrokerServicer_to_server(broker, server)
    server.add_insecure_port(address)
    server.start()
    request.addfinalizer(lambda: server.stop(0).wait())
    with program(INTERRUPTED, address) as caller:
        assert broker.seen.get(timeout=3 * PATIENCE) == "acquire"
        caller.stdin.write(b"!")
        assert [broker.seen.get(timeout=PATIENCE) for _ in range(2)] == ["release T"] * 2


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
@pytest.mark.xdist_group("java-artifacts")
class TestTheArtifactsOutsideTheCheckout:
    @pytest.fixture(scope="class", autouse=True)
    @classmethod
    def installed(cls, tmp_path_factory):
        copy = tmp_path_factory.mktemp("checkout")
        for folder in ("client/java", "proto"):
            shutil.copytree(ROOT / folder, copy / folder, ignore=shutil.ignore_patterns("target"))
        for project in ("client/java", "client/java/shaded"):
            subprocess.run(["mvn", "--batch-mode", "--file", copy / project, "install"], check=True)

    @pytest.fixture
    def application(self, broker, tmp_path):
        """Runs the manual's first program, with the dependencies that Maven resolves for it."""

        def run(*artifacts, **variables):
            tags = "<groupId>{}</groupId><artifactId>{}</artifactId><version>{}</version>"
            listed = (f"<dependency>{tags.format(*a.split(':'))}</dependency>" for a in artifacts)
            (tmp_path / "pom.xml").write_text(
                f"<project><modelVersion>4.0.0</modelVersion>{tags.format('example', 'app', 0)}"
                f"<dependencies>{''.join(listed)}</dependencies></project>"
            )
            (tmp_path / "Main.java").write_text(snippet("java.md", "Taking a lock"))
            goal = "org.apache.maven.plugins:maven-dependency-plugin:3.11.0:copy-dependencies"
            subprocess.run(["mvn", "-B", goal, "-DoutputDirectory=jars"], cwd=tmp_path, check=True)
            return subprocess.run(
                ["java", "-cp", "jars/*", "Main.java"],
                cwd=tmp_path,
                env=environment({"LOCKBROKER_ADDRESS": broker.address} | variables),
                capture_output=True,
                text=True,
            )

        return run

    @pytest.mark.parametrize(
        "artifacts",
        [
            [PLAIN],
            [PLAIN, f"{PROTOBUF}:3.21.12"],
            [PLAIN, f"{PROTOBUF}:3.24.4"],
            [PLAIN, f"{PROTOBUF}:4.36.2"],
            [SHADED, SPRING_GRPC, f"{PROTOBUF}:3.21.12"],
        ],
        ids=" ".join,
    )
    def test_it_locks_beside(self, application, artifacts):
        result = application(*artifacts)
        assert result.returncode == 0, result.stderr
        assert int(result.stdout.split()[-1]) > 0

    def test_a_clash_of_grpc_versions_names_its_cure(self, application):
        assert "depend on lockbroker-client-shaded" in application(PLAIN, SPRING_GRPC).stderr

    def test_the_shaded_one_does_tls_alone(self, application, own, redis, certificates):
        cert, key = certificates.server
        settings = {"lockbroker.tls.cert": cert, "lockbroker.tls.key": key}
        broker = own(Broker(redis, settings, wait="listening"))
        address = f"localhost:{broker.port}"
        result = application(SHADED, LOCKBROKER_ADDRESS=address, LOCKBROKER_CA=certificates.ca)
        assert result.returncode == 0, result.stderr
