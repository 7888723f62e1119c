"""Real servers, faults and bare gRPC helpers for the tests that drive processes."""

from lockbroker.v1 import broker_pb2 as pb
from lockbroker.v1 import broker_pb2_grpc as rpc

from .broker import Broker, Client
from .certificates import Certificates
from .grpc_proxy import GrpcProxy
from .ports import HOST, free_port
from .process import BIN, ROOT, Closing, Server, environment, spawn
from .proxy import DOWN, UP, Proxy
from .redis_server import Redis, Sentinel
from .rigs import RIGS, ClusterRig, RedlockRig, Rig, SentinelRig, StandaloneRig
from .streams import Beacon, Call, Session, StatusError, refused
from .switchboard import Switchboard
from .waiting import PATIENCE, eventually, throughout

__all__ = [
    "BIN",
    "DOWN",
    "HOST",
    "PATIENCE",
    "RIGS",
    "ROOT",
    "UP",
    "Beacon",
    "Broker",
    "Call",
    "Certificates",
    "Client",
    "Closing",
    "ClusterRig",
    "GrpcProxy",
    "Proxy",
    "Redis",
    "RedlockRig",
    "Rig",
    "Sentinel",
    "SentinelRig",
    "Server",
    "Session",
    "StandaloneRig",
    "StatusError",
    "Switchboard",
    "environment",
    "eventually",
    "free_port",
    "pb",
    "refused",
    "rpc",
    "spawn",
    "throughout",
]
