"""Turns the XPU's requests into queued commands."""

from functools import reduce
from operator import or_
from typing import Any, ClassVar

from amaranth.hdl import Cat, Const, Module, Mux, Signal
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out

from ..lib.bits import (
    at_most,
    encode_one_hot,
    from_lowest_one,
    index_bits,
    low_ones,
    mask_bytes,
    named,
    view,
)
from ..lib.counters import count_events, counter_layout, event_flags
from ..lib.relay import relay
from ..lib.slot_pool import SlotPool
from ..lib.stream import SkidBuffer, Stream, fire, first_beat, forward
from ..memory.port import AtomicOp, Op, Status, has_two_operands, request_layout
from .config import SuetEndpointConfig
from .records import Ticket, Verdict, leaves_block, packer_config
from .wire import TWO_OPERAND_BYTES, Opcode


class Intake(wiring.Component):
    """Checks each request, stores its data in a slot and pushes its command.

    SUE-T has no byte enables, so a write becomes one command for each run of enabled bytes. If its
    last beat enables none, a no-op closes it. A request that cannot be sent goes to ``refused``.
    ``free`` returns the slot of a completed command.

    Latency: a command is pushed in the cycle after its last beat, and that beat stored in the next.
    Throughput: 1 beat per cycle, and 1 cycle more for each further run. At 64 bits an atomic takes
    2 cycles, or 5 with two operands; at 128 bits, 1 or 3.
    """

    COUNTERS: ClassVar = {
        "requests_refused": "Requests that were invalid, poisoned or for an unknown peer"
    }

    i: Stream
    enable: Signal
    store: Any
    push: Stream
    refused: Stream
    free: Stream
    counters: Any

    def __init__(self, config: SuetEndpointConfig) -> None:
        self.config = config
        packer = packer_config(config)
        self._events = event_flags(self.COUNTERS)
        super().__init__(
            {
                "i": In(stream.Signature(request_layout(config.width))),
                "enable": In(1),
                "store": Out(packer.store),
                "push": Out(packer.push),
                "refused": Out(stream.Signature(Verdict)),
                "free": In(stream.Signature(index_bits(config.request_slots), always_ready=True)),
                "counters": Out(counter_layout(self.COUNTERS)),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        count_events(m, self.counters, self._events)
        m.submodules.pool = pool = SlotPool(self.config.request_slots)
        forward(m, self.free, pool.give)
        beats = self._check(m)
        request, control = beats.p.request, self.push.p.command.control.request
        refusal = beats.p.refusal

        ticket = view(Ticket)
        m.d.comb += [
            ticket.tag.eq(request.tag),
            ticket.has_data.eq((request.op == Op.READ) | (request.op == Op.FETCH)),
            ticket.start.eq(request.address),
            ticket.size.eq(request.size),
            ticket.log_element.eq(Mux(_is_atomic(request), encode_one_hot(request.size[:4]), 0)),
            pool.take.ready.eq(self.push.valid),
            self.push.p.slot.eq(pool.take.payload),
            self.push.p.peer.eq(request.peer),
            control.block.eq(request.address[8:]),
            control.atomic.eq(request.atomic),
            control.is_signed.eq(request.signed),
            control.ticket.eq(ticket),
            control.final.eq(1),
        ]

        refused: Stream = stream.Signature(Verdict).create()
        forward(m, relay(m, refused), self.refused)
        m.d.comb += [
            refused.valid.eq(beats.valid & (refusal != Status.OK) & request.last),
            refused.p.peer.eq(request.peer),
            refused.p.status.eq(refusal),
            refused.p.ticket.eq(ticket),
            refused.p.ticket.has_data.eq(ticket.has_data & (refusal != Status.INVALID)),
        ]
        m.d.comb += self._events.requests_refused.eq(fire(refused))

        go = beats.valid & (refusal == Status.OK) & pool.take.valid & self.enable
        m.d.sync += [self.store.en.eq(0), self.store.slot.eq(pool.take.payload)]
        complete = Signal(init=1)  # this cycle finishes the beat
        pushes = Signal()
        with m.If(_is_atomic(request)):
            self._atomic(m, beats.payload, go, complete, pushes)
        with m.Elif(request.op == Op.WRITE):
            self._write(m, beats.payload, go, complete, pushes)
        with m.Else():
            m.d.comb += [control.opcode.eq(Opcode.READ), pushes.eq(request.last)]
        m.d.comb += [
            self.push.valid.eq(go & pushes),
            beats.ready.eq(Mux(refusal == Status.OK, go & complete, refused.ready)),
        ]
        self._store(m, beats.payload, complete)
        return m

    def _check(self, m: Module) -> Stream:
        """Adds to each beat its row in the block, its lanes that count, and any refusal."""
        request, lanes, lane_bits = self.i.payload, self.config.lanes, self.config.lane_bits
        added = {"row": 9 - lane_bits, "live": lanes, "refusal": Status}
        m.submodules.checked = checked = SkidBuffer(
            data.StructLayout({"request": request.shape(), **added})
        )
        first = first_beat(m, self.i)

        # The row's top bit stays set once a request has too many beats.
        next_row = Signal.like(checked.i.p.row, reset_less=True)
        begins = first | _is_atomic(request)
        row = Mux(begins, request.address[lane_bits:8], next_row)
        with m.If(fire(self.i)):
            m.d.sync += next_row.eq(row + ~row[-1])
        end = (request.address[:8] + request.size)[:9]
        from_start = ~low_ones(Mux(begins, request.address[:lane_bits], 0), lanes)
        up_to_end = Mux(row == end[lane_bits:], low_ones(end[:lane_bits], lanes), -1)
        enabled = Mux(_is_atomic(request), -1, request.strobe)
        m.d.comb += [
            checked.i.valid.eq(self.i.valid),
            self.i.ready.eq(checked.i.ready),
            checked.i.p.request.eq(request),
            checked.i.p.row.eq(row),
            checked.i.p.live.eq(Mux(row > end[lane_bits:], 0, enabled & from_start & up_to_end)),
        ]

        bad_size = (request.size == 0) | leaves_block(request.address, request.size)
        bad_atomic = (
            ~request.size.matches(1, 2, 4, 8)
            | (request.address[:3] & (request.size[:4] - 1)[:3]).any()
            | ~at_most(request.atomic.as_value(), AtomicOp.MASKED_SWAP.value)
            | request.last & first & has_two_operands(request.atomic)
        )
        with m.If(bad_size | _is_atomic(request) & bad_atomic):
            m.d.comb += checked.i.p.refusal.eq(Status.INVALID)
        with m.Elif(~at_most(request.peer, self.config.peers - 1)):
            m.d.comb += checked.i.p.refusal.eq(Status.UNDELIVERABLE)
        with m.Elif(request.poison):
            m.d.comb += checked.i.p.refusal.eq(Status.POISONED)
        return checked.o

    @property
    def _operands_at(self) -> tuple[int, int]:
        """The 8 bytes of a slot that each operand lies in: 16 apart, and in different rows."""
        first = max(TWO_OPERAND_BYTES // 2 + 8 * (self.config.lanes > 8), self.config.lanes - 8)
        return first, first + TWO_OPERAND_BYTES // 2

    def _atomic(self, m: Module, beat: Any, go: Any, complete: Signal, pushes: Signal) -> None:
        """Stores zeros, then an operand. The wire has each of two at the end of 16 bytes."""
        request, command = beat.request, self.push.p.command
        first_row, last_row = (at // self.config.lanes for at in self._operands_at)
        step = Signal(index_bits(last_row + 1))
        row = step + Mux(request.last, first_row + 1, 0)
        offset, element = request.address[:3], request.size[:4]
        m.d.comb += [
            complete.eq(step == Mux(request.last, last_row - first_row - 1, first_row)),
            pushes.eq(request.last & complete),
            command.control.request.opcode.eq(
                Mux(request.op == Op.FETCH, Opcode.FETCH, Opcode.ATOMIC)
            ),
        ]
        with m.If(has_two_operands(request.atomic)):
            start = (offset + element)[:4] + (self._operands_at[1] - TWO_OPERAND_BYTES)
            m.d.comb += [command.start.eq(start), command.size.eq(TWO_OPERAND_BYTES)]
        with m.Else():
            m.d.comb += [command.start.eq(offset | self._operands_at[1]), command.size.eq(element)]
        m.d.sync += [self.store.en.eq(go), self.store.beat.eq(row)]
        with m.If(go):
            m.d.sync += step.eq(Mux(complete, 0, step + 1))

    def _write(self, m: Module, beat: Any, go: Any, complete: Signal, pushes: Signal) -> None:
        """Handles one run of enabled bytes per cycle, storing the beat in that run's slot."""
        request, command = beat.request, self.push.p.command
        control, lanes = command.control.request, self.config.lanes
        in_run = Signal()  # a run came up to the end of the previous beat
        run_start = Signal(8, reset_less=True)
        handled = Signal(lanes)

        live = named(m, beat.live & ~handled)
        begun = from_lowest_one(m, live)
        over = from_lowest_one(m, Cat(in_run, live) & ~Cat(live, 0))  # has a bit past the last lane
        has_run = in_run | live.any()
        goes_on = has_run & ~over[:lanes].any() & ~request.last
        first_lane = encode_one_hot((begun & ~(begun << 1))[:lanes])
        start = named(m, Mux(in_run, run_start, Cat(first_lane, beat.row[:-1])))
        end = encode_one_hot((over & ~(over << 1))[: lanes + 1])
        size = Cat(Const(0, self.config.lane_bits), beat.row) + end - start

        m.d.comb += [
            complete.eq(~(live & over).any()),
            pushes.eq(Mux(has_run, ~goes_on, request.last)),
            control.opcode.eq(Mux(has_run, Opcode.WRITE, Opcode.NO_OP)),
            control.final.eq(request.last & complete),
            control.ticket.size.eq(command.size),
            command.start.eq(start),
            command.size.eq(Mux(has_run, size, 0)),
        ]
        with m.If(has_run):
            m.d.comb += control.ticket.start.eq(start)
        m.d.sync += [self.store.beat.eq(beat.row), self.store.en.eq(go & live.any())]
        with m.If(go):
            m.d.sync += [
                in_run.eq(goes_on),
                run_start.eq(start),
                handled.eq(Mux(complete, 0, ~over)),
            ]

    def _store(self, m: Module, beat: Any, complete: Signal) -> None:
        request, width = beat.request, self.config.width
        is_atomic = _is_atomic(request)
        wanted = named(m, Mux(is_atomic & ~complete, 0, beat.live))
        kept = named(m, mask_bytes(request.data, wanted))
        element = reduce(or_, (kept[at : at + 64] for at in range(0, width, 64)))
        first, last = (element.shift_left(8 * at % width) for at in self._operands_at)
        word = Signal(width, reset_less=True)
        m.d.sync += word.eq(Mux(is_atomic, Mux(request.last, last, first), kept))
        m.d.comb += self.store.data.eq(word)


def _is_atomic(request: Any) -> Any:
    return (request.op == Op.ATOMIC) | (request.op == Op.FETCH)
