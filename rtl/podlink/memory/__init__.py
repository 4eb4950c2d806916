"""The transaction port that every fabric's endpoint offers."""

from .port import AtomicOp, Op, Status, request_layout, response_layout, transaction_port

__all__ = ["AtomicOp", "Op", "Status", "request_layout", "response_layout", "transaction_port"]
