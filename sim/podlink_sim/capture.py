"""Capture files: reads pcap and pcapng, plain or gzipped, and writes pcap."""

import gzip
import itertools
import os
import struct
import zlib
from collections.abc import Iterable, Iterator
from contextlib import nullcontext
from dataclasses import dataclass
from io import BufferedIOBase

from podlink_flow.errors import InputError

__all__ = ["ETHERNET", "CapturedFrame", "read_capture", "write_pcap"]

ETHERNET = 1
"""The link type of Ethernet frames."""

MAX_RECORD_BYTES = 1 << 24

_NS = 10**9
_PCAP_NANOSECONDS = 0xA1B23C4D
_PCAP_TICKS = {0xA1B2C3D4: 10**6, _PCAP_NANOSECONDS: _NS}  # per second, by magic number
_PCAP_HAS_FCS_LENGTH = 1 << 26
_SECTION = b"\x0a\x0d\x0d\x0a"
_SECTION_ORDERS = {b"\x1a\x2b\x3c\x4d": ">", b"\x4d\x3c\x2b\x1a": "<"}
_INTERFACE_BLOCK, _OLD_PACKET_BLOCK, _SIMPLE_PACKET_BLOCK, _PACKET_BLOCK = 1, 2, 3, 6
_OPTION_RESOLUTION, _OPTION_FCS_LENGTH, _OPTION_TIME_OFFSET = 9, 13, 14


@dataclass(frozen=True)
class CapturedFrame:
    """One record of a capture."""

    data: bytes
    length: int  # on the wire; more than ``len(data)`` if the capture kept only the start
    time_ns: int | None
    link_type: int
    has_fcs: bool | None  # None if the file does not say


@dataclass(frozen=True)
class _Interface:
    link_type: int
    snap_length: int
    ticks_per_second: int
    has_fcs: bool | None
    offset_seconds: int = 0

    def frame(self, data: bytes, length: int, ticks: int | None) -> CapturedFrame:
        start = self.offset_seconds * _NS
        time_ns = None if ticks is None else start + ticks * _NS // self.ticks_per_second
        return CapturedFrame(data, max(length, len(data)), time_ns, self.link_type, self.has_fcs)


class _BadCaptureError(Exception):
    """Says what is wrong with a file, without its name."""


def write_pcap(path: str | os.PathLike[str], frames: Iterable[tuple[int, bytes]]) -> None:
    """Writes Ethernet frames, each given as its time in nanoseconds and its bytes."""
    with open(path, "wb") as file:
        file.write(struct.pack("<IHHiIII", _PCAP_NANOSECONDS, 2, 4, 0, 0, 65535, ETHERNET))
        for time_ns, frame in frames:
            file.write(struct.pack("<4I", *divmod(time_ns, _NS), len(frame), len(frame)) + frame)


def read_capture(path: str | os.PathLike[str]) -> Iterator[CapturedFrame]:
    """The frames of a capture, as they are read.

    Raises ``InputError`` on reaching the point where the file is unreadable, cut short or damaged.
    """
    try:
        with open(path, "rb") as raw:
            zipped = raw.peek(2).startswith(b"\x1f\x8b")
            with gzip.GzipFile(fileobj=raw) if zipped else nullcontext(raw) as file:
                magic = file.read(4)
                yield from _read_pcapng(file) if magic == _SECTION else _read_pcap(file, magic)
    except _BadCaptureError as error:
        raise InputError(f"{path}: {error}") from None
    except (EOFError, zlib.error, gzip.BadGzipFile):
        raise InputError(f"{path}: the gzip data is truncated or damaged") from None
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None


def _take(file: BufferedIOBase, size: int, what: str, start: bytes = b"") -> bytes:
    """``size`` bytes, of which ``start`` have been read already."""
    if size > MAX_RECORD_BYTES:
        raise _BadCaptureError(f"{what} claims {size:,} bytes; the limit is {MAX_RECORD_BYTES:,}")
    data = start + file.read(size - len(start))
    if len(data) < size:
        raise _BadCaptureError(f"truncated in {what}: it needs {size} bytes and has {len(data)}")
    return data


def _read_pcap(file: BufferedIOBase, magic: bytes) -> Iterator[CapturedFrame]:
    numbers = {"<": int.from_bytes(magic, "little"), ">": int.from_bytes(magic, "big")}
    order = next((order for order, number in numbers.items() if number in _PCAP_TICKS), None)
    if order is None:
        found = f"it starts with the bytes {magic.hex(' ')}" if magic else "it is empty"
        raise _BadCaptureError(f"not a pcap or pcapng file: {found}")
    snap_length, link = struct.unpack(order + "16xII", _take(file, 24, "the file header", magic))
    if (link_type := link & 0xFFFF) != ETHERNET:
        raise _BadCaptureError(f"its link type is {link_type}; only Ethernet (1) can be decoded")
    has_fcs = bool(link >> 28) if link & _PCAP_HAS_FCS_LENGTH else None
    interface = _Interface(link_type, snap_length, _PCAP_TICKS[numbers[order]], has_fcs)

    for number in itertools.count(1):
        if not (start := file.read(1)):
            return
        head = _take(file, 16, f"the header of frame {number}", start)
        seconds, fraction, size, length = struct.unpack(order + "4I", head)
        data = _take(file, size, f"frame {number}")
        yield interface.frame(data, length, seconds * interface.ticks_per_second + fraction)


def _read_pcapng(file: BufferedIOBase) -> Iterator[CapturedFrame]:
    interfaces: list[_Interface] = []
    for number, (order, kind, body) in enumerate(_blocks(file), 1):
        try:
            if kind == int.from_bytes(_SECTION):
                interfaces = []
            elif kind == _INTERFACE_BLOCK:
                interfaces.append(_interface(order, body))
            elif kind in (_PACKET_BLOCK, _OLD_PACKET_BLOCK, _SIMPLE_PACKET_BLOCK):
                yield _packet(order, kind, body, interfaces)
        except struct.error:
            raise _BadCaptureError(f"block {number} is too short for its contents") from None
        except IndexError:
            raise _BadCaptureError(f"block {number} names an undeclared interface") from None


def _blocks(file: BufferedIOBase) -> Iterator[tuple[str, int, bytes]]:
    """The byte order, type and body of each block. The first one's type has been read."""
    order, start = "<", _SECTION
    for number in itertools.count(1):
        what = f"block {number}"
        head = _take(file, 12, what, start)
        if head.startswith(_SECTION) and not (order := _SECTION_ORDERS.get(head[8:], "")):
            raise _BadCaptureError(f"not a pcapng file: {what} has no byte-order mark")
        kind, size = struct.unpack_from(order + "II", head)
        if size < len(head) or size % 4:
            raise _BadCaptureError(f"{what} has the impossible length {size}")
        block = _take(file, size, what, head)
        if block[-4:] != head[4:8]:
            raise _BadCaptureError(f"{what} is damaged: its two lengths differ")
        yield order, kind, block[8:-4]
        if not (start := file.read(1)):
            return


def _interface(order: str, body: bytes) -> _Interface:
    link_type, snap_length = struct.unpack_from(order + "H2xI", body)
    options, offset = {}, 8
    while offset < len(body):
        code, size = struct.unpack_from(order + "HH", body, offset)
        options[code] = body[offset + 4 : offset + 4 + size]
        offset += 4 + size + -size % 4
    (resolution,) = struct.unpack("B", options.get(_OPTION_RESOLUTION, b"\x06"))
    (seconds,) = struct.unpack(order + "q", options.get(_OPTION_TIME_OFFSET, bytes(8)))
    ticks = (2 if resolution & 0x80 else 10) ** (resolution & 0x7F)
    has_fcs = any(options[_OPTION_FCS_LENGTH]) if _OPTION_FCS_LENGTH in options else None
    return _Interface(link_type, snap_length, ticks, has_fcs, seconds)


def _packet(order: str, kind: int, body: bytes, interfaces: list[_Interface]) -> CapturedFrame:
    if kind == _SIMPLE_PACKET_BLOCK:
        interface, (length,) = interfaces[0], struct.unpack_from(order + "I", body)
        size = min(length, interface.snap_length or length)
        return interface.frame(struct.unpack_from(f"{size}s", body, 4)[0], length, None)
    layout = order + ("5I" if kind == _PACKET_BLOCK else "H2x4I")
    index, high, low, size, length = struct.unpack_from(layout, body)
    (data,) = struct.unpack_from(f"{size}s", body, 20)
    return interfaces[index].frame(data, length, high << 32 | low)
