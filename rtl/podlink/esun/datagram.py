"""What UDP over IPv4 adds to the header engine: lengths and the header checksum."""

from typing import Any, ClassVar

from amaranth.hdl import Module, Mux, Shape, Signal
from amaranth.lib import stream, wiring
from amaranth.lib.wiring import In, Out

from podlink.lib.bits import at_most, low_ones, named, view
from podlink.lib.counters import count_first, counter_layout
from podlink.lib.stream import Stream, fire, first_beat, forward, packets, register

from .checksum import SUM_BITS, checksum_for, is_sound, word_sum
from .header import DatagramHeader, Ipv4Header, UdpHeader

IP_BYTES = Shape.cast(Ipv4Header).width // 8
UDP_BYTES = Shape.cast(UdpHeader).width // 8


def sealed(m: Module, source: Stream) -> Stream:
    """``source``, a cycle later, with the IP length and checksum that its headers call for."""
    delayed, given = register(m, source), source.p.header
    others = view(Ipv4Header)
    total = Signal(SUM_BITS, reset_less=True)
    length = Signal(16, reset_less=True)
    m.d.comb += [
        others.eq(given.ip),
        others.checksum.eq(IP_BYTES),  # with the next line, the IP length: no adder of its own
        others.length.eq(given.udp.length),
    ]
    with m.If(source.ready):
        m.d.sync += [total.eq(word_sum(others)), length.eq(given.udp.length + IP_BYTES)]

    result: Stream = stream.Signature(source.payload.shape()).create(path=("sealed",))
    forward(m, delayed, result)
    ip = result.p.header.ip
    m.d.comb += [ip.length.eq(length), ip.checksum.eq(checksum_for(total))]
    return result


class DatagramChecker(wiring.Component):
    """Drops a payload whose header is wrong, and cuts the others down to their UDP length.

    A payload's last beat waits for its frame's, which says whether the frame is ``bad``.

    Latency: 1 cycle. Throughput: 1 beat per cycle. ``o.ready`` reaches ``i.ready``.
    Reset: the payload under way is lost.
    """

    COUNTERS: ClassVar = {
        "drop_checksum": "frames with a wrong IP header checksum",
        "drop_length": "frames whose IP and UDP lengths disagree, or leave no payload",
        "bad_length": "frames that end before their UDP length",
    }

    i: Stream
    o: Stream
    counters: Any

    def __init__(self, width: int) -> None:
        self.lanes = width // 8
        payloads = packets(width, header=DatagramHeader)
        super().__init__(
            {"i": In(payloads), "o": Out(payloads), "counters": Out(counter_layout(self.COUNTERS))}
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        beat, first = self.i.p, first_beat(m, self.i)
        ip, udp = beat.header.ip, beat.header.udp
        held = view(beat.shape(), reset_less=True)
        holding = Signal()
        skipping = Signal()  # the payload's last beat is held, and what follows it is padding
        total = Signal(SUM_BITS, reset_less=True)
        wrong_length, short = Signal(reset_less=True), Signal(reset_less=True)

        refused = ~is_sound(total) | wrong_length
        leaves = named(m, holding & ~skipping & (self.o.ready | refused))
        m.d.comb += [
            self.i.ready.eq(~holding | skipping | leaves),
            self.o.valid.eq(holding & ~skipping & ~refused),
            self.o.payload.eq(held),
            self.o.p.bad.eq(held.bad | short),
        ]

        # The UDP length that would be left if its header stood right before this beat.
        later = Signal(16, reset_less=True)
        left = named(m, Mux(first, udp.length, later))
        reach = UDP_BYTES + self.lanes
        ends = at_most(left, reach)
        wanted = named(m, low_ones(left[: reach.bit_length()], reach)[UDP_BYTES:])
        with m.If(leaves):
            m.d.sync += holding.eq(0)
        with m.If(fire(self.i)):
            m.d.sync += [skipping.eq((skipping | ends) & ~beat.last), held.bad.eq(beat.bad)]
            with m.If(~skipping):
                m.d.sync += [
                    holding.eq(1),
                    held.eq(beat),
                    held.keep.eq(Mux(ends, beat.keep & wanted, beat.keep)),
                    held.last.eq(beat.last | ends),
                    short.eq(beat.last & (~ends | (wanted & ~beat.keep).any())),
                    later.eq(left - self.lanes),
                ]
            with m.If(first):
                disagree = ip.length != udp.length + IP_BYTES
                m.d.sync += [
                    total.eq(word_sum(ip)),
                    wrong_length.eq(disagree | at_most(udp.length, UDP_BYTES)),
                ]

        causes = {
            "drop_checksum": ~is_sound(total),
            "drop_length": wrong_length,
            "bad_length": short & ~held.bad,
        }
        count_first(m, self.counters, leaves & held.last, causes)
        return m
