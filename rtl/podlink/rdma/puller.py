"""Pull DMA: reads the data of each packet from memory."""

from typing import Any

from amaranth.hdl import Cat, Module, Mux, Signal
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out

from ..lib.bits import at_most, named, view
from ..lib.fifo import Fifo
from ..lib.ram import Ram
from ..lib.stream import Stream, fire, forward, stalled
from ..memory.port import (
    ADDRESS_BITS,
    BLOCK_BYTES,
    PEER_BITS,
    Op,
    Status,
    request_layout,
    response_layout,
)
from ..memory.tickets import Tickets
from .config import RdmaEngineConfig
from .records import LENGTH_BITS, Packet


def chunk_layout(config: RdmaEngineConfig) -> data.StructLayout:
    """``count`` bytes of a packet's data, from ``lane`` on, and the status of their read."""
    place = {"lane": config.lane_bits, "count": range(config.lanes + 1), "last": 1}
    return data.StructLayout({"data": config.width, **place, "status": Status})


def finish(m: Module, tickets: Tickets, responses: Stream) -> None:
    """Ends the ticket that each response has in its tag."""
    m.d.comb += [
        tickets.finish.valid.eq(responses.valid & responses.p.last),
        tickets.finish.p.ticket.eq(responses.p.tag),
        tickets.finish.p.resp.eq(responses.p.status),
    ]


class Puller(wiring.Component):
    """Reads a block at a time, and gives the data on ``chunks`` in the order of the packets.

    A read leaves only once it has a slot for its data, so responses are always taken.

    Latency: 1 cycle to the first read, and 3 from its response. Throughput: 1 beat per cycle.
    """

    i: Stream
    o: Stream
    chunks: Stream
    requests: Stream
    responses: Stream
    xpu: Signal

    def __init__(self, config: RdmaEngineConfig) -> None:
        self.config = config
        super().__init__(
            {
                "i": In(stream.Signature(Packet)),
                "o": Out(stream.Signature(Packet)),
                "chunks": Out(stream.Signature(chunk_layout(config))),
                "requests": Out(stream.Signature(request_layout(config.width))),
                "responses": In(stream.Signature(response_layout(config.width), always_ready=True)),
                "xpu": In(PEER_BITS),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        config, slots = self.config, self.config.memory_slots
        read = {"lane": config.lane_bits, "end": range(BLOCK_BYTES + 1), "last": 1}
        m.submodules.packets = packets = Fifo(Packet, slots, latency=2)
        m.submodules.reads = reads = Fifo(data.StructLayout(read), slots, latency=2)
        m.submodules.tickets = tickets = Tickets(slots, Status)
        m.submodules.store = store = Ram(config.width, slots * config.block_beats)
        forward(m, packets.o, self.o)
        self._ask(m, packets.i, reads.i, tickets.take)

        word, response = Signal(range(config.block_beats)), self.responses.p
        with m.If(self.responses.valid):
            m.d.sync += word.eq(Mux(response.last, 0, word + 1))
        m.d.comb += [
            store.write.en.eq(self.responses.valid),
            store.write.addr.eq(Cat(word, response.tag)),
            store.write.data.eq(response.data),
        ]
        finish(m, tickets, self.responses)
        self._deliver(m, reads.o, tickets.oldest, store.read[0])
        return m

    def _ask(self, m: Module, packets: Stream, reads: Stream, take: Stream) -> None:
        address, left = Signal(ADDRESS_BITS, reset_less=True), Signal(LENGTH_BITS)
        request = self.requests.p
        room = named(m, BLOCK_BYTES - address[:8], "room")
        m.d.comb += [
            self.requests.valid.eq(left.any() & take.valid),
            request.last.eq(1),
            request.op.eq(Op.READ),
            request.peer.eq(self.xpu),
            request.tag.eq(Cat(take.p, Op.READ)),
            request.address.eq(address),
            request.size.eq(Mux(reads.p.last, left, room)),
            take.ready.eq(fire(self.requests)),
            reads.valid.eq(take.ready),  # it has a place for every ticket
            reads.p.lane.eq(address),
            reads.p.end.eq(reads.p.lane + request.size),
            reads.p.last.eq(left <= room),
            self.i.ready.eq(packets.ready & ~left.any()),
            packets.valid.eq(fire(self.i)),
            packets.p.eq(self.i.p),
        ]
        with m.If(fire(self.i)):
            m.d.sync += [address.eq(self.i.p.local_address), left.eq(self.i.p.length)]
        with m.Elif(take.ready):
            m.d.sync += [address.eq(address + room), left.eq(left - request.size)]

    def _deliver(self, m: Module, reads: Stream, oldest: Stream, store: Any) -> None:
        config, chunks = self.config, self.chunks
        word = Signal(range(config.block_beats))
        end = named(m, (reads.p.end - word * config.lanes)[: len(reads.p.end)], "end")
        ends, lane = at_most(end, config.lanes), Mux(word == 0, reads.p.lane, 0)
        moves = named(m, oldest.valid & reads.valid & ~stalled(chunks), "moves")
        chunk = view(chunk_layout(config), reset_less=True)  # but for the data, which the RAM holds
        m.d.comb += [
            store.en.eq(moves),
            store.addr.eq(Cat(word, oldest.p.slot)),
            oldest.ready.eq(moves & ends),
            reads.ready.eq(oldest.ready),
            chunks.p.eq(chunk),
            chunks.p.data.eq(store.data),
        ]
        m.d.sync += chunks.valid.eq(moves | stalled(chunks))
        with m.If(moves):
            m.d.sync += [
                word.eq(Mux(ends, 0, word + 1)),
                chunk.eq(0),
                chunk.lane.eq(lane),
                chunk.count.eq(Mux(ends, end, config.lanes) - lane),
                chunk.last.eq(ends & reads.p.last),
                chunk.status.eq(oldest.p.resp),
            ]
