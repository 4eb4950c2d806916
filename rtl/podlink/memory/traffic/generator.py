"""A traffic generator that checks and measures what it sends."""

from typing import Any

from amaranth.hdl import Cat, Const, Module, Mux, Signal, signed
from amaranth.lib import stream, wiring
from amaranth.lib.wiring import In, Out
from amaranth.utils import exact_log2

from ...lib.bits import low_ones, view
from ...lib.ram import Ram
from ...lib.stream import Stream, fire, first_beat, forward
from ..port import BLOCK_BYTES, AtomicOp, Op, request_layout, response_layout
from .checker import Checker
from .chooser import Chooser
from .records import (
    ATOMIC_BYTES,
    LIMITS,
    Contents,
    Mix,
    TrafficGeneratorConfig,
    control_signature,
    job_layout,
    stamped_beat,
)

_FULL_LOAD = LIMITS["load"][1]


class TrafficGenerator(wiring.Component):
    """Plays XPU number ``xpu`` on an endpoint's transaction port, under ``control``.

    It has ``blocks`` blocks of its own in each other XPU's memory, and remembers what they hold. A
    run writes them all, issues ``count`` seeded transactions and measures those, then reads them
    all. Every byte that comes back is checked. After a transaction that fails it issues no more,
    and the run ends once the rest have their responses.

    Throughput: a beat per cycle, and at most a request every other cycle. ``rsp_i`` is always
    ready. Reset: idle. No output depends combinationally on an input.
    """

    xpu: Signal
    control: Any
    req_o: Stream
    rsp_i: Stream

    def __init__(self, config: TrafficGeneratorConfig) -> None:
        self.config = config
        super().__init__(
            {
                "xpu": In(config.xpu_bits),
                "control": In(control_signature()),
                "req_o": Out(stream.Signature(request_layout(config.width))),
                "rsp_i": In(stream.Signature(response_layout(config.width))),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        config, control = self.config, self.control
        m.submodules.chooser = chooser = Chooser(config)
        m.submodules.checker = checker = Checker(config)
        forward(m, self.rsp_i, checker.i)

        # A size's last byte. An atomic changes 8 bytes, so writes among them must cover those.
        extent = Signal(range(BLOCK_BYTES), reset_less=True)
        too_small = (control.settings.op == Mix.MIXED) & (control.settings.size < ATOMIC_BYTES)
        too_small |= control.settings.op == Mix.ATOMIC
        m.d.sync += extent.eq(Mux(too_small, ATOMIC_BYTES, control.settings.size) - 1)

        was_open = Signal()  # the checker's last stage follows a tag's release by a cycle
        m.d.sync += was_open.eq(checker.open.any())
        m.d.comb += [
            chooser.xpu.eq(self.xpu),
            chooser.settings.eq(control.settings),
            chooser.start.eq(control.start),
            chooser.abort.eq(control.stop | (checker.results.failed != 0)),
            chooser.drained.eq(~was_open & ~checker.open.any()),
            checker.extent.eq(extent),
            checker.measuring.eq(chooser.measuring),
            checker.clear.eq(control.start & ~chooser.busy),
            checker.sending.eq(fire(self.req_o) & first_beat(m, self.req_o)),
            control.busy.eq(chooser.busy),
            control.results.eq(checker.results),
        ]

        jobs = chooser.o
        looked_up = Signal()  # the job has stood for a cycle, so its block's contents are at hand
        launch = Signal()
        free = ~self.req_o.valid | self.req_o.ready & self.req_o.p.last
        tag_free = ~checker.open.bit_select(checker.tag, 1)
        paced = self._pace(m, launch, jobs.p, extent, chooser.measuring)
        m.d.sync += looked_up.eq(jobs.valid & ~launch)
        m.d.comb += [
            launch.eq(jobs.valid & looked_up & free & tag_free & paced),
            jobs.ready.eq(launch),
        ]
        with m.If(launch):
            m.d.sync += checker.tag.eq(checker.tag + 1)
        self._note(m, checker, launch, jobs.p)
        self._send(m, launch, jobs.p, checker.tag, extent)
        return m

    def _pace(self, m: Module, launch: Signal, job: Any, extent: Signal, measuring: Signal) -> Any:
        """Whether the load allows a request. Each cycle earns ``load``, and each beat costs 100."""
        most = BLOCK_BYTES // self.config.lanes * _FULL_LOAD
        cost = Signal(range(most + 1), reset_less=True)
        credit = Signal(signed(len(cost) + 1))
        load = self.control.settings.load
        m.d.sync += cost.eq((extent[self.config.lane_bits :] + 1) * _FULL_LOAD)
        with m.If(~measuring):
            m.d.sync += credit.eq(0)
        with m.Elif(launch):
            m.d.sync += credit.eq(credit + load - Mux(job.atomic, _FULL_LOAD, cost))
        with m.Elif(credit < 0):
            m.d.sync += credit.eq(credit + load)
        return credit >= 0

    def _note(self, m: Module, checker: Checker, launch: Signal, job: Any) -> None:
        """Follows each block's contents in issue order, which is the order of their effect."""
        place = Cat(job.block, job.peer)
        m.submodules.contents = contents = Ram(Contents, self.config.blocks * self.config.xpus)
        before = contents.read[0].data
        m.d.comb += [
            contents.read[0].addr.eq(place),
            contents.write.en.eq(launch & (job.write | job.atomic)),
            contents.write.addr.eq(place),
            contents.write.data.head.eq(Mux(job.write, job.stamp, before.head ^ job.stamp)),
            contents.write.data.rest.eq(Mux(job.write, job.stamp, before.rest)),
            checker.noting.eq(launch),
            checker.note.peer.eq(job.peer),
            checker.note.write.eq(job.write),
            checker.note.atomic.eq(job.atomic),
            checker.note.contents.eq(before),
        ]

    def _send(self, m: Module, launch: Signal, next_job: Any, tag: Signal, extent: Signal) -> None:
        config, request = self.config, self.req_o.p
        job = view(job_layout(config), reset_less=True)
        beat = Signal(range(BLOCK_BYTES // config.lanes), reset_less=True)
        sent_tag = Signal.like(tag, reset_less=True)
        region = Signal.like(self.xpu, reset_less=True)
        with m.If(fire(self.req_o)):
            m.d.sync += [beat.eq(beat + 1), self.req_o.valid.eq(~request.last)]
        with m.If(launch):
            m.d.sync += [self.req_o.valid.eq(1), job.eq(next_job), beat.eq(0)]
            m.d.sync += [sent_tag.eq(tag), region.eq(self.xpu)]

        last_lanes = Cat(1, low_ones(extent[: config.lane_bits], config.lanes))
        m.d.comb += [
            request.data.eq(stamped_beat(job.stamp, job.stamp, beat, config.width)),
            request.strobe.eq(Mux(job.write, Mux(request.last, last_lanes, -1), 0)),
            request.last.eq(~job.write | (beat == extent[config.lane_bits :])),
            request.op.eq(Mux(job.write, Op.WRITE, Mux(job.atomic, Op.FETCH, Op.READ))),
            request.peer.eq(job.peer),
            request.tag.eq(sent_tag),
            request.address.eq(Cat(Const(0, exact_log2(BLOCK_BYTES)), job.block, region)),
            request.size.eq(Mux(job.atomic, ATOMIC_BYTES, extent + 1)),
            request.atomic.eq(AtomicOp.XOR),
        ]
