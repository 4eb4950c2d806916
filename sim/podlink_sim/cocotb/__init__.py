"""Drivers, monitors and a runner for cocotb benches of exported cores."""

from .packets import Packet, PacketSink, PacketSource
from .port import Initiator, RequestMonitor, ResponseMonitor, Target, TransactionDriver
from .runner import bench_parameters, reset, run_bench, start
from .transactions import Request, Response

__all__ = [
    "Initiator",
    "Packet",
    "PacketSink",
    "PacketSource",
    "Request",
    "RequestMonitor",
    "Response",
    "ResponseMonitor",
    "Target",
    "TransactionDriver",
    "bench_parameters",
    "reset",
    "run_bench",
    "start",
]
