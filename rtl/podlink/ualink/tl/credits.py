"""The two ends of a credit loop, for requests or for responses, and the source rate limit."""

from typing import Any

from amaranth.hdl import Cat, Module, Mux, Signal, Value, unsigned
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out
from amaranth.utils import ceil_log2

from ...lib.bits import at_most, view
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
    """A sender's credits of one kind. They are taken, and seen, through registers.

    That keeps the adder out of the decision to send. The view is two cycles old, so right after a
    payment it promises something only if there is enough for three.
    """

    def __init__(self, most: int, price: int, recent: Value) -> None:
        self.count = Signal(ceil_log2(most) + 1)
        self.spent = Signal(range(price + 1))
        self.above = Signal(price + 1)  # bit n: there were more than n
        self.plenty = Signal()
        self._price, self._recent = price, recent

    def update(self, m: Module, income: Value) -> None:
        price = self._price
        m.d.sync += [
            self.count.eq(self.count + Mux(self.count[-1], 0, income) - self.spent),
            self.above.eq(Cat(~at_most(self.count, n) for n in range(price + 1))),
            self.plenty.eq(~at_most(self.count, 4 * price - 1)),
        ]

    def exceeds(self, amount: Value | int) -> Value:
        return Mux(self._recent, self.plenty, self.above.bit_select(amount, 1))


class Wallet(wiring.Component):
    """Passes on each field once it can pay for it and its data, and marks how it paid.

    It pays with credits of the field's own virtual channel if it can, and else from the pool. It
    passes ``ready`` through, and ``o.valid`` may fall.

    For a partner that shares its data buffers: with ``lend`` it hands spare data credits of the
    pool to ``lent``, but for ``keep`` of them, and it adds those of ``borrowed``. With ``save`` it
    spends none. ``short`` says that it has too few for a whole packet.

    Latency: none; 2 cycles from ``grants``. Throughput: 1 field per cycle, and 1 in 3 on the last
    3 command or 15 data credits.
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
        self._recent = Signal()  # credits were taken in one of the last two cycles
        self.commands = [_Balance(config.most_credits, 1, self._recent) for _ in range(VCS + 1)]
        self.data = [_Balance(config.most_credits, 4, self._recent) for _ in range(VCS + 1)]
        fields = stream.Signature(kind.field)
        super().__init__(
            {
                "i": In(fields),
                "o": Out(fields),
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

        cargo = self.i.p.cargo
        wide, narrow = self.kind.views(self.i.p)
        vc = Mux(self.i.p.wide, wide.vc, narrow.vc)
        covers = [
            commands.exceeds(0) & (~cargo.data | beats.exceeds(cargo.span))
            for commands, beats in zip(self.commands, self.data, strict=True)
        ]
        own = Cat((vc == n) & covers[n] for n in range(VCS))
        pool = ~own.any()
        affordable = own.any() | covers[POOL] & ~(self.save & cargo.data)
        m.d.comb += [
            self.o.valid.eq(self.i.valid & affordable),
            self.i.ready.eq(self.o.ready & affordable),
            self.o.payload.eq(self.i.payload),
        ]
        wide, narrow = self.kind.views(self.o.p)
        with m.If(self.i.p.wide):
            m.d.comb += wide.pool.eq(pool)
        with m.Else():
            m.d.comb += narrow.pool.eq(pool)

        pays = fire(self.o)
        lends = self.lend & ~pays & self.data[POOL].exceeds(self.keep)
        beats = Mux(cargo.data, cargo.span + 1, 0)
        for n, chosen in enumerate([*own, pool]):
            m.d.sync += [
                self.commands[n].spent.eq(pays & chosen),
                self.data[n].spent.eq(Mux(pays & chosen, beats, lends if n == POOL else 0)),
            ]
        paid = Signal()
        m.d.sync += [paid.eq(pays | lends), self._recent.eq(pays | lends | paid)]
        m.d.sync += self.lent.eq(lends)
        m.d.comb += self.short.eq(~self.data[POOL].above[3])
        return m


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
