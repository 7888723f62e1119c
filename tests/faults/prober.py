"""The holds that a fault takes for itself, on bare stubs. They go into the history like any."""

import contextlib
import itertools
from time import monotonic, sleep
from typing import NamedTuple

import grpc

from lockbroker.v1 import broker_pb2 as pb
from tests.faults import checker, workload
from tests.faults.history import Hold
from tests.support import PATIENCE, Client, eventually

_HOUR = 3600


class LongHold(NamedTuple):
    claim: Hold  # its `end` is when it would run out
    token: str | None  # None once it is only kept

    @property
    def name(self):
        return self.claim.name


class Prober:
    """Each lock has a new name, so an acquire that went unanswered gets in nobody's way."""

    def __init__(self, journal, brokers, lease):
        self._journal = journal
        self._brokers = brokers
        self._lease = lease
        self._patience = PATIENCE + 5 * lease
        self._numbers = itertools.count()

    def _new_name(self):
        """In a slot that the workload uses, as faults move those."""
        number = next(self._numbers)
        return f"{{{workload.LONG[number % len(workload.LONG)]}}}:probe:{number}"

    def _record(self, claim):
        """It ends now, at the latest."""
        claim = claim._replace(end=min(claim.end, monotonic()))
        self._journal.write(claim)
        self._journal.flush()
        return claim

    def _claim(self, name, asked, grant):
        valid_until = asked + (grant.waited_ms + grant.valid_ms) / 1000
        return Hold("prober", name, grant.fence, asked, monotonic(), valid_until)

    def _acquire(self, broker, name, **fields):
        asked, request = monotonic(), pb.AcquireRequest(name=name, **fields)
        grant = broker.call(broker.stub.Acquire, request, self._lease)
        return LongHold(self._claim(name, asked, grant), grant.token)

    def take_long(self, broker, tries):
        """The fixed leases of an hour that `broker` grants."""
        holds = []
        for _ in range(tries):
            with contextlib.suppress(grpc.RpcError):
                holds.append(self._acquire(broker, self._new_name(), lease_ms=1000 * _HOUR))
        return holds

    def keep(self, hold, broker):
        """Releases it with a keep of an hour. Unless that is confirmed, it claims no more."""
        end = sent = monotonic()
        with contextlib.suppress(grpc.RpcError):
            if broker.release(hold.token, keep_ms=1000 * _HOUR).was_held:
                end = sent + 0.9 * _HOUR
        return LongHold(hold.claim._replace(end=end), None)

    def end(self, hold, random):
        """Through any broker, until one confirms it."""

        def confirmed():
            broker = random.choice(self._brokers)
            if hold.token:
                method, request = broker.stub.Release, pb.ReleaseRequest(token=hold.token)
            else:
                method, request = broker.admin.ForceRelease, pb.ForceReleaseRequest(name=hold.name)
            return broker.call(method, request, self._lease / 2) is not None

        self._record(hold.claim)
        eventually(confirmed, self._patience, ignoring=grpc.RpcError)

    @contextlib.contextmanager
    def bare_hold(self, address):
        """A `Hold` stream that relies on its grant alone. Gives the lock's name."""
        name, asked = self._new_name(), monotonic()
        with Client(address) as client, client.hold(name, wait_ms=-1) as call:
            claim = self._claim(name, asked, call.expect("granted"))
            yield name
            self._record(claim)

    def contend(self, names, until_granted=False, patience=None):
        """Asks for each until it is granted or found busy, and returns the holds that it got."""
        got, unanswered = [], list(names)
        deadline = monotonic() + (patience or self._patience)
        for broker in itertools.cycle(self._brokers):
            if not unanswered or monotonic() > deadline:
                return got
            name = unanswered.pop(0)
            try:
                claim = self._record(self._acquire(broker, name).claim)
                got.append(claim)
                if until_granted and claim.end <= claim.start:  # it ran out on its way here
                    unanswered.append(name)
            except grpc.RpcError as error:
                if until_granted or error.code() != grpc.StatusCode.ABORTED:
                    unanswered.append(name)
                    sleep(workload.BEAT / 2)

    def find_unfree(self, names, patience=None):
        """A violation, unless all these locks can be had again."""
        progress = checker.Progress(monotonic(), [], names)
        progress.see(self.contend(names, until_granted=True, patience=patience))
        return progress.violations()
