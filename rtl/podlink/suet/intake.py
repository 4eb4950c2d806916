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
from ..lib.ram import SHALLOW
from ..lib.relay import relay
from ..lib.slot_pool import SlotPool
from ..lib.stream import SkidBuffer, Stream, fire, first_beat, forward
from ..memory.port import Op, Status, has_two_operands, is_invalid, request_layout
from .config import SuetEndpointConfig
from .records import Ticket, Verdict, packer_config
from .wire import TWO_OPERAND_BYTES, Opcode


class Intake(wiring.Component):
    """Checks each request, stores its data in a slot and pushes its command.

    SUE-T has no byte enables, so a write becomes one command for each run of enabled bytes. If its
    last beat enables none, a no-op closes it. A request that cannot be sent goes to ``refused``.
    ``free`` returns the slot of a completed command.

    Latency: 2 cycles, to ``store`` and from a command's last beat to ``push``.
    Throughput: 1 beat per cycle. A beat with holes takes 1 cycle more than it has runs. At 64 bits
    an atomic takes 2 cycles, or 5 with two operands; at 128 bits, 1 or 3.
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
        self._draft = view(packer.push.members["payload"].shape)  # a push, but for a write's size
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
        slots = self.config.request_slots
        m.submodules.pool = pool = SlotPool(slots, block=slots > SHALLOW)
        m.submodules.free_slots = free = SkidBuffer(pool.take.payload.shape())
        forward(m, self.free, pool.give)
        forward(m, pool.take, free.i)
        beats = self._check(m)
        request, control = beats.p.request, self._draft.command.control.request
        refusal = beats.p.refusal

        ticket = view(Ticket)
        m.d.comb += [
            ticket.tag.eq(request.tag),
            ticket.has_data.eq((request.op == Op.READ) | (request.op == Op.FETCH)),
            ticket.start.eq(request.address),
            ticket.size.eq(request.size),
            ticket.log_element.eq(Mux(_is_atomic(request), encode_one_hot(request.size[:4]), 0)),
            self._draft.slot.eq(free.o.payload),
            self._draft.peer.eq(request.peer),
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

        go = beats.valid & (refusal == Status.OK) & free.o.valid & self.enable
        m.d.sync += [self.store.en.eq(0), self.store.slot.eq(free.o.payload)]
        complete = Signal(init=1)  # this cycle finishes the beat
        pushes = Signal()
        draft = view(self.push.payload.shape(), reset_less=True)
        m.d.sync += [self.push.valid.eq(free.o.ready), draft.eq(self._draft)]
        m.d.comb += self.push.payload.eq(draft)
        with m.If(_is_atomic(request)):
            self._atomic(m, beats.payload, go, complete, pushes)
        with m.Elif(request.op == Op.WRITE):
            end = self._write(m, beats.payload, go, complete, pushes)
        with m.Else():
            m.d.comb += [control.opcode.eq(Opcode.READ), pushes.eq(request.last)]
        m.d.comb += [
            free.o.ready.eq(go & pushes),
            beats.ready.eq(Mux(refusal == Status.OK, go & complete, refused.ready)),
        ]
        with m.If(draft.command.control.request.opcode == Opcode.WRITE):
            command = self.push.p.command
            m.d.comb += [
                command.size.eq(end - draft.command.start),
                command.control.request.ticket.size.eq(end - draft.command.start),
            ]
        self._store(m, beats.payload, complete)
        return m

    def _check(self, m: Module) -> Stream:
        """Adds to each beat its row in the block, its lanes that count, and any refusal."""
        request, lanes, lane_bits = self.i.payload, self.config.lanes, self.config.lane_bits
        added = {"row": 9 - lane_bits, "live": lanes, "has_holes": 1, "refusal": Status}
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
        # The request's end, counted from this beat's lane 0.
        next_end = Signal(9, reset_less=True)
        end = named(m, Mux(begins, (request.address[:lane_bits] + request.size)[:9], next_end))
        from_start = ~low_ones(Mux(begins, request.address[:lane_bits], 0), lanes)
        up_to_end = Mux(end[lane_bits:].any(), -1, low_ones(end[:lane_bits], lanes))
        enabled = Mux(_is_atomic(request), -1, request.strobe)
        joins = Signal()  # the previous beat enabled its last lane
        with m.If(fire(self.i)):
            m.d.sync += [
                next_end.eq(Mux(end[lane_bits:].any(), end - lanes, 0)),
                joins.eq(request.strobe[-1] & ~request.last),
            ]
        past_a_run = from_lowest_one(m, (Cat(joins, request.strobe) & ~request.strobe)[:lanes])
        m.d.comb += [
            checked.i.valid.eq(self.i.valid),
            self.i.ready.eq(checked.i.ready),
            checked.i.p.request.eq(request),
            checked.i.p.row.eq(row),
            checked.i.p.live.eq(enabled & from_start & up_to_end),
            checked.i.p.has_holes.eq((request.strobe & past_a_run).any()),
        ]

        lacks_operand = request.last & first & has_two_operands(request.atomic)
        with m.If(is_invalid(request) | _is_atomic(request) & lacks_operand):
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
        request, command = beat.request, self._draft.command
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

    def _write(self, m: Module, beat: Any, go: Any, complete: Signal, pushes: Signal) -> Any:
        """Handles one run of enabled bytes per cycle, storing the beat in that run's slot.

        Returns the run's end, a cycle later.
        """
        request, command = beat.request, self._draft.command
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
        is_last_run = ~(live & over).any()
        end_lane = Signal(range(lanes + 1), reset_less=True)
        row = Signal.like(beat.row, reset_less=True)
        spent = Signal()  # all runs of this beat are handled

        m.d.comb += [
            complete.eq(~beat.has_holes | spent),
            pushes.eq(~spent & Mux(has_run, ~goes_on, request.last)),
            control.opcode.eq(Mux(has_run, Opcode.WRITE, Opcode.NO_OP)),
            control.final.eq(request.last & is_last_run),
            control.ticket.size.eq(0),
            command.start.eq(start),
        ]
        with m.If(has_run):
            m.d.comb += control.ticket.start.eq(start)
        m.d.sync += [
            self.store.beat.eq(beat.row),
            self.store.en.eq(go & ~spent & live.any()),
            end_lane.eq(encode_one_hot((over & ~(over << 1))[: lanes + 1])),
            row.eq(beat.row),
        ]
        with m.If(go):
            m.d.sync += spent.eq(is_last_run & ~complete)
        with m.If(go & ~spent):
            m.d.sync += [
                in_run.eq(goes_on),
                run_start.eq(start),
                handled.eq(Mux(is_last_run, 0, ~over)),
            ]
        return Cat(Const(0, self.config.lane_bits), row) + end_lane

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
