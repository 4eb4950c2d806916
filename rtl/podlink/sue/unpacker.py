"""Splits the packets of one channel into their commands."""

from typing import Any, ClassVar

from amaranth.hdl import Module, Mux, Signal, Value
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out
from amaranth.utils import exact_log2

from ..lib.bits import at_most, low_ones, mask_bytes, named, reverse_bytes, view
from ..lib.counters import event_flags
from ..lib.lanes import lanes_between, permute, steering
from ..lib.stream import SkidBuffer, Stream, fire, forward
from ..transport.commands import SLOT_BYTES
from .commands import commands, first_lane
from .config import SueEndpointConfig
from .wire import WORD_BYTES, Prefix


def stored_beats(config: SueEndpointConfig) -> stream.Signature:
    """Whole packets, from the reliability header through the R-CRC."""
    return stream.Signature(data.StructLayout({"data": config.width, "last": 1}))


def summaries(config: SueEndpointConfig) -> stream.Signature:
    """A packet's source, and the bytes that its commands and their padding take."""
    fields = {"peer": config.peer_bits, "length": range(config.pdu_bytes + 1)}
    return stream.Signature(data.StructLayout(fields))


class Unpacker(wiring.Component):
    """Walks each packet's chain of commands, and moves their data into its lanes.

    A command leaves only if it lies wholly within its packet. The first that does not, or that
    has a size beyond the limits, is dropped with the rest of the packet. Bytes outside a command's
    control and data are zero on ``o``.

    Latency: 3 cycles from a packet's first beat. Throughput: 1 beat of headers or of data per
    cycle, and a cycle more for each packet and after each command of odd size.
    """

    COUNTERS: ClassVar = {
        "commands_received": "Commands delivered",
        "drop_broken_chain": "Packets dropped from a command on that is empty, too long or cut",
    }

    i: Stream
    summary: Stream
    o: Stream
    events: Any

    def __init__(self, config: SueEndpointConfig) -> None:
        self.config = config
        super().__init__(
            {
                "i": In(stored_beats(config)),
                "summary": In(summaries(config)),
                "o": Out(commands(config.width, config.control_bytes)),
                "events": Out(event_flags(self.COUNTERS).shape()),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        config, lanes = self.config, self.config.lanes
        m.submodules.out = out = SkidBuffer(self.o.payload.shape())
        forward(m, out.o, self.o)

        # The window is `current` and the beat behind it, and begins at `offset`.
        current = view(self.i.payload.shape(), reset_less=True)
        offset = Signal(range(lanes), reset_less=True)
        lane = Signal(range(lanes))  # to which the window's first byte is moved
        has_window = named(m, current.last | self.i.valid)
        window = self._window(m, current.data, offset, lane)

        def consume(count: Any) -> None:
            """Moves the window on by up to a beat."""
            moved = named(m, offset + count)
            m.d.sync += offset.eq(moved)
            with m.If(moved[len(offset)] & ~current.last):
                m.d.comb += self.i.ready.eq(1)

        with m.If(fire(self.i)):
            m.d.sync += current.eq(self.i.payload)

        head = Signal(8 * (WORD_BYTES + config.control_bytes), reset_less=True)
        rows = [head[bit : bit + config.width] for bit in range(0, len(head), config.width)]
        found, prefix = _prefix(m, window), _prefix(m, head)
        peer = Signal(config.peer_bits, reset_less=True)
        left = Signal.like(self.summary.p.length, reset_less=True)  # behind this command
        todo = Signal(range(SLOT_BYTES + 1), reset_less=True)  # of its head, then of its data
        is_first = Signal(reset_less=True)
        beat = out.i.payload
        sent_bytes = low_ones(prefix.control_words * WORD_BYTES, config.control_bytes)
        m.d.comb += [
            beat.peer.eq(peer),
            beat.control.eq(mask_bytes(head[8 * WORD_BYTES :], sent_bytes)),
            beat.control_words.eq(prefix.control_words),
            beat.size.eq(prefix.size),
            self.events.commands_received.eq(fire(out.i) & beat.last),
        ]

        def read_head(row: int, remaining: Value, size: Value) -> None:
            ends = at_most(remaining, lanes)
            consume(Mux(ends, remaining, lanes))
            m.d.sync += [rows[row].eq(window), todo.eq(Mux(ends, size, remaining - lanes))]
            m.next = "DATA"
            if row + 1 < len(rows):
                with m.If(~ends):
                    m.next = f"HEAD{row + 1}"

        is_open = Signal()  # `current` is of a packet
        with m.FSM():
            # What is left of a packet is padding and its CRC.
            with m.State("NEXT_PACKET"):
                with m.If(is_open & ~current.last):
                    m.d.comb += self.i.ready.eq(1)
                with m.Elif(self.summary.valid & self.i.valid):
                    m.d.comb += [self.i.ready.eq(1), self.summary.ready.eq(1)]
                    m.d.sync += [
                        is_open.eq(1),
                        offset.eq(config.header_bytes % lanes),
                        peer.eq(self.summary.p.peer),
                        left.eq(self.summary.p.length),
                    ]
                    m.next = "SKIP_HEADER" if config.header_bytes == lanes else "HEAD0"

            if config.header_bytes == lanes:
                with m.State("SKIP_HEADER"), m.If(has_window):
                    consume(lanes)
                    m.next = "HEAD0"

            with m.State("HEAD0"):
                head_bytes = named(m, (found.control_words + 1) * WORD_BYTES)
                after = named(m, left - (head_bytes + found.size + found.size[0]))
                is_broken = (
                    after[-1]
                    | ~at_most(found.control_words, config.control_words)
                    | ~at_most(found.size, SLOT_BYTES)
                    | (found.control_words == 0) & (found.size == 0)
                )
                with m.If(has_window & offset[0]):
                    consume(1)
                with m.Elif(has_window):
                    read_head(0, head_bytes, found.size)
                    m.d.sync += [left.eq(after), is_first.eq(1)]
                    with m.If(is_broken):
                        m.d.comb += self.events.drop_broken_chain.eq(1)
                        m.next = "NEXT_PACKET"

            for row in range(1, len(rows)):
                with m.State(f"HEAD{row}"), m.If(has_window):
                    read_head(row, todo, prefix.size)

            with m.State("DATA"):
                end = named(m, lane + todo)
                stop = named(m, Mux(beat.last, end[: exact_log2(lanes) + 1], lanes))
                count = named(m, (stop - lane)[: len(stop)])
                m.d.comb += [
                    lane.eq(Mux(is_first, first_lane(config, beat.control), 0)),
                    out.i.valid.eq(has_window),
                    beat.last.eq(at_most(end, lanes)),
                    beat.data.eq(mask_bytes(window, lanes_between(lane, stop, lanes))),
                ]
                with m.If(fire(out.i)):
                    consume(count)
                    m.d.sync += [todo.eq(todo - count), is_first.eq(0)]
                    with m.If(beat.last & prefix.more):
                        m.next = "HEAD0"
                    with m.Elif(beat.last):
                        m.next = "NEXT_PACKET"
        return m

    def _window(self, m: Module, current: Value, offset: Value, lane: Value) -> Value:
        lanes = self.config.lanes
        difference = named(m, current ^ self.i.p.data)
        merged = named(m, current ^ mask_bytes(difference, named(m, low_ones(offset, lanes))))
        turn = named(m, (offset - lane)[: len(offset)])
        return permute(m, merged, steering(lanes, lambda n: n + turn))


def _prefix(m: Module, head: Value) -> Any:
    prefix = view(Prefix)
    m.d.comb += prefix.eq(reverse_bytes(head[: 8 * WORD_BYTES]))
    return prefix
