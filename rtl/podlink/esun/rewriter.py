"""The part of a switch port that changes a frame on its way out."""

from collections.abc import Iterator
from typing import Any, ClassVar

from amaranth.hdl import Array, Cat, Const, Module, Mux, Signal, Value
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from podlink.ethernet.format import ETHERTYPE_OFFSET, VLAN_TAG_BYTES
from podlink.lib.bits import index_bits, named, reverse_bytes
from podlink.lib.counters import count, counter_layout
from podlink.lib.stream import SkidBuffer, Stream, fire, forward, packets

from .checksum import adjusted
from .config import SwitchConfig
from .header import ECN_CONGESTED
from .wire import HeaderTap, field_at, has_tag

_ONE_HOP = 0xFEFF
"""What a lower TTL adds to an IP header's sum: -0x100, in ones' complement."""


class Rewriter(wiring.Component):
    """Takes one off each frame's hop limit, and marks the frame if its queue is congested.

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

        network, old, new = self.config.network, self.i.p.data, buffer.i.p.data
        tap = HeaderTap(m, network, self.i)
        congested = self._congested(m, tap)
        marked = Signal()
        m.d.sync += marked.eq(0)
        count(m, self.counters.ecn_marks, marked)
        if network.hop_limit:
            for here, bits in self._places(tap, network.hop_limit):
                with m.If(here):
                    m.d.comb += new[bits].eq(old[bits] - 1)
        for here, bits in self._places(tap, network.ecn):
            with m.If(here & congested & old[bits].xor()):
                m.d.comb += new[bits].eq(ECN_CONGESTED)
                m.d.sync += marked.eq(fire(self.i))
        if network.is_datagram:
            self._adjust_checksum(m, tap, new, congested)
        return m

    def _adjust_checksum(self, m: Module, tap: HeaderTap, new: Value, congested: Value) -> None:
        """Follows the two changes, so a checksum that was wrong stays wrong."""
        network, old = self.config.network, self.i.p.data
        growth = Signal(2)  # of the ECN field
        earlier = Signal(2, reset_less=True)
        m.d.comb += growth.eq(earlier)
        m.d.sync += earlier.eq(growth)
        for here, bits in self._places(tap, network.ecn):
            with m.If(here):
                m.d.comb += growth.eq(Mux(congested & old[bits].xor(), ~old[bits], 0))
        change = Array(Const(_ONE_HOP + by, 16) for by in range(4))[growth]
        for here, bits in self._places(tap, "ip.checksum"):
            with m.If(here):
                checksum = adjusted(reverse_bytes(old[bits]), named(m, change))
                m.d.comb += new[bits].eq(reverse_bytes(named(m, checksum)))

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

    def _places(self, tap: HeaderTap, path: str) -> Iterator[tuple[Value, slice]]:
        """When and where the beat on offer holds a field of the header, without a tag or with one.

        A field ahead of the EtherType needs no test: such a switch forwards no other EtherType.
        """
        network, width = self.config.network, self.config.network.bits(path)
        for tagged in False, True:
            byte, bit = network.place(path, tagged)
            beat, lane = divmod(byte - (width - 1) // 8, self.config.lanes)
            bits = slice(8 * lane + bit, 8 * lane + bit + width)
            if byte < ETHERTYPE_OFFSET:
                yield tap.position[beat], bits
                return
            frame = tap.frame(beat)
            ethertype = field_at(frame, ETHERTYPE_OFFSET + VLAN_TAG_BYTES * tagged, 2)
            here = tap.position[beat] & (ethertype == network.ethertype)
            yield here & has_tag(frame) if tagged else here, bits
