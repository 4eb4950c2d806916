"""The receiver's place in the stream of flits."""

from amaranth.hdl import Cat, Module, Mux, Signal, Value
from amaranth.lib import data

from ...lib.bits import view
from .format import SECTORS, Cargo
from .survey import Surveyed

LOW, HIGH, ENABLES = 0b001, 0b010, 0b100
"""The kinds of half that can be owed, one-hot."""


class Place:
    """Keeps the list of what is owed, and says what the halves of a ``live`` flit are.

    ``below`` and ``above`` are the kinds of its two halves, or 0 for one that was not owed.
    ``of_request`` and ``last_half`` tell of the beat whose second half it holds. ``control`` marks
    a control half, and ``misplaced`` a half that cannot stand where it does.

    A field leaves the list with its last beat's second half. That is never in the flit of its
    control half, so the list need not be passed by.
    """

    def __init__(self, m: Module, flit: Surveyed, live: Value) -> None:
        pending = Signal(SECTORS)
        cargos = view(data.ArrayLayout(Cargo, SECTORS), reset_less=True)
        requests = Signal(SECTORS, reset_less=True)
        beat = Signal(2)
        due = Signal(3, init=LOW)

        first = Cat(pending[n] & ~pending[:n].any() for n in range(SECTORS))
        alone = Cat(pending == 1 << n for n in range(SECTORS))
        on_last = Cat(cargo.span == beat for cargo in cargos)
        with_enables = Cat(cargo.enables for cargo in cargos)
        last_beat = (first & on_last).any()
        enables_follow = (first & on_last & with_enables).any()
        self.of_request = (first & requests).any()
        self.last_half = (first & on_last & ~with_enables).any()

        def after(kind: Value) -> Value:
            low, high, enables = kind
            return Cat(enables | high & ~enables_follow, low, high & enables_follow)

        _, high_due, enables_due = due
        owes_none = ~pending.any() & ~enables_due
        owes_one = ~pending.any() & enables_due
        owes_one |= high_due & (alone & on_last & ~with_enables).any()
        lower, upper = flit.messages
        called = Cat(sector.cargo.data for sector in flit.sectors)
        self.control = Signal()
        below, above = Signal(), Signal()  # the half is one that was owed
        calls = self.control & called.any()
        m.d.comb += [
            self.control.eq(live & ~flit.flags[0] & (owes_none | owes_one)),
            below.eq(live & ~lower.inserted & ~owes_none & ~owes_one),
            above.eq(live & ~upper.inserted & (~owes_none | ~flit.flags[0] & called.any())),
        ]
        due_above = Mux(below, after(due), due)
        self.below, self.above = Mux(below, due, 0), Mux(above, due_above, 0)
        m.d.sync += due.eq(Mux(above, after(due_above), due_above))

        with m.If(calls):
            m.d.sync += [
                pending.eq(called),
                cargos.eq(Cat(sector.cargo for sector in flit.sectors)),
                requests.eq(Cat(sector.request for sector in flit.sectors)),
                beat.eq(0),
            ]
        with m.Elif(((self.below | self.above) & HIGH).any()):
            m.d.sync += [
                pending.eq(pending & ~(first & on_last)),
                beat.eq(Mux(last_beat, 0, beat + 1)),
            ]

        self.misplaced = live & (
            lower.poison & ~(self.below & (LOW | HIGH)).any()
            | upper.poison & ~(self.above & (LOW | HIGH)).any()
            | ~above & ~flit.flags[1] & flit.upper_used
            | calls & owes_one & upper.inserted
        )
