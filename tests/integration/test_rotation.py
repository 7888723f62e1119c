"""Logins and certificates that change in their files while the broker runs."""

import json
import subprocess

import pytest

from tests.integration.claims import assert_frees
from tests.integration.redis_helpers import connections
from tests.integration.test_redis_access import REDIS, tls
from tests.support import (
    BIN,
    RIGS,
    Broker,
    Certificates,
    Proxy,
    Redis,
    eventually,
    free_port,
    spawn,
)
from tests.support.certificates import Identity

ALL_RIGHTS = ("on", "~*", "&*", "+@all")
NEW_LOGIN = "read a new login"
EARLIER = "using the earlier credentials"
NOT_TAKEN_UP = "is not taken up"
# Cutting connections must not cost the holds, however busy the machine is.
LEASE = 10


def login(user, prefix=REDIS):
    return {prefix + "username": user, prefix + "password": f"{user}-secret"}


def add_user(user, *servers):
    for server in servers:
        server.client.execute_command("ACL", "SETUSER", user, f">{user}-secret", *ALL_RIGHTS)


def users(*servers):
    return {entry["user"] for server in servers for entry in connections(server)}


def assert_reconnects(broker, server, name):
    """Cuts the broker's connections, and asserts that it makes new ones that work."""
    old = {entry["id"] for entry in connections(server)}
    for number in old:
        server.client.client_kill_filter(_id=number)
    eventually(lambda: {entry["id"] for entry in connections(server)} - old)
    assert_frees(broker, name)


def write_tree(folder, settings):
    folder.mkdir(exist_ok=True)
    for key, value in settings.items():
        (folder / key).write_text(f"{value}\n")


def write_volume(folder, settings):
    """As the kubelet does: the files are links through ..data, which is swapped at once."""
    version = folder / f"..{len(list(folder.iterdir()))}"
    write_tree(version, settings)
    (folder / "..data_tmp").symlink_to(version.name)
    (folder / "..data_tmp").replace(folder / "..data")
    for key in settings:
        if not (folder / key).is_symlink():
            (folder / key).symlink_to(f"..data/{key}")


def write_yaml(folder, settings):
    (folder / "login.yml").write_text(json.dumps(settings))


def rewrite(broker, settings):
    broker.config.write_text(json.dumps(broker.settings | settings, default=str))


@pytest.fixture
def tree(tmp_path):
    return {"spring.config.import": f"configtree:{tmp_path}/"}


@pytest.mark.parametrize(
    ("write", "location"),
    [
        (write_tree, "configtree:{}/"),
        (write_volume, "configtree:{}/"),
        (write_yaml, "{}/login.yml"),
    ],
    ids=["config tree", "kubernetes volume", "imported file"],
)
def test_a_password_is_taken_up_from_wherever_it_came(own, redis, tmp_path, name, write, location):
    add_user("app", redis)
    write(tmp_path, login("app"))
    broker = own(Broker(redis, {"spring.config.import": location.format(tmp_path)}))

    redis.client.execute_command("ACL", "SETUSER", "app", "resetpass", ">next-secret")
    write(tmp_path, login("app") | {REDIS + "password": "next-secret"})
    assert_reconnects(broker, redis, name)
    assert users(redis) == {"app"}
    assert "-secret" not in broker.log


@pytest.mark.parametrize("topology", RIGS)
def test_every_open_connection_takes_the_new_login(own, claims, name, topology):
    rig = own(RIGS[topology](failure_ms=None))
    servers = rig.servers + rig.sentinels

    def settings(user):
        add_user(user, *servers)
        if topology == "redlock":
            urls = [f"redis://{user}:{user}-secret@{server.address}" for server in servers]
            return login(user) | {"lockbroker.redlock.nodes": urls}
        return login(user) | (login(user, REDIS + "sentinel.") if rig.sentinels else {})

    broker = own(Broker(rig, settings("old"), lease=4))
    held = claims.take(broker, name)
    waiter = claims.queue(broker, name)

    rewrite(broker, settings("new"))
    eventually(lambda: users(*servers) == {"new"})
    for server in servers:
        server.client.acl_deluser("old")
    held.events.expect_nothing()
    assert held.release()
    waiter.granted()
    assert "-secret" not in broker.log


def test_a_busy_connection_logs_in_again_between_its_commands(own, redis, tmp_path, tree, name):
    add_user("first", redis)
    write_volume(tmp_path, login("first"))
    proxy = own(Proxy(redis))
    proxy.delay(0.005)
    broker = own(Broker(redis, proxy, tree, lease=LEASE))
    session = own(broker.session())

    def cycle_many():
        commands = [session.acquire(f"{name}:{index}") for index in range(500)]
        for command in commands:
            command.expect("granted")
            command.release()
        assert all(command.expect("released").was_held for command in commands)

    def busy_connections():
        cycle_many()
        return {entry["id"] for entry in connections(redis) if entry["cmd"] == "evalsha"}

    busy = eventually(busy_connections)  # a check of the master may have come last
    add_user("second", redis)
    write_volume(tmp_path, login("second"))
    eventually(lambda: cycle_many() or users(redis) == {"second"}, interval=0)
    assert busy <= {entry["id"] for entry in connections(redis)}


def test_a_login_that_redis_does_not_know_yet_does_no_harm(own, redis, tmp_path, tree, name):
    add_user("old", redis)
    write_tree(tmp_path, login("old"))
    broker = own(Broker(redis, tree, lease=LEASE))

    write_tree(tmp_path, login("new"))
    broker.wait_for_log("refused the user name or password", EARLIER)
    assert_frees(broker, name)
    assert_reconnects(broker, redis, name)
    assert users(redis) == {"old"}

    add_user("new", redis)
    eventually(lambda: users(redis) == {"new"})
    assert broker.log.count(EARLIER) == 1
    assert "-secret" not in broker.log


@pytest.mark.parametrize(
    ("left", "logged"),
    [
        ('spring.data.redis.password: "app-sec', NOT_TAKEN_UP),
        ("spring.data.redis: {username: app, password: app-sec}", EARLIER),
        ("", NEW_LOGIN),
        (None, NOT_TAKEN_UP),
    ],
    ids=["broken", "cut short", "empty", "deleted"],
)
def test_a_damaged_file_leaves_the_broker_working(own, redis, tmp_path, name, left, logged):
    file = tmp_path / "login.yml"
    add_user("old", redis)
    write_yaml(tmp_path, login("old"))
    broker = own(Broker(redis, {"spring.config.import": file}, lease=LEASE))

    file.unlink() if left is None else file.write_text(left)
    broker.wait_for_log(logged)
    assert_reconnects(broker, redis, name)
    assert users(redis) == {"old"}

    add_user("new", redis)
    write_yaml(tmp_path, login("new"))
    eventually(lambda: users(redis) == {"new"})
    assert "-sec" not in broker.log


def test_a_password_can_be_removed(own, name):
    redis = own(Redis(password="only-secret", opened=True))
    broker = own(Broker(redis))
    rewrite(broker, {REDIS + "password": ""})
    broker.wait_for_log(NEW_LOGIN)
    redis.client.config_set("requirepass", "")
    assert_reconnects(broker, redis, name)


def test_the_login_of_another_redis_is_not_sent_to_this_one(redis, broker, name):
    rewrite(broker, login("elsewhere") | {REDIS + "port": free_port()})
    broker.wait_for_log("names another Redis", "restart")
    assert_reconnects(broker, redis, name)
    assert redis.client.acl_log() == []


def test_a_configuration_from_a_pipe_still_follows_its_imports(own, redis, tmp_path, tree):
    add_user("old", redis)
    add_user("new", redis)
    write_tree(tmp_path, login("old"))
    settings = redis.settings | tree | {"lockbroker.listen": f"127.0.0.1:{free_port()}"}
    process = own(spawn([BIN / "lockbroker", "--config", "/dev/stdin"], stdin=subprocess.PIPE))
    try:
        process.stdin.write(json.dumps(settings).encode())
        process.stdin.close()
        eventually(lambda: users(redis) == {"old"})
        write_tree(tmp_path, login("new"))
        eventually(lambda: users(redis) == {"new"})
    finally:
        process.kill()


def test_certificates_are_taken_up_when_they_fit_and_redis_has_them(own, tmp_path, name):
    old, new = Certificates(tmp_path / "old"), Certificates(tmp_path / "new")
    ca, identity = tmp_path / "ca.crt", Identity(tmp_path / "tls.crt", tmp_path / "tls.key")
    for target, source in zip((ca, *identity), (old.ca, *old.client), strict=True):
        target.write_bytes(source.read_bytes())
    redis = own(Redis(tls=old, mutual=True, opened=True))
    broker = own(Broker(redis, tls(ca, identity), lease=LEASE))

    def serve_with(authority):
        cert, key = map(str, authority.server)
        files = ("tls-cert-file", cert, "tls-key-file", key, "tls-ca-cert-file", str(authority.ca))
        redis.client.config_set(*files)

    identity.cert.write_bytes(new.client.cert.read_bytes())
    broker.wait_for_log(NOT_TAKEN_UP, "private key")
    assert_reconnects(broker, redis, name)

    ca.write_bytes(new.ca.read_bytes())
    identity.key.write_bytes(new.client.key.read_bytes())
    broker.wait_for_log("read new TLS certificates")
    assert_reconnects(broker, redis, name)
    broker.wait_for_log("certificate is refused", EARLIER)

    serve_with(new)
    assert_reconnects(broker, redis, name)

    serve_with(old)  # which is trusted no longer
    for entry in connections(redis):
        redis.client.client_kill_filter(_id=entry["id"])
    eventually(lambda: "certificate is refused" in broker.status().detail)
