"""The conformance driver of the Python clients. The protocol is in tests/clients/README.md."""

import asyncio
import concurrent.futures
import gc
import math
import os
import queue
import sys
import threading
import time
from collections import defaultdict
from pathlib import Path

import lockbroker


class LoaderError(Exception):
    pass


KINDS = {
    lockbroker.BusyError: "busy",
    lockbroker.UnavailableError: "unavailable",
    lockbroker.LostError: "lost",
    lockbroker.LoadFailedError: "load-failed",
    LoaderError: "loader",
    asyncio.CancelledError: "cancelled",
    concurrent.futures.CancelledError: "cancelled",
}
MISSING = object()
printing = threading.Lock()


def say(*words):
    with printing:
        print(" ".join(map(str, words)) + "\n", end="", flush=True)  # whole, even if killed


def say_error(id, error):
    say("error", id, KINDS.get(type(error), "other"), *str(error).split())


def options(words):
    parsed = {}
    for key, text in (word.split("=") for word in words):
        if key in ("mode", "label", "reentry"):
            parsed[key.replace("reentry", "reentry_key")] = text
        elif key in ("sticky", "if_absent"):
            parsed[key] = text == "true"
        elif text == "never":
            parsed[key] = math.inf
        else:
            parsed[key] = int(text) if key in ("capacity", "permits") else int(text) / 1000
    return parsed


class Driver:
    """What needs no waiting, and so is the same for both clients."""

    def __init__(self, client_type, queue_type):
        self.client = client_type(sticky="DRIVER_STICKY" in os.environ)
        self.holds = {}
        self.orders = defaultdict(queue_type)  # for each loader

    def granted(self, id, names, hold):
        self.holds[id] = hold
        say("granted", id, *(hold.fences[name] for name in names))

    def at_once(self, verb, id, words):
        """Returns whether the command was one of those."""
        match verb:
            case "check":
                say("valid", id, str(self.holds[id].valid).lower())
            case "memory":
                gc.collect()
                say("memory", id, sum(map(sys.getsizeof, gc.get_objects())))
            case "return" | "return-absent" | "throw" | "nest":
                self.orders[id].put_nowait((verb, words))
            case _:
                return False
        return True

    def lost(self, id):
        if hold := self.holds.get(id):
            say("lost", id, hold.loss)

    def outcome(self, verb, words):
        """Of a loader."""
        if verb == "throw":
            raise LoaderError(*words)
        return words[0].encode() if verb == "return" else None

    def loaded(self, id, value):
        if isinstance(value, bytes):
            say("value", id, value.decode())
        else:
            say("absent" if value is None else "missing", id)

    def inspected(self, id, state):
        words = [state.holder_count, state.waiter_count]
        for holder in state.holders:
            words += [holder.label or "-", holder.fence, holder.owner.pid if holder.owner else 0]
        say("state", id, *words)


class ThreadDriver(Driver):
    def __init__(self):
        super().__init__(lockbroker.Client, queue.SimpleQueue)
        self.cancellations = defaultdict(lockbroker.Cancellation)
        self.deciding = threading.Lock()  # whether a cancel finds a wait or a hold

    def serve(self):
        with self.client:
            for verb, id, *words in map(str.split, sys.stdin):
                if not self.at_once(verb, id, words):
                    self.cancellations[id]  # made here, so that no two threads make one each
                    threading.Thread(target=self.run, args=(verb, id, words), daemon=True).start()

    def run(self, verb, id, words):
        try:
            getattr(self, verb)(id, *words)
        except Exception as error:
            say_error(id, error)

    def take(self, id, names, lock):
        cancellation = self.cancellations[id]
        hold = lock.acquire(cancel=cancellation)
        with self.deciding:
            if cancellation.cancelled:
                hold.release()
                raise concurrent.futures.CancelledError
            self.granted(id, names, hold)
        hold.lost.wait()
        self.lost(id)

    def lock(self, id, names, *words):
        self.take(id, names.split(","), self.client.lock(names.split(","), **options(words)))

    def campaign(self, id, name, label):
        self.take(id, [name], self.client.campaign(name, label))

    def unlock(self, id, *words):
        try:
            self.holds.pop(id).release(**options(words))
            say("unlocked", id, "held")
        except lockbroker.LostError:
            say("unlocked", id, "lost")

    def cancel(self, id):
        with self.deciding:
            self.cancellations[id].cancel()
            hold = self.holds.pop(id, None)
        if hold:
            hold.release()
            raise concurrent.futures.CancelledError

    def observe(self, id, name):
        for leader in self.client.observe(name):
            say("leader", id, leader.label if leader else "-")

    def load(self, id, key, *words):
        def loader():
            orders = self.orders[id]
            say("loading", id)
            while (order := orders.get())[0] == "nest":
                self.run("load", order[1][0], order[1][1:])
            return self.outcome(*order)

        cancel = self.cancellations[id]
        self.loaded(id, self.client.get_or_load(key, loader, cancel=cancel, **options(words)))

    def get(self, id, key):
        self.loaded(id, self.client.get(key, MISSING))

    def put(self, id, key, text, *words):
        say("stored", id, str(self.client.put(key, text.encode(), **options(words))).lower())

    def clear(self, id, prefix=""):
        say("cleared", id, self.client.clear(prefix))

    def inspect(self, id, name):
        self.inspected(id, self.client.inspect(name))

    def invalidate(self, id, key):
        self.client.invalidate(key)
        say("invalidated", id)

    def neglect(self, id, prefix, count, max_hold):
        for number in range(1, int(count) + 1):
            self.client.lock(f"{prefix}{number}", max_hold=int(max_hold) / 1000).acquire()
        say("neglected", id)

    def sell(self, id, name, path, count):
        sales = 0
        for _ in range(int(count)):
            with self.client.lock(name):
                if (stock := int(Path(path).read_text())) > 0:
                    time.sleep(0.001)
                    Path(path).write_text(str(stock - 1))
                    sales += 1
        say("sold", id, sales)


class AsyncDriver(Driver):
    def __init__(self):
        super().__init__(lockbroker.AsyncClient, asyncio.Queue)
        self.tasks = {}

    async def serve(self):
        async with self.client:
            while line := await asyncio.to_thread(sys.stdin.readline):
                verb, id, *words = line.split()
                if not self.at_once(verb, id, words):
                    task = asyncio.create_task(self.run(verb, id, words))
                    self.tasks.setdefault(id, []).append(task)

    async def run(self, verb, id, words):
        try:
            await getattr(self, verb)(id, *words)
        except (Exception, asyncio.CancelledError) as error:
            say_error(id, error)

    async def take(self, id, names, lock):
        hold = await lock.acquire()
        self.granted(id, names, hold)
        await hold.lost.wait()
        self.lost(id)

    async def lock(self, id, names, *words):
        await self.take(id, names.split(","), self.client.lock(names.split(","), **options(words)))

    async def campaign(self, id, name, label):
        await self.take(id, [name], self.client.campaign(name, label))

    async def unlock(self, id, *words):
        try:
            await self.holds.pop(id).release(**options(words))
            say("unlocked", id, "held")
        except lockbroker.LostError:
            say("unlocked", id, "lost")

    async def cancel(self, id):
        if hold := self.holds.pop(id, None):
            await hold.release()
        self.tasks[id][0].cancel()

    async def observe(self, id, name):
        async for leader in self.client.observe(name):
            say("leader", id, leader.label if leader else "-")

    async def load(self, id, key, *words):
        async def loader():
            say("loading", id)
            while (order := await self.orders[id].get())[0] == "nest":
                await self.run("load", order[1][0], order[1][1:])
            return self.outcome(*order)

        self.loaded(id, await self.client.get_or_load(key, loader, **options(words)))

    async def get(self, id, key):
        self.loaded(id, await self.client.get(key, MISSING))

    async def put(self, id, key, text, *words):
        say("stored", id, str(await self.client.put(key, text.encode(), **options(words))).lower())

    async def clear(self, id, prefix=""):
        say("cleared", id, await self.client.clear(prefix))

    async def inspect(self, id, name):
        self.inspected(id, await self.client.inspect(name))

    async def invalidate(self, id, key):
        await self.client.invalidate(key)
        say("invalidated", id)

    async def neglect(self, id, prefix, count, max_hold):
        for number in range(1, int(count) + 1):
            await self.client.lock(f"{prefix}{number}", max_hold=int(max_hold) / 1000).acquire()
        say("neglected", id)

    async def sell(self, id, name, path, count):
        sales = 0
        for _ in range(int(count)):
            async with self.client.lock(name):
                if (stock := int(Path(path).read_text())) > 0:
                    await asyncio.sleep(0.001)
                    Path(path).write_text(str(stock - 1))
                    sales += 1
        say("sold", id, sales)


if __name__ == "__main__":
    driver = AsyncDriver() if "--asyncio" in sys.argv else ThreadDriver()
    say("ready")
    if isinstance(driver, AsyncDriver):
        asyncio.run(driver.serve())
    else:
        driver.serve()
