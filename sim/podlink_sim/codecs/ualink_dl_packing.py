"""How TL flits and message words lie in the bodies of UALink DL flits."""

import random
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from itertools import accumulate
from typing import Self

from .fields import Fields, FormatError, Reader
from .ualink_dl import SECTOR_BYTES, SEGMENT_SECTORS, Body

TL_BYTES = 64

_SEGMENT_BYTES = [SECTOR_BYTES * sectors for sectors in SEGMENT_SECTORS]
_SEGMENT_STARTS = list(accumulate(_SEGMENT_BYTES, initial=0))
_HEADER = Fields("a segment header", present1=1, msg1=2, present0=1, msg0=2, _r=1, alt=1)


@dataclass(frozen=True)
class TlFlit:
    """A flit of the transaction layer. The time takes no part in comparisons."""

    data: bytes
    message: int = 0  # its two message bits
    time: int = field(default=0, compare=False)  # when it passed a port, in ns

    def __post_init__(self) -> None:
        if len(self.data) != TL_BYTES or self.message not in range(4):
            raise FormatError(f"a TL flit has {TL_BYTES} bytes and message bits from 0 to 3")

    @classmethod
    def random(cls) -> Self:
        """One of random bits, from the module ``random``."""
        return cls(random.randbytes(TL_BYTES), random.getrandbits(2))


class Packer:
    """Fills one body after another. ``carry`` is the end of a TL flit that did not fit."""

    def __init__(self) -> None:
        self.carry = b""

    def pack(
        self,
        next_flit: Callable[[], TlFlit | None],
        next_word: Callable[[], int | None] = lambda: None,
    ) -> Body | None:
        """The next body, or None if it would hold nothing.

        It asks ``next_flit`` once for each slot that has room, and ``next_word`` once for each
        segment. They answer None if they have nothing ready.
        """
        carried = bool(self.carry)
        segments = [self._segment(size, next_flit, next_word) for size in _SEGMENT_BYTES]
        sectors, headers = (b"".join(parts) for parts in zip(*segments, strict=True))
        return Body(sectors, headers) if carried or any(headers) else None

    def _segment(
        self, size: int, next_flit: Callable[[], TlFlit | None], next_word: Callable[[], int | None]
    ) -> tuple[bytes, bytes]:
        word = next_word()
        content = b"" if word is None else word.to_bytes(SECTOR_BYTES, "little")
        content += self.carry
        header = {"alt": int(word is not None)}
        for slot in 0, 1:
            flit = next_flit() if len(content) < size else None
            header[f"present{slot}"], header[f"msg{slot}"] = (1, flit.message) if flit else (0, 0)
            content = content + flit.data if flit else content.ljust(TL_BYTES, b"\0")
        self.carry = content[size:]
        return content[:size].ljust(size, b"\0"), _HEADER.pack(**header)


class Unpacker:
    """Takes the bodies of accepted payload flits apart, in their order.

    Empty slots may hold anything; ``unclean`` counts those that did not hold zeros.
    """

    def __init__(self) -> None:
        self.unclean = 0
        self._begun, self._message = b"", 0

    def unpack(self, body: Body) -> Iterator[TlFlit | int]:
        """The TL flits that end in ``body`` and its message words, in the order of the wire."""
        for n, size in enumerate(_SEGMENT_BYTES):
            header = _HEADER.read(Reader(body.segment_headers[n : n + 1]))
            yield from self._segment(body.sectors[_SEGMENT_STARTS[n] :][:size], header)

    def _segment(self, content: bytes, header: dict[str, int]) -> Iterator[TlFlit | int]:
        at = SECTOR_BYTES * header["alt"]
        if at:
            yield int.from_bytes(content[:at], "little")
        if self._begun:
            end = at + TL_BYTES - len(self._begun)
            yield TlFlit(self._begun + content[at:end], self._message)
            at, self._begun = end, b""
        for slot in 0, 1:
            if not header[f"present{slot}"]:
                self.unclean += any(content[at : None if slot else TL_BYTES])
                at = max(at, TL_BYTES)
                continue
            if at >= len(content):
                raise FormatError("a TL flit starts in a slot that has no room")
            data, self._message = content[at : at + TL_BYTES], header[f"msg{slot}"]
            at += TL_BYTES
            if len(data) == TL_BYTES:
                yield TlFlit(data, self._message)
            else:
                self._begun = data
