"""Turns the XPU's requests into queued commands."""

from typing import Any, ClassVar

from amaranth.hdl import Cat, Const, Module, Mux, Signal
from amaranth.lib import stream, wiring
from amaranth.lib.wiring import In, Out

from ..lib.bits import encode_one_hot, index_bits, low_ones, mask_bytes, reverse_bytes, view
from ..lib.counters import count, counter_layout
from ..lib.slot_pool import SlotPool
from ..lib.stream import Stream, fire, first_beat, forward
from ..memory.port import BLOCK_BYTES, AtomicOp, Op, Status, has_two_operands, request_layout
from .config import SuetEndpointConfig
from .records import Ticket, Verdict, packer_config
from .wire import TWO_OPERAND_BYTES, Opcode


class Intake(wiring.Component):
    """Checks each request, stores its data in a slot and pushes its command.

    SUE-T has no byte enables, so a write becomes one command for each run of enabled bytes. If its
    last beat enables none, a no-op closes it. A request that cannot be sent goes to ``refused``.
    ``free`` returns the slot of a completed command.

    Latency: a command is pushed in the cycle of its last beat.
    Throughput: 1 beat per cycle, and 1 cycle more for each further run. An atomic takes as many
    cycles as 32 bytes have beats. ``i.ready`` depends on ``i``.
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
        m.submodules.pool = pool = SlotPool(self.config.request_slots)
        forward(m, self.free, pool.give)
        request, control = self.i.payload, self.push.p.command.control.request
        first = first_beat(m, self.i)

        is_atomic = (request.op == Op.ATOMIC) | (request.op == Op.FETCH)
        ticket = view(Ticket)
        m.d.comb += [
            ticket.tag.eq(request.tag),
            ticket.has_data.eq((request.op == Op.READ) | (request.op == Op.FETCH)),
            ticket.start.eq(request.address),
            ticket.size.eq(request.size),
            ticket.log_element.eq(Mux(is_atomic, encode_one_hot(request.size[:4]), 0)),
            pool.take.ready.eq(self.push.valid),
            self.store.slot.eq(pool.take.payload),
            self.push.p.slot.eq(pool.take.payload),
            self.push.p.peer.eq(request.peer),
            control.block.eq(request.address[8:]),
            control.atomic.eq(request.atomic),
            control.is_signed.eq(request.signed),
            control.ticket.eq(ticket),
            control.final.eq(1),
        ]

        refusal = self._refusal(m, is_atomic, first)
        m.d.comb += [
            self.refused.p.peer.eq(request.peer),
            self.refused.p.status.eq(refusal),
            self.refused.p.ticket.eq(ticket),
            self.refused.p.ticket.has_data.eq(ticket.has_data & (refusal != Status.INVALID)),
        ]
        count(m, self.counters.requests_refused, fire(self.refused))

        with m.If(self.i.valid & self.enable):
            with m.If(refusal != Status.OK):
                m.d.comb += [
                    self.refused.valid.eq(request.last),
                    self.i.ready.eq(self.refused.ready | ~request.last),
                ]
            with m.Elif(pool.take.valid):
                with m.If(is_atomic):
                    self._atomic(m)
                with m.Elif(request.op == Op.WRITE):
                    self._write(m, first)
                with m.Else():
                    m.d.comb += [
                        control.opcode.eq(Opcode.READ),
                        self.push.valid.eq(request.last),
                        self.i.ready.eq(1),
                    ]
        return m

    def _refusal(self, m: Module, is_atomic: Any, first: Signal) -> Any:
        """Why the request cannot be sent, or OK."""
        request = self.i.payload
        bad_size = (request.size == 0) | (request.address[:8] + request.size > BLOCK_BYTES)
        bad_atomic = (
            ~request.size.matches(1, 2, 4, 8)
            | (request.address[:3] & (request.size[:4] - 1)[:3]).any()
            | (request.atomic.as_value() > AtomicOp.MASKED_SWAP.value)
            | request.last & first & has_two_operands(request.atomic)
        )
        refusal = Signal(Status)
        with m.If(bad_size | is_atomic & bad_atomic):
            m.d.comb += refusal.eq(Status.INVALID)
        with m.Elif(request.peer > self.config.peers - 1):
            m.d.comb += refusal.eq(Status.UNDELIVERABLE)
        with m.Elif(request.poison):
            m.d.comb += refusal.eq(Status.POISONED)
        return refusal

    def _atomic(self, m: Module) -> None:
        """Stores both operands as the wire has them. A lone operand is that image's last bytes."""
        request, command = self.i.payload, self.push.p.command
        lane = request.address[: self.config.lane_bits]
        element = Signal(64)
        compare = Signal(64, reset_less=True)
        m.d.comb += element.eq(
            mask_bytes(request.data >> Cat(Const(0, 3), lane), low_ones(request.size[:4], 8))
        )
        image = Cat(Const(0, 64), reverse_bytes(compare), Const(0, 64), reverse_bytes(element))
        size = Mux(has_two_operands(request.atomic), TWO_OPERAND_BYTES, request.size)

        beats = max(1, len(image) // self.config.width)
        step = Signal(index_bits(beats))
        done = step == beats - 1
        m.d.comb += [
            self.store.en.eq(request.last),
            self.store.beat.eq(step),
            self.store.data.eq(image.word_select(step, min(len(image), self.config.width))),
            command.control.request.opcode.eq(
                Mux(request.op == Op.FETCH, Opcode.FETCH, Opcode.ATOMIC)
            ),
            command.start.eq(TWO_OPERAND_BYTES - size),
            command.size.eq(size),
            self.push.valid.eq(request.last & done),
            self.i.ready.eq(~request.last | done),
        ]
        with m.If(request.last):
            m.d.sync += step.eq(Mux(done, 0, step + 1))
        with m.Else():
            m.d.sync += compare.eq(element)

    def _write(self, m: Module, first: Signal) -> None:
        """Handles one run of enabled bytes per cycle, storing the beat in that run's slot."""
        request, command = self.i.payload, self.push.p.command
        lanes, lane_bits = self.config.lanes, self.config.lane_bits
        in_run = Signal()  # a run came up to the end of the previous beat
        run_start = Signal(8, reset_less=True)
        pending = Signal(lanes, init=(1 << lanes) - 1)  # lanes of this beat not yet handled

        # The beat's row in the block. Its top bit stays set once a request has too many beats.
        row = Signal(9 - lane_bits)
        next_row = Signal(9 - lane_bits, reset_less=True)
        m.d.comb += row.eq(Mux(first, request.address[lane_bits:8], next_row))
        end = request.address[:8] + request.size
        from_start = Mux(first, ~low_ones(request.address[:lane_bits], lanes), -1)[:lanes]
        up_to_end = Mux(
            row < end[lane_bits:],
            -1,
            Mux(row == end[lane_bits:], low_ones(end[:lane_bits], lanes), 0),
        )[:lanes]

        # Adding a run's lowest bit carries through the run and stops just above it.
        live = Signal(lanes)
        lowest = Signal(lanes)
        carried = Signal(lanes + 1)
        m.d.comb += [
            live.eq(request.strobe & from_start & up_to_end & pending),
            lowest.eq(Mux(in_run, 1, live & -live)),
            carried.eq(live + lowest),
        ]
        later_runs = live & carried[:lanes]
        has_run = in_run | live.any()
        goes_on = carried[lanes] & ~request.last
        start = Mux(in_run, run_start, Cat(encode_one_hot(lowest), row[:-1]))
        size = Cat(Const(0, lane_bits), row) + encode_one_hot(carried & ~Cat(live, 0)) - start

        m.d.comb += [
            self.store.en.eq(live.any()),
            self.store.beat.eq(row),
            self.store.data.eq(request.data),
            command.control.request.opcode.eq(Opcode.NO_OP),
            command.control.request.ticket.size.eq(0),
            command.control.request.final.eq(request.last & ~later_runs.any()),
            self.push.valid.eq(Mux(has_run, ~goes_on, request.last)),
            self.i.ready.eq(~later_runs.any()),
        ]
        with m.If(has_run):
            m.d.comb += [
                command.control.request.opcode.eq(Opcode.WRITE),
                command.control.request.ticket.start.eq(start),
                command.control.request.ticket.size.eq(size),
                command.start.eq(start),
                command.size.eq(size),
            ]
        m.d.sync += [
            in_run.eq(goes_on),
            run_start.eq(start),
            pending.eq(Mux(later_runs.any(), later_runs, -1)),
        ]
        with m.If(self.i.ready):
            m.d.sync += next_row.eq(row + ~row[-1])
