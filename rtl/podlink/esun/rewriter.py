"""The part of a switch port that changes a frame on its way out."""

from typing import Any, ClassVar

from amaranth.hdl import Cat, Module, Mux, Signal, Value
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out

from podlink.ethernet.format import ETHERTYPE_OFFSET, VLAN_ETHERTYPE, VLAN_TAG_BYTES
from podlink.lib.bits import index_bits
from podlink.lib.counters import count, counter_layout
from podlink.lib.stream import SkidBuffer, Stream, fire, forward, packets

from .config import SwitchConfig
from .header import ECN_CONGESTED, EsunHeader
from .wire import ESUN_OFFSET, HeaderTap, field_at


class Rewriter(wiring.Component):
    """Takes one off each ESUN frame's TTL, and marks the frame if its queue is congested.

    A queue is congested while its ``backlog`` is at least its ``threshold``, unless that is 0. Only
    frames whose ECN field says that they are capable are marked. Other EtherTypes pass unchanged.

    Latency: 1 cycle. Throughput: 1 beat per cycle. Reset: the beats inside are lost.
    """

    COUNTERS: ClassVar = {"ecn_marks": "frames that this port marked as congested"}

    i: Stream
    o: Stream
    backlog: Any
    threshold: Any
    counters: Any

    def __init__(self, config: SwitchConfig) -> None:
        self.config = config
        super().__init__(
            {
                "i": In(config.frames(source=index_bits(config.ports))),
                "o": Out(packets(config.width, cls=index_bits(config.classes))),
                "backlog": In(config.crossbar.levels),
                "threshold": In(config.crossbar.levels),
                "counters": Out(counter_layout(self.COUNTERS)),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        m.submodules.buffer = buffer = SkidBuffer(self.o.payload.shape())
        forward(m, buffer.o, self.o)
        forward(m, self.i, buffer.i)
        m.d.comb += buffer.i.p.cls.eq(self._class)  # in place of `source`

        tap, word = HeaderTap(m, self.i), buffer.i.p.data
        congested = self._congested(m, tap)
        marked = Signal()
        m.d.sync += marked.eq(0)
        count(m, self.counters.ecn_marks, marked)
        for tag in 0, VLAN_TAG_BYTES:
            here, bits = self._locate(tap, "ttl", tag)
            with m.If(here):
                m.d.comb += word[bits].eq(self.i.p.data[bits] - 1)
            here, bits = self._locate(tap, "ecn", tag)
            with m.If(here & congested & self.i.p.data[bits].xor()):
                m.d.comb += word[bits].eq(ECN_CONGESTED)
                m.d.sync += marked.eq(fire(self.i))
        return m

    @property
    def _class(self) -> Any:
        return self.i.p.cls if self.config.classes > 1 else 0

    def _congested(self, m: Module, tap: HeaderTap) -> Value:
        """Whether the queue of the frame on offer was congested when the frame began."""
        queues = Signal(self.config.classes)
        earlier = Signal(reset_less=True)
        now = Mux(tap.position[0], queues.bit_select(self._class, 1), earlier)
        levels = zip(self.backlog, self.threshold, strict=True)
        m.d.sync += [
            queues.eq(Cat((limit != 0) & (beats >= limit) for beats, limit in levels)),
            earlier.eq(now),
        ]
        return now

    def _locate(self, tap: HeaderTap, name: str, tag: int) -> tuple[Value, slice]:
        """When and where the beat on offer holds a field of the ESUN header, behind ``tag`` bytes.

        The EtherType always comes in the same beat or an earlier one.
        """
        field = data.Layout.cast(EsunHeader)[name]
        byte = ESUN_OFFSET + tag + 3 - field.offset // 8
        beat, lane = divmod(byte, self.config.lanes)
        frame, low = tap.frame(beat), 8 * lane + field.offset % 8
        here = tap.position[beat] & (
            field_at(frame, ETHERTYPE_OFFSET + tag, 2) == self.config.ethertype
        )
        if tag:
            here &= field_at(frame, ETHERTYPE_OFFSET, 2) == VLAN_ETHERTYPE
        return here, slice(low, low + field.width)
