"""The stream of opaque commands, and its way into the packer."""

from typing import Any, ClassVar

from amaranth.hdl import Const, Module, Mux, Signal, Value
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out
from amaranth.utils import exact_log2

from ..lib.bits import at_most, low_ones, mask_bytes, named
from ..lib.counters import event_flags
from ..lib.slot_pool import SlotPool
from ..lib.stream import Stream, fire
from ..lib.table import lookup_signature
from ..memory.port import PEER_BITS
from ..transport.commands import SLOT_BYTES
from .config import SueEndpointConfig
from .wire import WORD_BYTES


def commands(width: int, control_bytes: int) -> stream.Signature:
    """A stream of commands. Each has the beats that hold its data, or one if it has none.

    Only ``data`` and ``last`` change from beat to beat on an endpoint's output. On its input the
    other fields count on the last beat alone.
    """
    beat = {
        "data": width,
        "last": 1,
        "peer": PEER_BITS,  # the destination on the way in, the source on the way out
        "control": 8 * control_bytes,  # byte 0 is lowest
        "control_words": 4,  # how much of it is sent, in units of 2 bytes
        "size": range(SLOT_BYTES + 1),  # data bytes
    }
    return stream.Signature(data.StructLayout(beat))


def first_lane(config: SueEndpointConfig, control: Value) -> Value:
    """The lane in which a command's data begins."""
    bits = exact_log2(config.lanes)
    return control[8 * config.lane_byte :][:bits] if config.aligned else Const(0, bits)


class Intake(wiring.Component):
    """Writes each command of one channel into a free slot, and queues it for its peer.

    A command that breaks a rule is dropped, and ``events`` says why.
    So is one for a peer that ``has_failed``.

    Latency: 1 cycle from a last beat to ``push``. Throughput: 1 beat per cycle.
    ``i.ready`` depends on registers only, and waits for a slot only at a first beat.
    """

    COUNTERS: ClassVar = {
        "commands_sent": "Commands taken and queued",
        "drop_unknown_peer": "Commands for a peer beyond `peers`",
        "drop_misshapen": "Commands that are empty or too long, or whose beats do not fit `size`",
        "drop_failed": "Commands for a connection that has failed",
    }

    enable: Signal
    i: Stream
    has_failed: Any
    store: Any
    push: Stream
    free: Stream
    events: Any

    def __init__(self, config: SueEndpointConfig) -> None:
        self.config = config
        super().__init__(
            {
                "enable": In(1),
                "i": In(commands(config.width, config.control_bytes)),
                "has_failed": Out(lookup_signature(1, config.peers)),
                "store": Out(config.packer.store),
                "push": Out(config.packer.push),
                "free": In(stream.Signature(config.packer.slot_bits, always_ready=True)),
                "events": Out(event_flags(self.COUNTERS).shape()),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        config, beat = self.config, self.i.payload
        m.submodules.pool = pool = SlotPool(config.slots)
        taken, is_returning = Signal(), self._return_slots(m, pool.give)

        row = Signal(range(config.packer.slot_beats + 1))  # stops once it is past the slot
        with m.If(fire(self.i)):
            m.d.sync += row.eq(Mux(beat.last, 0, row + ~row[-1]))
        m.d.comb += [
            self.i.ready.eq(pool.take.valid & self.enable & ~is_returning),
            self.store.en.eq(fire(self.i) & ~row[-1]),
            self.store.slot.eq(pool.take.payload),
            self.store.beat.eq(row),
            self.store.data.eq(beat.data),
        ]

        sent_bytes = low_ones(beat.control_words * WORD_BYTES, config.control_bytes)
        control = named(m, mask_bytes(beat.control, sent_bytes))
        lane = named(m, first_lane(config, control))
        last_row = Mux(beat.size == 0, 0, (lane + beat.size - 1)[exact_log2(config.lanes) :])
        is_shapely = named(
            m,
            (row == last_row)
            & ~row[-1]
            & at_most(beat.control_words, config.control_words)
            & (beat.control_words.any() | beat.size.any()),
        )
        is_known = at_most(beat.peer, config.peers - 1)
        ends, command = fire(self.i) & beat.last, self.push.p.command
        m.d.comb += [
            self.has_failed.addr.eq(beat.peer),
            pool.take.ready.eq(ends & is_shapely & is_known),
            self.push.valid.eq(taken & ~self.has_failed.data),
            self.events.commands_sent.eq(self.push.valid),
            self.events.drop_failed.eq(taken & self.has_failed.data),
            self.events.drop_misshapen.eq(ends & ~is_shapely),
            self.events.drop_unknown_peer.eq(ends & is_shapely & ~is_known),
        ]
        m.d.sync += taken.eq(pool.take.ready)
        with m.If(self.i.ready):
            m.d.sync += [
                self.push.p.peer.eq(beat.peer),
                self.push.p.slot.eq(pool.take.payload),
                command.control.bytes.eq(control),
                command.control.words.eq(beat.control_words),
                command.start.eq(lane),
                command.size.eq(beat.size),
            ]
        return m

    def _return_slots(self, m: Module, give: Stream) -> Value:
        """Returns whether the slot of a failed command is on its way back, behind ``free``."""
        waits = Signal()
        is_returning = named(m, self.events.drop_failed | waits)
        m.d.sync += waits.eq(is_returning & self.free.valid)
        m.d.comb += [
            give.valid.eq(self.free.valid | is_returning),
            give.payload.eq(Mux(self.free.valid, self.free.payload, self.push.p.slot)),
        ]
        return is_returning
