"""Code from the manual, so that tests run exactly what readers copy."""

import re

from tests.support import ROOT, eventually


def snippet(page, heading):
    """The first fenced block under that heading of docs/clients/<page>."""
    text = (ROOT / "docs/clients" / page).read_text()
    return re.search(r"```\w+\n(.*?)```", text.split(f"\n## {heading}\n")[1], re.DOTALL)[1]


def check_bare_hold(start, broker, redis):
    """`start()` runs a bare-stub snippet, which must queue, hold, print its fence and let go."""
    name = "lock:inventory:item_5001"
    blocker = broker.acquire(name, lease_ms=60_000)
    with start() as process:
        eventually(lambda: process.poll() is not None or broker.inspect(name).waiter_count)
        broker.release(blocker.token)
        output, _ = process.communicate(timeout=60)
    assert process.returncode == 0
    assert int(output.split()[-1]) > blocker.fence
    eventually(lambda: not redis.client.exists(name))
