"""A real broker process, and bare gRPC stubs to it."""

import json
import re
import signal

import grpc
from grpc_health.v1 import health_pb2, health_pb2_grpc

from lockbroker.v1 import broker_pb2 as pb
from lockbroker.v1 import broker_pb2_grpc as rpc

from .ports import HOST, free_port
from .process import BIN, Closing, Server
from .streams import Call, Session
from .waiting import PATIENCE

_SANITIZER_REPORT = re.compile(r"(ERROR|WARNING|SUMMARY): \w+Sanitizer|: runtime error: ")
# Each channel has a connection of its own, and finds a restarted broker promptly.
_CHANNEL_OPTIONS = {
    "grpc.use_local_subchannel_pool": 1,
    "grpc.enable_http_proxy": 0,
    "grpc.initial_reconnect_backoff_ms": 100,
    "grpc.max_reconnect_backoff_ms": 200,
}


class Client(Closing):
    """A connection to a broker: the stubs `stub`, `admin` and `health`, and shorthands.

    Keyword arguments of the shorthands are fields of the request. Refusals raise grpc.RpcError.
    """

    def __init__(self, address, *, token=None, credentials=None, options=None, beacon=None):
        options = list((_CHANNEL_OPTIONS | (options or {})).items())
        if credentials:
            self.channel = grpc.secure_channel(address, credentials, options)
        else:
            self.channel = grpc.insecure_channel(address, options)
        self.metadata = [("authorization", f"Bearer {token}")] if token else []
        self.metadata += beacon.metadata if beacon else []
        self.stub = rpc.BrokerStub(self.channel)
        self.admin = rpc.AdminStub(self.channel)
        self.health = health_pb2_grpc.HealthStub(self.channel)

    def call(self, method, request, timeout=2 * PATIENCE):
        return method(request, metadata=self.metadata, timeout=timeout)

    def acquire(self, name, **fields):
        return self.call(self.stub.Acquire, pb.AcquireRequest(name=name, **fields))

    def renew(self, token, **fields):
        return self.call(self.stub.Renew, pb.RenewRequest(token=token, **fields))

    def release(self, token, **fields):
        return self.call(self.stub.Release, pb.ReleaseRequest(token=token, **fields))

    def fill(self, token, **fields):
        return self.call(self.stub.Fill, pb.FillRequest(token=token, **fields))

    def invalidate(self, key):
        return self.call(self.stub.Invalidate, pb.InvalidateRequest(key=key))

    def get(self, key):
        """What is cached, or None."""
        got = self.call(self.stub.Get, pb.GetRequest(key=key))
        return got.cached if got.HasField("cached") else None

    def put(self, key, value, **fields):
        return self.call(self.stub.Put, pb.PutRequest(key=key, value=value, **fields)).stored

    def clear(self, prefix):
        return self.call(self.stub.Clear, pb.ClearRequest(prefix=prefix)).count

    def inspect(self, name):
        return self.call(self.stub.Inspect, pb.InspectRequest(name=name))

    def list(self, prefix="", **fields):
        return [*self.call(self.admin.List, pb.ListRequest(prefix=prefix, **fields))]

    def force_release(self, name, **fields):
        return self.call(self.admin.ForceRelease, pb.ForceReleaseRequest(name=name, **fields))

    def status(self):
        return self.call(self.admin.GetStatus, pb.GetStatusRequest())

    def hold(self, name, *, timeout=None, **fields):
        return Call(self.call(self.stub.Hold, pb.AcquireRequest(name=name, **fields), timeout))

    def get_or_load(self, key, *, timeout=None, **fields):
        return Call(self.call(self.stub.GetOrLoad, pb.GetOrLoadRequest(key=key, **fields), timeout))

    def watch(self, name):
        return Call(self.call(self.stub.Watch, pb.InspectRequest(name=name), None))

    def session(self, *, timeout=None):
        return Session(lambda requests: self.call(self.stub.Session, requests, timeout))

    def greeted(self, key=None, **fields):
        """A Session that has been welcomed. With an earlier one's `key`, it is that one's next."""
        return self.session().greet(key, **fields)

    def is_serving(self, service=""):
        """Whether gRPC health answers SERVING: "" is readiness, "liveness" is liveness."""
        try:
            reply = self.health.Check(health_pb2.HealthCheckRequest(service=service), timeout=5)
        except grpc.RpcError:
            return False
        return reply.status == health_pb2.HealthCheckResponse.SERVING

    def close(self):
        self.channel.close()


class Broker(Server, Client):
    """A broker, and a Client of it. Closing it fails if it crashed or printed a sanitizer's report.

    sources      Redis servers, rigs, proxies, or dicts like {"lockbroker.id": "a"}; later ones win
    lease        in seconds; None leaves the broker's default
    unix         listen on a unix socket, not on TCP
    host         the address to listen on; `address` is on 127.0.0.1 regardless
    wait         "ready" (granting), "listening", or None
    program, arguments, env   what to run from $LOCKBROKER_BIN, and with what more
    launcher                  a command that is to run the program
    token, credentials        for the Client; `token` does not configure the broker
    """

    def __init__(
        self,
        *sources,
        lease=2,
        unix=False,
        host=HOST,
        wait="ready",
        program="lockbroker",
        arguments=(),
        env=None,
        launcher=(),
        token=None,
        credentials=None,
    ):
        Server.__init__(self)
        self.port = free_port()
        self.address = f"unix:{self.folder}/broker.sock" if unix else f"{HOST}:{self.port}"
        self.lease = lease or 10
        self.settings = {
            "lockbroker.listen": self.address if unix else f"{host}:{self.port}",
            "lockbroker.id": f"broker-{self.port}",
        }
        if lease:
            self.settings["lockbroker.lease"] = f"{round(lease * 1000)}ms"
        for source in sources:
            self.settings |= getattr(source, "settings", source)
        self.id = self.settings["lockbroker.id"]
        self.config = self.folder / "application.yml"
        self._command = [*launcher, BIN / program, "--config", self.config, *arguments]
        self._env = env
        self._login = {"token": token, "credentials": credentials}
        Client.__init__(self, self.address, **self._login)
        try:
            self.start(wait)
        except BaseException:
            Server.close(self)
            raise

    def start(self, wait="ready"):
        """Starts it with `settings` as they are now."""
        self.config.write_text(
            json.dumps(self.settings, indent=2, default=str, ensure_ascii=False)
        )  # JSON is YAML
        earlier = self.log.count("listening on")
        self._spawn(self._command, self._env)
        if wait:
            self.wait_until(lambda: self.log.count("listening on") > earlier, interval=0.02)
        if wait == "ready":
            self.wait_ready()

    def wait_ready(self, timeout=PATIENCE):
        self.wait_until(self.is_serving, timeout)

    def restart(self, wait="ready"):
        self.kill()
        self.start(wait)

    def memory(self):
        """Resident bytes."""
        with open(f"/proc/{self.pid}/status") as status:
            return 1024 * int(re.search(r"VmRSS:\s*(\d+)", status.read())[1])

    def close(self):
        Client.close(self)
        self.kill()
        log, code = self.log, self.process.returncode
        Server.close(self)
        print(f"--- log of {self.id}\n{log[-8000:]}")  # pytest shows it if the test failed
        assert code >= 0 or -code in (signal.SIGKILL, signal.SIGTERM), (
            f"the broker crashed: {signal.strsignal(-code)}"
        )
        report = _SANITIZER_REPORT.search(log)
        assert not report, log[report.start() :][:8000]
