"""Who asks: the process, and the thread or task. Deadlocks are found by it."""

import asyncio
import itertools
import os
import socket
import sys
import threading
import weakref
from collections.abc import Callable
from contextvars import ContextVar
from pathlib import PurePath

from lockbroker._arguments import wire_text
from lockbroker.v1 import broker_pb2 as pb

_LONGEST_NAME = 64
_numbers = itertools.count(1)  # names repeat, and ids are used again
# A context can be copied to another thread or task, so each text is kept with whose it is.
_thread: ContextVar[tuple[int, str]] = ContextVar("lockbroker.thread", default=(0, ""))
_task: ContextVar[tuple[Callable[[], object], str]] = ContextVar(
    "lockbroker.task", default=(lambda: None, "")
)


def this_process() -> pb.Owner:
    script = PurePath(sys.argv[0] if sys.argv else "")
    program = script.parent.name if script.name == "__main__.py" else script.name
    if not program or program.startswith("-"):
        program = "python"
    return pb.Owner(
        program=wire_text(program, _LONGEST_NAME), host=socket.gethostname(), pid=os.getpid()
    )


def this_thread() -> str:
    """Under gevent, this greenlet."""
    ident, text = _thread.get()
    if ident != threading.get_ident():
        text = _numbered(threading.current_thread().name)
        _thread.set((threading.get_ident(), text))
    return text


def this_task(loop: asyncio.AbstractEventLoop) -> str:
    if (task := asyncio.current_task(loop)) is None:
        return ""
    known, text = _task.get()
    if known() is not task:
        text = _numbered(task.get_name())
        _task.set((weakref.ref(task), text))
    return text


def _numbered(name: str) -> str:
    return f"{wire_text(name, _LONGEST_NAME)}#{next(_numbers)}"
