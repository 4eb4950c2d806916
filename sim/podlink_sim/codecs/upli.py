"""UPLI's requests and responses, their beats, and parity.

A beat maps a signal's name, without its channel's prefix, to its value.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from enum import IntEnum
from typing import Any, Self, TypeAlias

from .fields import FormatError

Beat: TypeAlias = dict[str, int]

ALL_LANES = (1 << 64) - 1


class UpliCommand(IntEnum):
    READ = 0x03
    WRITE = 0x28
    WRITE_FULL = 0x29
    MESSAGE = 0x2A
    ATOMIC_R = 0x30
    ATOMIC_NR = 0x32


class UpliStatus(IntEnum):
    OKAY = 0x0
    TARGET_ABORT = 0x2
    DECODE_ERROR = 0x3
    PROTECTION_VIOLATION = 0x6
    CMPTO = 0x8
    ISOLATE = 0xF


VENDOR_COMMANDS = frozenset([*range(0x08, 0x10), *range(0x2C, 0x30), *range(0x3C, 0x40)])

_IDS = "port_id vc src_phys_acc_id dst_phys_acc_id tag"
_GROUPS = {
    "req": {"addr_parity": "addr", "parity": f"{_IDS} num_beats cmd len attr meta_data"},
    "orig_data": {"fields_parity": "port_id vc offset last error", "byte_en_parity": "byte_en"},
    "rd_rsp": {"parity": f"{_IDS} num_beats status offset last data_error"},
    "wr_rsp": {"parity": f"{_IDS} status"},
    "credit": {"parity": "pool vc_0 vc_1 vc_2 vc_3 num_0 num_1 num_2 num_3"},
}


def parity(channel: str, beat: Mapping[str, int]) -> Beat:
    """The parity signals of a beat on ``channel``, or of a credit return for ``"credit"``."""
    groups = _GROUPS[channel] | {"vld_parity": "vld"}
    bits = {
        name: sum(beat[signal].bit_count() for signal in group.split()) % 2
        for name, group in groups.items()
    }
    if "data" in beat:
        words = (beat["data"] >> 64 * n & ALL_LANES for n in range(8))
        bits["data_parity"] = sum(word.bit_count() % 2 << n for n, word in enumerate(words))
    return bits


@dataclass(frozen=True, kw_only=True)
class _Packet:
    port: int = 0
    vc: int = 0
    src: int = 0
    dst: int = 0
    tag: int = 0
    data: tuple[int, ...] = ()  # a 512-bit word for each beat
    poison: int = 0  # bit n marks beat n

    def _route(self) -> Beat:
        values = (self.port, self.vc, self.src, self.dst, self.tag)
        return dict(zip(_IDS.split(), values, strict=True)) | {"auth_tag": 0}

    @staticmethod
    def _read_route(beat: Mapping[str, int]) -> dict[str, Any]:
        names = ("port", "vc", "src", "dst", "tag")
        return {name: beat[pin] for name, pin in zip(names, _IDS.split(), strict=True)}


@dataclass(frozen=True, kw_only=True)
class UpliRequest(_Packet):
    """A request with its data, as the channels carry it."""

    cmd: int
    addr: int = 0
    len: int = 0  # 4-byte words, less one
    attr: int = 0
    meta_data: int = 0
    asi: int = 0
    byte_en: tuple[int, ...] = ()  # for each beat

    @classmethod
    def read(cls, address: int, size: int, **fields: Any) -> Self:
        """A Read of exactly ``size`` bytes from ``address``."""
        words = _words(address, size)
        enables = (1 << size) - 1 << address % 4
        attr = enables & 0xF | (enables >> 4 * (words - 1) << 4) * (words > 1)
        fixed: dict[str, Any] = {"addr": address & ~3, "len": words - 1, "attr": attr}
        return cls(cmd=UpliCommand.READ, **fixed | fields)

    @classmethod
    def write(cls, address: int, data: bytes, enables: int | None = None, **fields: Any) -> Self:
        """A Write of ``data``, or a WriteFull if it can be. Bit n of ``enables`` is for byte n."""
        lane, size = address % 64, len(data)
        beats = range((lane + size + 63) // 64)
        image = int.from_bytes(data, "little") << 8 * lane
        enables = ((1 << size) - 1 if enables is None else enables) << lane
        byte_en = tuple(enables >> 64 * n & ALL_LANES for n in beats)
        fixed: dict[str, Any] = {
            "cmd": UpliCommand.WRITE_FULL if set(byte_en) == {ALL_LANES} else UpliCommand.WRITE,
            "addr": address & ~3,
            "len": _words(address, size) - 1,
            "data": tuple(image >> 512 * n & (1 << 512) - 1 for n in beats),
            "byte_en": byte_en,
        }
        return cls(**fixed | fields)

    @property
    def span(self) -> int:
        """How many beats its address and length touch."""
        return (self.addr % 64 // 4 + self.len) // 16 + 1

    def check(self) -> None:
        """Raises ``FormatError`` if it breaks a rule on commands, lengths or byte enables."""
        if self.cmd not in VENDOR_COMMANDS and self.cmd not in tuple(UpliCommand):
            raise FormatError(f"command {self.cmd:#04x} is reserved")
        if self.cmd in (UpliCommand.ATOMIC_R, UpliCommand.ATOMIC_NR) and len(self.data) != 1:
            raise FormatError(f"an atomic has 1 beat, not {len(self.data)}")
        if self.cmd not in (UpliCommand.READ, UpliCommand.WRITE, UpliCommand.WRITE_FULL):
            return
        size = 4 * (self.len + 1)
        if self.addr % 4 or self.addr % 256 + size > 256:
            raise FormatError(f"{size} bytes at {self.addr:#x} are not whole words of one block")
        if self.cmd == UpliCommand.READ:
            return
        if len(self.data) != self.span:
            raise FormatError(f"the write has {len(self.data)} beats, not {self.span}")
        enables = sum(lanes << 64 * n for n, lanes in enumerate(self.byte_en))
        if enables & ~((1 << size) - 1 << self.addr % 64):
            raise FormatError("a byte is enabled outside the addressed range")
        if self.cmd == UpliCommand.WRITE_FULL and set(self.byte_en) != {ALL_LANES}:
            raise FormatError("a WriteFull must enable whole beats")

    def beats(self) -> tuple[Beat, list[Beat]]:
        """Its beat on Req and those on OrigData, without Vld, Pool and parity."""
        head = self._route() | {name: getattr(self, name) for name in _REQUEST_FIELDS}
        return head | {"num_beats": max(0, len(self.data) - 1)}, [
            {"port_id": self.port, "vc": self.vc, "data": word, "byte_en": lanes, "offset": n}
            | {"last": int(n == len(self.data) - 1), "error": self.poison >> n & 1}
            for n, (word, lanes) in enumerate(zip(self.data, self.byte_en, strict=True))
        ]

    @classmethod
    def from_beats(cls, head: Mapping[str, int], data: Sequence[Mapping[str, int]]) -> Self:
        """The inverse of :meth:`beats`."""
        fields: dict[str, Any] = {name: head[name] for name in _REQUEST_FIELDS}
        return cls(
            **cls._read_route(head) | fields,
            data=tuple(beat["data"] for beat in data),
            byte_en=tuple(beat["byte_en"] for beat in data),
            poison=sum(beat["error"] << n for n, beat in enumerate(data)),
        )


_REQUEST_FIELDS = ("cmd", "addr", "len", "attr", "meta_data", "asi")


@dataclass(frozen=True, kw_only=True)
class UpliResponse(_Packet):
    """A write response if it has no ``data``; otherwise one burst of a read response."""

    status: int = UpliStatus.OKAY
    offset: int = 0  # of a single beat
    last: bool = True  # a single beat ends its response

    @classmethod
    def to(cls, request: UpliRequest, data: Sequence[int] = (), **fields: Any) -> Self:
        """The response to ``request``."""
        route: dict[str, Any] = {"port": request.port, "vc": request.vc, "tag": request.tag}
        route |= {"src": request.dst, "dst": request.src}
        return cls(data=tuple(data), **route | fields)

    def beats(self) -> list[Beat]:
        """Its beats on RdRsp or WrRsp, without Vld, Pool and parity."""
        head = self._route() | {"status": self.status}
        final = len(self.data) - 1
        return [
            head
            | {"num_beats": final, "data": word, "data_error": self.poison >> n & 1}
            | {"offset": n + self.offset, "last": int(n == final and self.last)}
            for n, word in enumerate(self.data)
        ] or [head]

    @classmethod
    def from_beats(cls, beats: Sequence[Mapping[str, int]]) -> Self:
        """The inverse of :meth:`beats`."""
        fields: dict[str, Any] = cls._read_route(beats[0]) | {"status": beats[0]["status"]}
        if "data" in beats[0]:
            fields |= {"offset": beats[0]["offset"], "last": bool(beats[-1]["last"])}
            fields["data"] = tuple(beat["data"] for beat in beats)
            fields["poison"] = sum(beat["data_error"] << n for n, beat in enumerate(beats))
        return cls(**fields)


def _words(address: int, size: int) -> int:
    return (address % 4 + size + 3) // 4
