"""Real Redis and Sentinel processes on loopback. $REDIS_SERVER names the program."""

import os
import socket

import redis
from redis.backoff import NoBackoff
from redis.retry import Retry

from .ports import HOST, free_port
from .process import Server
from .waiting import PATIENCE

PROGRAM = os.environ.get("REDIS_SERVER", "redis-server")


class Redis(Server):
    """One Redis, started at once unless `start` is false.

    options   lines of redis.conf, such as "maxmemory 2mb"
    users     ACL rules by user name, such as {"app": "on >secret ~* &* +@all"}
    tls       Certificates; the port then speaks only TLS, and wants a client's if `mutual`
    opened    spares brokers the quiet period of a new Redis (on the first start only)
    """

    _arguments = ()

    def __init__(
        self, *options, password=None, users=None, tls=None, mutual=False, opened=False, start=True
    ):
        super().__init__()
        self.port = free_port()
        self.address = f"{HOST}:{self.port}"
        self.password = password
        self.tls = tls
        self._snapshot = self.folder / "dump.rdb"
        self._config = self.folder / "redis.conf"
        lines = [f"bind {HOST}", 'save ""', *self._port_options(mutual)]
        if password:
            lines += self._password_options()
        lines += [f"user {user} {rules}" for user, rules in (users or {}).items()]
        self._config.write_text("\n".join([*lines, *options, ""]))
        self.client = self.connect()
        if start:
            self.start()
            if opened:
                self.open()

    def _port_options(self, mutual):
        if not self.tls:
            return [f"port {self.port}"]
        return [
            "port 0",
            f"tls-port {self.port}",
            f"tls-cert-file {self.tls.server.cert}",
            f"tls-key-file {self.tls.server.key}",
            f"tls-ca-cert-file {self.tls.ca}",
            f"tls-auth-clients {'yes' if mutual else 'no'}",
            "tls-replication yes",
            "tls-cluster yes",
        ]

    def _password_options(self):
        return [f"requirepass {self.password}", f"masterauth {self.password}"]

    def connect(self, **arguments):
        """A new redis-py client like `client`: it never retries, and by default returns text."""
        defaults = {
            "password": self.password,
            "decode_responses": True,
            "protocol": 2,
            "socket_timeout": PATIENCE,
            "retry": Retry(NoBackoff(), 0),
        }
        if self.tls:
            cert, key = self.tls.client
            defaults |= {
                "ssl": True,
                "ssl_ca_certs": self.tls.ca,
                "ssl_certfile": cert,
                "ssl_keyfile": key,
            }
        return redis.Redis(HOST, self.port, **defaults | arguments)

    @property
    def url(self):
        login = f":{self.password}@" if self.password else ""
        return f"{'rediss' if self.tls else 'redis'}://{login}{self.address}"

    @property
    def settings(self):
        """The broker settings that reach this server. TLS settings are the caller's to add."""
        login = {"spring.data.redis.password": self.password} if self.password else {}
        return {"spring.data.redis.host": HOST, "spring.data.redis.port": self.port, **login}

    def start(self):
        self._spawn([PROGRAM, self._config, *self._arguments])
        self.client.connection_pool.disconnect()
        self.wait_until(self._answers, interval=0.02)

    def _answers(self):
        try:
            socket.create_connection((HOST, self.port)).close()
            return self.client.ping()
        except (redis.AuthenticationError, redis.ResponseError):
            return True
        except (OSError, redis.ConnectionError):
            return False

    def open(self, database=0):
        """Writes the record by which brokers know that this master may grant now."""
        info = self.client.info()
        record = {
            "layout": 1,
            "run_id": info["run_id"],
            "replid": info["master_replid"],
            "opens_at": 0,
        }
        with self.connect(db=database) as client:
            client.hset("lockbroker:master", mapping=record)

    def snapshot(self):
        """Returns the data as it is now, for `restart`."""
        self.client.save()
        return self._snapshot.read_bytes()

    def restart(self, snapshot=None):
        """Kills it if it runs, and starts it empty, or with the data of `snapshot`."""
        self.kill()
        self._snapshot.unlink(missing_ok=True)
        if snapshot:
            self._snapshot.write_bytes(snapshot)
        self.start()

    def is_master(self):
        return self.client.info("replication")["role"] == "master"

    def is_synced_replica(self):
        return self.client.info("replication").get("master_link_status") == "up"

    def close(self):
        self.client.close()
        super().close()


class Sentinel(Redis):
    """One Sentinel; `options` are lines of sentinel.conf."""

    _arguments = ("--sentinel",)

    def _password_options(self):
        return [f"requirepass {self.password}"]
