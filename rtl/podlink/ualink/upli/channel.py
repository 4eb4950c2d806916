"""The two ends of one UPLI channel: registers, parity and credits."""

from typing import Any

from amaranth.hdl import Array, Cat, Const, Module, Mux, Signal, Value
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from ...lib.bits import at_most, named, view
from ...lib.fifo import Fifo
from ..commands import VCS
from .signals import Credit, control_parity, data_parity, syndrome

HELD_CREDITS = 64
"""A sender holds at least this many credits of each kind. It may ignore the rest."""

MOST_RETURNED = 4


class Sender(wiring.Component):
    """Puts ``beat`` on the channel ``o`` when ``send`` is high, with its Vld, Pool and parity.

    ``affordable`` says whether the beat's port has credits for a burst of ``span`` + 1 beats on the
    beat's VC. It is combinational in both. A burst is paid with one kind, its VC's own if there are
    enough, chosen when ``first`` is high. ``bad_credit`` pulses for a return that fails parity,
    which is ignored.

    Latency: 1 cycle. A credit can be spent 3 cycles after it is returned.
    Reset: no credits.
    """

    o: Any
    credit: Any
    beat: Any
    span: Signal
    first: Signal
    send: Signal
    affordable: Signal
    bad_credit: Signal

    def __init__(self, channel: Any, ports: int, longest_burst: int) -> None:
        self.channel, self.ports, self.longest_burst = channel, ports, longest_burst
        super().__init__(
            {
                "o": Out(channel),
                "credit": In(Credit),
                "beat": In(channel),
                "span": In(2),
                "first": In(1),
                "send": In(1),
                "affordable": Out(1),
                "bad_credit": Out(1),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        credit, given = self._take_credits(m)
        pool = Signal()

        # InitDone counts once it has been high for two cycles running.
        seen, started = Signal(self.ports), Signal(self.ports)
        starts = started | seen & self.credit.init_done
        m.d.sync += [seen.eq(self.credit.init_done), started.eq(starts)]

        covered, covered_by_vc, was_pool = [], [], []
        for n in range(self.ports):
            spends = self.send & (self.beat.port_id == n if self.ports > 1 else 1)
            gives, num = given[n], credit.num[n]
            by_pool = self._count(m, gives & credit.pool[n], num, spends & pool)
            by_vc = Cat(
                self._count(
                    m,
                    gives & ~credit.pool[n] & (credit.vc[n] == vc),
                    num,
                    spends & ~pool & (self.beat.vc == vc),
                )
                for vc in range(VCS)
            )
            covered.append(self._look_ahead(m, Mux(starts[n], by_vc | by_pool.replicate(VCS), 0)))
            covered_by_vc.append(self._look_ahead(m, by_vc))
            was_pool.append(kept := Signal(name="was_pool", reset_less=True))
            with m.If(spends):
                m.d.sync += kept.eq(pool)

        def of_port(values: Any) -> Any:
            return Array(values)[self.beat.port_id] if self.ports > 1 else values[0]

        m.d.comb += [
            self.affordable.eq(of_port(covered)),
            pool.eq(Mux(self.first, ~of_port(covered_by_vc), of_port(was_pool))),
        ]
        self._drive(m, pool)
        return m

    def _take_credits(self, m: Module) -> tuple[Any, Value]:
        """The last cycle's return, and the ports for which it counts."""
        credit = view(Credit, reset_less=True)
        vld = Signal(len(self.credit.vld))
        wrong = syndrome(self.credit, control_parity(self.credit)) & self.credit.vld.any()
        m.d.sync += [
            credit.eq(self.credit),
            vld.eq(self.credit.vld),
            self.bad_credit.eq(wrong | (self.credit.vld.xor() != self.credit.vld_parity)),
        ]
        return credit, Mux(self.bad_credit, 0, vld)

    def _count(self, m: Module, gives: Value, num: Value, spends: Value) -> Value:
        """Counts one kind of credit. Bit n of the result: more than n are left after this cycle.

        ``spends`` settles late, so it reaches the adder a cycle later.
        """
        credits, spent = Signal(range(HELD_CREDITS + MOST_RETURNED)), Signal()
        m.d.sync += spent.eq(spends)
        with m.If(gives & (credits < HELD_CREDITS)):
            m.d.sync += credits.eq(credits + Mux(spent, num, num + 1))
        with m.Elif(spent):
            m.d.sync += credits.eq(credits - 1)

        more_than = Cat(~at_most(credits, n) for n in range(self.longest_burst + 2))
        left = named(m, Mux(spent, more_than[1:], more_than[:-1]))
        return named(m, Mux(spends, left[1:], left[:-1]))

    def _look_ahead(self, m: Module, table: Value) -> Value:
        """The bit for the beat's VC and ``span``, of the last cycle's ``table``.

        That keeps the counters off the path that decides whether to send.
        """
        covers = Signal(len(table))
        m.d.sync += covers.eq(table)
        row = covers.word_select(self.beat.vc, self.longest_burst)
        return row.bit_select(self.span, 1) if self.longest_burst > 1 else row

    def _drive(self, m: Module, pool: Signal) -> None:
        sent = view(self.channel, reset_less=True)
        vld = Signal()
        parity = control_parity(self.beat) | data_parity(self.beat)
        m.d.sync += [sent.eq(self.beat), sent.pool.eq(pool), vld.eq(self.send)]
        m.d.sync += [sent[name].eq(value) for name, value in parity.items()]
        m.d.comb += [self.o.eq(sent), self.o.vld.eq(vld), self.o.vld_parity.eq(vld)]


class Receiver(wiring.Component):
    """Takes each beat of the channel ``i``, checks its parity, and looks after its credit.

    Once ``enable`` is high it gives each port ``credits`` pool credits. ``beat`` is the last
    cycle's, and bit n of ``arrived`` says that it was for port n and paid for. The owner may store
    such a beat, and shows in ``held[n]`` how many it has. A credit goes back for each other one, so
    whatever the owner drops needs no handling.

    ``bad_data``, ``bad_control`` and ``overrun`` go with ``beat``: it failed parity in its data, or
    elsewhere, or had no credit. A beat with ``bad_control`` may still have ``arrived``.

    Latency: 1 cycle. A credit goes back 1 cycle after ``held`` falls.
    Reset: no credits are given.
    """

    i: Any
    credit: Any
    enable: Signal
    held: Any
    beat: Any
    arrived: Signal
    bad_data: Signal
    bad_control: Signal
    overrun: Signal

    def __init__(self, channel: Any, ports: int, credits: int) -> None:
        self.channel, self.ports, self.credits = channel, ports, credits
        super().__init__(
            {
                "i": In(channel),
                "credit": Out(Credit),
                "enable": In(1),
                "held": In(range(credits + 1)).array(ports),
                "beat": Out(channel),
                "arrived": Out(ports),
                "bad_data": Out(1),
                "bad_control": Out(1),
                "overrun": Out(1),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        beat = view(self.channel, reset_less=True)
        vld, bad_vld = Signal(), Signal()
        m.d.sync += [
            beat.eq(self.i),
            vld.eq(self.i.vld & self.i.vld_parity),
            bad_vld.eq(self.i.vld != self.i.vld_parity),
        ]

        def fails(parity: dict[str, Value]) -> Value:
            if not parity:
                return Const(0)
            found = syndrome(self.i, parity)
            wrong = Signal(len(found), reset_less=True)
            m.d.sync += wrong.eq(found)
            return vld & wrong.any()

        m.d.comb += [
            self.beat.eq(beat),
            self.bad_data.eq(fails(data_parity(self.i))),
            self.bad_control.eq(bad_vld | fails(control_parity(self.i))),
            self.overrun.eq(vld & ~self.arrived.any()),
        ]

        credit = view(Credit)
        for n in range(self.ports):
            self._give_credits(m, n, credit, beat)
        m.d.comb += [
            self.credit.eq(credit),
            self.credit.vld_parity.eq(credit.vld.xor()),
            self.credit.parity.eq(control_parity(credit)["parity"]),
        ]
        return m

    def _give_credits(self, m: Module, n: int, credit: Any, beat: Any) -> None:
        # A return echoes its beat's VC, so each beat leaves a receipt.
        m.submodules[f"receipts{n}"] = receipts = Fifo(2, self.credits)
        claims = Signal()
        paid = self.i.pool & credit.init_done[n]
        m.d.sync += claims.eq(self.i.vld & self.i.vld_parity & (self.i.port_id == n) & paid)
        m.d.comb += [
            receipts.i.valid.eq(claims),
            receipts.i.payload.eq(beat.vc),
            receipts.o.ready.eq(receipts.level > self.held[n]),
            self.arrived[n].eq(claims & receipts.i.ready),
        ]

        grants = self.credits // MOST_RETURNED
        granted = Signal(range(grants + 1))
        m.d.sync += credit.pool[n].eq(1)
        with m.If(granted == grants):
            m.d.sync += [
                credit.init_done[n].eq(1),
                credit.vld[n].eq(receipts.o.ready),
                credit.vc[n].eq(Mux(receipts.o.ready, receipts.o.payload, 0)),
                credit.num[n].eq(0),
            ]
        with m.Elif(self.enable):
            m.d.sync += [
                granted.eq(granted + 1),
                credit.vld[n].eq(1),
                credit.num[n].eq(MOST_RETURNED - 1),
            ]
