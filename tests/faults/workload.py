"""Which locks the clients take, and for how long."""

from functools import partial
from typing import NamedTuple

from tests.faults.history import EXCLUSIVE, SEMAPHORE, SHARED

# Holds end on this beat, so that commands share batches and many runs fit on few cores.
BEAT = 0.1

HOT = [f"hot:{index}" for index in range(24)]
READ_WRITE = [f"read-write:{index}" for index in range(3)]
SEMAPHORES = [f"semaphore:{index}" for index in range(2)]
PAIRED = [f"paired:{index}" for index in range(4)]
# Held for longer than a lease, with waiters behind: these are what a fault could grant twice.
LONG = [f"long:{index}" for index in range(12)]
FIXED = [f"fixed:{index}" for index in range(2)]
# Mostly sticky callers, who hold for so short a time that a fault finds them with a loan.
LENT = [f"lent:{index}" for index in range(3)]
_PRIVATE_NAMES = 5


class Plan(NamedTuple):
    names: list
    seconds: float = 0  # 0 holds until the next beat
    mode: str = EXCLUSIVE
    permits: int = 0
    capacity: int = 0
    fixed: bool = False  # by the unary calls, renewed and released through any broker
    sticky: bool = False
    hurried: bool = False  # it holds for just `seconds`, whatever the beat


def brief_names(semaphores):
    """Contended names that change hands many times a second."""
    return HOT + READ_WRITE + PAIRED + LENT + (SEMAPHORES if semaphores else [])


def private_names(client):
    """Only this client takes these, through its own broker; so they show that both are well."""
    return [f"private:{client}:{index}" for index in range(_PRIVATE_NAMES)]


def callers(client, random, lease, semaphores):
    """For each concurrent caller of one client, a function that draws its next Plan."""

    def brief(name):
        return Plan([name], sticky=name in HOT[::2] and random.random() < 0.5)

    def lent(name):
        mode = SHARED if name != LENT[0] and random.random() < 0.7 else EXCLUSIVE
        seconds = random.choice([0, 0.002, 0.01, 0.04])
        return Plan([name], seconds, mode, sticky=random.random() < 0.9, hurried=True)

    def read_write(name):
        return Plan([name], mode=random.choice([SHARED, SHARED, EXCLUSIVE]))

    def semaphore(name):
        seconds = lease if random.random() < 0.02 else 0
        return Plan([name], seconds, SEMAPHORE, random.randint(1, 2), capacity=4)

    def paired():
        return Plan(random.sample(PAIRED, 2))

    def long(name):
        mode = SHARED if name == LONG[0] and random.random() < 0.5 else EXCLUSIVE
        return Plan([name], random.uniform(0.5, 3) * lease, mode, sticky=random.random() < 0.3)

    def fixed(name):
        return Plan([name], random.uniform(0, 2) * lease, fixed=True)

    return [
        *(partial(brief, name) for name in HOT + private_names(client)),
        *(partial(read_write, name) for name in READ_WRITE),
        *(partial(semaphore, name) for name in SEMAPHORES * 2 if semaphores),
        *(partial(lent, name) for name in LENT * 2),
        paired,
        *(partial(long, name) for name in LONG),
        *(partial(fixed, name) for name in FIXED),
    ]
