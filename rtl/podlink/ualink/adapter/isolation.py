"""Which peers and tags may not be used, and the way back."""

from typing import Any

from amaranth.hdl import Cat, Module, Mux, Signal, Value
from amaranth.lib import stream, wiring
from amaranth.lib.wiring import In, Out

from ...lib.bits import at_most, index_bits
from ...lib.stream import Stream
from ...lib.table import Table, lookup_signature, share
from .config import PortStatus, Resume, UpliAdapterConfig
from .ledger import loss_signature

SWEEP_MARGIN = 16
"""Cycles, beyond one for each slot, until an isolation has ended all that it touches."""


class Isolation(wiring.Component):
    """Isolates the peer of each request that timed out, and all peers on a pulse of ``isolate``.

    All are also isolated while ``dropping``. The response to a ``lost`` request may still come, so
    its tag is retired: its slot moves to the next of its ``generations``. When a slot has none
    left, all peers are isolated.

    A beat on ``resume`` waits until the watchdog has had time to end the isolated requests, which
    would otherwise time out later and isolate their peers again. ``resumed`` pulses for one with
    ``all``, which takes a cycle for each peer. ``reclaim`` takes one for each peer or slot.

    Reset: nothing is isolated or retired. ``ready`` rises after a cycle for each peer or slot.
    """

    lost: Stream
    isolate: Signal
    dropping: Signal
    resume: Stream
    resumed: Signal
    isolated: Any
    generations: Any
    status: Any
    ready: Signal

    def __init__(self, config: UpliAdapterConfig) -> None:
        self.config = config
        super().__init__(
            {
                "lost": In(loss_signature(config)),
                "isolate": In(1),
                "dropping": In(1),
                "resume": In(stream.Signature(Resume)),
                "resumed": Out(1),
                "isolated": In(lookup_signature(1, config.peers)).array(2),
                "generations": In(lookup_signature(config.generation_bits, config.request_slots)),
                "status": Out(PortStatus),
                "ready": Out(1),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        config, lost = self.config, self.lost
        m.submodules.peers = peers = Table(1, config.peers, readers=len(self.isolated))
        m.submodules.slots = slots = Table(config.generation_bits, config.request_slots)
        for port, lookup in zip(peers.read, self.isolated, strict=True):
            share(m, port, lookup)
        share(m, slots.read[0], self.generations)
        timed_out = lost.valid & lost.p.timed_out
        m.d.comb += [
            self.ready.eq(peers.ready & slots.ready),
            peers.write.en.eq(timed_out),
            peers.write.addr.eq(lost.p.peer),
            peers.write.data.eq(1),
            slots.write.en.eq(lost.valid),
            slots.write.addr.eq(lost.p.slot),
            slots.write.data.eq(lost.p.generation + 1),
        ]

        # A slot takes longer to be used again than ``status`` takes to refuse its wrapped tag.
        ordered, exhausted = Signal(), Signal()
        isolated = ordered | self.dropping | exhausted
        m.d.sync += [self.status.isolated.eq(isolated), self.status.out_of_tags.eq(exhausted)]

        done = self._resume(m, peers, slots, timed_out | isolated & ~self.status.isolated)
        m.d.sync += [
            self.resumed.eq(done & self.resume.p.all),
            ordered.eq(self.isolate | ordered & ~self.resumed),
        ]
        with m.If(lost.valid & lost.p.generation.all()):
            m.d.sync += exhausted.eq(1)
        with m.Elif(done & self.resume.p.reclaim):
            m.d.sync += exhausted.eq(0)
        return m

    def _resume(self, m: Module, peers: Table, slots: Table, disturbed: Value) -> Value:
        """Clears what ``resume`` names. The result pulses as that ends."""
        sweep = self.config.request_slots + SWEEP_MARGIN
        unswept = Signal(range(sweep + 1))
        with m.If(disturbed):
            m.d.sync += unswept.eq(sweep)
        with m.Elif(unswept != 0):
            m.d.sync += unswept.eq(unswept - 1)

        order = self.resume.payload
        rows = max(peers.rows, slots.rows)
        walked = Signal(index_bits(rows))
        finishing = Signal(3)  # the beat is taken once its effect shows everywhere
        works = self.resume.valid & ~finishing.any() & (unswept == 0) & ~disturbed
        steps = works & peers.load.ready & slots.load.ready
        final = Mux(order.reclaim, walked == rows - 1, ~order.all | (walked == peers.rows - 1))
        peer = Mux(order.all, walked, order.peer)
        m.d.comb += [
            peers.load.valid.eq(works & at_most(peer, peers.rows - 1)),
            peers.load.p.addr.eq(peer),
            slots.load.valid.eq(works & order.reclaim),
            slots.load.p.addr.eq(walked),
        ]
        with m.If(steps):
            m.d.sync += walked.eq(Mux(final, 0, walked + 1))
        m.d.sync += finishing.eq(Cat(steps & final, finishing))
        m.d.comb += self.resume.ready.eq(finishing[-1])
        return steps & final
