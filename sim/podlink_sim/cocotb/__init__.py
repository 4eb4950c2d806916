"""Drivers, monitors and a runner for cocotb benches of exported cores."""

from .packets import Packet, PacketSink, PacketSource
from .port import Initiator, RequestMonitor, ResponseMonitor, Target, TransactionDriver
from .runner import bench_parameters, reset, run_bench, start
from .transactions import Request, Response
from .upli import UpliCompleter, UpliMonitor, UpliOriginator
from .upli_checker import UpliChecker, UpliViolationError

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
    "UpliChecker",
    "UpliCompleter",
    "UpliMonitor",
    "UpliOriginator",
    "UpliViolationError",
    "bench_parameters",
    "reset",
    "run_bench",
    "start",
]
