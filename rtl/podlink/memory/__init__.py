"""The transaction port that every fabric's endpoint offers, and a memory that serves it."""

from .port import AtomicOp, Op, Status, request_layout, response_layout, transaction_port
from .target import MemoryTarget, MemoryTargetConfig

__all__ = [
    "AtomicOp",
    "MemoryTarget",
    "MemoryTargetConfig",
    "Op",
    "Status",
    "request_layout",
    "response_layout",
    "transaction_port",
]
