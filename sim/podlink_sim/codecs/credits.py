"""The two messages of credit-based flow control."""

from dataclasses import dataclass
from typing import Self

from .ethernet import MAC_CONTROL_ETHERTYPE, EthernetFrame
from .fields import Fields, FormatError, Reader

MAC_CONTROL_ADDRESS = 0x01_80_C2_00_00_01

_CF_UPDATE = Fields("a CF_Update", kind=16, vc_a=5, freed_a=15, o_code=4, vc_b=5, freed_b=15, _r=4)
_CF_KIND = 0x5C10  # the control character, then the message type
_O_CODE = 6

_CC_SIGNATURE = bytes.fromhex("fffe fa7acb")  # the opcode, then the company ID
_CC_CHANNELS = 16
_CC_UPDATE = Fields("a CC_Update", bank=8, **{f"vc{n}": 20 for n in range(_CC_CHANNELS)})


@dataclass(frozen=True, kw_only=True)
class CfUpdate:
    """The ordered set in which a receiver reports the credits that two channels have freed.

    The counts are running totals, modulo 2**15. Byte D0 comes first, so the value on a 64-bit
    control port is ``int.from_bytes(update.encode(), "little")``.
    """

    vc_a: int
    freed_a: int
    vc_b: int
    freed_b: int

    def encode(self) -> bytes:
        return _CF_UPDATE.pack(kind=_CF_KIND, o_code=_O_CODE, **vars(self))

    @classmethod
    def decode(cls, ordered_set: bytes) -> Self:
        if len(ordered_set) != _CF_UPDATE.size:
            raise FormatError(f"an ordered set has 8 bytes, not {len(ordered_set)}")
        fields = _CF_UPDATE.read(Reader(ordered_set))
        if (fields.pop("kind"), fields.pop("o_code")) != (_CF_KIND, _O_CODE):
            raise FormatError(f"the ordered set {ordered_set.hex()} is not a CF_Update")
        return cls(**fields)


@dataclass(frozen=True, kw_only=True)
class CcUpdate:
    """The frame, without FCS, in which a sender reports the credits that it has consumed."""

    source: int
    consumed: tuple[int, ...]  # running totals of 16 channels, modulo 2**20; zeros fill it up
    first_vc: int = 0  # 0 or 16
    destination: int = MAC_CONTROL_ADDRESS

    def __post_init__(self) -> None:
        if self.first_vc not in (0, _CC_CHANNELS) or len(self.consumed) > _CC_CHANNELS:
            raise FormatError("a CC_Update covers channels 0 to 15, or 16 to 31")
        zeros = (0,) * (_CC_CHANNELS - len(self.consumed))
        object.__setattr__(self, "consumed", (*self.consumed, *zeros))

    def encode(self) -> bytes:
        counts = {f"vc{n}": count for n, count in enumerate(self.consumed)}
        body = _CC_UPDATE.pack(bank=self.first_vc // _CC_CHANNELS + 1, **counts)
        return EthernetFrame(
            destination=self.destination,
            source=self.source,
            ethertype=MAC_CONTROL_ETHERTYPE,
            payload=_CC_SIGNATURE + body,
        ).encode()

    @classmethod
    def decode(cls, frame: bytes) -> Self:
        outer = EthernetFrame.decode(frame)
        if outer.ethertype != MAC_CONTROL_ETHERTYPE or not outer.payload.startswith(_CC_SIGNATURE):
            raise FormatError("the frame is not a CC_Update")
        fields = _CC_UPDATE.read(Reader(outer.payload.removeprefix(_CC_SIGNATURE)))
        return cls(
            destination=outer.destination,
            source=outer.source,
            first_vc=(fields["bank"] - 1) * _CC_CHANNELS,
            consumed=tuple(fields[f"vc{n}"] for n in range(_CC_CHANNELS)),
        )
