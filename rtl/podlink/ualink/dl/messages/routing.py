"""Splits the arriving words into messages, and merges the messages that are to leave."""

from collections.abc import Sequence
from functools import reduce
from operator import or_

from amaranth.hdl import Cat, Module, Mux, Signal, Value
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from ....lib.arbiter import RoundRobin
from ....lib.stream import Stream, fire
from ..format import read_as
from .format import ARRIVING_WORDS, Kind, UartData, UartReset, is_kind


class Splitter(wiring.Component):
    """Sends the first word of each message to ``heads``, and the UART's other words to ``data``.

    A message of an unknown kind, or for a UART stream other than 0, is dropped as ``unknown``.
    ``between`` says that a word now on ``i`` would begin a message.

    Latency: 2 cycles. Words come at most in every other cycle, as they do from the wire.
    """

    i: Stream
    heads: Stream
    data: Stream
    unknown: Signal
    between: Signal

    def __init__(self) -> None:
        outputs = dict.fromkeys(("heads", "data"), Out(ARRIVING_WORDS))
        super().__init__({"i": In(ARRIVING_WORDS), **outputs, "unknown": Out(1), "between": Out(1)})

    def elaborate(self, platform: object) -> Module:
        m = Module()
        word = Signal(32, reset_less=True)
        held = ARRIVING_WORDS.create(path=("held",))
        m.d.sync += held.valid.eq(self.i.valid)
        with m.If(self.i.valid):
            m.d.sync += word.eq(self.i.payload)
        m.d.comb += [port.payload.eq(word) for port in (held, self.heads, self.data)]

        ours = read_as(UartData, word).stream == 0
        known = (
            is_kind(held, Kind.NO_OP, Kind.RATE, Kind.DEVICE, Kind.PORT, Kind.CHANNEL)
            | is_kind(held, Kind.UART_DATA, Kind.UART_CREDIT) & ours
            | is_kind(held, Kind.UART_RESET, Kind.UART_RESET_DONE)
            & (ours | read_as(UartReset, word).all_streams)
        )
        left = Signal(6)
        wanted = Signal()
        m.d.comb += self.between.eq(left == 0)
        m.d.sync += [self.heads.valid.eq(0), self.data.valid.eq(0), self.unknown.eq(0)]
        with m.If(held.valid & (left != 0)):
            m.d.sync += [left.eq(left - 1), self.data.valid.eq(wanted)]
        with m.Elif(held.valid):
            m.d.sync += [self.heads.valid.eq(known), self.unknown.eq(~known)]
            with m.If(is_kind(held, Kind.UART_DATA)):
                m.d.sync += [left.eq(read_as(UartData, word).extra_words + 1), wanted.eq(ours)]
        return m


def merge(
    m: Module, classes: Sequence[Sequence[Stream]], burst: Stream, out: Stream, enable: Value
) -> None:
    """Fills the register ``out`` from ``burst``, or else round robin by class and then by type.

    An offer may change or be withdrawn until it is taken. Words leave at most in every other cycle,
    which is one for each segment.
    """
    m.submodules.by_class = by_class = RoundRobin(len(classes))
    empty = ~out.valid & enable
    choosing = empty & ~burst.valid
    chosen = [Mux(burst.valid, burst.payload, 0)]
    for index, offers in enumerate(classes):
        m.submodules[f"by_type_{index}"] = by_type = RoundRobin(len(offers))
        m.d.comb += [
            by_type.requests.eq(Cat(offer.valid for offer in offers)),
            by_class.requests[index].eq(by_type.requests.any()),
            by_type.advance.eq(choosing & by_class.grant[index]),
        ]
        for offer, granted in zip(offers, by_type.grant, strict=True):
            m.d.comb += offer.ready.eq(by_type.advance & granted)
            chosen.append(Mux(offer.ready, offer.payload, 0))
    m.d.comb += [
        by_class.advance.eq(choosing & by_class.requests.any()),
        burst.ready.eq(empty),
    ]

    with m.If(empty):
        m.d.sync += out.valid.eq(burst.valid | by_class.requests.any())
        m.d.sync += out.payload.eq(reduce(or_, chosen))
    with m.Elif(fire(out)):
        m.d.sync += out.valid.eq(0)
