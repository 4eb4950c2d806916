"""All the DL messages, joined to one stream of words each way."""

from typing import Any

from amaranth.hdl import Cat, Module, Mux, Signal, Value
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from ....lib.stream import Stream, forward
from ..events import events
from ..ports import Device, PortNumber, Settings
from .basic import BasicMessages
from .channels import TL_REQUEST, Channels, agreements, wants_tl
from .format import ARRIVING_WORDS, WORDS, Kind, is_kind
from .routing import Splitter, merge
from .uart import Uart

REPORTS = {
    "tl_online": 1,
    "uart_online": 1,
    "uart_resetting": 1,
    "rate_acknowledged": 1,
    "peer_rate": 16,
    "peer_device": Device,
    "peer_port": PortNumber,
}
"""The outputs that are fields of the core's status."""


class Messages(wiring.Component):
    """Holds the conversations of ``i`` and ``o``, which are the words of the alternate sectors.

    ``settings`` has its defaults filled in. TL flits may be sent while ``tl_online``, and are to be
    delivered while ``tl_accepting``. ``seal`` pulses once in each flit time.
    ``reopening`` says at once that the word on ``i`` is one that begins a connection, although the
    TL's channel is online.
    ``tl_opening`` says that the exchange which opens that channel awaits the partner.
    """

    i: Stream
    o: Stream
    uart_i: Stream
    uart_o: Stream
    settings: Any
    up: Signal
    seal: Signal
    identify: Signal
    uart_reset: Signal
    reopening: Signal
    tl_opening: Signal
    tl_accepting: Signal
    tl_online: Signal
    uart_online: Signal
    uart_resetting: Signal
    rate_acknowledged: Signal
    peer_rate: Signal
    peer_device: Any
    peer_port: Any
    events: Any

    def __init__(self, uart_words: int) -> None:
        self.uart_words = uart_words
        super().__init__(
            {
                "i": In(ARRIVING_WORDS),
                "o": Out(WORDS),
                "uart_i": In(WORDS),
                "uart_o": Out(WORDS),
                "settings": In(Settings),
                **dict.fromkeys(("up", "seal", "identify", "uart_reset"), In(1)),
                **dict.fromkeys(("reopening", "tl_opening", "tl_accepting"), Out(1)),
                **{name: Out(shape) for name, shape in REPORTS.items()},
                "events": events("bad_message", "drop_uart"),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        m.submodules.splitter = splitter = Splitter()
        m.submodules.basic = basic = BasicMessages()
        m.submodules.channels = channels = Channels()
        m.submodules.uart = uart = Uart(self.uart_words)
        forward(m, self.i, splitter.i)
        for port in (basic.i, channels.i, uart.heads):
            forward(m, splitter.heads, port)
        forward(m, splitter.data, uart.data)

        started = Signal()  # by now, the Request for the TL's channel is on offer
        m.d.sync += started.eq(self.up)
        first = [self._first_word(m, channels), channels.o]
        merge(m, [first, basic.offers, uart.offers], uart.burst, self.o, started)

        self._join_basic(m, basic)
        self._join_channels(m, channels, uart)
        m.d.comb += [
            channels.agreement.eq(Mux(splitter.between, agreements(self.i), 0)),
            self.reopening.eq(self._is_first_word(splitter) & self.tl_online),
            self.events.bad_message.eq(splitter.unknown | basic.faulty | channels.faulty),
            self.events.drop_uart.eq(uart.overflow),
        ]
        return m

    def _first_word(self, m: Module, channels: Channels) -> Stream:
        """Offers a No-Op, unless the connection begins with a word for the TL's channel.

        A partner that has missed our restart learns of it so, before it unpacks anything.
        """
        no_op = WORDS.create(path=("no_op",))
        spoken = Signal()
        m.d.sync += spoken.eq(spoken | self.o.valid)
        m.d.comb += [
            no_op.valid.eq(~spoken & ~wants_tl(channels.o)),
            no_op.payload.eq(Kind.NO_OP),
        ]
        return no_op

    def _is_first_word(self, splitter: Splitter) -> Value:
        """A restart may cut a UART message short, so the Request counts even where data is due."""
        asks = self.i.valid & (self.i.payload == Value.cast(TL_REQUEST))
        return asks | is_kind(self.i, Kind.NO_OP) & splitter.between

    def _join_basic(self, m: Module, basic: BasicMessages) -> None:
        m.d.comb += [
            basic.rate.eq(self.settings.rate),
            basic.device.eq(self.settings.device),
            basic.port.eq(self.settings.port),
            basic.identify.eq(self.identify),
            self.rate_acknowledged.eq(basic.rate_acknowledged & self.up),
            self.peer_rate.eq(basic.peer_rate),
            self.peer_device.eq(basic.peer_device),
            self.peer_port.eq(basic.peer_port),
        ]

    def _join_channels(self, m: Module, channels: Channels, uart: Uart) -> None:
        tl_wanted = ~self.settings.tl_offline
        forward(m, self.uart_i, uart.i)
        forward(m, uart.o, self.uart_o)
        m.d.comb += [
            channels.up.eq(self.up),
            self.tl_opening.eq(channels.opening[0]),
            channels.packed.eq(~self.o.valid),
            channels.wish.eq(Cat(tl_wanted, self.settings.uart_online)),
            channels.willing.eq(Cat(tl_wanted, 1)),
            Cat(self.tl_accepting, uart.accepting).eq(channels.accepting),
            Cat(self.tl_online, self.uart_online).eq(channels.sending),
            uart.sending.eq(self.uart_online),
            uart.restart.eq(self.uart_reset & self.up),
            uart.seal.eq(self.seal),
            uart.ack_timeout.eq(self.settings.ack_timeout),
            self.uart_resetting.eq(uart.resetting),
        ]
