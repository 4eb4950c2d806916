"""The messages that the two ends of a UALink data link send each other, a word to a segment."""

from dataclasses import dataclass
from enum import IntEnum
from typing import ClassVar, Self

from .fields import Fields, FormatError, Reader

TL_CHANNEL, UART_CHANNEL = 0, 4
ONLINE = 8
"""Joins a channel's number in the ``target`` and ``response`` of a ``Channel`` message."""

UART_MESSAGE_WORDS = 32
UART_COUNT_MODULUS = 4096

_KIND_MASK = 0x1FC  # the class and the type


class ChannelCommand(IntEnum):
    REQUEST = 4
    ACK = 6
    NACK = 7
    PENDING = 8


def _word(title: str, /, **widths: int) -> Fields:
    return Fields(title, **widths, kind=9)


@dataclass(frozen=True, kw_only=True)
class Message:
    """What all messages share."""

    KIND: ClassVar[int]  # the low nine bits of the first word
    FIELDS: ClassVar[Fields]

    def encode(self) -> list[int]:
        """Its words."""
        return [self._first_word(**vars(self))]

    def _first_word(self, **values: int) -> int:
        return int.from_bytes(self.FIELDS.pack(kind=self.KIND, **values))

    @classmethod
    def _values(cls, word: int) -> dict[str, int]:
        values = cls.FIELDS.read(Reader(word.to_bytes(4)))
        del values["kind"]
        return values

    @classmethod
    def _decode(cls, words: list[int]) -> Self | None:
        """The message of ``words``, or None if more must come."""
        return cls(**cls._values(words[0]))


@dataclass(frozen=True, kw_only=True)
class NoOp(Message):
    KIND = 0x000
    FIELDS = _word("a No-Op", _r=23)


@dataclass(frozen=True, kw_only=True)
class TlRate(Message):
    """Tells the partner how fast it may send TL flits, in units of 50 kHz."""

    KIND = 0x100
    FIELDS = _word("a rate message", rate=16, _high=3, ack=1, _low=3)
    rate: int = 0
    ack: int = 0


@dataclass(frozen=True, kw_only=True)
class DeviceId(Message):
    KIND = 0x140
    FIELDS = _word("a device id", valid=1, type=2, _high=3, id=10, _middle=3, ack=1, _low=3)
    valid: int = 0
    type: int = 0  # 0 for a switch, 1 for an accelerator
    id: int = 0
    ack: int = 0


@dataclass(frozen=True, kw_only=True)
class PortNumber(Message):
    KIND = 0x180
    FIELDS = _word("a port number", valid=1, _high=3, port=12, _middle=3, ack=1, _low=3)
    valid: int = 0
    port: int = 0
    ack: int = 0


@dataclass(frozen=True, kw_only=True)
class Channel(Message):
    """A step in taking a channel online or offline."""

    KIND = 0x120
    FIELDS = _word("a channel message", _high=4, response=4, command=4, target=4, _low=7)
    command: int
    target: int = 0  # the state that the sender wants
    response: int = 0  # the target that it answers


@dataclass(frozen=True, kw_only=True)
class UartData(Message):
    KIND = 0x004
    FIELDS = _word("UART data", more=5, _r=15, stream=3)
    words: tuple[int, ...]
    stream: int = 0

    def encode(self) -> list[int]:
        if not 1 <= len(self.words) <= UART_MESSAGE_WORDS:
            raise FormatError(f"UART data has 1 to 32 words, not {len(self.words)}")
        if any(word not in range(1 << 32) for word in self.words):
            raise FormatError("a word of UART data has 32 bits")
        return [self._first_word(more=len(self.words) - 1, stream=self.stream), *self.words]

    @classmethod
    def _decode(cls, words: list[int]) -> Self | None:
        values = cls._values(words[0])
        if len(words) < values["more"] + 2:
            return None
        return cls(words=tuple(words[1:]), stream=values["stream"])


@dataclass(frozen=True, kw_only=True)
class UartCredit(Message):
    """The count of words, since the stream's reset, for which the receiver has had room."""

    KIND = 0x044
    FIELDS = _word("a UART credit", count=12, _r=8, stream=3)
    count: int
    stream: int = 0


@dataclass(frozen=True, kw_only=True)
class UartReset(Message):
    KIND = 0x184
    FIELDS = _word("a UART reset request", _r=19, all_streams=1, stream=3)
    all_streams: int = 0
    stream: int = 0


@dataclass(frozen=True, kw_only=True)
class UartResetResponse(Message):
    KIND = 0x1C4
    FIELDS = _word("a UART reset response", _r=16, status=3, all_streams=1, stream=3)
    status: int = 0  # 0 for success
    all_streams: int = 0
    stream: int = 0


_BY_KIND = {kind.KIND: kind for kind in Message.__subclasses__()}


class MessageReader:
    """Turns the words of the alternate sectors back into messages."""

    def __init__(self) -> None:
        self._words: list[int] = []

    def feed(self, word: int) -> Message | None:
        """The message that ``word`` completes, if any. It reads on after an unknown one."""
        if not self._words and word & _KIND_MASK not in _BY_KIND:
            raise FormatError(f"no message begins with the word {word:#010x}")
        self._words.append(word)
        message = _BY_KIND[self._words[0] & _KIND_MASK]._decode(self._words)
        if message is not None:
            self._words = []
        return message
