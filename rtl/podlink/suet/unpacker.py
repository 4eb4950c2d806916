"""Splits a packet into its commands or responses, and holds them until the packet proves sound."""

from typing import Any, ClassVar

from amaranth.hdl import Module, Mux, Signal, unsigned
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out

from ..lib.bits import reverse_bytes, view
from ..lib.fifo import Fifo
from ..lib.stream import Stream, fire, forward, packets
from ..transport.commands import SLOT_BYTES
from ..transport.ring import MAX_PACKET_BYTES, POSITION_BITS, Ring
from .config import SuetEndpointConfig
from .records import arrival_layout, origin_layout
from .wire import HEADER_BYTES, MAX_COMMANDS, TWO_OPERAND_BYTES, TransportHeader


class Step(data.Struct):
    """What a grammar makes of the words at the cursor. Offsets count from the cursor."""

    needs: unsigned(4)  # the bytes of them that it read
    advance: unsigned(POSITION_BITS)  # to the next thing to read
    malformed: unsigned(1)
    partial: unsigned(1)  # the entry has a second header, and the fields below are not known yet
    more: unsigned(1)  # another entry follows
    data_at: unsigned(6)
    size: unsigned(9)  # the data bytes to keep; 0 skips whatever data there is
    lane: unsigned(6)  # where the first of them goes in its beat
    twice: unsigned(1)  # a second operand lies 16 bytes further, and becomes a second beat


class Unpacker(wiring.Component):
    """The part of the receiver that requests and responses share. A subclass is the grammar.

    A packet's entries and data are staged while it comes in. Only if it is undamaged and its chain
    is well formed does it appear: its header on ``arrival``, and on ``o`` each entry as one or more
    beats. Otherwise it vanishes whole, and one of ``damaged``, ``unknown`` or ``malformed`` pulses.

    Latency: 2 cycles from the end of the chain or of the packet, whichever is later.
    Throughput: 1 beat of data per cycle, since the next header is read while data moves, and 3
    cycles more for each packet. An atomic takes 2 cycles.
    """

    entry_shape: ClassVar[Any]

    i: Stream
    arrival: Stream
    o: Stream
    damaged: Signal
    unknown: Signal
    malformed: Signal

    def __init__(self, config: SuetEndpointConfig) -> None:
        self.config = config
        super().__init__(
            {
                "i": In(packets(config.width, sideband=origin_layout(config))),
                "arrival": Out(stream.Signature(arrival_layout(config))),
                "o": Out(self.entry_signature(config)),
                "damaged": Out(1),
                "unknown": Out(1),
                "malformed": Out(1),
            }
        )

    @classmethod
    def entry_signature(cls, config: SuetEndpointConfig) -> stream.Signature:
        beat = {
            "entry": cls.entry_shape,
            "index": range(MAX_COMMANDS),
            "ends_packet": 1,
            "data": config.width,
            "last": 1,  # of the entry
        }
        return stream.Signature(data.StructLayout(beat))

    def accepts(self, header: Any) -> Any:
        """Whether a packet with this transport header belongs here."""
        raise NotImplementedError

    def read_entry(self, m: Module, words: Any, first: Any, go: Any, entry: Any) -> Any:
        """Returns the :class:`Step` for three ``words``. On ``go`` it updates ``entry``."""
        raise NotImplementedError

    def elaborate(self, platform: object) -> Module:
        m = Module()
        config = self.config
        m.submodules.ring = ring = Ring(config.width, origin_layout(config))
        forward(m, self.i, ring.i)

        # Room for two packets, so that one is staged while the other leaves.
        found = {"entry": self.entry_shape, "index": range(MAX_COMMANDS), "ends_packet": 1}
        described = data.StructLayout({**found, "has_data": 1})
        beat = data.StructLayout({"data": config.width, "last": 1})
        most = 2 * MAX_COMMANDS
        m.submodules.arrivals = arrivals = Fifo(arrival_layout(config), 4)
        m.submodules.entries = entries = Fifo(described, most, staged=True)
        m.submodules.beats = beats = Fifo(beat, most * SLOT_BYTES // config.lanes, staged=True)

        job = _Job(described)
        m.d.comb += job.done.eq(self._move(m, job, ring, entries, beats))
        with m.If(job.done):
            m.d.sync += job.valid.eq(0)
        self._walk(m, job, ring, arrivals)
        for fifo in (entries, beats):
            m.d.comb += [
                fifo.commit.eq(arrivals.i.valid),
                fifo.discard.eq(ring.finish & ~arrivals.i.valid),
            ]

        forward(m, arrivals.o, self.arrival)
        m.d.comb += [
            self.o.valid.eq(entries.o.valid),
            *(self.o.p[field].eq(entries.o.p[field]) for field in found),
            self.o.p.data.eq(beats.o.p.data),
            self.o.p.last.eq(beats.o.p.last | ~entries.o.p.has_data),
            beats.o.ready.eq(fire(self.o) & entries.o.p.has_data),
            entries.o.ready.eq(self.o.ready & self.o.p.last),
        ]
        return m

    def _move(self, m: Module, job: "_Job", ring: Ring, entries: Fifo, beats: Fifo) -> Any:
        """Stages one beat of the job's data per cycle. Returns whether that ends the job."""
        room = (self.config.lanes - job.lane)[: self.config.lane_bits + 1]
        fits = job.size <= room
        last = fits & ~job.twice
        can_move = job.valid & entries.i.ready & beats.i.ready
        moves = can_move & ring.has(job.at + Mux(fits, job.size, room))
        m.d.comb += [
            beats.i.valid.eq(moves & job.found.has_data),
            beats.i.p.data.eq(ring.bytes_at(job.at - job.lane, self.config.lanes)),
            beats.i.p.last.eq(last),
            entries.i.valid.eq(moves & last),
            entries.i.payload.eq(job.found),
        ]
        with m.If(moves & job.twice):
            m.d.sync += [job.at.eq(job.at + TWO_OPERAND_BYTES // 2), job.twice.eq(0)]
        with m.Elif(moves):
            m.d.sync += [job.at.eq(job.at + room), job.size.eq(job.size - room), job.lane.eq(0)]
        return moves & last

    def _walk(self, m: Module, job: "_Job", ring: Ring, arrivals: Fifo) -> None:
        """Follows the chain of headers, one per cycle, and hands each entry to the mover."""
        cursor = Signal(POSITION_BITS + 1)
        seen = Signal(range(MAX_COMMANDS + 1))
        unknown = Signal()
        malformed = Signal()
        words = Signal(HEADER_BYTES * 8)
        fresh = view(TransportHeader)
        header = view(TransportHeader, reset_less=True)
        job_free = ~job.valid | job.done
        m.d.comb += [
            words.eq(ring.bytes_at(cursor, HEADER_BYTES, aligned_to=4)),
            fresh.eq(reverse_bytes(words)),
            ring.floor.eq(Mux(job.valid, job.at, cursor)),
            arrivals.i.p.peer.eq(ring.sideband.peer),
            arrivals.i.p.congested.eq(ring.sideband.congested),
            arrivals.i.p.header.eq(header),
            arrivals.i.p.has_chain.eq(seen != 0),
        ]
        go = Signal()
        step = self.read_entry(m, words, seen == 0, go, job.found.entry)

        with m.FSM():
            with m.State("HEADER"), m.If(ring.has(HEADER_BYTES)):
                accepted = self.accepts(fresh)
                m.d.sync += [header.eq(fresh), cursor.eq(HEADER_BYTES), unknown.eq(~accepted)]
                with m.If(accepted & (fresh.next_header != 0)):
                    m.next = "CHAIN"
                with m.Else():
                    m.next = "END"

            with m.State("CHAIN"):
                with m.If(cursor >= MAX_PACKET_BYTES):
                    m.d.sync += malformed.eq(1)
                    m.next = "END"
                with m.Elif(ring.has(cursor + step.needs) & job_free):
                    m.d.comb += go.eq(1)
                    m.d.sync += cursor.eq(cursor + step.advance)
                    with m.If(step.malformed | (seen == MAX_COMMANDS)):
                        m.d.sync += malformed.eq(1)
                        m.next = "END"
                    with m.Elif(~step.partial):
                        m.d.sync += [seen.eq(seen + 1), *job.start(step, cursor, seen)]
                        with m.If(~step.more):
                            m.next = "END"

            # What follows the chain is padding. Once it has passed, the verdict is known.
            with m.State("END"):
                with m.If(~job.valid):
                    m.d.comb += ring.floor.eq(-1)
                with m.If(ring.ended & job_free & arrivals.i.ready):
                    m.d.comb += ring.finish.eq(1)
                    m.d.sync += [cursor.eq(0), seen.eq(0), malformed.eq(0)]
                    with m.If(ring.bad):
                        m.d.comb += self.damaged.eq(1)
                    with m.Elif(malformed | (cursor > ring.length)):
                        m.d.comb += self.malformed.eq(1)
                    with m.Elif(unknown):
                        m.d.comb += self.unknown.eq(1)
                    with m.Else():
                        m.d.comb += arrivals.i.valid.eq(1)
                    m.next = "HEADER"


class _Job:
    """The registers through which the walker hands an entry to the mover."""

    def __init__(self, described: data.StructLayout) -> None:
        self.valid = Signal(name="job_valid")
        self.done = Signal(name="job_done")
        self.found = view(described, name="job", reset_less=True)
        self.at = Signal(POSITION_BITS, name="job_at", reset_less=True)
        self.size = Signal(9, name="job_size", reset_less=True)
        self.lane = Signal(6, name="job_lane", reset_less=True)
        self.twice = Signal(name="job_twice", reset_less=True)

    def start(self, step: Any, cursor: Signal, index: Signal) -> list[Any]:
        return [
            self.valid.eq(1),
            self.found.index.eq(index),
            self.found.ends_packet.eq(~step.more),
            self.found.has_data.eq(step.size != 0),
            self.at.eq(cursor + step.data_at),
            self.size.eq(step.size),
            self.lane.eq(step.lane),
            self.twice.eq(step.twice),
        ]
