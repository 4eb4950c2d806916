"""The reference memory: what every transaction of the transaction port must do.

It is plain Python and shares nothing with the RTL, so that it can check it.
"""

import enum
import operator
from collections.abc import Callable, Iterator

__all__ = ["ATOMIC_SIZES", "BLOCK_BYTES", "Atomic", "Memory", "atomic_result", "strobe_runs"]

BLOCK_BYTES = 256
"""A transaction stays within one aligned block of this size."""

ATOMIC_SIZES = (1, 2, 4, 8)


class Atomic(enum.IntEnum):
    """The codes of the port's ``atomic`` field."""

    MIN = 0x00
    MAX = 0x01
    ADD = 0x02
    SUB = 0x03
    MUL = 0x04
    LOGICAL_OR = 0x05
    LOGICAL_AND = 0x06
    OR = 0x07
    AND = 0x08
    LOGICAL_XOR = 0x09
    XOR = 0x0A
    LOAD = 0x0B
    SWAP = 0x0C
    CAS_EQ = 0x0D
    CAS_NE = 0x0E
    CAS_LE = 0x0F
    CAS_LT = 0x10
    CAS_GE = 0x11
    CAS_GT = 0x12
    MASKED_SWAP = 0x13

    @property
    def has_two_operands(self) -> bool:
        """Whether it takes ``c``, a value to compare with or a mask, as well as ``x``."""
        return self >= Atomic.CAS_EQ


def _swap_if(holds: Callable[[int, int], bool]) -> Callable[[int, int, int], int]:
    return lambda old, x, c: x if holds(c, old) else old


_RESULTS: dict[Atomic, Callable[[int, int, int], int]] = {
    Atomic.MIN: lambda old, x, c: min(old, x),
    Atomic.MAX: lambda old, x, c: max(old, x),
    Atomic.ADD: lambda old, x, c: old + x,
    Atomic.SUB: lambda old, x, c: old - x,
    Atomic.MUL: lambda old, x, c: old * x,
    Atomic.LOGICAL_OR: lambda old, x, c: int(bool(old) or bool(x)),
    Atomic.LOGICAL_AND: lambda old, x, c: int(bool(old) and bool(x)),
    Atomic.OR: lambda old, x, c: old | x,
    Atomic.AND: lambda old, x, c: old & x,
    Atomic.LOGICAL_XOR: lambda old, x, c: int(bool(old) != bool(x)),
    Atomic.XOR: lambda old, x, c: old ^ x,
    Atomic.LOAD: lambda old, x, c: old,
    Atomic.SWAP: lambda old, x, c: x,
    Atomic.CAS_EQ: _swap_if(operator.eq),
    Atomic.CAS_NE: _swap_if(operator.ne),
    Atomic.CAS_LE: _swap_if(operator.le),
    Atomic.CAS_LT: _swap_if(operator.lt),
    Atomic.CAS_GE: _swap_if(operator.ge),
    Atomic.CAS_GT: _swap_if(operator.gt),
    Atomic.MASKED_SWAP: lambda old, x, c: x & c | old & ~c,
}


def atomic_result(op: int, old: bytes, x: bytes, c: bytes = b"", *, signed: bool = False) -> bytes:
    """What the atomic ``op`` stores over ``old``. Elements are little-endian and of one size."""
    op, size = Atomic(op), len(old)
    if len(x) != size or (op.has_two_operands and len(c) != size):
        raise ValueError(f"the operands of {op.name} must have {size} bytes, like its element")
    numbers = (int.from_bytes(value, "little", signed=signed) for value in (old, x, c))
    return (_RESULTS[op](*numbers) % 256**size).to_bytes(size, "little")


def strobe_runs(strobe: int) -> Iterator[tuple[int, int]]:
    """The start and length of each run of ones in ``strobe``, from bit 0 up."""
    while strobe:
        lowest = strobe & -strobe
        run = strobe & ~(strobe + lowest)
        yield lowest.bit_length() - 1, run.bit_count()
        strobe ^= run


class Memory:
    """A sparse byte memory. An access that leaves its block raises ``ValueError``.

    It starts as zeros, unless ``background`` gives the first contents of the block at an address.
    ``blocks`` holds each block that was written, by its first address.
    """

    def __init__(self, background: Callable[[int], bytes] | None = None) -> None:
        self.blocks: dict[int, bytearray] = {}
        self._background = background or (lambda address: bytes(BLOCK_BYTES))

    def read(self, address: int, size: int) -> bytes:
        """The ``size`` bytes from ``address`` up."""
        base, offset = _locate(address, size)
        return bytes((self.blocks.get(base) or self._background(base))[offset : offset + size])

    def write(self, address: int, data: bytes, strobe: int | None = None) -> None:
        """Stores ``data``. With ``strobe``, it stores ``data[n]`` only where bit n is set."""
        base, offset = _locate(address, len(data))
        if (block := self.blocks.get(base)) is None:
            block = self.blocks[base] = bytearray(self._background(base))
        if strobe is None:
            block[offset : offset + len(data)] = data
            return
        for start, length in strobe_runs(strobe & (1 << len(data)) - 1):
            block[offset + start : offset + start + length] = data[start : start + length]

    def atomic(
        self, op: int, address: int, x: bytes, c: bytes = b"", *, signed: bool = False
    ) -> bytes:
        """Applies ``op`` to the aligned element of ``len(x)`` bytes, and returns its old value."""
        size = len(x)
        if size not in ATOMIC_SIZES or address % size:
            raise ValueError(
                f"an atomic covers 1, 2, 4 or 8 aligned bytes, not {size} at {address:#x}"
            )
        old = self.read(address, size)
        self.write(address, atomic_result(op, old, x, c, signed=signed))
        return old


def _locate(address: int, size: int) -> tuple[int, int]:
    """The block of an access, and its offset in the block."""
    offset = address % BLOCK_BYTES
    if address < 0 or size < 1 or offset + size > BLOCK_BYTES:
        raise ValueError(
            f"{size} bytes at {address:#x} are not within one {BLOCK_BYTES}-byte block"
        )
    return address - offset, offset
