"""An application for gunicorn and Celery. It takes locks as it loads, before either forks."""

import os
import time

import celery

import lockbroker

NAME = os.environ["LOCK_NAME"]
client = lockbroker.Client()
client.lock(NAME).acquire().release()
parents_hold = client.lock(f"{NAME}:parent", lease=120).acquire()
tasks = celery.Celery(broker=os.environ["QUEUE_URL"])


@tasks.task(name="work")
def work(seconds):
    """Adds a line to the file JOURNAL on entering the lock, and one on leaving it."""
    with client.lock(NAME, wait=60, lease=120) as hold, open(os.environ["JOURNAL"], "a", 1) as file:
        print("enter", hold.fence, os.getpid(), parents_hold.valid, file=file)
        time.sleep(seconds)
        print("leave", hold.fence, os.getpid(), parents_hold.valid, file=file)


def web(request, respond):
    work(float(request["QUERY_STRING"]))
    respond("204 No Content", [])
    return []
