"""The two ends of a credit loop, for requests or for responses, and the source rate limit."""

from typing import Any

from amaranth.hdl import Cat, Module, Mux, Signal, Value, unsigned
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out
from amaranth.utils import ceil_log2

from ...lib.bits import at_most, named, view
from ...lib.stream import Stream, fire
from ..commands import VCS
from .config import UalinkTlConfig
from .format import COMMAND_COUNT_BITS, DATA_COUNT_BITS, Kind


class Credits(data.Struct):
    """As many as one flow control field can carry."""

    commands: unsigned(COMMAND_COUNT_BITS)
    data: unsigned(DATA_COUNT_BITS)


POOL = VCS
GRANTS = data.ArrayLayout(Credits, VCS + 1)
"""Credits for each virtual channel, and then for the pool."""


def allowance(m: Module, most: int, *, used: Value, flit: Value | int) -> Signal:
    """The fields that the next flit may hold. Each ``flit`` has ``used`` some, and earns one."""
    left = Signal(range(most + 1), init=most)
    with m.If(flit & ((used != 0) | (left != most))):
        m.d.sync += left.eq(left - used + 1)
    return left


class _Balance:
    """A sender's credits of one kind. What is ``spent`` leaves ``count`` a cycle later."""

    def __init__(self, most: int, price: int) -> None:
        self.count = Signal(ceil_log2(most) + 1)
        self.spent = Signal(range(price + 1))
        self._price = price

    def update(self, m: Module, income: Value) -> None:
        m.d.sync += self.count.eq(self.count + Mux(self.count[-1], 0, income) - self.spent)

    def exceeds(self, amount: int) -> Value:
        return ~at_most(self.count, amount)

    def plenty(self) -> Value:
        """Enough for the two payments that a register of this cannot have seen, and for more."""
        return self.exceeds(4 * self._price - 1)


class Wallet(wiring.Component):
    """Passes on each field once it can pay for it and its data, and marks how it paid.

    No balance is compared in the cycle that sends. A field passes at once if its virtual channel
    or the pool had plenty a cycle ago. Otherwise it waits for an exact check of settled balances.
    Its channel's own credits come first, but a run of fields does not slow down for the last few
    of them. ``ready`` passes through, and ``o.valid`` may fall.

    For a partner that shares its data buffers: with ``lend`` it hands spare data credits of the
    pool to ``lent``, but for ``keep`` of them, and it adds those of ``borrowed``. With ``save`` it
    spends none. ``short`` says that it has too few for a whole packet.

    Latency: none, or 1 cycle on the last 3 command or 15 data credits; 2 cycles from ``grants``.
    Throughput: 1 field per cycle, and 1 in 3 on those last credits.
    """

    i: Stream
    o: Stream
    grants: Any
    lend: Signal
    lent: Signal
    borrowed: Signal
    save: Signal
    short: Signal

    def __init__(self, config: UalinkTlConfig, kind: Kind, *, keep: int) -> None:
        self.kind = kind
        self.keep = keep
        self.commands = [_Balance(config.most_credits, 1) for _ in range(VCS + 1)]
        self.data = [_Balance(config.most_credits, 4) for _ in range(VCS + 1)]
        self.unsettled = Signal()  # some ``spent`` is not 0
        super().__init__(
            {
                "i": In(stream.Signature(kind.queued)),
                "o": Out(stream.Signature(kind.field)),
                "grants": In(GRANTS),
                **dict.fromkeys(("lend", "borrowed", "save"), In(1)),
                **dict.fromkeys(("lent", "short"), Out(1)),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        for n, grant in enumerate(self.grants):
            self.commands[n].update(m, grant.commands)
            self.data[n].update(m, grant.data + self.borrowed if n == POOL else grant.data)

        field, vc = self.i.p.field, self.i.p.vc
        pays = named(m, fire(self.o))
        sure, sure_of_own = self._foresee(m, busy=pays | self.unsettled)
        covered, covered_by_own = self._check()
        checked, checked_own = Signal(), Signal(reset_less=True)
        affordable = named(m, sure | checked)
        pool = named(m, ~Mux(checked, checked_own, sure_of_own))
        m.d.comb += [
            self.o.valid.eq(self.i.valid & affordable),
            self.i.ready.eq(self.o.ready & affordable),
            self.o.payload.eq(field),
        ]
        wide, narrow = self.kind.views(self.o.p)
        with m.If(field.wide):
            m.d.comb += wide.pool.eq(pool)
        with m.Else():
            m.d.comb += narrow.pool.eq(pool)

        quiet = ~pays & ~self.unsettled
        claims = self.i.valid & covered & ~sure  # a loan would undo its check, maybe for ever
        lends = named(m, self.lend & self.data[POOL].exceeds(self.keep) & ~claims & quiet)
        m.d.sync += [
            checked.eq(claims & quiet),
            checked_own.eq(covered_by_own),
            self.unsettled.eq(pays | lends),
            self.lent.eq(lends),
            self.short.eq(~self.data[POOL].exceeds(3)),
        ]
        beats = Mux(field.cargo.data, field.cargo.span + 1, 0)
        for n, chosen in enumerate([*(~pool & (vc == n) for n in range(VCS)), pool]):
            m.d.sync += [
                self.commands[n].spent.eq(pays & chosen),
                self.data[n].spent.eq(Mux(pays & chosen, beats, lends if n == POOL else 0)),
            ]
        return m

    def _foresee(self, m: Module, *, busy: Value) -> tuple[Value, Value]:
        """Whether there was plenty for the field on ``i``, and whether of its channel's own."""
        plain = Cat(balance.plenty() for balance in self.commands)
        laden = plain & Cat(balance.plenty() for balance in self.data)
        to_pool = Cat(busy | ~balance.exceeds(0) for balance in self.commands[:VCS])
        pool = Cat(Mux(plain[POOL], to_pool, 0), Mux(laden[POOL] & ~self.save, to_pool, 0))
        own, either = Signal(2 * VCS), Signal(2 * VCS)
        m.d.sync += [
            own.eq(Cat(plain[:VCS], laden[:VCS])),
            either.eq(Cat(plain[:VCS], laden[:VCS]) | pool),
        ]
        need = Cat(self.i.p.vc, self.i.p.field.cargo.data)
        return either.bit_select(need, 1), own.bit_select(need, 1)

    def _check(self) -> tuple[Value, Value]:
        """Whether the counts cover the field on ``i``, and whether its channel's own do."""
        cargo = self.i.p.field.cargo
        covers = Cat(
            commands.exceeds(0)
            & (~cargo.data | Cat(beats.exceeds(n) for n in range(4)).bit_select(cargo.span, 1))
            for commands, beats in zip(self.commands, self.data, strict=True)
        )
        own = covers[:VCS].bit_select(self.i.p.vc, 1)
        return own | covers[POOL] & ~(self.save & cargo.data), own


def share_data_credits(m: Module, requests: Wallet, responses: Wallet, shared: Value) -> None:
    """Moves pool credits to the wallet that is short. Requests never use the responses' last 4."""
    m.d.comb += [
        requests.lend.eq(shared & responses.short),
        requests.save.eq(shared & responses.short),
        responses.lend.eq(shared & requests.short),
        requests.borrowed.eq(responses.lent),
        responses.borrowed.eq(requests.lent),
    ]


class Account(wiring.Component):
    """A receiver's account of its buffers, all of which it gives as pool credits.

    It starts by owing them all, and owes again what is ``freed``. ``offer`` is as much of that as
    a field can carry, and ``sent`` says that one has. The offer is ``due`` a sector of its own once
    it fills a field, or comes to a quarter of the buffer; ``due`` looks past this cycle's ``sent``.

    ``spent`` is what the partner has just used. If it did not have that much, ``covered`` is low,
    and stays so.
    """

    freed: Any
    spent: Any
    offer: Any
    sent: Signal
    due: Signal
    covered: Signal

    def __init__(self, config: UalinkTlConfig) -> None:
        self.sizes = {"commands": config.command_credits, "data": config.data_credits}
        self.owed = {name: Signal(range(n + 1), init=n) for name, n in self.sizes.items()}
        self.given = {name: Signal(range(n + 1)) for name, n in self.sizes.items()}
        self.leaving = view(Credits)  # sent, and not yet added to ``given``
        super().__init__(
            {
                "freed": In(data.StructLayout({"commands": 1, "data": 1})),
                "spent": In(data.StructLayout({"commands": 4, "data": 1})),
                "offer": Out(Credits),
                "sent": In(1),
                **dict.fromkeys(("due", "covered"), Out(1)),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        leaving, overrun = self.leaving, Signal()
        m.d.sync += [leaving.eq(Mux(self.sent, self.offer, 0)), overrun.eq(~self.covered)]

        due, lacking = [], []
        for name, size in self.sizes.items():
            owed, given, offer = self.owed[name], self.given[name], self.offer[name]
            full = (1 << len(offer)) - 1
            many = owed[len(offer) :].any()
            m.d.comb += offer.eq(Mux(many, full, owed))
            rest = Mux(many, owed - full + self.freed[name], self.freed[name])
            m.d.sync += [
                owed.eq(Mux(self.sent, rest, owed + self.freed[name])),
                given.eq(given + leaving[name] - self.spent[name]),
            ]
            few = min(full, max(1, size // 4)) - 1
            due.append(~Mux(self.sent, at_most(owed, full + few), at_most(owed, few)))
            low = len(self.spent[name])
            lacking.append(~given[low:].any() & (self.spent[name] > given[:low]))
        m.d.comb += [self.due.eq(Cat(due).any()), self.covered.eq(~overrun & ~Cat(lacking).any())]
        return m
