"""The RDMA write engine: its parts and the wires between them."""

from collections.abc import Mapping, Sequence
from typing import Any

from amaranth.hdl import Cat, Module, Mux, Signal, Value
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out

from ..ethernet.credit_receiver import held_layout
from ..lib.bits import at_most, view
from ..lib.counters import counter_layout, gather
from ..lib.merge import merge
from ..lib.stream import SkidBuffer, Stream, fire, forward, packets
from ..lib.table import share
from ..memory.port import PEER_BITS, Op, request_layout, transaction_port
from ..memory.tickets import TICKET_BITS
from .config import PATHS, WRITES, RdmaEngineConfig
from .connections import Connections
from .cutter import Cutter
from .deframer import Deframer
from .framer import Framer
from .icrc import seal
from .ledger import Ledger
from .placer import Placer
from .puller import Puller
from .receiver import Receiver
from .records import Completion, Immediate, Mark, Region, Work
from .reporter import Reporter

_SETTLING_CYCLES = 4  # more than a packet takes to show at the far end of a FIFO
_COUNTING = (Ledger, Framer, Connections, Deframer, Receiver, Reporter)


class RdmaEngine(wiring.Component):
    """Copies each transfer on ``work_i`` from this XPU's memory to a peer's.

    Completions leave on ``done_o`` in the order of the transfers. ``OK`` means that the peer's
    memory has answered every write. A peer's immediates leave on ``immediate_o`` in its order, each
    once, after all that it sent before. ``req_o`` and ``rsp_i`` reach the local memory, to read
    what is sent and to write what ``regions`` allow. Overlapping writes are not ordered.

    Throughput: 1 beat per cycle each way, and 1 packet in 3 cycles.
    Reset: every connection starts at PSN 0, so reset the peers too or use ``connect_i``.
    Drops: see ``COUNTERS``. No output depends combinationally on an input.
    """

    COUNTERS: Mapping[str, str] = {k: v for part in _COUNTING for k, v in part.COUNTERS.items()}

    work_i: Stream
    done_o: Stream
    immediate_o: Stream
    req_o: Stream
    rsp_i: Stream
    regions: Any
    xpu: Signal
    timeout: Signal
    retries: Signal
    paths_off: Signal
    connect_i: Stream
    payload_o: Stream
    payload_i: Stream
    stop: Signal
    held: Any
    ready: Signal
    counters: Any

    def __init__(self, config: RdmaEngineConfig) -> None:
        self.config = config
        memory, header = transaction_port(config.width), config.network.record
        super().__init__(
            {
                "work_i": In(stream.Signature(Work)),
                "done_o": Out(stream.Signature(Completion)),
                "immediate_o": Out(stream.Signature(Immediate)),
                "req_o": memory["req_o"],
                "rsp_i": memory["rsp_i"],
                "regions": In(data.ArrayLayout(Region, config.regions)),
                "xpu": In(PEER_BITS),
                "timeout": In(32),
                "retries": In(3),
                "paths_off": In(PATHS),
                "connect_i": In(stream.Signature(Mark)),
                "payload_o": Out(packets(config.width, header=header, cls=1)),
                "payload_i": In(packets(config.width, header=header)),
                "stop": In(2),
                "held": Out(held_layout(2)),
                "ready": Out(1),
                "counters": Out(counter_layout(self.COUNTERS)),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        config = self.config
        m.submodules.connections = connections = Connections(config)
        m.submodules.ledger = ledger = Ledger(config)
        m.submodules.puller = puller = Puller(config)
        m.submodules.framer = framer = Framer(config)
        m.submodules.deframer = deframer = Deframer(config)
        m.submodules.receiver = receiver = Receiver(config)
        m.submodules.placer = placer = Placer(config)
        m.submodules.reporter = reporter = Reporter(config)
        gather(m, self.counters, ledger, framer, connections, deframer, receiver, reporter)
        xpu = Signal.like(self.xpu, reset_less=True)
        m.d.sync += [
            xpu.eq(self.xpu),
            self.ready.eq(connections.ready & (self.ready | reporter.tickets.valid)),
        ]
        m.d.comb += [part.xpu.eq(xpu) for part in (puller, framer, deframer)]

        m.submodules.cutter = cutter = Cutter(config)
        self._cut(m, cutter, connections, ledger)
        forward(m, ledger.o, puller.i)
        forward(m, puller.o, framer.writes)
        forward(m, puller.chunks, framer.chunks)
        share(m, connections.rows[-1], framer.row)
        forward(m, framer.failure, connections.failures[1])
        seal(m, config, xpu, framer.o, self.payload_o)
        m.d.comb += [framer.stop.eq(self.stop), framer.paths_off.eq(self.paths_off)]

        forward(m, self.payload_i, deframer.i)
        forward(m, deframer.replies, connections.i)
        forward(m, deframer.arrivals, receiver.i)
        forward(m, deframer.words, placer.words)
        forward(m, receiver.placements, placer.placements)
        forward(m, receiver.outcomes, reporter.i)
        forward(m, reporter.tickets, placer.tickets)
        forward(m, reporter.replies, framer.replies)
        forward(m, reporter.immediates, self.immediate_o)
        m.d.comb += [receiver.regions.eq(self.regions), self.held[WRITES].eq(deframer.held)]

        self._share_memory(m, puller, placer, reporter)
        tables = [*connections.restart, receiver.restart, reporter.restart]
        busy = Cat(~cutter.idle, ~ledger.idle, puller.o.valid, framer.failure.valid).any()
        m.d.comb += cutter.enable.eq(self.ready & self.connect_i.ready)
        self._connect(m, tables, busy)
        return m

    def _cut(self, m: Module, cutter: Cutter, connections: Connections, ledger: Ledger) -> None:
        forward(m, self.work_i, cutter.i)
        forward(m, cutter.o, ledger.i)
        forward(m, ledger.done, self.done_o)
        forward(m, ledger.gives_up, connections.failures[0])
        forward(m, connections.nacked, ledger.nacked)
        for port, lookup in zip(connections.rows[:-1], (cutter.row, *ledger.rows), strict=True):
            share(m, port, lookup)
        share(m, connections.next_psn, cutter.next_psn)
        m.d.comb += [
            connections.advance.eq(cutter.advance),
            ledger.timeout.eq(self.timeout),
            ledger.retries.eq(self.retries),
        ]

    def _share_memory(self, m: Module, puller: Puller, placer: Placer, reporter: Reporter) -> None:
        """A tag has the operation above the ticket."""
        m.submodules.requests = requests = SkidBuffer(request_layout(self.config.width))
        forward(m, merge(m, [puller.requests, placer.requests]), requests.i)
        forward(m, requests.o, self.req_o)
        m.d.comb += self.rsp_i.ready.eq(1)
        for op, sink in (Op.READ, puller.responses), (Op.WRITE, reporter.responses):
            is_its = self.rsp_i.p.tag[TICKET_BITS:] == op.value
            m.d.comb += [sink.valid.eq(self.rsp_i.valid & is_its), sink.p.eq(self.rsp_i.p)]

    def _connect(self, m: Module, tables: Sequence[Stream], busy: Value) -> None:
        """Hands each command to every table, once no packet of the old numbers is left to send.

        One for no peer changes nothing.
        """
        mark, due = view(Mark, reset_less=True), Signal(len(tables))
        quiet = Signal(_SETTLING_CYCLES)
        m.d.comb += self.connect_i.ready.eq(~due.any())
        for n, table in enumerate(tables):
            m.d.comb += [table.valid.eq(due[n] & quiet.all()), table.p.eq(mark)]
        m.d.sync += [
            quiet.eq(Mux(due.any() & ~busy, Cat(1, quiet), 0)),
            due.eq(due & ~Cat(map(fire, tables))),
        ]
        with m.If(fire(self.connect_i)):
            is_known = at_most(self.connect_i.p.peer, self.config.peers - 1)
            m.d.sync += [mark.eq(self.connect_i.p), due.eq(Mux(is_known, -1, 0))]
