"""The header engine's sending half."""

from typing import Any

from amaranth.hdl import Cat, Const, Module, Mux, Signal, Value
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from podlink.lib.bits import view
from podlink.lib.stream import SkidBuffer, Stream, fire, forward, packets, register

from .encapsulations import Encapsulation
from .wire import build_header, header_beats


class HeaderInserter(wiring.Component):
    """Puts each payload of ``i`` behind the header that came with its first beat.

    Latency: 1 cycle, or 2 where a tag moves the payload into another beat.
    Throughput: 1 beat per cycle on ``o``. Reset: the frame under way is lost.
    """

    i: Stream
    o: Stream

    def __init__(self, width: int, network: Encapsulation, class_bits: int) -> None:
        self.width, self.lanes, self.network = width, width // 8, network
        super().__init__(
            {
                "i": In(packets(width, header=network.record, cls=class_bits)),
                "o": Out(packets(width, cls=class_bits)),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        m.submodules.buffer = buffer = SkidBuffer(self.o.payload.shape())
        forward(m, buffer.o, self.o)
        early, late = header_beats(self.network, self.width)
        # If the tag decides when a payload is taken, it must come from a register.
        source = self.i if early == late else register(m, self.i)
        beat, out = source.p, buffer.i

        # One-hot over the beats that hold header. The payload's first beat waits for the last.
        position = Signal(late + 1, init=1)
        starting = position.any()
        waits, following = position[:early].any(), position << 1
        if early != late:
            waits |= position[early] & beat.header.tagged
            following = Mux(waits, following, 0)
        spilling = Signal()  # the last bytes of a payload did not fit, and leave on their own
        previous = view(beat.shape(), name="previous", reset_less=True)
        was_tagged = Signal(reset_less=True)
        cls = Signal.like(beat.cls, reset_less=True)

        m.d.comb += [
            source.ready.eq(out.ready & ~spilling & ~waits),
            out.valid.eq(source.valid | spilling),
            out.p.bad.eq(Mux(spilling, previous.bad, beat.bad)),
            out.p.cls.eq(Mux(starting, beat.cls, cls)),
        ]
        with m.If(Mux(starting, beat.header.tagged, was_tagged)):
            self._compose(m, out.p, beat, previous, position, spilling, tagged=True)
        with m.Else():
            self._compose(m, out.p, beat, previous, position, spilling, tagged=False)

        with m.If(starting):
            m.d.sync += [was_tagged.eq(beat.header.tagged), cls.eq(beat.cls)]
        with m.If(fire(source)):
            m.d.sync += previous.eq(beat)
        with m.If(fire(out)):
            m.d.sync += [
                position.eq(Mux(out.p.last, 1, following)),
                spilling.eq(source.ready & beat.last & ~out.p.last),
            ]
        return m

    def _compose(
        self,
        m: Module,
        out: Any,
        beat: Any,
        previous: Any,
        position: Value,
        spilling: Value,
        *,
        tagged: bool,
    ) -> None:
        """Drives the next beat: header or left-over bytes in its low lanes, then new payload."""
        beats, shift = divmod(self.network.header_bytes(tagged), self.lanes)
        fitting = self.lanes - shift
        header = build_header(self.network, beat.header, tagged=tagged)
        if shift:
            low = Mux(position[beats], header[-8 * shift :], previous.data[8 * fitting :])
            keep = Mux(spilling, previous.keep[fitting:], Cat(_ones(shift), beat.keep))
            m.d.comb += [
                out.data.eq(Cat(low, beat.data)),
                out.keep.eq(keep),
                out.last.eq(spilling | (beat.last & ~beat.keep[fitting])),
            ]
        else:
            m.d.comb += [out[name].eq(beat[name]) for name in ("data", "keep", "last")]
        for n in range(beats):
            with m.If(position[n]):
                m.d.comb += [
                    out.data.eq(header.word_select(n, self.width)),
                    out.keep.eq(_ones(self.lanes)),
                    out.last.eq(0),
                ]


def _ones(count: int) -> Const:
    return Const((1 << count) - 1, count)
