"""The frame of priority flow control (IEEE 802.1Qbb)."""

from dataclasses import dataclass
from typing import Self

from .credits import MAC_CONTROL_ADDRESS
from .ethernet import MAC_CONTROL_ETHERTYPE, EthernetFrame, pad
from .fields import Fields, FormatError, Reader

PFC_OPCODE = bytes.fromhex("0101")
PRIORITIES = 8

_BODY = Fields("a PFC frame", _r=8, enable=8, **{f"time{n}": 16 for n in range(PRIORITIES)})


@dataclass(frozen=True, kw_only=True)
class PfcFrame:
    """Pauses or resumes some priorities. It is padded, and has no FCS."""

    source: int
    quanta: tuple[int | None, ...]  # of 512 bit times, by priority; 0 resumes, None leaves it be
    destination: int = MAC_CONTROL_ADDRESS

    def __post_init__(self) -> None:
        if len(self.quanta) > PRIORITIES:
            raise FormatError(f"a PFC frame has {PRIORITIES} priorities, not {len(self.quanta)}")
        unnamed = (None,) * (PRIORITIES - len(self.quanta))
        object.__setattr__(self, "quanta", (*self.quanta, *unnamed))

    def encode(self) -> bytes:
        enable = sum(1 << n for n, time in enumerate(self.quanta) if time is not None)
        times = {f"time{n}": time or 0 for n, time in enumerate(self.quanta)}
        frame = EthernetFrame(
            destination=self.destination,
            source=self.source,
            ethertype=MAC_CONTROL_ETHERTYPE,
            payload=PFC_OPCODE + _BODY.pack(enable=enable, **times),
        )
        return pad(frame.encode())

    @classmethod
    def decode(cls, frame: bytes) -> Self:
        outer = EthernetFrame.decode(frame)
        if outer.ethertype != MAC_CONTROL_ETHERTYPE or not outer.payload.startswith(PFC_OPCODE):
            raise FormatError("the frame is not a PFC frame")
        fields = _BODY.read(Reader(outer.payload.removeprefix(PFC_OPCODE)))
        quanta = [fields[f"time{n}"] if fields["enable"] >> n & 1 else None for n in range(8)]
        return cls(destination=outer.destination, source=outer.source, quanta=tuple(quanta))
