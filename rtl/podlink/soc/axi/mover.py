"""Carries out jobs on the five channels of an AXI4 manager port."""

from typing import Any

from amaranth.hdl import Cat, Module, Mux, Signal, Value
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out

from ...lib.bits import index_bits, mask_bytes, named
from ...lib.fifo import Fifo
from ...lib.relay import relay
from ...lib.stream import SkidBuffer, Stream, fire, forward
from ...memory.port import PEER_BITS, TAG_BITS, Op, Status, response_layout
from .config import BLOCK_BITS, AxiBridgeConfig
from .signals import Burst, axi4, post, status_of
from .walker import lanes_from

BUCKET_BITS = 5
"""Blocks are told apart by a hash of this many bits."""


def memory_port(config: AxiBridgeConfig) -> wiring.Signature:
    """The signature of ``m_axi``."""
    native = config.memory_atomics == "axi5"
    return axi4(config.width, config.address_bits, config.id_bits, atomics=native)


def owed_layout(config: AxiBridgeConfig) -> data.StructLayout:
    """What the answer to a job needs."""
    return data.StructLayout(
        {
            "peer": PEER_BITS,
            "tag": TAG_BITS,
            "own": 1,  # the job is a step of an atomic, and its answer stays in the bridge
            "status": Status,  # any but OK refuses the job
            "length": index_bits(config.block_beats),  # beats, less one
            "first_lane": config.lane_bits,
            "last_lane": config.lane_bits,
        }
    )


def job_layout(config: AxiBridgeConfig) -> data.StructLayout:
    """One beat of a job. A job that ``reads`` and ``writes`` is an AXI5 atomic."""
    beat = {"data": config.width, "strobe": config.lanes, "last": 1}
    command = {"address": config.address_bits, "size": 3, "wraps": 1, "atop": 6}
    kind = {"reads": 1, "writes": 1, "refused": 1, "bucket": BUCKET_BITS}
    return data.StructLayout(beat | command | kind | {"owed": owed_layout(config)})


def answer_layout(config: AxiBridgeConfig) -> data.StructLayout:
    return data.StructLayout({**response_layout(config.width).members, "own": 1})


def plan(m: Module, config: AxiBridgeConfig, request: Any, status: Any, job: Any) -> None:
    """Fills in the ``job`` for a read, a write or a refusal.

    One that fits a beat gets the least ``AxSIZE`` that covers it, as a device's registers need.
    """
    lane_bits, address = config.lane_bits, request.address
    end = named(m, address[:lane_bits] + request.size - 1, "end")[:BLOCK_BITS]
    differs = address[:lane_bits] ^ end
    size: Any = 0
    for bit in range(lane_bits):
        size = Mux(differs[bit], bit + 1, size)
    reads = ((request.op == Op.READ) | (request.op == Op.FETCH)) & (status != Status.INVALID)
    block = address[BLOCK_BITS : config.address_bits]
    m.d.comb += [
        job.data.eq(request.data),
        job.strobe.eq(request.strobe),
        job.last.eq(request.last),
        job.address.eq(address),
        job.size.eq(Mux(differs[lane_bits:].any(), lane_bits, size)),
        job.reads.eq(reads),
        job.writes.eq(~reads),
        job.refused.eq(status != Status.OK),
        job.bucket.eq(Cat(block[bit::BUCKET_BITS].xor() for bit in range(BUCKET_BITS))),
        job.owed.peer.eq(request.peer),
        job.owed.tag.eq(request.tag),
        job.owed.status.eq(status),
        job.owed.length.eq(end[lane_bits:]),
        job.owed.first_lane.eq(address),
        job.owed.last_lane.eq(end),
    ]


class Mover(wiring.Component):
    """Makes a burst of each job, with ID 0, and an answer of its response.

    AXI keeps no order between reads and writes. So a job whose block may be in use in the other
    direction waits until that direction is idle.
    """

    jobs: Stream
    m_axi: Any
    written: Stream
    read: Stream
    idle: Signal

    def __init__(self, config: AxiBridgeConfig) -> None:
        self.config = config
        answers = Out(stream.Signature(answer_layout(config)))
        super().__init__(
            {
                "jobs": In(stream.Signature(job_layout(config))),
                "m_axi": Out(memory_port(config)),
                "written": answers,
                "read": answers,
                "idle": Out(1),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        config, owed = self.config, owed_layout(self.config)
        m.submodules.writes = writes = Fifo(owed, config.memory_slots, registered=True, lut=True)
        m.submodules.reads = reads = Fifo(owed, config.memory_slots, registered=True, lut=True)
        m.d.comb += self.idle.eq(~writes.o.valid & ~reads.o.valid)
        self._issue(m, writes, reads)
        self._answer_writes(m, writes.o)
        self._answer_reads(m, reads.o)
        return m

    def _issue(self, m: Module, writes: Fifo, reads: Fifo) -> None:
        """Opens a job with its command, and then passes its beats. AW and W never wait for each
        other's handshake."""
        jobs, job, axi = self.jobs, self.jobs.p, self.m_axi
        m.submodules.w = w = SkidBuffer(axi.w.p.shape())
        forward(m, w.o, axi.w)
        is_open = Signal()
        cleared = self._cleared(m, writes, reads, jobs.valid & ~is_open)
        may_write = writes.i.ready & ~axi.aw.valid & w.i.ready & (cleared | ~reads.o.valid)
        may_read = reads.i.ready & ~axi.ar.valid & (cleared | ~writes.o.valid)
        opens = named(m, jobs.valid & ~is_open & Mux(job.writes, may_write, may_read), "opens")
        m.d.comb += [
            writes.i.valid.eq(opens & job.writes),
            reads.i.valid.eq(opens & job.reads),
            writes.i.p.eq(job.owed),
            reads.i.p.eq(job.owed),
        ]
        stores = job.writes & ~job.refused
        for port, wanted in ((axi.aw, stores), (axi.ar, ~job.writes & ~job.refused)):
            self._command(m, post(m, port, opens & wanted))

        # A write gets the beats that its size calls for: missing ones store nothing, and extra
        # ones are dropped.
        left, padding, beyond = Signal.like(job.owed.length, reset_less=True), Signal(), Signal()
        moves = named(m, opens | is_open & jobs.valid & w.i.ready, "moves")
        final = named(m, Mux(is_open, left == 0, job.owed.length == 0), "final")
        pads = stores & job.last & ~final & ~beyond
        m.d.comb += [
            jobs.ready.eq(moves & ~pads),
            w.i.valid.eq(moves & stores & ~beyond),
            w.i.p.data.eq(job.data),
            w.i.p.strb.eq(Mux(padding, 0, job.strobe & self._lanes(job.owed, ~is_open, final))),
            w.i.p.last.eq(final),
        ]
        with m.If(moves):
            m.d.sync += [
                is_open.eq(~job.last | pads),
                left.eq(Mux(is_open, left, job.owed.length) - 1),
                padding.eq(pads),
                beyond.eq(~job.last & (beyond | final)),
            ]

    def _command(self, m: Module, command: Any) -> None:
        job, config = self.jobs.p, self.config
        m.d.comb += [
            command.addr.eq(job.address),
            command.len.eq(job.owed.length),
            command.size.eq(job.size),
            command.burst.eq(Mux(job.wraps, Burst.WRAP, Burst.INCR)),
            command.cache.eq(config.memory_cache),
            command.prot.eq(config.memory_prot),
        ]
        if "atop" in command.shape().members:
            m.d.comb += command.atop.eq(job.atop)

    def _cleared(self, m: Module, writes: Fifo, reads: Fifo, waiting: Value) -> Signal:
        """High once a job has waited a cycle, if the other direction cannot be using its block."""
        job, used = self.jobs.p, []
        for name, order in (("written", writes), ("read", reads)):
            buckets = Signal(1 << BUCKET_BITS, name=f"buckets_{name}")
            marks = Mux(order.i.valid, 1 << job.bucket, 0)
            m.d.sync += buckets.eq(Mux(order.o.valid, buckets, 0) | marks)
            used.append(buckets.bit_select(job.bucket, 1))
        cleared, opened = Signal(), Cat(writes.i.valid, reads.i.valid).any()
        m.d.sync += cleared.eq(waiting & ~opened & ~Mux(job.writes, used[1], used[0]))
        return cleared

    def _lanes(self, owed: Any, first: Value, final: Value) -> Value:
        start, end = Mux(first, owed.first_lane, 0), Mux(final, owed.last_lane, -1)
        return lanes_from(start, end[: self.config.lane_bits], self.config.lanes)

    def _answer_writes(self, m: Module, order: Stream) -> None:
        b = relay(m, self.m_axi.b)
        self._answer(m, self.written, order, b, b.p.resp)
        m.d.comb += self.written.p.last.eq(1)

    def _answer_reads(self, m: Module, order: Stream) -> None:
        """A response has one status, so it starts when the last beat of R has come."""
        config, r, answer, owed = self.config, self.m_axi.r, self.read, order.p
        m.submodules.words = words = Fifo(config.width, 2 * config.block_beats, lut=True)
        m.submodules.ends = ends = Fifo(2, 4, registered=True, lut=True)
        so_far = Signal(2)
        m.d.comb += [
            r.ready.eq(words.i.ready & ends.i.ready),
            words.i.valid.eq(fire(r)),
            words.i.p.eq(r.p.data),
            ends.i.valid.eq(fire(r) & r.p.last),
            ends.i.p.eq(so_far | Mux(r.p.resp[1], r.p.resp, 0)),
        ]
        with m.If(fire(r)):
            m.d.sync += so_far.eq(Mux(r.p.last, 0, ends.i.p))

        self._answer(m, answer, order, ends.o, ends.o.p)
        beat, refused = Signal.like(owed.length), owed.status != Status.OK
        # An AXI5 atomic may write two beats, but it reads one.
        final = named(m, (beat == owed.length) | owed.own, "final")
        lanes = Mux(refused | ends.o.p[1], 0, self._lanes(owed, beat == 0, final))
        m.d.comb += [
            answer.p.data.eq(mask_bytes(words.o.p, named(m, lanes, "lanes"))),
            answer.p.has_data.eq(1),
            answer.p.last.eq(final),
            words.o.ready.eq(fire(answer) & ~refused),
        ]
        with m.If(fire(answer)):
            m.d.sync += beat.eq(Mux(final, 0, beat + 1))

    def _answer(self, m: Module, answer: Stream, order: Stream, done: Stream, resp: Value) -> None:
        """Answers the oldest job of ``order``: once it is ``done``, or at once if refused."""
        owed, refused = order.p, order.p.status != Status.OK
        m.d.comb += [
            answer.valid.eq(order.valid & (refused | done.valid)),
            answer.p.peer.eq(owed.peer),
            answer.p.tag.eq(owed.tag),
            answer.p.own.eq(owed.own),
            answer.p.status.eq(Mux(refused, owed.status, status_of(resp))),
            order.ready.eq(fire(answer) & answer.p.last),
            done.ready.eq(order.ready & ~refused),
        ]
