"""The archive's programs work in roots that have none of Debian 12's libraries."""

import functools
import os
import random
import shutil
import socket
import threading

import pytest

from tests.deploy.programs import DEPLOY, Daemon, inside, run, serving
from tests.support import BIN, HOST, ROOT, Certificates, Closing, Redis

pytestmark = [pytest.mark.slow, pytest.mark.timeout(900), pytest.mark.xdist_group("archive")]

# For each root: the version of conda-forge's sysroot that it has, and where it keeps its CAs.
ROOTS = {
    "musl": (None, "etc/ssl/certs/ca-certificates.crt"),
    "older-glibc": ("2.17", "etc/pki/tls/certs/ca-bundle.crt"),
    "newer-glibc": ("2.39", "etc/ssl/ca-bundle.pem"),
}


class NameServer(Closing):
    """Answers, at a loopback address of its own, that every name is 127.0.0.1."""

    def __init__(self):
        self.address = f"127.53.{random.randrange(256)}.{random.randrange(1, 255)}"
        self._socket = socket.socket(type=socket.SOCK_DGRAM)
        self._socket.bind((self.address, 53))
        self._thread = threading.Thread(target=self._serve)
        self._thread.start()

    def _serve(self):
        while (received := self._socket.recvfrom(512))[0]:
            query, asker = received
            question = query[12 : query.index(0, 12) + 5]
            is_for_ipv4 = question[-4:-2] == b"\0\1"
            header = query[:2] + bytes.fromhex(f"8180 0001 000{is_for_ipv4:d} 0000 0000")
            answer = bytes.fromhex("c00c 0001 0001 0000003c 0004") + socket.inet_aton(HOST)
            self._socket.sendto(header + question + answer * is_for_ipv4, asker)

    def close(self):
        self._socket.sendto(b"", (self.address, 53))
        self._thread.join()
        self._socket.close()


@pytest.fixture(scope="module")
def archive(tmp_path_factory):
    return run(DEPLOY / "archive/make.sh", BIN.parent, tmp_path_factory.mktemp("archive")).strip()


@pytest.fixture(scope="module")
def authority(tmp_path_factory):
    made = Certificates(tmp_path_factory.mktemp("authority"))
    made.server = made.issue("named", "DNS:redis.test,DNS:localhost,IP:127.0.0.1")
    return made


def unpack_debian(package, root):
    run("apt-get", "download", package, cwd=root)
    [file] = root.glob("*.deb")
    run("dpkg", "--extract", file, root)
    file.unlink()


def copy_sysroot(version, root):
    prefix = ROOT / f"build/conda/sysroot-{version}"
    package = f"sysroot_linux-64={version}"
    if not prefix.exists():
        run("micromamba", "create", "--yes", "--prefix", prefix, "-c", "conda-forge", package)
    run("cp", "--archive", prefix / "x86_64-conda-linux-gnu/sysroot/lib64", root)
    # So that any loader finds this root's name-service modules, as it would on a real host.
    (root / "etc/ld.so.conf").write_text("/lib64\n")
    run("ldconfig", "-r", root)


@pytest.fixture(params=ROOTS)
def host(request, archive, authority, tmp_path):
    """A root with BusyBox, a C library, the tests' CA, and the archive linked from /usr/bin."""
    if os.geteuid() != 0:
        pytest.skip("a chroot needs root")
    sysroot, trusted = ROOTS[request.param]
    root = tmp_path / "root"
    for folder in ("opt/a folder", "usr/bin", os.path.dirname(trusted)):
        (root / folder).mkdir(parents=True)
    unpack_debian("busybox-static", root)
    (root / "bin/sh").symlink_to("busybox")
    if sysroot:
        copy_sysroot(sysroot, root)
        (root / "etc/nsswitch.conf").write_text(
            "passwd: db compat files\nhosts: files myhostname dns\n"
        )
    else:
        unpack_debian("musl", root)
    shutil.copy(authority.ca, root / trusted)
    run("tar", "--extract", "--strip-components=1", "-f", archive, "-C", root / "opt/a folder")
    for program in ("lockbroker", "lockctl"):
        (root / "usr/bin" / program).symlink_to(f"/opt/a folder/bin/{program}")
    yield root
    shutil.rmtree(root)


@pytest.mark.toolchain("apt-get", "micromamba")
def test_a_lock_is_taken_through_dns_and_tls(own, host, authority):
    redis = own(Redis(tls=authority, opened=True))
    (host / "etc/resolv.conf").write_text(f"nameserver {own(NameServer()).address}\n")
    in_host = functools.partial(inside, host, user="65532:65532", read_only=True)

    env = serving(own, redis, in_host, url=f"rediss://redis.test:{redis.port}")
    env["LOCKBROKER_ADDRESS"] = env["LOCKBROKER_ADDRESS"].replace(HOST, "broker.test")
    script = "echo $LOCK_FENCE; busybox env | busybox cut -d= -f1"
    fence, *names = run(*in_host("lockctl", "run", "a", "--", "sh", "-c", script, env=env)).split()
    assert int(fence) > 0
    assert set(names) <= {"PATH", "PWD", "SHLVL", "LOCKBROKER_ADDRESS", "LOCK_FENCE"}

    # The host's CAs are why that worked: with another file in their place, Redis is refused.
    url = f"rediss://localhost:{redis.port}"
    words = ("lockbroker", "--listen", f"{HOST}:0", "--redis", url)
    doubter = own(Daemon(*in_host(*words, env={"SSL_CERT_FILE": "/dev/null"})))
    doubter.wait_for_log("certificate")
    assert run("cat", f"/proc/{doubter.pid}/comm") == "lockbroker\n"


def test_the_archive_has_the_manuals_and_the_licences(archive):
    files = {line.partition("/")[2] for line in run("tar", "--list", "-f", archive).splitlines()}
    licences = ("libc6", "libssl3", "libgrpc29", "common-licenses/LGPL-2.1", "SOURCES")
    assert {f"share/lockbroker/licenses/{name}" for name in licences} <= files
    assert {"share/man/man1/lockbroker.1", "share/zsh/site-functions/_lockctl"} <= files
