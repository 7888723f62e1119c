"""A loopback network in which every connection's two parties are known, so that it can be split.

Each server announces a port of ours in place of its own. Redis and Sentinel connect from a
loopback address each, and a broker gives its name in its first bytes.
"""

import asyncio
import re
import threading
from collections import deque

from tests.support import HOST, Closing

REQUESTS, REPLIES = 0, 1
HOLD, DROP, CUT = "hold", "drop", "cut"  # effects; a number is a delay in seconds
_BROKER = re.compile(rb"broker-\d+")
_END = b""


class _Side(asyncio.BufferedProtocol):
    def __init__(self, link, direction):
        self._link = link
        self._direction = direction
        self._buffer = link.network.buffer

    def connection_made(self, transport):
        self._link.attach(self._direction, transport)

    def get_buffer(self, _):
        return self._buffer

    def buffer_updated(self, size):
        self._link.carry(self._direction, bytes(self._buffer[:size]))

    def connection_lost(self, _):
        self._link.carry(self._direction, _END)


class _Link:
    """A caller's connection, and ours to the server for it."""

    def __init__(self, network, public_port):
        self.network, self.public_port = network, public_port
        self.caller = None
        self.server, self._port = network.routes[public_port]
        self.damaged = False
        self._sources = [None, None]  # by direction
        self._backlogs = (deque(), deque())

    def attach(self, direction, transport):
        self._sources[direction] = transport
        if direction == REQUESTS:
            self.caller = self.network.parties.get(transport.get_extra_info("peername")[0])
            self.network.links.add(self)
            self._dialling = asyncio.create_task(self._dial())
        elif self not in self.network.links:
            transport.close()
        self.deliver()

    async def _dial(self):
        try:
            await self.network.loop.create_connection(
                lambda: _Side(self, REPLIES), HOST, self._port
            )
        except OSError:
            self.carry(REPLIES, _END)

    def close_far_end(self):
        if far_end := self._sources[REPLIES]:
            far_end.close()

    def follow_route(self):
        """Changes servers, unknown to the caller."""
        far_end, self._sources[REPLIES] = self._sources[REPLIES], None
        if not far_end:
            self.close()
            return
        far_end.set_protocol(asyncio.Protocol())
        far_end.close()
        self.server, self._port = self.network.routes[self.public_port]
        self._dialling = asyncio.create_task(self._dial())

    def carry(self, direction, data):
        if self.caller is None:
            self.caller = found[0].decode() if (found := _BROKER.search(data)) else "test"
        effect = self.network.effect(self, direction)
        target = self._sources[1 - direction]
        if data and target and not (effect or self._backlogs[direction] or target.is_closing()):
            target.write(data)
        elif effect == DROP:
            self.damaged = True
        elif effect == CUT:
            target.write(data[: len(data) // 2])
            self.close()
        else:
            delay = effect if isinstance(effect, float) else 0
            self._backlogs[direction].append((self.network.loop.time() + delay, data))
            if delay:
                self.network.loop.call_later(delay + 0.001, self.deliver)
            self.deliver()

    def deliver(self):
        for direction, backlog in enumerate(self._backlogs):
            target = self._sources[1 - direction]
            if not (backlog and target) or self.network.effect(self, direction) == HOLD:
                continue
            while backlog and backlog[0][0] <= self.network.loop.time():
                if (data := backlog.popleft()[1]) == _END:
                    self.close()
                elif not target.is_closing():
                    target.write(data)

    def is_held(self):
        return any(self.network.effect(self, way) == HOLD for way in (REQUESTS, REPLIES))

    def close(self):
        self.network.links.discard(self)
        for backlog, source in zip(self._backlogs, self._sources, strict=True):
            backlog.clear()
            if source:
                source.close()


class Network(Closing):
    """Runs on a thread of its own. Parties are named by strings; faults last until `heal`."""

    def __init__(self):
        self.parties = {}  # by the address that they connect from
        self.routes = {}  # by public port: the party behind it, and that one's own port
        self.links = set()
        self.loop = asyncio.new_event_loop()
        self.buffer = memoryview(bytearray(1 << 16))  # for every read
        self._rules = []
        self._listeners = []
        self._thread = threading.Thread(target=self.loop.run_forever, daemon=True)
        self._thread.start()

    def join(self, party):
        """Returns the address from which `party` must connect."""
        address = f"127.0.1.{len(self.parties) + 1}"
        self.parties[address] = party
        return address

    def forward(self, party, public_port, port):
        """Called again for a public port, it changes where new connections lead."""
        is_new = public_port not in self.routes
        self.routes[public_port] = (party, port)
        if is_new:
            listening = self.loop.create_server(
                lambda: _Side(_Link(self, public_port), REQUESTS), HOST, public_port
            )
            self._listeners.append(self._await(listening))

    def move_open_connections(self, public_port):
        """To where that port leads now."""
        self._for_links(lambda link: link.public_port == public_port, _Link.follow_route)

    def cut_open_connections(self, public_port):
        self._for_links(lambda link: link.public_port == public_port, _Link.close)

    def close_far_ends(self, server):
        """The callers hear of it only once nothing holds that up."""
        self._for_links(lambda link: link.server == server, _Link.close_far_end)

    def _for_links(self, is_chosen, act):
        async def each():
            for link in list(filter(is_chosen, self.links)):
                act(link)

        self._await(each())

    def impair(self, effect, callers, servers, direction):
        """Affects one direction of the connections from these callers to these servers."""
        self._rules.append(
            lambda link, way: (
                way == direction and link.caller in callers and link.server in servers and effect
            )
        )

    def isolate(self, side):
        """Lets nothing pass between these parties and the rest, not even a close."""
        self._rules.append(lambda link, _: (link.caller in side) != (link.server in side) and HOLD)

    def effect(self, link, direction):
        for rule in self._rules:
            if effect := rule(link, direction):
                return effect
        return None

    def heal(self, *, deliver=True):
        """What was held up arrives late; or without `deliver`, its connections are cut."""

        async def heal():
            for link in list(self.links):
                if link.damaged or (link.is_held() and not deliver):
                    link.close()
            self._rules = []
            for link in list(self.links):
                link.deliver()

        self._await(heal())

    def _await(self, work):
        return asyncio.run_coroutine_threadsafe(work, self.loop).result()

    def close(self):
        async def close():
            for each in [*self._listeners, *self.links]:
                each.close()
            await asyncio.sleep(0.05)  # lets the transports finish closing

        self._await(close())
        self.loop.call_soon_threadsafe(self.loop.stop)
        self._thread.join()
        self.loop.close()
