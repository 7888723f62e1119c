"""One client process: takes locks until it is killed, and writes down what it held."""

import asyncio
import json
import os
import sys
from random import Random
from time import monotonic

from lockbroker import BusyError, LockbrokerError, LostError, UnavailableError
from tests.faults import workload
from tests.faults.history import Hold, Journal
from tests.faults.lockers import BrokerLocker, SetNxLocker


def _is_expected(error):
    redis_is_full = error.code.name == "RESOURCE_EXHAUSTED" and "memory" in str(error)
    return redis_is_full or isinstance(error, BusyError | UnavailableError)


class Client:
    def __init__(self, name, journal, locker):
        self._name = name
        self._journal = journal
        self._locker = locker
        self._beat = asyncio.Event()

    async def beat(self):
        while True:
            await asyncio.sleep(workload.BEAT - monotonic() % workload.BEAT)
            self._journal.flush()
            self._beat.set()
            self._beat.clear()

    async def call_again_and_again(self, draw_plan):
        while True:
            plan, asked = draw_plan(), monotonic()
            try:
                async with self._locker.lock(plan) as hold:
                    await self._keep(hold, plan, asked)
            except LockbrokerError as error:
                if isinstance(error, LostError):
                    print(f"lost at {monotonic():.3f}: {error}", flush=True)
                elif not _is_expected(error):
                    print(f"unexpected {error.code.name}: {error}", flush=True)
                await self._beat.wait()

    async def _keep(self, hold, plan, asked):
        start = monotonic()
        while True:
            await (asyncio.sleep(plan.seconds) if plan.hurried else self._beat.wait())
            now = monotonic()
            end = min(now, hold.valid_until)
            for name, fence in hold.fences.items():
                times = (asked, start, end)
                terms = (plan.mode, plan.permits, plan.capacity, int(plan.sticky))
                self._journal.write(Hold(self._name, name, fence, *times, *terms))
            if plan.hurried or end < now or now >= start + plan.seconds:
                return


async def main(name, journal, seed, lease, semaphores, address, brokers, redis_url):
    random = Random(seed)
    callers = workload.callers(name, random, lease, semaphores)
    if redis_url:
        locker = SetNxLocker(redis_url, lease)
        callers = [draw for draw in callers if draw().names[0] in workload.LONG[1:]]
    else:
        locker = BrokerLocker(address, brokers, random, lease)
    client = Client(name, Journal(journal), locker)
    await asyncio.gather(client.beat(), *map(client.call_again_and_again, callers))


if __name__ == "__main__":
    os.nice(3)  # on a full machine the load gives way, rather than the servers timing out
    asyncio.run(main(**json.loads(sys.argv[1])))
