"""Width changes for streams whose packets are whole numbers of wide beats, within one clock."""

from amaranth.hdl import Cat, Module, Signal
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out

from .stream import Stream, fire


def _ratio(wide: int, narrow: int) -> int:
    if not 0 < narrow < wide or wide % narrow:
        raise ValueError(f"narrow must be a proper divisor of {wide}, not {narrow!r}")
    return wide // narrow


def _beats(width: int, *marks: str, always_ready: bool = False) -> stream.Signature:
    layout = data.StructLayout({"data": width, "last": 1, **dict.fromkeys(marks, 1)})
    return stream.Signature(layout, always_ready=always_ready)


class Narrower(wiring.Component):
    """Sends each ``wide`` beat of ``i`` as ``narrow`` beats, lowest bits first.

    Latency: none; ``i`` holds the beat, and ``o.ready`` passes through to ``i.ready``.
    Throughput: 1 narrow beat per cycle. Reset: starts again from the lowest bits.
    """

    i: Stream
    o: Stream

    def __init__(self, wide: int, narrow: int) -> None:
        self.ratio, self.narrow = _ratio(wide, narrow), narrow
        super().__init__({"i": In(_beats(wide)), "o": Out(_beats(narrow))})

    def elaborate(self, platform: object) -> Module:
        m = Module()
        part = Signal(range(self.ratio))
        final = part == self.ratio - 1
        m.d.comb += [
            self.o.valid.eq(self.i.valid),
            self.o.p.data.eq(self.i.p.data.word_select(part, self.narrow)),
            self.o.p.last.eq(self.i.p.last & final),
            self.i.ready.eq(self.o.ready & final),
        ]
        with m.If(fire(self.o)):
            m.d.sync += part.eq(part + 1)
            with m.If(final):
                m.d.sync += part.eq(0)
        return m


class Widener(wiring.Component):
    """Gathers ``narrow`` beats into ``wide`` ones, lowest bits first. Neither side can stall.

    A wide beat is ``bad`` if any of its parts was. A ``last`` that comes early ends the wide beat,
    which is then ``partial`` and has undefined data, so the next packet is aligned again.

    Latency: 1 cycle from the final part. Reset: the parts gathered so far are lost.
    """

    i: Stream
    o: Stream

    def __init__(self, wide: int, narrow: int) -> None:
        self.ratio, self.narrow = _ratio(wide, narrow), narrow
        super().__init__(
            {
                "i": In(_beats(narrow, "bad", always_ready=True)),
                "o": Out(_beats(wide, "bad", "partial", always_ready=True)),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        part = Signal(range(self.ratio))
        gathered = Signal(self.ratio * self.narrow, reset_less=True)
        last = Signal(reset_less=True)
        bad = Signal(reset_less=True)
        partial = Signal(reset_less=True)
        final = part == self.ratio - 1
        m.d.comb += self.o.payload.eq(Cat(gathered, last, bad, partial))

        m.d.sync += self.o.valid.eq(0)
        with m.If(self.i.valid):
            m.d.sync += [
                gathered.eq(Cat(gathered[self.narrow :], self.i.p.data)),
                last.eq(self.i.p.last),
                bad.eq(self.i.p.bad | bad & (part != 0)),
                partial.eq(~final),
                part.eq(part + 1),
            ]
            with m.If(final | self.i.p.last):
                m.d.sync += [self.o.valid.eq(1), part.eq(0)]
        return m
