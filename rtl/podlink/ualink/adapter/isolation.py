"""Which peers and tags may not be used, and the way back."""

from typing import Any

from amaranth.hdl import Cat, Module, Mux, Signal, Value
from amaranth.lib import stream, wiring
from amaranth.lib.wiring import In, Out

from ...lib.arbiter import first_after
from ...lib.bits import encode_one_hot, index_bits
from ...lib.stream import Stream
from ...lib.table import Table, lookup_signature, share
from .config import PortStatus, Resume, UpliAdapterConfig
from .ledger import loss_signature

SWEEP_MARGIN = 16
"""Cycles, beyond one for each slot, until an isolation has ended all that it touches."""


class Isolation(wiring.Component):
    """Isolates the peer of each request that timed out, and all peers on a pulse of ``isolate``.

    All are also isolated while ``dropping``. The response to a ``lost`` request may still come, so
    its generation of tags is retired, and ``generation`` moves to another. With none left, all
    peers are isolated.

    A beat on ``resume`` waits until the watchdog has had time to end the isolated requests, which
    would otherwise time out later and isolate their peers again. ``resumed`` pulses for one with
    ``all``, which takes a cycle for each peer.

    Reset: nothing is isolated or retired. ``ready`` rises after a cycle for each peer.
    """

    lost: Stream
    isolate: Signal
    dropping: Signal
    resume: Stream
    resumed: Signal
    isolated: Any
    generation: Signal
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
                "generation": Out(config.generation_bits),
                "status": Out(PortStatus),
                "ready": Out(1),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        m.submodules.peers = peers = Table(1, self.config.peers, readers=len(self.isolated))
        for port, lookup in zip(peers.read, self.isolated, strict=True):
            share(m, port, lookup)
        timed_out = self.lost.valid & self.lost.p.timed_out
        m.d.comb += [
            self.ready.eq(peers.ready),
            peers.write.en.eq(timed_out),
            peers.write.addr.eq(self.lost.p.peer),
            peers.write.data.eq(1),
        ]

        retired = Signal(1 << self.config.generation_bits)
        ordered = Signal()
        isolated = ordered | self.dropping | retired.all()
        m.d.sync += [self.status.isolated.eq(isolated), self.status.out_of_tags.eq(retired.all())]
        spare = Signal.like(retired)
        m.d.comb += spare.eq(first_after(~retired, self.generation))
        with m.If(retired.bit_select(self.generation, 1) & ~retired.all()):
            m.d.sync += self.generation.eq(encode_one_hot(spare))

        done = self._resume(m, peers, timed_out | isolated & ~self.status.isolated)
        m.d.sync += [
            self.resumed.eq(done & self.resume.p.all),
            ordered.eq(self.isolate | ordered & ~self.resumed),
            retired.eq(
                Mux(done & self.resume.p.reclaim, 0, retired)
                | self.lost.valid << self.lost.p.generation
            ),
        ]
        return m

    def _resume(self, m: Module, peers: Table, disturbed: Value) -> Value:
        """Clears what ``resume`` names. The result pulses as that ends."""
        sweep = self.config.request_slots + SWEEP_MARGIN
        unswept = Signal(range(sweep + 1))
        with m.If(disturbed):
            m.d.sync += unswept.eq(sweep)
        with m.Elif(unswept != 0):
            m.d.sync += unswept.eq(unswept - 1)

        order = self.resume.payload
        walked = Signal(index_bits(self.config.peers))
        finishing = Signal(3)  # the beat is taken once its effect shows everywhere
        works = self.resume.valid & ~finishing.any() & (unswept == 0) & ~disturbed
        steps = works & peers.load.ready
        final = ~order.all | (walked == self.config.peers - 1)
        m.d.comb += [
            peers.load.valid.eq(works & (order.all | (order.peer < self.config.peers))),
            peers.load.p.addr.eq(Mux(order.all, walked, order.peer)),
        ]
        with m.If(steps):
            m.d.sync += walked.eq(Mux(final, 0, walked + 1))
        m.d.sync += finishing.eq(Cat(steps & final, finishing))
        m.d.comb += self.resume.ready.eq(finishing[-1])
        return steps & final
