"""Client for lockbroker: distributed locks, leader election and cache loading.

with lockbroker.Client().lock("lock:inventory:item_5001", wait=3) as hold:
    save(stock - 1, fence=hold.fence)
"""

from lockbroker._aio import AsyncClient, AsyncHold, AsyncLock
from lockbroker._arguments import Mode
from lockbroker._errors import (
    BusyError,
    LoadFailedError,
    LockbrokerError,
    LostError,
    UnavailableError,
)
from lockbroker._events import LockEvent
from lockbroker._state import LockState, Owner, Party
from lockbroker._sync import Cancellation, Client, Hold, Lock
from lockbroker._watching import Leader

__all__ = [
    "AsyncClient",
    "AsyncHold",
    "AsyncLock",
    "BusyError",
    "Cancellation",
    "Client",
    "Hold",
    "Leader",
    "LoadFailedError",
    "Lock",
    "LockEvent",
    "LockState",
    "LockbrokerError",
    "LostError",
    "Mode",
    "Owner",
    "Party",
    "UnavailableError",
]
