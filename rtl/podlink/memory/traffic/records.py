"""The traffic generator's parameters, what a run asks of it, and what it reports."""

from dataclasses import dataclass

from amaranth.hdl import Cat, Const, Mux, Value, unsigned
from amaranth.lib import data, enum, wiring
from amaranth.lib.wiring import In, Out
from amaranth.utils import exact_log2

from ...lib.bits import index_bits
from ...lib.config import WIDTHS, check_choice, check_power_of_two, check_range
from ..port import BLOCK_BYTES, Status

ATOMIC_BYTES = 8
COUNT_BITS = 20
LATENCY_BITS = 20
STAMP_BITS = 16

LIMITS = {
    "pattern": (0, 4),
    "op": (0, 3),
    "size": (1, BLOCK_BYTES),
    "load": (1, 100),
    "count": (1, 1_000_000),
    "seed": (0, 65535),
}
"""The least and the greatest value of each setting. Within them no result overflows."""


@dataclass(frozen=True, kw_only=True)
class TrafficGeneratorConfig:
    width: int = 512  # datapath bits: 64, 128, 256 or 512
    xpus: int = 4  # the XPUs 0 to xpus - 1 take part; 2 to 256
    blocks: int = 4  # of 256 bytes, that it uses in each memory; a power of two from 2 to 256
    outstanding: int = 16  # most transactions in flight; a power of two from 2 to 256

    def __post_init__(self) -> None:
        check_choice(self, "width", WIDTHS)
        check_range(self, "xpus", 2, 256)
        check_power_of_two(self, "blocks", 2, 256)
        check_power_of_two(self, "outstanding", 2, 256)

    @property
    def lanes(self) -> int:
        """Bytes per beat."""
        return self.width // 8

    @property
    def lane_bits(self) -> int:
        return exact_log2(self.lanes)

    @property
    def xpu_bits(self) -> int:
        return index_bits(self.xpus)

    @property
    def memory_bytes(self) -> int:
        """The memory that each XPU must have, from address 0."""
        return (self.blocks * BLOCK_BYTES) << self.xpu_bits


class Pattern(enum.Enum, shape=3):
    UNIFORM = 0  # each XPU to others at random
    PAIR = 1  # XPU 0 to XPU 1
    EXCHANGE = 2  # XPUs 0 and 1 to each other
    INCAST = 3  # all others to XPU 0
    ALL_TO_ALL = 4  # each XPU to the others in turn


class Mix(enum.Enum, shape=2):
    WRITE = 0
    READ = 1
    ATOMIC = 2  # a fetching XOR of 8 bytes, whatever the size
    MIXED = 3  # 3 writes and 3 reads, of 8 bytes at least, to 2 atomics, at random


class Settings(data.Struct):
    """What a run does. Each field must be within its ``LIMITS``."""

    pattern: Pattern
    op: Mix
    size: range(BLOCK_BYTES + 1)  # bytes per transaction
    load: unsigned(7)  # percent of the cycles that the data's beats may fill
    count: unsigned(COUNT_BITS)  # transactions to measure
    seed: unsigned(16)


class Results(data.Struct):
    """How a run went. The first three cover the whole run, the others its measured part."""

    failed: unsigned(9)  # transactions that ended with an error; the first one stops the run
    status: Status  # of the first of those
    mismatches: unsigned(COUNT_BITS + 1)  # responses with wrong data or shape, or that none awaited
    completed: unsigned(COUNT_BITS)  # transactions that ended well
    bytes: unsigned(COUNT_BITS + 8)  # their payload
    cycles: unsigned(32)  # from the first request to the last response, both included
    latency_min: unsigned(LATENCY_BITS)  # from a request's first beat to its response's last
    latency_max: unsigned(LATENCY_BITS)
    latency_sum: unsigned(COUNT_BITS + LATENCY_BITS)


def control_signature() -> wiring.Signature:
    """How a generator is run, as the controller sees it.

    Raise ``start`` for a cycle while ``busy`` is low. ``busy`` is high from the next cycle until
    ``results`` are final; hold ``settings`` still meanwhile. To end a run early, hold ``stop``
    until ``busy`` falls.
    """
    orders = {"settings": Out(Settings), "start": Out(1), "stop": Out(1)}
    return wiring.Signature(orders | {"busy": In(1), "results": In(Results)})


class Contents(data.Struct):
    """What a block holds, as the stamps from which its bytes follow."""

    head: unsigned(STAMP_BITS)  # of the first 8 bytes, which atomics change
    rest: unsigned(STAMP_BITS)


def stamped_beat(head: Value, rest: Value, beat: Value, width: int) -> Value:
    """Beat number ``beat`` of a block. Each word is its stamp mixed with its number.

    The first word is linear in its stamp, so an XOR in memory is an XOR of stamps.
    """
    words = []
    for n in range(width // 64):
        number = Cat(Const(n, exact_log2(width // 64)), beat)
        stamp = rest if n else Mux(beat == 0, head, rest)
        spread = Cat(stamp.rotate_left(3 * part) for part in range(64 // STAMP_BITS))
        words.append(spread ^ number.replicate(13)[:64])
    return Cat(words)


def job_layout(config: TrafficGeneratorConfig) -> data.StructLayout:
    """A transaction that has been chosen."""
    return data.StructLayout(
        {
            "peer": config.xpu_bits,
            "block": exact_log2(config.blocks),
            "write": 1,
            "atomic": 1,  # neither: a read
            "stamp": STAMP_BITS,  # of a write's data or an atomic's operand
        }
    )


def note_layout(config: TrafficGeneratorConfig) -> data.StructLayout:
    """What the checker must know of a request."""
    return data.StructLayout(
        {"peer": config.xpu_bits, "write": 1, "atomic": 1, "contents": Contents}
    )
