"""What the rows are put together from."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

from tests.bench.model import OURS, Figures, Row, Target
from tests.bench.race import Contender
from tests.bench.stage import Stage, Store
from tests.bench.workers import Job
from tests.support import Broker

ETCD = "etcd"


def on_both_networks(
    name: str,
    title: str,
    measure: Callable[..., Figures],
    targets: Sequence[Target],
    delayed_targets: Sequence[Target] | None = None,
) -> Iterator[Row]:
    """A row on loopback and one with the store further away. `measure` takes `delayed`."""
    yield Row(name, title, partial(measure, delayed=False), targets)
    far = partial(measure, delayed=True)
    yield Row(f"{name}-1ms", f"{title}, +1 ms", far, delayed_targets or targets)


def ours(
    language: str,
    store: Store,
    brokers: Sequence[Broker],
    name: str = OURS,
    library: str = "lockbroker",
    **job: Any,
) -> Contender:
    addresses = ",".join(broker.address for broker in brokers)
    return Contender(name, language, Job(library, addresses, **job), store, brokers)


def peer(
    language: str, store: Store, name: str, library: str, clients: int = 1, **job: Any
) -> Contender:
    return Contender(
        name, language, Job(library, ",".join([store.address] * clients), **job), store
    )


def etcd(stage: Stage, delayed: bool, **job: Any) -> list[Contender]:
    """etcd's lock, through its own client, which is in Go. No server starts unless it will run."""
    if stage.options.ours_only:
        return []
    return [peer("go", stage.etcd(delayed=delayed), ETCD, "etcd", **job)]


def distinct(callers: int, style: str = "threads") -> dict[str, Any]:
    return {"callers": callers, "names": callers, "style": style}
