"""The two ends of one channel of credit-based flow control.

Both keep running totals that wrap, so a report that is lost or repeated does no harm. A protocol
that returns credits as increments adds them up to drive ``freed``.
"""

from collections.abc import Sequence

from amaranth.hdl import Module, Signal
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out


class CreditCounter(wiring.Component):
    """The sender's end: of ``limit`` credits, those consumed and not yet ``freed`` are in use.

    ``spend`` takes up to ``max_spend`` credits in each cycle, and ``consumed`` is its total.
    ``enough[n]`` promises that ``reserves[n]`` credits are left. It allows for the ``LAG`` cycles
    of spending that it has not yet seen, so it falls ``LAG * max_spend`` credits early. A ``freed``
    that is ahead of ``consumed`` leaves no credits.

    Latency: ``enough`` follows ``spend`` by 3 cycles and ``freed`` by 2.
    Reset: nothing is consumed; ``enough`` is low for a cycle.
    """

    LAG = 2

    spend: Signal
    freed: Signal
    consumed: Signal
    enough: Signal

    def __init__(
        self,
        limit: int,
        reserves: Sequence[int],
        *,
        max_spend: int = 1,
        consumed_bits: int = 20,
        freed_bits: int = 15,
    ) -> None:
        least, most = max(reserves) + self.LAG * max_spend, (1 << freed_bits - 1) - 1
        if not least <= limit <= most:
            raise ValueError(f"limit must be from {least} to {most} credits, not {limit!r}")
        self._ceilings = [limit - reserve - self.LAG * max_spend for reserve in reserves]
        super().__init__(
            {
                "spend": In(range(max_spend + 1)),
                "freed": In(freed_bits),
                "consumed": Out(consumed_bits),
                "enough": Out(len(reserves)),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        in_use = Signal.like(self.freed)
        m.d.sync += [
            self.consumed.eq(self.consumed + self.spend),
            in_use.eq(self.consumed - self.freed),
            *(self.enough[n].eq(in_use <= most) for n, most in enumerate(self._ceilings)),
        ]
        return m


class CreditReturner(wiring.Component):
    """The receiver's end: frees each credit that has ``arrived`` and that the buffer does not hold.

    ``held`` is the buffer's level, in credits. Since nothing is counted on its way out, whatever is
    dropped after it arrived needs no handling: an empty buffer has freed everything.

    ``resync`` adopts ``total``, the sender's own count. Two cycles later, ``recovered`` pulses if
    that brought back up to ``limit`` lost credits, and ``mismatch`` if it differed in another way.
    Only then can ``freed`` go backwards.

    Latency: ``freed`` follows ``arrived`` by 3 or 4 cycles and ``held`` by 2 or 3.
    Reset: nothing has arrived.
    """

    arrived: Signal
    held: Signal
    resync: Signal
    total: Signal
    freed: Signal
    recovered: Signal
    mismatch: Signal

    def __init__(self, limit: int, *, consumed_bits: int = 20, freed_bits: int = 15) -> None:
        self.limit = limit
        super().__init__(
            {
                "arrived": In(range(limit + 1)),
                "held": In(freed_bits),
                "resync": In(1),
                "total": In(consumed_bits),
                "freed": Out(freed_bits),
                "recovered": Out(1),
                "mismatch": Out(1),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        consumed = Signal.like(self.total)
        lost = Signal.like(self.total)
        m.d.sync += [consumed.eq(consumed + self.arrived), lost.eq(0)]
        with m.If(self.resync):
            m.d.sync += [consumed.eq(self.total), lost.eq(self.total - consumed)]
        m.d.sync += [
            self.recovered.eq((lost != 0) & (lost <= self.limit)),
            self.mismatch.eq(lost > self.limit),
        ]

        # freed = max(freed, consumed - held), in wrapping arithmetic. The comparison takes a cycle,
        # so the one made while freed changes is out of date, and is skipped.
        owed = (consumed - self.freed)[: len(self.freed)]
        behind = Signal()
        target = Signal.like(self.freed, reset_less=True)
        m.d.sync += [behind.eq(~behind & (owed > self.held)), target.eq(consumed - self.held)]
        with m.If(behind):
            m.d.sync += self.freed.eq(target)
        return m
