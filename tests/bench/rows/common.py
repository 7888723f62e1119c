"""What the rows are put together from."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

from tests.bench.model import OURS, Figures, Headline, Row
from tests.bench.race import Contender
from tests.bench.stage import Store
from tests.bench.workers import Job
from tests.support import Broker


def on_both_networks(
    name: str,
    title: str,
    measure: Callable[..., Figures],
    headlines: Sequence[Headline] = (),
) -> Iterator[Row]:
    """A row on loopback and one with the store further away. `measure` takes `delayed`."""
    yield Row(name, title, partial(measure, delayed=False), headlines)
    far = partial(measure, delayed=True)
    yield Row(f"{name}-1ms", f"{title}, Redis 1 ms away", far, headlines)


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


def distinct(callers: int, style: str = "threads") -> dict[str, Any]:
    return {"callers": callers, "names": callers, "style": style}
