"""A holder in a process of its own, for tests to freeze and kill."""

import json
import subprocess
import sys

from tests.support import ROOT, Closing, spawn

_PROGRAM = """
import json, sys, time, grpc
from lockbroker.v1 import broker_pb2, broker_pb2_grpc
from tests.support.streams import Beacon

channel = grpc.insecure_channel(sys.argv[1], [("grpc.enable_http_proxy", 0)])
method = getattr(broker_pb2_grpc.BrokerStub(channel), sys.argv[2])
request = broker_pb2.AcquireRequest if sys.argv[2] == "Hold" else broker_pb2.GetOrLoadRequest
metadata = Beacon().metadata if sys.argv[4] == "True" else []
asked = time.monotonic()
try:
    for event in method(request(**json.loads(sys.argv[3])), metadata=metadata):
        if not event.HasField("renewed"):
            until = asked + (event.granted.waited_ms + event.granted.valid_ms) / 1000
            print(event.WhichOneof("kind"), until if event.HasField("granted") else 0, flush=True)
except grpc.RpcError as error:
    print(error.code().name, 0, flush=True)
"""


class Holder(Closing):
    """Calls Hold or GetOrLoad with those fields, and returns once granted unless `queued`."""

    def __init__(self, broker, method="Hold", *, queued=False, proof=True, **fields):
        command = [
            sys.executable,
            "-c",
            _PROGRAM,
            broker.address,
            method,
            json.dumps(fields),
            proof,
        ]
        self.process = spawn(
            command,
            {"PYTHONPATH": f"{ROOT}:{ROOT}/client/python/src"},
            stdout=subprocess.PIPE,
            text=True,
        )
        assert queued or self.next() == "granted"

    def next(self):
        """The kind of its next event other than a renewal, or the status that ended its stream."""
        return self.process.stdout.readline().split()[0]

    def valid_until(self):
        """When the grant that it reads next runs out, by `time.monotonic`; 0 if it gets none."""
        return float(self.process.stdout.readline().split()[1])

    def close(self):
        self.process.kill()
        self.process.wait()
        self.process.stdout.close()
