"""A proxy that ends HTTP/2 itself, as HAProxy and Envoy do: it answers the broker's pings."""

import contextlib
import threading
from concurrent.futures import ThreadPoolExecutor

import grpc

from .broker import Client
from .ports import HOST, free_port
from .process import Closing


class GrpcProxy(Closing, grpc.GenericRpcHandler):
    """Forwards calls from `address` to a broker, all on one connection, and passes on cancels.

    `requests` has the bytes of every message that it forwarded. Python's server can show a cancel
    as the end of the requests, so a test that must tell them apart sets `half_closes` to False.
    """

    def __init__(self, broker, half_closes=True):
        self._half_closes = half_closes
        self.requests = []
        self.port = free_port()
        self.address = f"{HOST}:{self.port}"
        self._broker = Client(broker.address)
        self._server = grpc.server(ThreadPoolExecutor(8), [self])
        self._server.add_insecure_port(self.address)
        self._server.start()

    def _pass_on(self, requests, cancelled):
        for request in requests:
            self.requests.append(request)
            yield request
        if not self._half_closes:
            cancelled.wait()

    def service(self, details):
        def forward(requests, context):
            metadata = [each for each in details.invocation_metadata if each.key != "user-agent"]
            method = self._broker.channel.stream_stream(details.method)
            cancelled = threading.Event()
            call = method(self._pass_on(requests, cancelled), metadata=metadata)
            context.add_callback(call.cancel)
            context.add_callback(cancelled.set)
            with contextlib.suppress(grpc.RpcError):
                yield from call
            context.set_code(call.code())
            context.set_details(call.details() or "")

        return grpc.stream_stream_rpc_method_handler(forward)

    def close(self):
        self._server.stop(0).wait()
        self._broker.close()
