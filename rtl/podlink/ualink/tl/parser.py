"""Takes flits apart: into fields, beats, byte enables and credits."""

from functools import reduce
from operator import or_
from typing import Any

from amaranth.hdl import Cat, Module, Mux, Signal, Value, unsigned
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out

from ...lib.stream import Stream
from ..dl.ports import TL_FLIT
from .credits import GRANTS, POOL
from .format import FLOW_FIELD, HALF_BITS, KINDS, REQUESTS, SECTOR_BITS, SECTORS, Kind, pack
from .inbox import Slot, arrivals
from .place import Place
from .survey import Surveyed


class Faults(data.Struct):
    bad_field: unsigned(1)
    bad_message: unsigned(1)
    bad_half: unsigned(1)
    bad_cache_row: unsigned(1)
    bad_credit: unsigned(1)


class Parser(wiring.Component):
    """Follows the stream of ``i``, in which only its place tells what a half is.

    ``requests`` and ``responses`` feed the two inboxes. ``released`` and ``shared`` rise with the
    partner's message. ``faults`` pulses for the first flit that breaks the format, and nothing but
    that flit's control half follows it.

    Latency: 1 cycle to a control half, and 2 to all else. Throughput: 1 flit per cycle.
    """

    i: Stream
    row_is_src: Signal
    requests: Any
    responses: Any
    request_grants: Any
    response_grants: Any
    released: Signal
    shared: Signal
    faults: Any

    def __init__(self, cache_rows: int) -> None:
        self.cache_rows = cache_rows
        super().__init__(
            {
                "i": In(stream.Signature(TL_FLIT, always_ready=True)),
                "row_is_src": In(1),
                **{f"{kind.name}s": Out(arrivals(kind)) for kind in KINDS},
                **{f"{kind.name}_grants": Out(GRANTS) for kind in KINDS},
                **dict.fromkeys(("released", "shared"), Out(1)),
                "faults": Out(Faults),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        flit = Surveyed(m, self.i, self.cache_rows, self.row_is_src)
        failed = Signal()  # from the cycle after a fault
        live = flit.valid & ~failed
        place = Place(m, flit, live)

        def any_sector(name: str) -> Value:
            return place.control & Cat(sector[name] for sector in flit.sectors).any()

        lower, upper = flit.messages
        faults = pack(
            Faults,
            bad_field=any_sector("illegal"),
            bad_message=live & (lower.unknown | upper.unknown),
            bad_half=place.misplaced,
            bad_cache_row=any_sector("uncached"),
            bad_credit=any_sector("unfunded"),
        )
        m.d.sync += [self.faults.eq(faults), failed.eq(failed | faults.any())]
        with m.If(live & (lower.released | upper.released)):
            m.d.sync += [self.released.eq(1), self.shared.eq(lower.shared | upper.shared)]

        for kind in KINDS:
            self._pass_fields(m, kind, flit, place.control)
            self._gather_grants(m, kind, flit, place.control)
        self._pass_data(m, flit, place, failed)
        return m

    def _pass_fields(self, m: Module, kind: Kind, flit: Surveyed, control: Value) -> None:
        port, step = getattr(self, f"{kind.name}s"), SECTORS // kind.slots
        tops = [flit.sectors[n] for n in range(step - 1, SECTORS, step)]
        present = Cat(sector[kind.name] for sector in tops)
        slots = (pack(Slot, wide=sector.wide, cargo=sector.cargo) for sector in tops)
        m.d.comb += [
            port.announced.eq(control & present.any()),
            port.control.half.eq(flit.halves[0]),
            port.control.present.eq(present),
            port.control.slots.eq(Cat(slots)),
        ]
        m.d.sync += port.fields.eq(Mux(control, _count_ones(present), 0))

    def _gather_grants(self, m: Module, kind: Kind, flit: Surveyed, control: Value) -> None:
        """Only one field of a half may add to any one counter, so an OR does for a sum."""
        grants = getattr(self, f"{kind.name}_grants")
        fields = [FLOW_FIELD(flit.halves[0].word_select(n, SECTOR_BITS)) for n in range(SECTORS)]
        for name in ("commands", "data"):
            entries = [field[f"{kind.name}_{name}"] for field in fields]
            for n, grant in enumerate(grants):
                counts = []
                for sector, entry in zip(flit.sectors, entries, strict=True):
                    meant = ~entry.for_vc if n == POOL else entry.for_vc & (entry.vc == n)
                    counts.append(Mux(sector.flow & meant, entry.count, 0))
                m.d.sync += grant[name].eq(Mux(control, reduce(or_, counts), 0))

    def _pass_data(self, m: Module, flit: Surveyed, place: Place, failed: Value) -> None:
        """A beat is passed on with its second half. A poisoned one is all zeros."""

        def later(value: Any, *, reset_less: bool = True) -> Signal:
            register = Signal(len(Value.cast(value)), name="later", reset_less=reset_less)
            m.d.sync += register.eq(value)
            return register

        lower, upper = (later(half) for half in flit.halves)
        low_below, high_below, enables_below = place.below
        low_above, high_above, enables_above = place.above
        poisons = [message.poison for message in flit.messages]

        # A first half waits here if its second is in a later flit.
        held, held_poison = Signal(HALF_BITS, reset_less=True), Signal(reset_less=True)
        waiting = Mux(later(low_above), upper, lower)
        with m.If(later(low_above | low_below & ~high_above)):
            m.d.sync += held.eq(waiting)
        with m.If(low_above | low_below):
            m.d.sync += held_poison.eq(Mux(low_above, poisons[1], poisons[0]))

        poison = Mux(low_below, poisons[0], held_poison) | Mux(high_below, *poisons)

        def pick(choice: Value, if_set: Value, if_clear: Value) -> Value:
            first, second = later(choice & ~poison), later(~choice & ~poison)
            return Mux(first, if_set, 0) | Mux(second, if_clear, 0)

        beat = Cat(pick(low_below, lower, held), pick(high_below, lower, upper), later(poison))
        has_beat, has_enables = high_below | high_above, enables_below | enables_above
        for kind, port in zip(KINDS, (self.requests, self.responses), strict=True):
            ours = has_beat & (place.of_request if kind is REQUESTS else ~place.of_request)
            ends = ours & place.last_half | (has_enables if kind is REQUESTS else 0)
            m.d.comb += [
                port.beat.eq(beat),
                port.has_beat.eq(later(ours, reset_less=False) & ~failed),
                port.ends.eq(later(ends, reset_less=False) & ~failed),
            ]
        m.d.comb += [
            self.requests.has_enables.eq(later(has_enables, reset_less=False) & ~failed),
            self.requests.enables.eq(Mux(later(enables_below), lower, upper)),
        ]


def _count_ones(bits: Value) -> Value:
    half = len(bits) // 2
    return _count_ones(bits[:half]) + _count_ones(bits[half:]) if half else bits
