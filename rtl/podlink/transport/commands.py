"""The opaque commands that the packer queues and sends."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from amaranth.lib import data, enum, stream, wiring
from amaranth.lib.wiring import Out

from ..lib.bits import index_bits
from ..lib.sequence import SequenceSpace
from .scheduler import SchedulerConfig

SLOT_BYTES = 256
"""The most data that one command carries."""

MAX_RETRIES = 7
"""Time-outs in a row after which held packets are sent again. The next is final."""


class Framing(enum.Enum, shape=2):
    """Where a packet may end."""

    FREE = 0  # the packer decides
    JOINED = 1  # the class's next command goes to the same queue and packet, and must come
    ENDS = 2  # the packet ends here


@dataclass(frozen=True, kw_only=True)
class Hold:
    """How a class holds its packets until they are acknowledged.

    They are numbered in sequence for each peer, unless ``label`` finds a number in each command's
    control bits. Labels must rise, and may leave gaps.
    """

    label: Callable[[Any], Any] | None = None
    discards: bool = False  # when the retries run out, it frees them without being told to
    yields: bool = False  # and while slots are short, soon frees that peer's later ones too


@dataclass(frozen=True, kw_only=True)
class PackerConfig(SchedulerConfig):
    width: int  # datapath bits
    control: Any  # the shape of a command's control bits, which the packer never reads
    max_commands: int  # per packet, unless they are joined
    windows: tuple[int, ...]  # for each class, the packets in flight; 0 for no limit
    scheduler: str
    half_rate: bool = False  # a command in two cycles is enough, which makes for a faster clock
    max_bytes: int = 0  # FREE commands end a packet if a largest one might pass this; 0: never
    overhead_bytes: int = 0  # what a command counts towards that, beyond its data
    holds: tuple[Hold | None, ...] = ()  # for each class, whether it has go-back-N
    number_bits: int = 16  # of a held packet's number

    def __post_init__(self) -> None:
        if self.held and max(self.slots) > self.numbers.max_window:
            raise ValueError(
                f"slots must be at most {self.numbers.max_window} with {self.number_bits}-bit"
                f" numbers, not {max(self.slots)}"
            )

    @property
    def held(self) -> dict[int, Hold]:
        """The classes that hold their packets."""
        return {cls: hold for cls, hold in enumerate(self.holds) if hold}

    @property
    def numbers(self) -> SequenceSpace:
        return SequenceSpace(self.number_bits)

    @property
    def lanes(self) -> int:
        return self.width // 8

    @property
    def slot_beats(self) -> int:
        return SLOT_BYTES // self.lanes

    @property
    def slot_bits(self) -> int:
        return index_bits(max(self.slots))

    @property
    def command(self) -> data.StructLayout:
        """A queued command. Its data is ``size`` bytes of its slot, from byte ``start``."""
        return data.StructLayout(
            {
                "control": self.control,
                "start": range(SLOT_BYTES),
                "size": range(SLOT_BYTES + 1),
                "framing": Framing,
            }
        )

    @property
    def store(self) -> wiring.Signature:
        """Writes one beat of a slot."""
        return wiring.Signature(
            {
                "en": Out(1),
                "slot": Out(self.slot_bits),
                "beat": Out(range(self.slot_beats)),
                "data": Out(self.width),
            }
        )

    @property
    def push(self) -> stream.Signature:
        """Queues a command, no earlier than the cycle that stores its last beat."""
        fields = {"peer": index_bits(self.peers), "slot": self.slot_bits, "command": self.command}
        return stream.Signature(data.StructLayout(fields), always_ready=True)

    @property
    def urgent(self) -> stream.Signature:
        """A command without data that is a packet by itself and needs no slot."""
        fields = {
            "peer": index_bits(self.peers),
            "cls": index_bits(self.classes),
            "control": self.control,
        }
        return stream.Signature(data.StructLayout(fields))

    @property
    def feedback(self) -> stream.Signature:
        """``release`` frees the packets before ``number``; ``rewind`` resends those from it on."""
        fields = {"peer": index_bits(self.peers), "number": self.number_bits}
        return stream.Signature(data.StructLayout(fields | {"release": 1, "rewind": 1}))

    @property
    def restart(self) -> stream.Signature:
        """Frees all of a peer's held packets, and gives its next one this ``number``."""
        fields = {"peer": index_bits(self.peers), "number": self.number_bits}
        return stream.Signature(data.StructLayout(fields))

    @property
    def placement(self) -> data.StructLayout:
        """A command's place in its packet. A held packet has a ``number``, and may go ``again``."""
        return data.StructLayout(
            {
                "peer": index_bits(self.peers),
                "cls": index_bits(self.classes),
                "slot": self.slot_bits,
                "has_slot": 1,  # low for an urgent command
                "first": 1,  # the packet's first command
                "last": 1,  # and its last
                "drains": 1,  # with `first`: high for every packet that empties its queue
                **({"number": self.number_bits, "again": 1} if self.held else {}),
            }
        )

    @property
    def job(self) -> data.StructLayout:
        """A command that has been given its place."""
        return data.StructLayout({"place": self.placement, "command": self.command})

    @property
    def beat(self) -> data.StructLayout:
        """Part of a command on its way out. A command without data is one such beat."""
        return data.StructLayout(
            {
                "place": self.placement,
                "control": self.control,
                "size": range(SLOT_BYTES + 1),  # the command's data bytes, in all its beats
                "head": 1,  # the command's first beat
                "tail": 1,  # and its last
                "lane": range(self.lanes),  # the first byte of its data that counts
                "count": range(self.lanes + 1),
            }
        )
