"""The receiving end of credit-based flow control."""

from collections.abc import Sequence
from typing import Any, ClassVar

from amaranth.hdl import Cat, Module, Mux, Signal, Value
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out

from ..lib.bits import index_bits, reverse_bytes, view
from ..lib.counters import count, counter_layout
from ..lib.credits import CreditReturner
from ..lib.stage import stage
from ..lib.stream import Stream, fire, packets
from .classes import CLASS_MAP, class_of
from .config import EthernetLinkConfig
from .format import (
    CC_UPDATE_SIGNATURE,
    CF_UPDATE_KIND,
    CF_UPDATE_O_CODE,
    CONSUMED_BITS,
    COS_BITS,
    CREDIT_BYTES,
    ETHERTYPE_OFFSET,
    FREED_BITS,
    MAC_CONTROL_ETHERTYPE,
    VLAN_ETHERTYPE,
    VLAN_TAG_BYTES,
    CfUpdate,
)
from .scan import beat_position, capture, starts_credit


def held_layout(classes: int) -> data.ArrayLayout:
    """How many beats of each class a client has in its buffer."""
    return data.ArrayLayout(16, classes)


class CreditReceiver(wiring.Component):
    """Counts the credits of the frames on ``i``, and reports on ``ctl`` those that are free again.

    Only an ``intact`` frame is counted, since a damaged one's size and class are in doubt. Its
    credits come back with the next CC_Update. ``tick`` is high once for each beat of link time.

    Reset: nothing has arrived, and every channel is reported at once.
    No output depends combinationally on an input.
    """

    COUNTERS: ClassVar = {
        "cf_sent": "CF_Updates sent",
        "cc_received": "good CC_Updates received",
        "credit_recoveries": "CC_Updates that brought back the credits of lost or damaged frames",
        "credit_errors": "CC_Updates that no loss explains, as when the far end has been reset",
    }

    i: Stream
    intact: Signal
    held: Any
    class_map: Any
    tick: Signal
    ctl: Stream
    counters: Any

    def __init__(self, config: EthernetLinkConfig) -> None:
        self.config = config
        super().__init__(
            {
                "i": In(packets(config.width, always_ready=True)),
                "intact": In(1),
                "held": In(held_layout(config.classes)),
                "class_map": In(CLASS_MAP),
                "tick": In(1),
                "ctl": Out(stream.Signature(64)),
                "counters": Out(counter_layout(self.COUNTERS)),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        config = self.config
        beats_per_credit = CREDIT_BYTES // config.lanes
        channels = []
        for index in range(config.classes):
            m.submodules[f"channel_{index}"] = channel = CreditReturner(
                config.credit_limit(config.buffer_bytes),
                consumed_bits=CONSUMED_BITS,
                freed_bits=FREED_BITS,
            )
            rounded_up = self.held[index] + (beats_per_credit - 1)
            m.d.sync += channel.held.eq(rounded_up.shift_right(beats_per_credit.bit_length() - 1))
            channels.append(channel)

        position = beat_position(m, self.i)
        self._count_frames(m, channels, position)
        self._read_cc_updates(m, channels, position)
        self._send_cf_updates(m, channels)
        return m

    def _count_frames(
        self, m: Module, channels: Sequence[CreditReturner], position: Signal
    ) -> None:
        config = self.config
        ethertype = capture(m, self.i, position, ETHERTYPE_OFFSET, 2)
        moved = VLAN_TAG_BYTES * (config.cos_offset >= ETHERTYPE_OFFSET)  # by a tag
        cos_bytes = (capture(m, self.i, position, config.cos_offset + by, 1) for by in (0, moved))
        plain, tagged = (class_of(b[COS_BITS], self.class_map, config.classes) for b in cos_bytes)

        cost = Signal(range(config.frame_credits + 1), reset_less=True)
        ended = Signal()
        begins_credit = starts_credit(m, self.i)
        with m.If(self.i.valid):
            m.d.sync += cost.eq(Mux(position[0], 0, cost) + begins_credit)
        m.d.sync += ended.eq(self.i.valid & self.i.p.last & self.intact)
        charged = ended & (ethertype != MAC_CONTROL_ETHERTYPE)
        cls = Mux(ethertype == VLAN_ETHERTYPE, tagged, plain)
        charge = stage(m, "charge", True, charged, cls=cls, cost=cost)
        for index, channel in enumerate(channels):
            due = charge.valid & (charge.cls == index)
            m.d.comb += channel.arrived.eq(Mux(due, charge.cost, 0))

    def _read_cc_updates(
        self, m: Module, channels: Sequence[CreditReturner], position: Signal
    ) -> None:
        """Takes as long as counting a frame does, so that an update keeps its place among them."""
        size = len(CC_UPDATE_SIGNATURE)
        signature = capture(m, self.i, position, ETHERTYPE_OFFSET, size)
        total_bytes = -(-CONSUMED_BITS * len(channels) // 8)
        totals = capture(m, self.i, position, ETHERTYPE_OFFSET + size, total_bytes)

        ended = Signal()
        received = Signal()
        m.d.sync += [
            ended.eq(self.i.valid & self.i.p.last & ~self.i.p.bad),
            received.eq(ended & (signature == int.from_bytes(CC_UPDATE_SIGNATURE))),
        ]
        for index, channel in enumerate(channels):
            m.d.comb += channel.resync.eq(received)
            m.d.sync += channel.total.eq(totals[len(totals) - CONSUMED_BITS * (index + 1) :])
        count(m, self.counters.cc_received, received)
        count(m, self.counters.credit_recoveries, Cat(c.recovered for c in channels).any())
        count(m, self.counters.credit_errors, Cat(c.mismatch for c in channels).any())

    def _send_cf_updates(self, m: Module, channels: Sequence[CreditReturner]) -> None:
        """Reports two channels at a time, in turn, when either has changed or a repeat is due."""
        final = len(channels) - 1
        pairs = [(index, min(index + 1, final)) for index in range(0, len(channels), 2)]
        pending = Signal(len(pairs), init=(1 << len(pairs)) - 1)
        turn = Signal(index_bits(len(pairs)))
        update = view(CfUpdate, reset_less=True)
        may_send, repeat = self._pace(m)

        m.d.comb += self.ctl.payload.eq(reverse_bytes(update))
        with m.If(self.ctl.ready):
            m.d.sync += self.ctl.valid.eq(0)
        with m.If(may_send):
            m.d.sync += turn.eq(Mux(turn == len(pairs) - 1, 0, turn + 1))

        for number, pair in enumerate(pairs):
            freed = Cat(channels[index].freed for index in pair)
            reported = Signal(len(freed))
            with m.If(may_send & (turn == number) & pending[number]):
                m.d.sync += [self.ctl.valid.eq(1), reported.eq(freed), pending[number].eq(0)]
                m.d.sync += update.eq(
                    CfUpdate.const({"kind": CF_UPDATE_KIND, "o_code": CF_UPDATE_O_CODE})
                )
                for report, index in zip((update.first, update.second), pair, strict=True):
                    m.d.sync += [report.channel.eq(index), report.freed.eq(channels[index].freed)]
            with m.Elif(repeat | (freed != reported)):
                m.d.sync += pending[number].eq(1)
        count(m, self.counters.cf_sent, fire(self.ctl))

    def _pace(self, m: Module) -> tuple[Value, Value]:
        """Whether a CF_Update may go now, and a pulse after each ``cf_max_bytes`` of link time."""
        config = self.config
        least, most = config.beats(config.cf_min_bytes), config.beats(config.cf_max_bytes)
        wait = Signal(range(-1, least), init=-1)  # counts down past zero, so its sign says when
        rested = wait[-1]
        elapsed = Signal(range(most))
        repeat = self.tick & (elapsed == most - 1)
        with m.If(self.tick):
            m.d.sync += elapsed.eq(Mux(repeat, 0, elapsed + 1))
        with m.If(self.ctl.valid):
            m.d.sync += wait.eq(least - 1)
        with m.Elif(self.tick & ~rested):
            m.d.sync += wait.eq(wait - 1)
        return ~self.ctl.valid & rested, repeat
