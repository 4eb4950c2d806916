"""One input of the crossbar: a buffer shared by a queue for each output and class."""

from typing import Any

from amaranth.hdl import Cat, Module, Mux, Signal, Value
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from podlink.lib.bits import encode_one_hot, view
from podlink.lib.levels import step
from podlink.lib.ram import Ram
from podlink.lib.slot_pool import SlotPool
from podlink.lib.stream import Stream, fire, first_beat

from .config import CrossbarConfig
from .queues import Queues
from .vectors import by_class, delayed

READ_CYCLES = 2
"""From ``serve`` to the beat on ``bus``: the RAM, then a register, since its output is slow."""

FREE_CYCLES = 2
"""From ``serve`` until the pool offers the cell again."""


class Ingress(wiring.Component):
    """Stores each beat of ``i`` in a free cell, and reads the first of the queue in ``serve``.

    The classes draw cells from one pool, each up to ``buffer_beats``. ``i.ready`` cannot know the
    class of a packet yet to come, so a full class may overdraw by one beat; ``i.ready`` is then low
    until the class gives a cell back.

    Latency: 1 cycle from ``i`` to ``outlook`` and ``held``. Reset: empty, and ready a cycle later.
    Drops: a packet for a port or class that does not exist; ``dropped`` pulses.
    """

    i: Stream
    stop: Signal
    held: Any
    dropped: Signal
    outlook: Any
    serve: Signal
    bus: Any

    def __init__(self, config: CrossbarConfig) -> None:
        self.config = config
        super().__init__(
            {
                "i": In(config.packets("dest")),
                "stop": Out(config.classes),
                "held": Out(config.levels),
                "dropped": Out(1),
                "outlook": Out(config.outlook),
                "serve": In(config.flows),
                "bus": Out(config.bus),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        m.submodules.queues = queues = Queues(self.config)

        self._classify(m, queues)
        has_cell = self._allocate(m, queues)
        overdrawn = self._account(m, queues.push)
        m.d.comb += [
            self.i.ready.eq(has_cell & ~overdrawn),
            queues.entry.last.eq(self.i.p.last),
            queues.pop.eq(self.serve),
            self.outlook.eq(queues.outlook),
            self.bus.waiting.eq(queues.outlook.first),
            self.bus.arrived.eq(delayed(m, queues.push, 1, "arrived")),
            self.bus.beat.eq(self._store(m, queues)),
        ]
        return m

    def _classify(self, m: Module, queues: Queues) -> None:
        """Pushes each beat on the queue that its packet's first beat named."""
        config, beat = self.config, self.i.p
        cls = beat.cls if config.classes > 1 else 0
        named = Signal(config.flows)
        hits = (
            (beat.dest == n) & (cls == c)
            for c in range(config.classes)
            for n in range(config.ports)
        )
        m.d.comb += named.eq(Cat(hits))
        first = first_beat(m, self.i)
        queue = Signal(config.flows)
        kept = Signal(config.flows, reset_less=True)
        kept_index = Signal(len(queues.push_index), reset_less=True)
        m.d.comb += [
            queue.eq(Mux(first, named, kept)),
            queues.push.eq(Mux(fire(self.i), queue, 0)),
            queues.push_index.eq(Mux(first, encode_one_hot(named), kept_index)),
        ]
        m.d.sync += [
            kept.eq(queue),
            kept_index.eq(queues.push_index),
            self.dropped.eq(fire(self.i) & first & ~named.any()),
        ]

    def _allocate(self, m: Module, queues: Queues) -> Value:
        """Keeps a free cell at hand for the next push. Returns whether there is one."""
        m.submodules.pool = pool = SlotPool(self.config.cells)
        has_cell = Signal()
        cell = Signal(len(queues.popped), reset_less=True)
        # If every `dest` and `cls` exists, each beat is pushed, so the pool need not wait for them.
        pushed = fire(self.i) if self.config.flows.bit_count() == 1 else queues.push.any()
        m.d.comb += [pool.take.ready.eq(pushed | ~has_cell), queues.entry.cell.eq(cell)]
        with m.If(pool.take.ready):
            m.d.sync += [has_cell.eq(pool.take.valid), cell.eq(pool.take.payload)]
        m.d.sync += [pool.give.valid.eq(self.serve.any()), pool.give.payload.eq(queues.popped)]
        return has_cell

    def _store(self, m: Module, queues: Queues) -> Value:
        """Writes the pushed beat to its cell, and returns the popped one."""
        layout = self.config.beat
        m.submodules.beats = ram = Ram(layout, self.config.cells)
        m.d.comb += [
            ram.write.en.eq(fire(self.i)),
            ram.write.addr.eq(queues.entry.cell),
            ram.write.data.eq(self.i.payload.as_value()[: layout.size]),
            ram.read[0].en.eq(self.serve.any()),
            ram.read[0].addr.eq(queues.popped),
        ]
        beat = view(layout, reset_less=True)
        m.d.sync += beat.eq(ram.read[0].data)
        return beat

    def _account(self, m: Module, push: Value) -> Value:
        """Counts each class's cells until they are on offer again. Returns whether one is over."""
        config = self.config
        served = Cat(queues.any() for queues in by_class(self.serve, config.ports))
        freed = delayed(m, served, FREE_CYCLES, "freed")
        overdrawn = Signal(config.classes)
        for cls, pushed in enumerate(by_class(push, config.ports)):
            held = Signal(range(config.buffer_beats + 2), name=f"held{cls}")
            step(m, held, up=pushed.any(), down=freed[cls])
            m.d.comb += [
                self.held[cls].eq(held),
                self.stop[cls].eq(held > max(0, config.buffer_beats - config.max_packet_beats)),
            ]
            if config.classes > 1:  # a lone class runs out of cells instead
                with m.If(pushed.any() | freed[cls]):
                    m.d.sync += overdrawn[cls].eq(~freed[cls] & (held == config.buffer_beats))
        return overdrawn.any()
