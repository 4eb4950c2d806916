"""Credits are conserved: by induction, on the core's own wallet and account."""

import pytest
from amaranth.hdl import Assert, Assume, Cat, Instance, Module, Mux, ResetSignal, Signal
from amaranth.lib import wiring
from amaranth.lib.wiring import In

from podlink.lib.stream import stalled
from podlink.ualink import UalinkTlConfig
from podlink.ualink.tl import credits
from podlink.ualink.tl.credits import GRANTS, POOL, Account, Credits, Wallet
from podlink.ualink.tl.format import REQUESTS

from ..proof.checker import holds

LEAST = UalinkTlConfig(command_credits=1, data_credits=4)
STEPS = 3  # a wallet acts on what it saw two cycles ago


class Claim(wiring.Component):
    """Asserts ``facts``. As an inductive step it first assumes them for ``STEPS`` cycles."""

    def __init__(self, config, *, step):
        self.config, self.step = config, step
        inputs = dict.fromkeys(("valid", "ready", "lend", "borrowed", "save", "sent"), In(1))
        inputs |= {"queued": In(REQUESTS.queued), "grants": In(GRANTS)}
        super().__init__(inputs | dict.fromkeys(("arrive", "free", "come_back"), In(Credits)))

    def elaborate(self, platform):
        m = Module()
        m.submodules.wallet = wallet = Wallet(self.config, REQUESTS, keep=4)
        m.d.comb += [wallet.i.valid.eq(self.valid), wallet.i.payload.eq(self.queued)]
        m.d.comb += wallet.o.ready.eq(self.ready)
        waited, offered = Signal(), Signal.like(self.queued)
        m.d.sync += [waited.eq(stalled(wallet.i)), offered.eq(self.queued)]
        m.d.comb += Assume(~waited | (self.queued == offered))
        true = Cat(self.facts(m, wallet)).all()
        if not self.step:
            m.d.comb += Assert(true)
            return m
        first, later = Signal(), Signal(STEPS - 1)
        m.submodules.first = Instance("first_cycle", o_Y=first)
        m.d.sync += later.eq(Mux(first, -1, later >> 1))
        m.d.comb += Assume(~ResetSignal())
        with m.If(first | later.any()):
            m.d.comb += Assume(true)
        with m.Else():
            m.d.comb += Assert(true)
        return m


class NoOverdraft(Claim):
    """Whatever a partner gives, of any kind, no balance goes below 0 or wraps."""

    def facts(self, m, wallet):
        inputs = ("grants", "lend", "borrowed", "save")
        m.d.comb += [getattr(wallet, name).eq(getattr(self, name)) for name in inputs]
        most = self.config.most_credits + 32
        return [(b.spent <= b.count) & (b.count < most) for b in wallet.commands + wallet.data]


class Loop(Claim):
    """A wallet and an account. Wires and buffer are counts, so they may take any time."""

    def facts(self, m, wallet):
        m.submodules.account = account = Account(self.config)
        m.d.comb += account.sent.eq(self.sent)
        cargo, pays = self.queued.field.cargo, wallet.o.valid & self.ready
        prices = {"commands": pays, "data": Mux(pays & cargo.data, cargo.span + 1, 0)}
        facts = [account.covered]
        for name, size in account.sizes.items():
            balances = getattr(wallet, name)
            billed = Signal(3)  # the price of the last cycle's field
            out, held, back = (Signal(range(size + 1)) for _ in range(3))
            spent, freed, granted = (
                account.spent[name],
                account.freed[name],
                wallet.grants[POOL][name],
            )
            m.d.comb += [spent.eq(self.arrive[name]), freed.eq(self.free[name])]
            m.d.comb += granted.eq(self.come_back[name])
            m.d.comb += Assume((spent <= out) & (freed <= held) & (granted <= back))
            m.d.sync += [
                billed.eq(prices[name]),
                out.eq(out + billed - spent),
                held.eq(held + spent - freed),
                back.eq(back + account.leaving[name] - granted),
            ]
            pool, given = balances[POOL], account.given[name]
            facts += [
                account.owed[name] + account.leaving[name] + given + held == size,
                back + pool.count + out == given,
                (pool.spent == billed) & (billed <= pool.count),
                *((other.count == 0) & (other.spent == 0) for other in balances[:POOL]),
            ]
        self.full = held == size  # of data
        return facts


def proved(claim, config, directory):
    return holds(claim(config, step=False), directory, cycles=STEPS + 1) and holds(
        claim(config, step=True), directory, cycles=STEPS + 1, from_any_state=True
    )


@pytest.mark.parametrize(
    "config",
    [LEAST, pytest.param(UalinkTlConfig(), marks=pytest.mark.slow)],
    ids=["least", "default"],
)
def test_credits_are_conserved(tmp_path, config):
    assert proved(Loop, config, tmp_path)


def test_a_wallet_is_never_overdrawn(tmp_path):
    assert proved(NoOverdraft, UalinkTlConfig(), tmp_path)


def test_the_loop_can_fill_the_buffer(tmp_path):
    class NeverFull(Loop):
        def facts(self, m, wallet):
            super().facts(m, wallet)
            return [~self.full]

    assert not holds(NeverFull(LEAST, step=False), tmp_path, cycles=14)


def test_the_proof_fails_for_a_wallet_that_trusts_its_old_view(tmp_path, monkeypatch):
    monkeypatch.setattr(credits._Balance, "plenty", lambda self: self.exceeds(self._price - 1))
    assert not holds(Loop(LEAST, step=True), tmp_path, cycles=STEPS + 1, from_any_state=True)
