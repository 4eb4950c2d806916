"""A memory in block RAM that serves the transaction port."""

from dataclasses import dataclass
from typing import Any, ClassVar

from amaranth.hdl import Cat, Module, Mux, Signal
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out
from amaranth.utils import exact_log2

from ..lib.bits import low_ones, view
from ..lib.config import WIDTHS, check_choice, check_power_of_two, check_range
from ..lib.counters import count, counter_layout
from ..lib.ram import Ram
from ..lib.stream import SkidBuffer, Stream, fire, first_beat, forward, stalled
from .atomic_unit import WORD_BITS, WORD_BYTES, AtomicUnit
from .port import (
    ADDRESS_BITS,
    BLOCK_BYTES,
    AtomicOp,
    Op,
    Status,
    has_two_operands,
    request_layout,
    response_layout,
)

_BLOCK_BITS = exact_log2(BLOCK_BYTES)
_ATOMICS = {
    "all": tuple(AtomicOp),
    "bitwise": (AtomicOp.OR, AtomicOp.AND, AtomicOp.XOR, AtomicOp.LOAD, AtomicOp.SWAP),
    "none": (),
}


@dataclass(frozen=True, kw_only=True)
class MemoryTargetConfig:
    width: int = 512  # datapath bits: 64, 128, 256 or 512
    size_bytes: int = 32768  # a power of two from 256 to 16 MiB
    base_address: int = 0  # of the first byte; a multiple of size_bytes
    atomics: str = "all"  # or, smaller, "bitwise" (or, and, xor, load and swap) or "none"

    def __post_init__(self) -> None:
        check_choice(self, "width", WIDTHS)
        check_power_of_two(self, "size_bytes", BLOCK_BYTES, 1 << 24)
        check_range(self, "base_address", 0, (1 << ADDRESS_BITS) - 1)
        if self.base_address % self.size_bytes:
            raise ValueError(
                f"base_address must be a multiple of size_bytes = {self.size_bytes}, "
                f"not {self.base_address:#x}"
            )
        check_choice(self, "atomics", _ATOMICS)

    @property
    def lanes(self) -> int:
        """Bytes per beat."""
        return self.width // 8


class MemoryTarget(wiring.Component):
    """Carries out the requests on ``req_i`` one after another, and answers on ``rsp_o``.

    Latency, from a request's last beat to its response's first: 3 cycles, 6 for an atomic and 69
    for a product. Throughput: reads and writes move a beat per cycle, with no gap between them.
    Reset: requests under way are forgotten. The contents stay; they are undefined until written.
    No output depends combinationally on an input.
    """

    COUNTERS: ClassVar = {
        "served": "Requests that were carried out",
        "refused_invalid": "Requests that break a rule of the port",
        "refused_address": "Requests for an address outside the memory",
        "refused_unsupported": "Atomics that `atomics` leaves out",
        "refused_poisoned": "Requests whose data was marked as corrupt",
    }

    req_i: Stream
    rsp_o: Stream
    counters: Any

    def __init__(self, config: MemoryTargetConfig) -> None:
        self.config = config
        super().__init__(
            {
                "req_i": In(stream.Signature(request_layout(config.width))),
                "rsp_o": Out(stream.Signature(response_layout(config.width))),
                "counters": Out(counter_layout(self.COUNTERS)),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        config = self.config
        lane_bits = exact_log2(config.lanes)
        words = config.size_bytes // config.lanes
        m.submodules.ram = ram = Ram(config.width, words, lanes=config.lanes)
        m.submodules.out = out = SkidBuffer(response_layout(config.width))
        forward(m, out.o, self.rsp_o)

        # One beat of a request is held while it is worked on, with what follows from its fields.
        held = Signal()
        request = view(request_layout(config.width), reset_less=True)
        plan = view(self._plan_layout(), reset_less=True)
        finished = Signal()
        m.d.comb += self.req_i.ready.eq(~held | finished)
        first = first_beat(m, self.req_i)
        with m.If(self.req_i.ready):
            m.d.sync += [held.eq(self.req_i.valid), request.eq(self.req_i.payload)]
            m.d.sync += plan.eq(self._plan(m, first))
        ok = plan.status == Status.OK

        # ``step`` counts the words of a request. A write with too many beats runs ``beyond`` them.
        step = Signal(range(BLOCK_BYTES // config.lanes))
        beyond = Signal()
        final = step == plan.last_step
        word = (request.address[lane_bits:_BLOCK_BITS] + step)[: len(step)]
        address = Cat(word, request.address[_BLOCK_BITS:])
        below = Mux(step == 0, low_ones(request.address[:lane_bits], config.lanes), 0)
        above = Mux(final, ~low_ones(plan.last_lane, config.lanes) << 1, 0)
        lanes = Signal(config.lanes)
        m.d.comb += [
            lanes.eq(~below & ~above),
            ram.read[0].addr.eq(address),
            ram.write.addr.eq(address),
            ram.write.data.eq(request.data),
        ]

        # The answer stands beside the RAM's output, so the RAM is read only while it has room.
        answer = view(response_layout(config.width), reset_less=True)
        shows_data = Signal(reset_less=True)
        answering = Signal()
        room = ~stalled(out.i)
        has_data = (request.op == Op.READ) | (request.op == Op.FETCH)
        has_data &= plan.status != Status.INVALID
        more = has_data & ~final
        with m.If(room):
            m.d.sync += [
                out.i.valid.eq(answering),
                answer.eq(0),
                answer.last.eq(~more),
                answer.peer.eq(request.peer),
                answer.tag.eq(request.tag),
                answer.status.eq(plan.status),
                answer.has_data.eq(has_data),
                shows_data.eq(has_data & ok),
            ]
        m.d.comb += [
            ram.read[0].en.eq(room & plan.reads),
            out.i.payload.eq(answer),
            out.i.p.data.eq(Mux(shows_data, ram.read[0].data, 0)),
        ]

        working = held & room
        with m.If(working & request.last):
            m.d.comb += [answering.eq(1), finished.eq(~more)]
        with m.Elif(working):
            m.d.comb += finished.eq(1)
        writing = working & (request.op == Op.WRITE)
        with m.If(writing & ok & ~beyond):
            m.d.comb += ram.write.en.eq(request.strobe & lanes)
        if _ATOMICS[config.atomics]:
            waiting = self._atomics(m, ram, request, plan, lanes, working & ok & plan.atomic)
            with m.If(waiting):
                m.d.comb += [answering.eq(0), finished.eq(0)]

        with m.If(finished & request.last):
            m.d.sync += [step.eq(0), beyond.eq(0)]
        with m.Elif(answering | writing):
            m.d.sync += [step.eq(step + 1), beyond.eq(beyond | final)]
        self._count(m, out.i)
        return m

    def _plan_layout(self) -> data.StructLayout:
        return data.StructLayout(
            {
                "status": Status,
                "first": 1,  # of the request's beats
                "reads": 1,
                "atomic": 1,
                "last_step": range(BLOCK_BYTES // self.config.lanes),
                "last_lane": range(self.config.lanes),
            }
        )

    def _plan(self, m: Module, first: Signal) -> Any:
        """What follows from the beat on ``req_i``."""
        config, request = self.config, self.req_i.p
        lane_bits, size_bits = exact_log2(config.lanes), exact_log2(config.size_bytes)
        plan = view(self._plan_layout(), name="next_plan")
        extent = (request.size - 1)[: len(request.size)]  # a size of 0 becomes too large
        end = request.address[:lane_bits] + extent
        m.d.comb += [
            plan.first.eq(first),
            plan.reads.eq(request.op != Op.WRITE),
            plan.atomic.eq((request.op == Op.ATOMIC) | (request.op == Op.FETCH)),
            plan.last_step.eq(end[lane_bits:]),
            plan.last_lane.eq(end),
        ]

        leaves_block = (request.address[:_BLOCK_BITS] + extent)[_BLOCK_BITS:].any()
        bad_atomic = (
            ~request.size.matches(1, 2, 4, 8)
            | (request.address[:3] & extent[:3]).any()
            | (request.atomic.as_value() > AtomicOp.MASKED_SWAP.value)
            | request.last & (first == has_two_operands(request.atomic))
        )
        with m.If(leaves_block | plan.atomic & bad_atomic):
            m.d.comb += plan.status.eq(Status.INVALID)
        with m.Elif(request.address[size_bits:] != config.base_address >> size_bits):
            m.d.comb += plan.status.eq(Status.BAD_ADDRESS)
        with m.Elif(plan.atomic & ~request.atomic.as_value().matches(*_ATOMICS[config.atomics])):
            m.d.comb += plan.status.eq(Status.UNSUPPORTED)
        with m.Elif(request.poison):
            m.d.comb += plan.status.eq(Status.POISONED)
        return plan

    def _atomics(
        self, m: Module, ram: Ram, request: Any, plan: Any, lanes: Signal, active: Any
    ) -> Any:
        """Works on the held beat while ``active``. Returns whether it must be held for longer."""
        m.submodules.unit = unit = AtomicUnit(_ATOMICS[self.config.atomics])
        words = self.config.width // WORD_BITS
        word = request.address[exact_log2(WORD_BYTES) : exact_log2(self.config.lanes)]
        waiting = active & request.last & ~unit.done
        waited = Signal()
        m.d.sync += [waited.eq(waiting), unit.start.eq(waiting & ~waited)]
        m.d.comb += [
            unit.atomic.eq(request.atomic),
            unit.signed.eq(request.signed),
            unit.lanes.eq(lanes.word_select(word, WORD_BYTES)),
            unit.operand.eq(request.data.word_select(word, WORD_BITS)),
            unit.load.eq(active & plan.first),
            unit.old.eq(ram.read[0].data.word_select(word, WORD_BITS)),
        ]
        with m.If(waited):  # the RAM's output keeps the old value for the answer
            m.d.comb += ram.read[0].en.eq(0)
        with m.If(plan.atomic):
            m.d.comb += ram.write.data.eq(unit.new.replicate(words))
        with m.If(unit.done & unit.store):
            m.d.comb += ram.write.en.eq(lanes)
        return waiting

    def _count(self, m: Module, answers: Stream) -> None:
        names = {
            Status.OK: "served",
            Status.INVALID: "refused_invalid",
            Status.BAD_ADDRESS: "refused_address",
            Status.UNSUPPORTED: "refused_unsupported",
            Status.POISONED: "refused_poisoned",
        }
        for status, name in names.items():
            event = fire(answers) & answers.p.last & (answers.p.status == status)
            count(m, self.counters[name], event)
