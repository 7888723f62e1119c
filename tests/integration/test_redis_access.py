"""Reaching Redis: passwords, ACL users, TLS, and servers that withhold commands."""

import re

import pytest

from tests.integration.claims import assert_busy, assert_free
from tests.integration.facade import Facade
from tests.integration.redis_helpers import use_every_feature
from tests.support import (
    RIGS,
    ROOT,
    Broker,
    Certificates,
    Redis,
    SentinelRig,
    eventually,
    refused,
)

REDIS = "spring.data.redis."
BUNDLE = "spring.ssl.bundle.pem.redis."


def tls(ca, identity=None):
    settings = {REDIS + "ssl.bundle": "redis", BUNDLE + "truststore.certificate": ca}
    if identity:
        settings[BUNDLE + "keystore.certificate"] = identity.cert
        settings[BUNDLE + "keystore.private-key"] = identity.key
    return settings


def assert_says_why_not(broker, *words):
    eventually(lambda: all(word in broker.status().detail for word in words))
    broker.wait_for_log(*words)
    with refused("UNAVAILABLE", *words):
        broker.acquire("any")


@pytest.mark.parametrize(
    ("required", "given", "words"),
    [
        ("right-secret", "wrong-secret", "refused the user name or password"),
        ("right-secret", "", "requires a password"),
        (None, "needless-secret", "the server has none"),
    ],
)
def test_a_wrong_login_is_explained_without_the_password(own, required, given, words):
    redis = own(Redis(password=required))
    broker = own(Broker(redis, {REDIS + "password": given}, wait="listening"))
    assert_says_why_not(broker, redis.address, words)
    assert "-secret" not in broker.log + broker.status().detail


def test_sentinels_have_a_login_of_their_own(own, name):
    rig = own(SentinelRig(password="data-secret", sentinel_password="sentinel-secret"))
    assert_free(own(Broker(rig)), name)
    broker = own(Broker(rig, {REDIS + "sentinel.password": "data-secret"}, wait="listening"))
    assert_says_why_not(broker, "Sentinel at", "refused the user name or password")


def test_a_sentinel_that_hides_its_epoch_is_not_believed(own):
    rig = own(SentinelRig())
    for sentinel in rig.sentinels:
        sentinel.client.execute_command("ACL", "SETUSER", "default", "-sentinel|master")
    assert_says_why_not(own(Broker(rig, wait="listening")), "Sentinel at", "sentinel|master")


def documented_rules(manual=ROOT / "docs/redis.md"):
    """Those for Redis, and those for Sentinel."""
    found = re.findall(r"ACL SETUSER lockbroker([^`]+)", manual.read_text())
    return [rules.split() for rules in found]


@pytest.mark.parametrize("topology", ["standalone", "sentinel", "cluster"])
def test_the_documented_acl_is_enough(own, claims, topology):
    rig = own(RIGS[topology](failure_ms=None))
    for servers, rules in zip((rig.servers, rig.sentinels), documented_rules(), strict=True):
        for server in servers:
            server.client.execute_command("ACL", "SETUSER", "lockbroker", *rules)
    login = {REDIS + "username": "lockbroker", REDIS + "password": "secret"}
    if rig.sentinels:
        login |= {REDIS + "sentinel.username": "lockbroker", REDIS + "sentinel.password": "secret"}
        login[REDIS + "database"] = 3
    brokers = [own(Broker(rig, login)) for _ in range(2)]

    use_every_feature(claims, *brokers, "lock:a", "cache:a")
    if not rig.sentinels:
        rig.owners("lock:theirs")[0].client.set("lock:theirs", "foreign", px=300)
        claims.take(brokers[0], "lock:theirs", wait_ms=30_000)

    for server in rig.servers + rig.sentinels:
        assert server.client.acl_log() == []
    assert any(entry["user"] == "lockbroker" for entry in rig.masters()[0].client.client_list())


@pytest.mark.parametrize("rule", ["+copy", "-copy"])
def test_one_batch_takes_the_free_locks_whether_or_not_the_user_may_copy(own, name, rule):
    redis = own(Redis(users={"app": f"on >secret ~* &* +@all {rule}"}, opened=True))
    broker = own(Broker(redis, {REDIS + "username": "app", REDIS + "password": "secret"}))
    session = own(broker.session())
    redis.client.set(f"{name}:2", "foreign")
    with session.batch():
        commands = {index: session.acquire(f"{name}:{index}") for index in range(5)}

    with refused("ABORTED"):
        commands.pop(2).next()
    assert redis.client.get(f"{name}:2") == "foreign"
    for index, command in commands.items():
        token = command.expect("granted").token
        assert 0 < redis.client.pttl(f"{name}:{index}") <= 1000 * broker.lease
        assert broker.release(token).was_held
    assert redis.client.keys(f"{name}:*") == [f"{name}:2"]


def test_a_user_without_channels_still_hands_locks_on(own, claims, name):
    redis = own(Redis(users={"app": "on >secret ~* resetchannels +@all"}, opened=True))
    login = {REDIS + "username": "app", REDIS + "password": "secret"}
    broker, other = (own(Broker(redis, login)) for _ in range(2))
    held = claims.take(broker, name)
    waiter = claims.queue(other, name)
    assert held.release()
    waiter.granted()
    assert other.log.count("refuses a subscription") == 1


def test_a_user_without_info_is_told_so(own):
    redis = own(Redis(users={"app": "on >secret ~* &* +@all -@dangerous"}))
    login = {REDIS + "username": "app", REDIS + "password": "secret"}
    assert_says_why_not(own(Broker(redis, login, wait="listening")), "refused INFO", "add +info")


def test_a_server_that_does_not_know_info_is_explained(own):
    broker = own(Broker(own(Redis('rename-command INFO ""')), wait="listening"))
    assert_says_why_not(broker, "refused INFO", "renamed", "point the broker at Redis itself")


@pytest.mark.parametrize("password", [None, "secret"])
def test_a_proxy_that_hangs_up_is_not_blamed_on_tls(own, password):
    twemproxy = own(Facade(own(Redis(password=password)), hangs_up_at=["CLIENT", "INFO"]))
    broker = own(Broker(twemproxy, wait="listening"))
    assert_says_why_not(broker, "twemproxy", "point the broker at Redis itself")
    assert "TLS" not in broker.log


def test_a_server_without_a_run_id_is_explained(own, redis):
    broker = own(Broker(own(Facade(redis, hides=["run_id"])), wait="listening"))
    assert_says_why_not(broker, "no run_id", "use Redis or Valkey")


HISTORY = ["master_replid", "master_replid2", "master_repl_offset", "second_repl_offset"]
MISSING_FROM_INFO = {
    "azure": HISTORY,
    "redis cloud": [*HISTORY, "maxmemory", "maxmemory_policy", "maxmemory_human"],
}


@pytest.mark.parametrize("hidden", MISSING_FROM_INFO.values(), ids=MISSING_FROM_INFO)
def test_a_managed_service_as_it_comes_excludes(own, claims, name, hidden):
    withheld = [f'rename-command {command} ""' for command in ("CONFIG", "ROLE", "COPY")]
    redis = own(Redis("maxmemory 4mb", "maxmemory-policy volatile-lru", *withheld))
    service = own(Facade(redis, hides=hidden))
    broker, other = (own(Broker(service, lease=4)) for _ in range(2))
    use_every_feature(claims, broker, other, name, f"{name}:value")

    fence = broker.acquire(name, lease_ms=120_000).fence
    for index in range(5000):
        redis.client.set(f"cached:{index}", "x" * 20_000, ex=600)
        if not redis.client.exists(name):
            break
    assert redis.client.info("stats")["evicted_keys"] > 0
    assert_busy(other, name)

    redis.restart()
    other.wait_for_log("quiet period", "restarted")
    other.wait_ready()
    assert_busy(other, name)
    assert [holder.fence for holder in other.inspect(name).holders] == [fence]


def test_a_server_without_config_role_or_client_works(own, claims, name):
    withheld = [f'rename-command {command} ""' for command in ("CONFIG", "ROLE", "CLIENT")]
    redis = own(Redis(*withheld, opened=True))
    use_every_feature(claims, own(Broker(redis)), own(Broker(redis)), name, f"{name}:value")


@pytest.mark.parametrize("topology", RIGS)
def test_tls_with_client_certificates(own, claims, certificates, name, topology):
    rig = own(RIGS[topology](tls=certificates, mutual=True, failure_ms=None))
    broker = own(Broker(rig, tls(certificates.ca, certificates.client)))
    assert_free(broker, name)
    value = bytes(range(256)) * 10_000
    with broker.get_or_load(name) as loader:
        assert broker.fill(loader.expect("granted").token, value=value).stored
    with broker.get_or_load(name) as reader:
        assert reader.expect("cached").value == value


@pytest.mark.parametrize(
    ("certified", "dialled", "refusal"),
    [
        ("DNS:localhost", "localhost", None),
        ("DNS:localhost", "127.0.0.1", "IP address mismatch"),
        ("DNS:other.invalid,IP:127.0.0.1", "localhost", "hostname mismatch"),
    ],
)
def test_the_certificate_must_name_what_was_dialled(own, tmp_path, certified, dialled, refusal):
    authority = Certificates(tmp_path)
    redis = own(Redis(tls=authority, opened=True))
    certify(redis, authority.issue("narrow", certified))
    broker = own(Broker(redis, tls(authority.ca), {REDIS + "host": dialled}, wait="listening"))
    if refusal:
        assert_says_why_not(broker, "certificate is refused", refusal)
    else:
        broker.wait_ready()


def certify(server, identity):
    server.client.config_set("tls-cert-file", str(identity.cert), "tls-key-file", str(identity.key))


@pytest.mark.parametrize("topology", ["sentinel", "cluster"])
def test_an_announced_address_may_have_the_certificate_of_the_seed(own, tmp_path, name, topology):
    authority = Certificates(tmp_path)
    rig = own(RIGS[topology](tls=authority, failure_ms=None))
    seed = (rig.sentinels or rig.servers)[0]
    settings = tls(authority.ca) | {f"{REDIS}{topology}.nodes": f"localhost:{seed.port}"}

    named = authority.issue("named", "DNS:localhost")
    for server in rig.servers:
        certify(server, named)
    for target, source in zip(authority.server, named, strict=True):
        target.write_bytes(source.read_bytes())
    for sentinel in rig.sentinels:  # they have no CONFIG, and read those files as they start
        sentinel.client = sentinel.connect(ssl_check_hostname=False)
        sentinel.restart()
    assert_free(own(Broker(rig, settings)), name)

    stranger = authority.issue("stranger", "DNS:other.invalid")
    for server in rig.servers:
        if server is not seed:
            certify(server, stranger)
    broker = own(Broker(rig, settings, wait="listening"))
    assert_says_why_not(broker, "certificate is refused", "IP address mismatch")


def test_tls_mistakes_are_explained(own, certificates, tmp_path):
    secured, plain = own(Redis(tls=certificates, mutual=True)), own(Redis())
    for redis, settings, words in [
        (secured, tls(Certificates(tmp_path).ca, certificates.client), "certificate is refused"),
        (secured, {REDIS + "ssl.enabled": True}, "certificate is refused"),
        (secured, tls(certificates.ca), "client certificate"),
        (secured, {}, "require TLS"),
        (plain, tls(certificates.ca), "TLS failed"),
    ]:
        assert_says_why_not(own(Broker(redis, settings, wait="listening")), words)


def test_a_key_that_does_not_fit_the_certificate_stops_the_start(own, redis, certificates):
    mixed = certificates.client._replace(key=certificates.server.key)
    broker = own(Broker(redis, tls(certificates.ca, mixed), wait=None))
    assert broker.wait() > 0
    assert "private key" in broker.log
