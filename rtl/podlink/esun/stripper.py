"""The header engine's receiving half."""

from typing import Any, ClassVar

from amaranth.hdl import Cat, Module, Mux, Signal, Value
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from podlink.ethernet.format import FCS_BYTES, MIN_FRAME_BYTES
from podlink.lib.bits import view
from podlink.lib.counters import count, counter_layout
from podlink.lib.stream import SkidBuffer, Stream, fire, forward, packets

from .encapsulations import Encapsulation
from .wire import HeaderTap, parse_header


class HeaderStripper(wiring.Component):
    """Moves each frame's payload down to lane 0, and shows its header beside it.

    Latency: 1 cycle from last beat to last beat, or 2 if that ends one payload beat and begins
    another. Throughput: 1 beat per cycle on ``i``.
    Reset: the frame under way is lost.
    """

    COUNTERS: ClassVar = {
        "drop_runt": "frames that end before their first payload byte",
        "drop_ethertype": "frames of another EtherType",
        "drop_revision": "frames of another version or form, such as a Rev field that is not 0",
    }

    i: Stream
    o: Stream
    counters: Any

    def __init__(self, width: int, network: Encapsulation) -> None:
        self.lanes, self.network = width // 8, network
        super().__init__(
            {
                "i": In(packets(width)),
                "o": Out(packets(width, header=network.record)),
                "counters": Out(counter_layout(self.COUNTERS)),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        m.submodules.buffer = buffer = SkidBuffer(self.o.payload.shape())
        forward(m, buffer.o, self.o)
        beat, out = self.i.p, buffer.i
        m.d.comb += self.i.ready.eq(out.ready)

        tap = HeaderTap(m, self.network, self.i)
        parsed, ethertype = parse_header(m, self.network, tap.header)
        accepted = self._judge(m, tap, parsed, ethertype)

        # A payload beat is the top of one frame beat, which waits here, and the bottom of the next.
        waiting = Signal()
        held = view(beat.shape(), name="held", reset_less=True)
        held_header = view(self.network.record, name="held_header", reset_less=True)

        # A frame of one beat goes straight through, at the widths at which a frame can be one.
        direct = Signal()
        if self.lanes >= MIN_FRAME_BYTES - FCS_BYTES:
            m.d.comb += direct.eq(~waiting & tap.position[0] & beat.last)
        older = view(beat.shape(), name="older")
        tagged = Mux(direct, parsed.tagged, held_header.tagged)
        m.d.comb += [
            older.eq(Mux(direct, beat, held)),
            out.p.header.eq(Mux(direct, parsed, held_header)),
            out.valid.eq(
                Mux(direct, self.i.valid & accepted, waiting & (self.i.valid | held.last))
            ),
        ]
        with m.If(tagged):
            self._compose(m, out.p, older, tagged=True)
        with m.Else():
            self._compose(m, out.p, older, tagged=False)

        with m.If(fire(self.i)):
            m.d.sync += held.eq(beat)
            with m.If(tap.at_payload):
                m.d.sync += [waiting.eq(accepted & ~direct), held_header.eq(parsed)]
            with m.Else():
                m.d.sync += waiting.eq(waiting & ~out.p.last)
        with m.Elif(out.ready & held.last):
            m.d.sync += waiting.eq(0)
        return m

    def _judge(self, m: Module, tap: HeaderTap, header: Any, ethertype: Value) -> Value:
        """Counts the frames to drop. Returns whether the one whose header ends now is to pass."""
        network = self.network
        plain, tagged = (tap.reaches(network.header_bytes(tag)) for tag in (False, True))
        has_payload = Mux(header.tagged, tagged, plain)
        ours, known = ethertype == network.ethertype, ~network.is_foreign(header)
        causes = {
            "drop_runt": ~has_payload,
            "drop_ethertype": has_payload & ~ours,
            "drop_revision": has_payload & ours & ~known,
        }
        for name, cause in causes.items():
            event = Signal(name=name)
            m.d.sync += event.eq(fire(self.i) & tap.complete & cause)
            count(m, self.counters[name], event)
        return has_payload & ours & known

    def _compose(self, m: Module, out: Any, older: Any, *, tagged: bool) -> None:
        """Drives the next payload beat from ``older`` and, unless that is last, from the input."""
        beat, shift = self.i.p, self.network.header_bytes(tagged) % self.lanes
        m.d.comb += [
            out.data.eq(Cat(older.data[8 * shift :], beat.data)),
            out.keep.eq(Cat(older.keep[shift:], Mux(older.last, 0, beat.keep))),
            out.last.eq(older.last | (beat.last & ~beat.keep[shift])),
            out.bad.eq(Mux(older.last, older.bad, beat.bad)),
        ]
