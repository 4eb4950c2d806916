"""Carries out a peer's atomic on the memory port, as jobs of the bridge's own."""

from typing import Any

from amaranth.hdl import Cat, Module, Mux, Signal, Value

from ...lib.bits import encode_one_hot, low_ones, mask_bytes, named, view
from ...lib.stream import Stream, channel, fire
from ...memory.atomic_unit import WORD_BITS, WORD_BYTES, AtomicUnit
from ...memory.port import AtomicOp, Op, Status
from . import atop
from .config import AxiBridgeConfig
from .mover import answer_layout


class Runner:
    """What both ways of running an atomic share. One atomic runs at a time.

    Its last beat stays on ``judged`` until it has been answered, so nothing overtakes it.
    """

    def __init__(self, m: Module, config: AxiBridgeConfig, judged: Stream, own: Stream) -> None:
        self.m, self.config, self.judged, self.own = m, config, judged, own
        self.request = request = judged.p.request
        self.words = config.width // WORD_BITS
        self.word = request.address[3 : config.lane_bits]
        self.operand = named(m, request.data.word_select(self.word, WORD_BITS), "operand")
        self.lanes = Signal(WORD_BYTES, reset_less=True)
        self.old = Signal(WORD_BITS, reset_less=True)
        self.status = view(Status)
        m.d.sync += self.lanes.eq(low_ones(request.size[:4], WORD_BYTES) << request.address[:3])
        with m.If(own.valid & own.p.has_data):
            m.d.sync += self.old.eq(own.p.data.word_select(self.word, WORD_BITS))
        with m.If(own.valid & (own.p.status != Status.OK)):
            m.d.sync += self.status.eq(own.p.status)

        self.answer = answer = channel(answer_layout(config), "atomic_answer")
        fetches = request.op == Op.FETCH
        shown = named(m, Mux(fetches & (self.status == Status.OK), self.old, 0), "shown")
        m.d.comb += [
            answer.p.data.eq(Cat(Mux(self.word == n, shown, 0) for n in range(self.words))),
            answer.p.last.eq(1),
            answer.p.peer.eq(request.peer),
            answer.p.tag.eq(request.tag),
            answer.p.status.eq(self.status),
            answer.p.has_data.eq(fetches),
        ]

    def run(self, active: Value, jobs: Stream, idle: Value) -> None:
        """Drives ``jobs``, over the plan of a read or write of the element, while ``active``."""
        raise NotImplementedError

    def _offer(self, jobs: Stream, *, reads: int, writes: int, word: Value) -> None:
        job = jobs.p
        self.m.d.comb += [
            jobs.valid.eq(1),
            job.owed.own.eq(1),
            job.reads.eq(reads),
            job.writes.eq(writes),
            job.data.eq(word.replicate(self.words)),
            job.strobe.eq(-1),
        ]

    def _answering(self) -> None:
        m = self.m
        with m.State("answer"):
            m.d.comb += self.answer.valid.eq(1)
            with m.If(self.answer.ready):
                m.next = "release"
        with m.State("release"):
            m.d.comb += self.judged.ready.eq(1)
            m.d.sync += self.status.eq(Status.OK)
            m.next = "idle"


class Emulator(Runner):
    """Reads the element, works out the new one, and writes it if it changes."""

    def run(self, active: Value, jobs: Stream, idle: Value) -> None:
        m, request, own = self.m, self.request, self.own
        m.submodules.unit = unit = AtomicUnit(tuple(AtomicOp))
        new, store = Signal(WORD_BITS, reset_less=True), Signal(reset_less=True)
        operand = Signal(WORD_BITS, reset_less=True)
        m.d.sync += operand.eq(self.operand)
        m.d.comb += [
            unit.atomic.eq(request.atomic),
            unit.signed.eq(request.signed),
            unit.lanes.eq(self.lanes),
            unit.operand.eq(operand),
            unit.old.eq(self.old),
        ]
        with m.If(unit.done):
            m.d.sync += [new.eq(unit.new), store.eq(unit.store)]
        with m.FSM():
            with m.State("idle"), m.If(active):
                m.next = "load"
            with m.State("load"):
                m.d.comb += [unit.load.eq(self.judged.p.first), self.judged.ready.eq(~request.last)]
                m.next = "idle"
                with m.If(request.last):
                    m.next = "read"
            with m.State("read"):
                self._offer(jobs, reads=1, writes=0, word=new)
                with m.If(jobs.ready):
                    m.next = "reading"
            with m.State("reading"), m.If(own.valid):
                m.next = "start"
            with m.State("start"):
                m.d.comb += unit.start.eq(1)
                m.next = "working"
            with m.State("working"), m.If(unit.done):
                m.next = "decide"
            with m.State("decide"):
                m.next = "answer"
                with m.If(store & (self.status == Status.OK)):
                    m.next = "write"
            with m.State("write"):
                self._offer(jobs, reads=0, writes=1, word=new)
                with m.If(jobs.ready):
                    m.next = "writing"
            with m.State("writing"), m.If(own.valid):
                m.next = "answer"
            self._answering()


class Native(Runner):
    """Sends an AXI5 atomic, alone, since its ID may not be in use."""

    def run(self, active: Value, jobs: Stream, idle: Value) -> None:
        m, request, own = self.m, self.request, self.own
        code, known = self._code()
        first = Signal(WORD_BITS, reset_less=True)
        with m.FSM():
            with m.State("idle"), m.If(active):
                m.next = "load"
            with m.State("load"):
                m.d.comb += self.judged.ready.eq(~request.last)
                with m.If(self.judged.p.first):
                    m.d.sync += first.eq(self.operand)
                m.next = "idle"
                with m.If(request.last & known):
                    m.next = "drain"
                with m.Elif(request.last):
                    m.d.sync += self.status.eq(Status.UNSUPPORTED)
                    m.next = "answer"
            with m.State("drain"), m.If(idle):
                m.next = "send"
            with m.State("send"):
                self._send(jobs, code, first)
                with m.If(jobs.ready & jobs.p.last):
                    m.next = "one_owed"
            with m.State("one_owed"), m.If(own.valid):
                m.next = "other_owed"
            with m.State("other_owed"), m.If(own.valid):
                m.next = "answer"
            self._answering()

    def _code(self) -> tuple[Signal, Value]:
        """The request's ``AWATOP``, and whether it has one."""
        m, request = self.m, self.request
        code = Signal(6, reset_less=True)
        m.d.sync += code.eq(0)
        for number, (operation, signed) in enumerate(atop.OPERATIONS):
            ordered = operation in (AtomicOp.MIN, AtomicOp.MAX)
            with m.If((request.atomic == operation) & ((request.signed == signed) | (not ordered))):
                m.d.sync += code.eq(atop.Form.LOAD << 4 | number)
        for operation, whole in ((AtomicOp.SWAP, atop.SWAP), (AtomicOp.CAS_EQ, atop.COMPARE)):
            with m.If(request.atomic == operation):
                m.d.sync += code.eq(whole)
        return code, code[5]

    def _send(self, jobs: Stream, code: Signal, first: Signal) -> None:
        """A compare has ``c`` at its address, and ``x`` in the other half of twice its size."""
        m, request, job, config = self.m, self.request, jobs.p, self.config
        operand = self.operand ^ Mux(request.atomic == AtomicOp.AND, -1, 0)
        self._offer(jobs, reads=1, writes=1, word=operand[:WORD_BITS])
        m.d.comb += job.atop.eq(code)

        size, second = request.size[:4], Signal()
        element = named(m, (size - 1)[:3], "element")
        two_beats = size[3] & (self.words == 1)
        place = request.address[: config.lane_bits]
        here: Any = Cat(Mux(self.word == n, self.lanes, 0) for n in range(self.words))
        compared = mask_bytes(first.replicate(self.words), here)
        swapped = mask_bytes(self.operand.replicate(self.words), here)
        swapped = atop.other_half(named(m, swapped, "swapped"), element)
        with m.If(code == atop.COMPARE):
            m.d.comb += [
                job.data.eq(Mux(two_beats, Mux(second, swapped, compared), compared | swapped)),
                job.last.eq(second | ~two_beats),
                job.size.eq(Mux(two_beats, 3, encode_one_hot(size << 1))),
                job.wraps.eq((request.address[:4] & size).any()),
                job.owed.length.eq(two_beats),
                job.owed.first_lane.eq(place ^ place & size),
                job.owed.last_lane.eq(place | size | element),
            ]
            with m.If(fire(jobs)):
                m.d.sync += second.eq(~job.last)
