"""The Java client's own tests, and its manual's code."""

import queue
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import grpc
import pytest

from tests.clients.driver import BUILT, needs
from tests.clients.maven import install_artifacts, maven, write_pom
from tests.clients.snippets import check_bare_hold, snippet
from tests.support import (
    HOST,
    PATIENCE,
    ROOT,
    Broker,
    environment,
    eventually,
    free_port,
    pb,
    rpc,
    spawn,
)

pytestmark = needs("java")

PLAIN = "lockbroker:lockbroker-client:0.2.0"
SHADED = "lockbroker:lockbroker-client-shaded:0.2.0"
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


@pytest.mark.slow
@pytest.mark.timeout(600)
@pytest.mark.xdist_group("java-artifacts")
class TestTheArtifactsOutsideTheCheckout:
    @pytest.fixture(scope="class", autouse=True)
    @classmethod
    def installed(cls):
        install_artifacts()

    @pytest.fixture
    def application(self, broker, tmp_path):
        """Runs the manual's first program, with the dependencies that Maven resolves for it."""

        def run(*artifacts, **variables):
            write_pom(tmp_path, *artifacts)
            (tmp_path / "Main.java").write_text(snippet("java.md", "Taking a lock"))
            maven(tmp_path, copy_jars=True)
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
