"""TLS, client certificates and tokens. A listener on 0.0.0.0 stands for one beyond loopback."""

import contextlib
import shutil
import socket

import grpc
import pytest

from tests.support import HOST, Broker, Certificates, Client, Redis, eventually, pb, refused

EVERYWHERE = "0.0.0.0"
TOKEN = "client-token-0123456789"
ADMIN_TOKEN = "admin-token-0123456789"
TOKENS = {"lockbroker.auth.token": TOKEN, "lockbroker.auth.admin-token": ADMIN_TOKEN}

BROKER_CALLS = {
    "Acquire": lambda client: client.acquire("a"),
    "Renew": lambda client: client.renew("t"),
    "Release": lambda client: client.release("t"),
    "Hold": lambda client: client.hold("a").next(),
    "Session": lambda client: client.session().acquire("a").next(),
    "GetOrLoad": lambda client: client.get_or_load("a").next(),
    "Fill": lambda client: client.fill("t"),
    "Invalidate": lambda client: client.invalidate("a"),
    "Get": lambda client: client.get("a"),
    "Put": lambda client: client.put("a", b"v"),
    "Clear": lambda client: client.clear("a"),
    "Inspect": lambda client: client.inspect("a"),
    "Watch": lambda client: client.watch("a").next(),
}
ADMIN_CALLS = {
    "List": Client.list,
    "ForceRelease": lambda client: client.force_release("a"),
    "GetStatus": Client.status,
    "GetDeadlocks": lambda client: client.call(client.admin.GetDeadlocks, pb.GetDeadlocksRequest()),
    "GetHistory": lambda client: client.call(client.admin.GetHistory, pb.GetHistoryRequest()),
    "GetBusiest": lambda client: client.call(client.admin.GetBusiest, pb.GetBusiestRequest()),
    "GetFleet": lambda client: client.call(client.admin.GetFleet, pb.GetFleetRequest()),
}


def connect(broker, **arguments):
    return contextlib.closing(Client(broker.address, **arguments))


def takes_a_lock(client, name):
    return client.release(client.acquire(name, lease_ms=60_000).token).was_held


def trusting(authority, identity=None):
    proof = (identity.key.read_bytes(), identity.cert.read_bytes()) if identity else ()
    return grpc.ssl_channel_credentials(authority.ca.read_bytes(), *proof)


def tls(cert, key):
    return {"lockbroker.tls.cert": cert, "lockbroker.tls.key": key}


def mutual_tls(authority):
    return {**tls(*authority.server), "lockbroker.tls.client-ca": authority.ca}


@pytest.fixture(scope="module")
def strangers(tmp_path_factory):
    """An authority that the broker does not know."""
    return Certificates(tmp_path_factory.mktemp("strangers"))


@pytest.mark.xdist_group("security-tokens")
class TestTokens:
    @pytest.fixture(scope="class")
    @staticmethod
    def guarded(own_for_module):
        redis = own_for_module(Redis(opened=True))
        return own_for_module(Broker(redis, TOKENS, host=EVERYWHERE, token=TOKEN))

    def test_these_tests_know_every_call(self):
        services = pb.DESCRIPTOR.services_by_name
        assert set(BROKER_CALLS) == set(services["Broker"].methods_by_name)
        assert set(ADMIN_CALLS) == set(services["Admin"].methods_by_name)

    @pytest.mark.parametrize("token", [None, "wrong", TOKEN[:-1], TOKEN + "x", TOKEN.upper()])
    def test_every_call_refuses_a_missing_or_wrong_token(self, guarded, token):
        with connect(guarded, token=token) as client:
            for call in (BROKER_CALLS | ADMIN_CALLS).values():
                with refused("UNAUTHENTICATED"):
                    call(client)
        assert not guarded.inspect("a").holders

    def test_the_token_takes_locks_but_does_not_administer(self, guarded, name):
        assert takes_a_lock(guarded, name)
        for call in ADMIN_CALLS.values():
            with refused("PERMISSION_DENIED", "admin"):
                call(guarded)

    def test_the_admin_token_does_both(self, guarded, name):
        with connect(guarded, token=ADMIN_TOKEN) as admin:
            admin.acquire(name, lease_ms=60_000)
            assert admin.status().granting
            assert [lock.name for lock in admin.list(name)] == [name]
            assert len(admin.force_release(name).holders) == 1

    def test_health_needs_no_token(self, guarded):
        with connect(guarded) as client:
            assert client.is_serving()


class TestBeyondLoopback:
    @pytest.mark.parametrize("with_tls", [False, True], ids=["plain", "tls"])
    def test_a_listener_open_to_all_is_refused_at_start(self, own, redis, certificates, with_tls):
        settings = tls(*certificates.server) if with_tls else {}
        broker = own(Broker(redis, settings, host=EVERYWHERE, wait=None))
        assert broker.wait() > 0
        assert "auth.token" in broker.log
        assert "client-ca" in broker.log

    def test_without_an_admin_token_nobody_administers(self, own, redis):
        broker = own(Broker(redis, {"lockbroker.auth.token": TOKEN}, host=EVERYWHERE, token=TOKEN))
        for call in ADMIN_CALLS.values():
            with refused("PERMISSION_DENIED", "admin"):
                call(broker)

    def test_on_loopback_the_token_is_asked_for_and_administers(self, own, redis, name):
        broker = own(Broker(redis, {"lockbroker.auth.token": TOKEN}, token=TOKEN))
        assert broker.status().granting
        with connect(broker) as client, refused("UNAUTHENTICATED"):
            client.acquire(name)


class TestTls:
    def test_only_a_client_that_trusts_the_broker_connects(
        self, own, redis, certificates, strangers, name
    ):
        broker = own(Broker(redis, tls(*certificates.server), credentials=trusting(certificates)))
        for credentials in (None, trusting(strangers)):
            with connect(broker, credentials=credentials) as client, refused("UNAVAILABLE"):
                client.acquire(name)
        with socket.create_connection((HOST, broker.port)) as junk:
            junk.sendall(b"GET / HTTP/1.1\r\n\r\n")
            broker.wait_for_log("grpc: ", "andshake")
        assert takes_a_lock(broker, name)

    def test_a_unix_socket_beside_it_stays_plain(self, own, redis, certificates, name):
        broker = own(Broker(redis, unix=True))
        broker.settings |= tls(*certificates.server)
        broker.settings["lockbroker.listen"] = [broker.address, f"{HOST}:{broker.port}"]
        broker.restart()
        assert takes_a_lock(broker, name)
        secure = Client(f"{HOST}:{broker.port}", credentials=trusting(certificates))
        assert takes_a_lock(own(contextlib.closing(secure)), name)

    def test_a_client_certificate_takes_locks_but_does_not_administer(
        self, own, redis, certificates, strangers, name
    ):
        known = trusting(certificates, certificates.client)
        broker = own(Broker(redis, mutual_tls(certificates), host=EVERYWHERE, credentials=known))
        assert takes_a_lock(broker, name)
        with refused("PERMISSION_DENIED", "admin"):
            broker.force_release(name)
        for identity in (None, strangers.client):
            with connect(broker, credentials=trusting(certificates, identity)) as client:
                with refused("UNAVAILABLE"):
                    client.acquire(name)

    def test_new_files_are_used_without_a_restart_or_a_lost_lock(
        self, own, redis, certificates, strangers, tmp_path, name
    ):
        def install(authority):
            """Swaps all the files at once, as Kubernetes does for a mounted Secret."""
            version = tmp_path / authority.ca.parent.name
            shutil.copytree(authority.ca.parent, version)
            (tmp_path / "next").symlink_to(version)
            (tmp_path / "next").replace(tmp_path / "live")

        def accepts(authority):
            with connect(broker, credentials=trusting(authority, authority.client)) as client:
                return client.is_serving()

        install(certificates)
        files = {
            key: tmp_path / "live" / path.name for key, path in mutual_tls(certificates).items()
        }
        broker = own(Broker(redis, files, credentials=trusting(certificates, certificates.client)))
        hold = own(broker.hold(name))
        hold.expect("granted")
        assert not accepts(strangers)

        install(strangers)
        eventually(lambda: accepts(strangers), interval=0.25)
        assert not accepts(certificates)
        hold.expect_nothing()
        hold.expect("renewed")

    @pytest.mark.parametrize("fault", ["missing", "garbled", "mismatched"])
    def test_a_bad_key_is_refused_at_start(self, own, redis, certificates, tmp_path, fault):
        key = certificates.client.key if fault == "mismatched" else tmp_path / "server.key"
        if fault == "garbled":
            key.write_text("not a key")
        broker = own(Broker(redis, tls(certificates.server.cert, key), wait=None))
        assert broker.wait() > 0
        assert ("tls.key" if fault == "missing" else str(key)) in broker.log
