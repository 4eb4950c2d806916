"""Tells of packets once their writes have been answered."""

from typing import Any, ClassVar

from amaranth.hdl import Module, Mux, Signal
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out

from ..lib.counters import count_events, counter_layout, event_flags
from ..lib.fifo import Fifo
from ..lib.stream import SkidBuffer, Stream, fire, forward, register
from ..lib.table import Table
from ..memory.port import Status, response_layout
from ..memory.tickets import TICKET_BITS, Tickets
from .config import RdmaEngineConfig
from .connections import load_marks
from .puller import finish
from .records import Immediate, Kind, Mark, Outcome, Reply
from .wire import PSN_BITS, Syndrome


class Reporter(wiring.Component):
    """Holds each outcome until its writes are answered, and then gives its reply or its immediate.

    Once a write has failed, its peer gets only NAKs that name that packet, until ``restart``.

    Latency: 4 cycles from the last response. Throughput: 1 write or outcome per cycle.
    """

    COUNTERS: ClassVar = {
        "immediates": "Immediates that were delivered",
        "memory_errors": "Writes that the memory refused",
    }

    i: Stream
    tickets: Stream
    responses: Stream
    replies: Stream
    immediates: Stream
    restart: Stream
    counters: Any

    def __init__(self, config: RdmaEngineConfig) -> None:
        self.config = config
        super().__init__(
            {
                "i": In(stream.Signature(Outcome)),
                "tickets": Out(stream.Signature(TICKET_BITS)),
                "responses": In(stream.Signature(response_layout(config.width), always_ready=True)),
                "replies": Out(stream.Signature(Reply)),
                "immediates": Out(stream.Signature(Immediate)),
                "restart": In(stream.Signature(Mark)),
                "counters": Out(counter_layout(self.COUNTERS)),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        config, events = self.config, event_flags(self.COUNTERS)
        count_events(m, self.counters, events)
        m.submodules.tickets = tickets = Tickets(config.memory_slots, Status)
        m.submodules.queue = queue = Fifo(Outcome, 2 * config.memory_slots, latency=2)
        m.submodules.replies = replies = Fifo(Reply, 16)
        m.submodules.immediates = immediates = SkidBuffer(Immediate)
        layout = data.StructLayout({"broken": 1, "psn": PSN_BITS})
        m.submodules.table = table = Table(layout, config.peers)
        load_marks(m, self.restart, table, 0)
        finish(m, tickets, self.responses)
        forward(m, tickets.take, self.tickets)
        forward(m, self.i, queue.i)
        forward(m, replies.o, self.replies)
        forward(m, immediates.o, self.immediates)

        held, oldest = register(m, queue.o), tickets.oldest
        outcome, origin, row = held.p, held.p.reply.origin, table.read[0].data
        answered = Signal.like(outcome.writes)
        m.d.sync += answered.eq(Mux(fire(held), 0, answered + fire(oldest)))
        m.d.comb += [
            table.read[0].addr.eq(Mux(queue.o.ready, queue.o.p.reply.origin.peer, origin.peer)),
            oldest.ready.eq(held.valid & (answered != outcome.writes)),
            events.memory_errors.eq(fire(oldest) & (oldest.p.resp != Status.OK)),
            table.write.en.eq(events.memory_errors & ~row.broken),
            table.write.addr.eq(origin.peer),
            table.write.data.broken.eq(1),
            table.write.data.psn.eq(origin.psn),
            held.ready.eq((answered == outcome.writes) & replies.i.ready & immediates.i.ready),
            replies.i.valid.eq(fire(held) & (row.broken | (outcome.reply.kind != Kind.NONE))),
            replies.i.p.eq(outcome.reply),
            immediates.i.valid.eq(fire(held) & outcome.has_immediate & ~row.broken),
            immediates.i.p.peer.eq(origin.peer),
            immediates.i.p.value.eq(outcome.reply.map),
            events.immediates.eq(immediates.i.valid),
        ]
        with m.If(row.broken):
            m.d.comb += [
                replies.i.p.kind.eq(Kind.NAK),
                replies.i.p.code.eq(Syndrome.OPERATION_ERROR),
                replies.i.p.origin.psn.eq(row.psn),
            ]
        return m
