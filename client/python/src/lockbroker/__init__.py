"""Client for lockbroker: distributed locks, leader election and cache loading.

with lockbroker.Client().lock("lock:inventory:item_5001", wait=3) as hold:
    save(stock - 1, fence=hold.fence)
"""

from lockbroker._aio import AsyncClient, AsyncHold, AsyncLock
from lockbroker._api import Mode
from lockbroker._errors import BusyError, LockbrokerError, LostError, UnavailableError
from lockbroker._leaders import Leader
from lockbroker._sync import Cancellation, Client, Hold, Lock

__all__ = [
    "AsyncClient",
    "AsyncHold",
    "AsyncLock",
    "BusyError",
    "Cancellation",
    "Client",
    "Hold",
    "Leader",
    "Lock",
    "LockbrokerError",
    "LostError",
    "Mode",
    "UnavailableError",
]
