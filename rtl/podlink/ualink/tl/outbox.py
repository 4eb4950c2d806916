"""The send queues: one for requests, and one for responses."""

from typing import Any

from amaranth.hdl import Module, Mux, ResetInserter, Signal, Value
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out

from ...lib.bits import view
from ...lib.fifo import Fifo
from ...lib.ram import Ram
from ...lib.stream import Stream, fire, forward
from .cache import SendCache
from .config import UalinkTlConfig
from .fields import cacheable, compressible, request_field, response_field
from .format import HALF_BITS, REGION_BIT, REQUESTS, RESPONSES, Kind, enables_quarter, pack
from .ports import REQUEST_BEAT, RESPONSE_BEAT, RequestHeader, TlRole, TlSettings, has_data, span

FIELDS = 16
"""Fields in a queue: enough to fill a control half, and to cover the look-up's pipeline."""

HALF = data.StructLayout({"data": HALF_BITS, "poison": 1})

HALF_WITH_ENABLES = data.StructLayout({**HALF.members, "strobe": 64, "quarter": 2, "first": 1})
"""The second half of a request's beat, with the beat's byte enables and their place."""


def bank(layout: data.StructLayout) -> wiring.Signature:
    """The first or the second halves of a queue's beats, as their reader sees them.

    In a cycle with ``advance``, ``half`` is loaded with the oldest, which ``take`` also removes.
    """
    return wiring.Signature({"advance": Out(1), "take": Out(1), "half": In(layout)})


class Outbox(wiring.Component):
    """Stores each packet of ``i`` whole, and then offers its field on ``o``.

    So the link never waits for a client. The data is read from ``low`` and ``high``, which are
    apart because a flit may hold halves of two beats.

    Unless it is ``running``, it holds ``i`` back, and empties itself until it is ``idle``. While it
    is ``dropping`` it takes packets and discards them. ``dropped`` counts both. A packet whose
    ``last`` disagrees with its header is discarded too, as ``malformed``. ``fresh`` is low between
    two connections.

    Latency: 1 cycle from a last beat to ``o``, and 2 more for a request's look-up.
    """

    i: Stream
    o: Stream
    low: Any
    high: Any
    settings: Any
    fresh: Signal
    running: Signal
    dropping: Signal
    idle: Signal
    dropped: Signal
    malformed: Signal

    def __init__(self, config: UalinkTlConfig, kind: Kind, beat: Any, high: Any) -> None:
        self.config = config
        self.kind = kind
        super().__init__(
            {
                "i": In(stream.Signature(beat)),
                "o": Out(stream.Signature(kind.queued)),
                "low": In(bank(HALF)),
                "high": In(bank(high)),
                "settings": In(TlSettings),
                **dict.fromkeys(("fresh", "running", "dropping"), In(1)),
                **dict.fromkeys(("idle", "malformed"), Out(1)),
                "dropped": Out(2),
            }
        )

    def _extras(self, index: Value) -> dict[str, Any]:
        """What ``high`` holds of the beat on ``i``, beside its data."""
        return {}

    def _encode(self, m: Module, whole: Value, fields: Stream) -> Value:
        """Puts the field of each ``whole`` packet into ``fields``. High while one is under way."""
        raise NotImplementedError

    def elaborate(self, platform: object) -> Module:
        m = Module()
        m.submodules.fields = fields = Fifo(self.kind.queued, FIELDS, registered=True)
        forward(m, fields.o, self.o)
        with m.If(~self.running):
            m.d.comb += [self.o.valid.eq(0), fields.o.ready.eq(1)]

        index = Signal(2)
        keeping = Signal()
        refused = Signal()  # a part of this packet met drop mode
        overlong = Signal()
        at_end = index == span(self.i.p.header)
        taken, last = fire(self.i), self.i.p.last
        wanted = keeping & ~refused
        whole = taken & last & wanted & ~overlong & at_end
        with m.If(~keeping & (index != 0)):
            m.d.sync += refused.eq(1)
        with m.If(taken & last):
            m.d.sync += [index.eq(0), refused.eq(0), overlong.eq(0)]
        with m.Elif(taken):
            m.d.sync += [index.eq(index + 1), refused.eq(~wanted)]
            with m.If(at_end):
                m.d.sync += overlong.eq(1)

        store = taken & wanted & ~overlong & has_data(self.i.p.header)
        room = self._store(m, store, taken & last, whole, self._extras(index))
        encoding = self._encode(m, whole, fields.i)
        room &= fields.level < FIELDS - SendCache.LATENCY - 1
        m.d.sync += [
            keeping.eq(self.running & ~self.dropping),
            self.i.ready.eq(self.dropping | self.running & room),
            self.dropped.eq((taken & last & ~wanted) + (fields.o.valid & ~self.running)),
            self.malformed.eq(taken & last & wanted & ~whole),
        ]
        m.d.comb += self.idle.eq(~(keeping | encoding | fields.o.valid))
        return m

    def _store(self, m: Module, store: Value, ends: Value, whole: Value, extra: dict) -> Value:
        """Writes beats, and takes back those of a packet that is not whole. High with room."""
        depth, beat = self.config.send_beats, self.i.p
        tail, committed, *heads = (Signal(range(2 * depth), name="pointer") for _ in range(4))
        with m.If(store):
            m.d.sync += tail.eq(tail + 1)
        with m.If(whole & store):
            m.d.sync += committed.eq(tail + 1)
        with m.Elif(ends):
            m.d.sync += tail.eq(committed)

        for n, (port, head) in enumerate(zip((self.low, self.high), heads, strict=True)):
            layout, half = port.half.shape(), beat.data.word_select(n, HALF_BITS)
            m.submodules[f"bank{n}"] = ram = Ram(layout, depth, block=True)
            m.d.comb += [
                ram.write.en.eq(store),
                ram.write.addr.eq(tail),
                ram.write.data.eq(
                    pack(layout, data=half, poison=beat.poison, **extra if n else {})
                ),
                ram.read[0].en.eq(port.advance),
                ram.read[0].addr.eq(head),
                port.half.eq(ram.read[0].data),
            ]
            with m.If(port.advance & port.take):
                m.d.sync += head.eq(head + 1)

        with m.If(~self.running):
            m.d.sync += [pointer.eq(0) for pointer in (tail, committed, *heads)]
        return (tail - heads[1])[: len(tail)] < depth - 1  # ``ready`` lags by a cycle


class RequestOutbox(Outbox):
    def __init__(self, config: UalinkTlConfig) -> None:
        super().__init__(config, REQUESTS, REQUEST_BEAT, HALF_WITH_ENABLES)

    def _extras(self, index: Value) -> dict[str, Any]:
        beat = self.i.p
        quarter = enables_quarter(beat.header.address, index)
        return {"strobe": beat.strobe, "quarter": quarter, "first": index == 0}

    def _encode(self, m: Module, whole: Value, fields: Stream) -> Value:
        cache = SendCache(self.config.cache_rows)
        m.submodules.cache = ResetInserter(~self.fresh)(cache)
        header = self.i.p.header
        m.d.comb += [
            cache.lookup.valid.eq(whole & self.settings.compress_requests & cacheable(header)),
            cache.lookup.row.eq(Mux(self.settings.role == TlRole.SWITCH, header.src, header.dst)),
            cache.lookup.region.eq(header.address[REGION_BIT:]),
        ]

        asked, answered = (view(RequestHeader, name="header", reset_less=True) for _ in range(2))
        under_way = Signal(SendCache.LATENCY)
        regular = Signal(reset_less=True)
        m.d.sync += [
            asked.eq(header),
            answered.eq(asked),
            regular.eq(compressible(asked)),
            under_way.eq(under_way << 1 | whole),
        ]
        verdict = cache.verdict
        field = request_field(answered, verdict.hit & regular, verdict.load, verdict.way)
        m.d.comb += [
            fields.valid.eq(under_way[-1]),
            fields.p.field.eq(field),
            fields.p.vc.eq(answered.vc),
        ]
        return under_way.any()


class ResponseOutbox(Outbox):
    def __init__(self, config: UalinkTlConfig) -> None:
        super().__init__(config, RESPONSES, RESPONSE_BEAT, HALF)

    def _encode(self, m: Module, whole: Value, fields: Stream) -> Value:
        header = self.i.p.header
        field = response_field(header, self.settings.compress_responses)
        m.d.comb += [fields.valid.eq(whole), fields.p.field.eq(field), fields.p.vc.eq(header.vc)]
        return fields.valid
