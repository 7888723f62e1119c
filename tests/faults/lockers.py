"""The ways in which a client takes a lock.

Each is an async context manager of a Plan. It gives something with `fences` and `valid_until`,
or raises LockbrokerError.
"""

import asyncio
import contextlib
import uuid
from time import monotonic
from types import SimpleNamespace

import grpc

from lockbroker import AsyncClient, BusyError
from lockbroker.v1 import broker_pb2 as pb
from lockbroker.v1.broker_pb2_grpc import BrokerStub


@contextlib.asynccontextmanager
async def _renewing(hold, renew, lease):
    """Keeps extending `hold` by `renew`, which gives the seconds of validity or 0."""

    async def keep():
        while True:
            await asyncio.sleep(lease / 3)
            sent = monotonic()
            valid = await renew()
            if monotonic() < hold.valid_until:
                hold.valid_until = max(hold.valid_until, sent + valid)

    keeper = asyncio.create_task(keep())
    try:
        yield
    finally:
        keeper.cancel()


class BrokerLocker:
    """The Python client at `address`; for fixed leases, unary calls on any of `brokers`."""

    def __init__(self, address, brokers, random, lease):
        self._client = AsyncClient(address)
        options = [("grpc.max_reconnect_backoff_ms", 500), ("grpc.enable_http_proxy", 0)]
        self._stubs = [BrokerStub(grpc.aio.insecure_channel(each, options)) for each in brokers]
        self._random = random
        self._lease = lease

    def lock(self, plan):
        if plan.fixed:
            return self._fixed(*plan.names)
        return self._client.lock(
            plan.names,
            mode=plan.mode,
            permits=plan.permits,
            capacity=plan.capacity,
            sticky=plan.sticky,
        )

    async def _call(self, method, request, timeout):
        with contextlib.suppress(grpc.RpcError):
            return await getattr(self._random.choice(self._stubs), method)(request, timeout=timeout)

    @contextlib.asynccontextmanager
    async def _fixed(self, name):
        request = pb.AcquireRequest(
            name=name, wait_ms=round(5000 * self._lease), request_id=uuid.uuid4().hex
        )
        while True:  # a repeat may go through another broker than the attempt that was granted
            sent = monotonic()
            if grant := await self._call("Acquire", request, 6 * self._lease):
                break
            await asyncio.sleep(0.2)

        async def renew():
            renewed = await self._call("Renew", pb.RenewRequest(token=grant.token), self._lease / 4)
            return renewed.valid_ms / 1000 if renewed else 0

        valid_until = sent + (grant.waited_ms + grant.valid_ms) / 1000
        hold = SimpleNamespace(fences={name: grant.fence}, valid_until=valid_until)
        async with _renewing(hold, renew, self._lease):
            yield hold
        await self._call("Release", pb.ReleaseRequest(token=grant.token), self._lease)


class SetNxLocker:
    """The usual lock, done with care, straight on one Redis. The checker must catch it out."""

    _TAKE = """return redis.call('SET', KEYS[1], ARGV[1], 'NX', 'PX', ARGV[2])
        and redis.call('INCR', KEYS[2])"""
    _IF_OURS = """return redis.call('GET', KEYS[1]) == ARGV[1]
        and redis.call(ARGV[2], KEYS[1], unpack(ARGV, 3))"""

    def __init__(self, url, lease):
        import redis.asyncio  # slow to load, and the other locker has no need of it

        self._redis = redis.asyncio.from_url(url, protocol=2, socket_timeout=lease)
        self._errors = redis.RedisError
        self._lease = lease

    async def _run(self, script, keys, *arguments):
        with contextlib.suppress(self._errors):
            return await self._redis.eval(script, len(keys), *keys, *arguments)

    @contextlib.asynccontextmanager
    async def lock(self, plan):
        name, token, lease_ms = plan.names[0], uuid.uuid4().hex, round(self._lease * 1000)
        sent, valid = monotonic(), 0.9 * self._lease
        if not (fence := await self._run(self._TAKE, [name, "fence"], token, lease_ms)):
            raise BusyError(name)

        async def renew():
            return (
                valid if await self._run(self._IF_OURS, [name], token, "PEXPIRE", lease_ms) else 0
            )

        hold = SimpleNamespace(fences={name: fence}, valid_until=sent + valid)
        async with _renewing(hold, renew, self._lease):
            yield hold
        await self._run(self._IF_OURS, [name], token, "DEL")
