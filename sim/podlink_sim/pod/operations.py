"""The names of operations in traces and logs."""

from collections.abc import Iterator
from typing import NamedTuple

from podlink_sim.memory import Atomic

from .records import ATOMIC, FETCH, READ, WRITE


class Operation(NamedTuple):
    """The transaction port's fields that say what a request does."""

    op: int
    atomic: int = 0
    signed: int = 0

    def data_bytes(self, size: int) -> int:
        """How many bytes a request of this size carries."""
        if self.op in (READ, WRITE):
            return size if self.op == WRITE else 0
        return size * (2 if Atomic(self.atomic).has_two_operands else 1)


_COMPARING = {Atomic.MIN, Atomic.MAX, Atomic.CAS_LE, Atomic.CAS_LT, Atomic.CAS_GE, Atomic.CAS_GT}


def _atomics() -> Iterator[tuple[str, Operation]]:
    for atomic in Atomic:
        name = "cas" if atomic is Atomic.CAS_EQ else atomic.name.lower()
        forms = {f"fetch_{name}": FETCH, name: ATOMIC} if atomic < Atomic.LOAD else {name: FETCH}
        for form, op in forms.items():
            yield form, Operation(op, atomic.value)
            if atomic in _COMPARING:
                yield f"{form}_signed", Operation(op, atomic.value, signed=1)


ATOMICS = dict(_atomics())
OPERATIONS = {"read": Operation(READ), "write": Operation(WRITE), **ATOMICS}
NAMES = {operation: name for name, operation in OPERATIONS.items()}
