"""The header engine's sending half."""

from typing import Any

from amaranth.hdl import Cat, Const, Module, Mux, Signal, Value
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from podlink.ethernet.format import VLAN_TAG_BYTES
from podlink.lib.bits import view
from podlink.lib.stream import SkidBuffer, Stream, fire, forward, packets

from .header import HEADER_BYTES, FrameHeader
from .wire import build_header, whole_header_beats


class HeaderInserter(wiring.Component):
    """Puts each payload of ``i`` behind the header that came with its first beat.

    Latency: 1 cycle. Throughput: 1 beat per cycle on ``o``. Reset: the frame under way is lost.
    """

    i: Stream
    o: Stream

    def __init__(self, width: int, ethertype: int, class_bits: int) -> None:
        self.width = width
        self.lanes = width // 8
        self.ethertype = ethertype
        self.header_beats = whole_header_beats(width)
        self.shift = HEADER_BYTES % self.lanes  # how far a payload moves up its lanes, untagged
        super().__init__(
            {
                "i": In(packets(width, header=FrameHeader, cls=class_bits)),
                "o": Out(packets(width, cls=class_bits)),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        m.submodules.buffer = buffer = SkidBuffer(self.o.payload.shape())
        forward(m, buffer.o, self.o)
        beat, out = self.i.p, buffer.i

        # One-hot over the beats that hold header. The payload's first beat waits for the last.
        position = Signal(self.header_beats + 1, init=1)
        starting = position.any()
        spilling = Signal()  # the last bytes of a payload did not fit, and leave on their own
        previous = view(beat.shape(), name="previous", reset_less=True)
        was_tagged = Signal(reset_less=True)
        cls = Signal.like(beat.cls, reset_less=True)

        m.d.comb += [
            self.i.ready.eq(out.ready & ~spilling & ~position[:-1].any()),
            out.valid.eq(self.i.valid | spilling),
            out.p.bad.eq(Mux(spilling, previous.bad, beat.bad)),
            out.p.cls.eq(Mux(starting, beat.cls, cls)),
        ]
        with m.If(Mux(starting, beat.header.tagged, was_tagged)):
            self._compose(m, out.p, position, spilling, previous, tagged=True)
        with m.Else():
            self._compose(m, out.p, position, spilling, previous, tagged=False)

        with m.If(starting):
            m.d.sync += [was_tagged.eq(beat.header.tagged), cls.eq(beat.cls)]
        with m.If(fire(self.i)):
            m.d.sync += previous.eq(beat)
        with m.If(fire(out)):
            m.d.sync += [
                position.eq(Mux(out.p.last, 1, position << 1)),
                spilling.eq(self.i.ready & beat.last & ~out.p.last),
            ]
        return m

    def _compose(
        self, m: Module, out: Any, position: Value, spilling: Value, previous: Any, *, tagged: bool
    ) -> None:
        """Drives the next beat: header or left-over bytes in its low lanes, then new payload."""
        beat = self.i.p
        shift = self.shift + VLAN_TAG_BYTES * tagged
        fitting = self.lanes - shift
        header = build_header(beat.header, self.ethertype, tagged=tagged)
        low = Mux(position[-1], header[-8 * shift :], previous.data[8 * fitting :])
        m.d.comb += [
            out.data.eq(Cat(low, beat.data)),
            out.keep.eq(Mux(spilling, previous.keep[fitting:], Cat(_ones(shift), beat.keep))),
            out.last.eq(spilling | (beat.last & ~beat.keep[fitting])),
        ]
        for n in range(self.header_beats):
            with m.If(position[n]):
                m.d.comb += [
                    out.data.eq(header.word_select(n, self.width)),
                    out.keep.eq(_ones(self.lanes)),
                    out.last.eq(0),
                ]


def _ones(count: int) -> Const:
    return Const((1 << count) - 1, count)
