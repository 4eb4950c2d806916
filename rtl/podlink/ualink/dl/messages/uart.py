"""The UART: one stream of words each way, with credits and a reset handshake."""

from typing import Any

from amaranth.hdl import Module, Mux, ResetInserter, Signal, Value
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from ....lib.fifo import Fifo
from ....lib.stream import Stream, fire, forward, stalled
from ..format import read_as
from ..timers import timeout
from .format import ARRIVING_WORDS, WORDS, Kind, UartCredit, UartData, UartReset, compose, is_kind

_MAX_WORDS = 32  # in one message
_CREDIT_BITS = 12
_CREDIT_SPACING = 4  # flits
_NO_OPS = 40  # ahead of a reset request: more than any unfinished message can swallow
_RESET_TIMEOUTS = 10  # the reset is tried again after 10 ms, and the Ack time-out stands for 1 ms


class Uart(wiring.Component):
    """Sends the words of ``i`` as the partner's credits allow, and buffers its words for ``o``.

    ``heads`` brings the first words of messages, and ``data`` the words that follow them.
    ``offers`` are the first words of a data message, a credit and a reset response. While
    ``burst`` is valid, no other message may be sent.

    A pulse on ``restart``, or the partner's request, empties both buffers. While ``resetting``,
    words are taken and dropped, and a message that had begun is finished with zeros.
    """

    i: Stream
    o: Stream
    heads: Stream
    data: Stream
    offers: Any
    burst: Stream
    sending: Signal
    accepting: Signal
    restart: Signal
    seal: Signal
    ack_timeout: Signal
    resetting: Signal
    overflow: Signal

    def __init__(self, words: int) -> None:
        self.words = words
        super().__init__(
            {
                "i": In(WORDS),
                "o": Out(WORDS),
                **dict.fromkeys(("heads", "data"), In(ARRIVING_WORDS)),
                "offers": Out(WORDS).array(3),
                "burst": Out(WORDS),
                **dict.fromkeys(("sending", "accepting", "restart", "seal"), In(1)),
                "ack_timeout": In(24),
                **dict.fromkeys(("resetting", "overflow"), Out(1)),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        data_offer, credit_offer, response_offer = self.offers
        in_message = self._send(m, data_offer)
        self._receive(m, credit_offer)
        started, answering = self._start_reset(m, in_message), self._answer(m, response_offer)
        m.d.sync += self.resetting.eq(started | answering)
        return m

    def _buffer(self, m: Module, name: str) -> Fifo:
        fifo = Fifo(32, self.words)
        m.submodules[name] = ResetInserter(self.resetting)(fifo)
        return fifo

    def _send(self, m: Module, offer: Stream) -> Value:
        """Returns whether a data message is under way."""
        buffer = self._buffer(m, "tx_buffer")
        forward(m, self.i, buffer.i)
        allowed = Signal(_CREDIT_BITS)
        sent = Signal(_CREDIT_BITS)
        room = Signal(range(_MAX_WORDS + 1))
        length = Signal(range(_MAX_WORDS + 1))
        left = Signal(range(_MAX_WORDS + 1))
        in_message = left != 0

        unused = (allowed - sent)[:_CREDIT_BITS]
        m.d.sync += [
            room.eq(Mux(unused >= _MAX_WORDS, _MAX_WORDS, unused)),
            length.eq(Mux(buffer.level < room, buffer.level, room)),
        ]
        m.d.comb += [
            offer.valid.eq(self.sending & ~self.resetting & (length != 0)),
            offer.payload.eq(compose(m, UartData, kind=Kind.UART_DATA, extra_words=length - 1)),
        ]
        with m.If(fire(offer)):
            m.d.sync += [left.eq(length), sent.eq(sent + length)]
        with m.If(in_message):
            m.d.sync += [length.eq(0), left.eq(left - self.burst.ready)]
            m.d.comb += [
                self.burst.valid.eq(1),
                self.burst.payload.eq(Mux(buffer.o.valid, buffer.o.payload, 0)),
                buffer.o.ready.eq(self.burst.ready),
            ]

        with m.If(self.resetting):
            m.d.sync += [allowed.eq(0), sent.eq(0), room.eq(0), length.eq(0)]
        with m.Elif(is_kind(self.heads, Kind.UART_CREDIT) & self.accepting):
            m.d.sync += allowed.eq(read_as(UartCredit, self.heads.payload).total)
        return in_message

    def _receive(self, m: Module, offer: Stream) -> None:
        buffer = self._buffer(m, "rx_buffer")
        forward(m, buffer.o, self.o)
        total = Signal(_CREDIT_BITS, init=self.words)
        risen = Signal(init=1)
        pause = Signal(range(_CREDIT_SPACING + 1))
        m.d.comb += [
            buffer.i.valid.eq(self.data.valid & self.accepting),
            buffer.i.payload.eq(self.data.payload),
            self.overflow.eq(stalled(buffer.i) & ~self.resetting),
            offer.valid.eq(self.sending & ~self.resetting & risen & (pause == 0)),
            offer.payload.eq(compose(m, UartCredit, kind=Kind.UART_CREDIT, total=total)),
        ]
        with m.If(fire(offer)):
            m.d.sync += [risen.eq(0), pause.eq(_CREDIT_SPACING)]
        with m.Elif(self.seal & (pause != 0)):
            m.d.sync += pause.eq(pause - 1)
        with m.If(self.resetting):
            m.d.sync += [total.eq(self.words), risen.eq(1)]
        with m.Elif(fire(self.o)):
            m.d.sync += [total.eq(total + 1), risen.eq(1)]

    def _start_reset(self, m: Module, in_message: Value) -> Value:
        """Returns whether our own reset is unfinished."""
        to_send = Signal(range(_NO_OPS + 2))
        waiting = Signal()
        timeouts = Signal(range(_RESET_TIMEOUTS + 1))
        expired = timeout(m, run=waiting, tick=self.seal, limit=self.ack_timeout)
        m.d.sync += timeouts.eq(Mux(waiting, timeouts + expired, 0))

        with m.If((to_send != 0) & ~in_message):
            m.d.comb += [
                self.burst.valid.eq(1),
                self.burst.payload.eq(Mux(to_send == 1, Kind.UART_RESET, Kind.NO_OP)),
            ]
            with m.If(self.burst.ready):
                m.d.sync += [to_send.eq(to_send - 1), waiting.eq(to_send == 1)]

        unfinished = (to_send != 0) | waiting
        succeeded = read_as(UartReset, self.heads.payload).status == 0
        with m.If(self.restart & ~unfinished | waiting & (timeouts == _RESET_TIMEOUTS)):
            m.d.sync += [to_send.eq(_NO_OPS + 1), waiting.eq(0)]
        with m.Elif(waiting & is_kind(self.heads, Kind.UART_RESET_DONE) & succeeded):
            m.d.sync += waiting.eq(0)
        return unfinished

    def _answer(self, m: Module, offer: Stream) -> Value:
        """Returns whether a response is owed."""
        all_streams = Signal()
        response = compose(m, UartReset, kind=Kind.UART_RESET_DONE, all_streams=all_streams)
        m.d.comb += offer.payload.eq(response)
        with m.If(is_kind(self.heads, Kind.UART_RESET)):
            m.d.sync += [
                offer.valid.eq(1),
                all_streams.eq(read_as(UartReset, self.heads.payload).all_streams),
            ]
        with m.Elif(offer.ready):
            m.d.sync += offer.valid.eq(0)
        return offer.valid
