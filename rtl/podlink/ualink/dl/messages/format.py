"""The first word of each DL message. Fields named ``gap`` are reserved: sent as 0, and ignored."""

from typing import Any

from amaranth.hdl import Module, Value, unsigned
from amaranth.lib import data, stream

from ....lib.bits import view

WORDS = stream.Signature(32)
ARRIVING_WORDS = stream.Signature(32, always_ready=True)


class Kind:
    """Bits 8 to 0: the type, the class, a reserved bit, and 0 for "not compressed"."""

    NO_OP = 0x000
    RATE = 0x100
    DEVICE = 0x140
    PORT = 0x180
    CHANNEL = 0x120
    UART_DATA = 0x004
    UART_CREDIT = 0x044
    UART_RESET = 0x184
    UART_RESET_DONE = 0x1C4


_KIND_MASK = 0x1FD


class Basic(data.Struct):
    kind: unsigned(9)
    gap0: unsigned(3)
    ack: unsigned(1)
    gap1: unsigned(3)
    value: unsigned(16)  # a rate, a DeviceValue or a PortValue


class DeviceValue(data.Struct):
    id: unsigned(10)
    gap: unsigned(3)
    type: unsigned(2)
    valid: unsigned(1)


class PortValue(data.Struct):
    number: unsigned(12)
    gap: unsigned(3)
    valid: unsigned(1)


class ChannelState(data.Struct):
    channel: unsigned(3)
    online: unsigned(1)


class Command:
    REQUEST = 4
    ACK = 6
    NACK = 7
    PENDING = 8


class Negotiation(data.Struct):
    kind: unsigned(9)
    gap0: unsigned(7)
    target: ChannelState
    command: unsigned(4)
    response: ChannelState
    gap1: unsigned(4)


class UartData(data.Struct):
    kind: unsigned(9)
    stream: unsigned(3)
    gap: unsigned(15)
    extra_words: unsigned(5)  # data words that follow, less one


class UartCredit(data.Struct):
    kind: unsigned(9)
    stream: unsigned(3)
    gap: unsigned(8)
    total: unsigned(12)  # words that may have been sent since reset


class UartReset(data.Struct):
    kind: unsigned(9)
    stream: unsigned(3)
    all_streams: unsigned(1)
    status: unsigned(3)  # in a response; 0 for success
    gap: unsigned(16)


def is_kind(port: Any, *kinds: int) -> Value:
    """High while ``port`` has the first word of a message of one of ``kinds``."""
    return port.valid & (port.payload[:9] & _KIND_MASK).matches(*kinds)


def compose(m: Module, layout: Any, **fields: Any) -> Value:
    """The bits of a ``layout`` with ``fields``, and zeros elsewhere."""
    word = view(layout, name="composed")
    m.d.comb += [Value.cast(getattr(word, name)).eq(value) for name, value in fields.items()]
    return word.as_value()
