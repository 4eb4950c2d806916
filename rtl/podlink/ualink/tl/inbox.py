"""The receive buffers: one for requests, and one for responses."""

from typing import Any

from amaranth.hdl import Cat, Module, Mux, ResetInserter, Signal, Value, unsigned
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out

from ...crossbar.vectors import select
from ...lib.bits import index_bits, view
from ...lib.fifo import Fifo
from ...lib.ram import Ram
from ...lib.stream import SkidBuffer, Stream, fire
from .config import UalinkTlConfig
from .credits import Account, Credits, allowance
from .fields import request_header, response_header
from .format import (
    HALF_BITS,
    REGION_BITS,
    REQUESTS,
    RESPONSES,
    WAYS,
    Cargo,
    Kind,
    enables_quarter,
    pack,
    unpack,
)
from .ports import REQUEST_BEAT, RESPONSE_BEAT, RequestHeader
from .reader import BEAT, Reader


class Slot(data.Struct):
    wide: unsigned(1)
    cargo: Cargo


def control_half(kind: Kind) -> data.StructLayout:
    """A control half, and where the tops of its fields of one kind lie."""
    slots = data.ArrayLayout(Slot, kind.slots)
    return data.StructLayout({"half": HALF_BITS, "present": kind.slots, "slots": slots})


def arrivals(kind: Kind) -> wiring.Signature:
    """What the parser hands to an inbox. It cannot be refused."""
    members = {
        "announced": Out(1),
        "control": Out(control_half(kind)),
        "fields": Out(4),  # how many that half has, a cycle later
        "has_beat": Out(1),
        "beat": Out(BEAT),
        "ends": Out(1),  # the data of a packet is complete
    }
    enables = {"has_enables": Out(1), "enables": Out(HALF_BITS)}
    return wiring.Signature(members | (enables if kind is REQUESTS else {}))


class Inbox(wiring.Component):
    """Holds what the partner's credits bought, and delivers each packet once it is whole.

    Control halves are stored as they come, so no burst of fields can overflow anything but the
    credits. ``offer``, ``sent`` and ``due`` are those of its :class:`Account`. ``overrun`` and
    ``too_fast`` report a partner that exceeds its credits, or the rate limit.

    Unless it is ``alive``, it finishes the packet that it has begun, and discards the others until
    it is ``idle``. With ``drop`` it discards packets but returns their credits. ``dropped`` counts
    both. ``fresh`` is low between two connections.

    Latency: 5 cycles from a control half, and 3 from the end of the data.
    Throughput: 1 beat per cycle. ``o.ready`` stalls the last three stages.
    """

    i: Any
    o: Stream
    offer: Any
    sent: Signal
    due: Signal
    row_is_src: Signal
    fresh: Signal
    alive: Signal
    drop: Signal
    idle: Signal
    dropped: Signal
    overrun: Signal
    too_fast: Signal

    def __init__(self, config: UalinkTlConfig, kind: Kind, beat: Any) -> None:
        self.config = config
        self.kind = kind
        super().__init__(
            {
                "i": In(arrivals(kind)),
                "o": Out(stream.Signature(beat)),
                "offer": Out(Credits),
                **dict.fromkeys(("sent", "row_is_src", "fresh", "alive", "drop"), In(1)),
                **dict.fromkeys(("due", "idle", "dropped", "overrun", "too_fast"), Out(1)),
            }
        )

    def _expand(self, m: Module, reader: Reader, covered: Value) -> dict[str, Value]:
        """The members of a beat of ``o`` that depend on the kind, for ``reader.field``."""
        raise NotImplementedError

    def elaborate(self, platform: object) -> Module:
        m = Module()
        account = Account(self.config)
        m.submodules.account = ResetInserter(~self.fresh)(account)
        fields, holds_fields = self._split(m)
        reader = Reader(m, self, fields, account.covered)

        shown = view(self.o.payload.shape(), reset_less=True)
        has_data = reader.field.cargo.data  # without, the reader shows whatever its RAM holds
        members = {name: Mux(has_data, reader.beat[name], 0) for name in ("data", "poison")}
        members |= self._expand(m, reader, account.covered)
        with m.If(reader.advance):
            m.d.sync += [
                self.o.valid.eq(reader.valid),
                shown.eq(pack(shown.shape(), last=reader.last, **members)),
            ]

        left = allowance(m, self.kind.allowance, used=self.i.fields, flit=1)
        m.d.sync += [self.overrun.eq(~account.covered), self.too_fast.eq(self.i.fields > left)]
        with m.If(~self.fresh):
            m.d.sync += [left.eq(left.init), self.too_fast.eq(0)]
        m.d.comb += [
            self.o.payload.eq(shown),
            self.offer.eq(account.offer),
            self.due.eq(account.due),
            self.dropped.eq(reader.dropped),
            self.idle.eq(~holds_fields & ~reader.freed.any()),
            account.sent.eq(self.sent),
            account.freed.eq(reader.freed),
            account.spent.commands.eq(self.i.fields),
            account.spent.data.eq(self.i.has_beat),
        ]
        return m

    def _split(self, m: Module) -> tuple[Stream, Value]:
        """Queues control halves, and yields their fields. Also says whether it holds any."""
        kind, layout = self.kind, control_half(self.kind)
        m.submodules.halves = halves = Fifo(layout, self.config.command_credits)
        m.submodules.front = front = SkidBuffer(kind.field)
        m.d.comb += [halves.i.valid.eq(self.i.announced), halves.i.payload.eq(self.i.control)]

        current = view(layout, reset_less=True)
        present = Signal(kind.slots)
        first = Cat(present[n] & ~present[:n].any() for n in range(kind.slots))
        units = [current.half.word_select(n, kind.narrow_bits) for n in range(kind.slots)]
        slot = unpack(Slot, select(first, [slot.as_value() for slot in current.slots]))
        bits = Cat(select(first[1::2], units[::2]), select(first, units))
        m.d.comb += [
            front.i.valid.eq(present.any()),
            front.i.payload.eq(pack(kind.field, bits=bits, wide=slot.wide, cargo=slot.cargo)),
            halves.o.ready.eq(~present.any() | front.i.ready & (present == first)),
        ]
        with m.If(halves.o.ready):
            m.d.sync += [
                current.eq(halves.o.payload),
                present.eq(Mux(halves.o.valid, halves.o.p.present, 0)),
            ]
        with m.Elif(front.i.ready):
            m.d.sync += present.eq(present & ~first)
        return front.o, halves.o.valid | present.any() | front.o.valid


class RequestInbox(Inbox):
    def __init__(self, config: UalinkTlConfig) -> None:
        super().__init__(config, REQUESTS, REQUEST_BEAT)

    def _expand(self, m: Module, reader: Reader, covered: Value) -> dict[str, Value]:
        header = view(RequestHeader)
        m.d.comb += header.eq(request_header(reader.field, self._look_up(m, reader)))
        enables = self._hold_enables(m, reader, covered)
        strobe = enables.word_select(enables_quarter(header.address, reader.index), 64)
        return {"header": header, "strobe": strobe | (~reader.field.cargo.enables).replicate(64)}

    def _look_up(self, m: Module, reader: Reader) -> Value:
        """The receiver's address cache. Loads and uses meet it in one stage, so in their order."""
        rows, field = self.config.cache_rows, reader.fields.p
        m.submodules.cache = cache = Ram(REGION_BITS, WAYS << index_bits(rows))
        wide, narrow = REQUESTS.views(field)
        loaded, used = (Mux(self.row_is_src, form.src, form.dst) for form in (wide, narrow))
        m.d.comb += [
            cache.write.en.eq(reader.issue & field.wide & wide.load & (loaded < rows)),
            cache.write.addr.eq(Cat(wide.way, loaded)),
            cache.write.data.eq(wide.address[-REGION_BITS:]),
            cache.read[0].en.eq(reader.advance),
            cache.read[0].addr.eq(Cat(narrow.way, used)),
        ]
        return cache.read[0].data

    def _hold_enables(self, m: Module, reader: Reader, covered: Value) -> Value:
        depth = min(self.config.command_credits, self.config.data_credits)
        m.submodules.enables = ram = Ram(HALF_BITS, 1 << index_bits(depth))
        head, tail = (Signal(index_bits(depth), name="pointer") for _ in range(2))
        m.d.comb += [
            ram.write.en.eq(self.i.has_enables & covered),
            ram.write.addr.eq(tail),
            ram.write.data.eq(self.i.enables),
            ram.read[0].en.eq(reader.advance),
            ram.read[0].addr.eq(head),
        ]
        with m.If(ram.write.en):
            m.d.sync += tail.eq(tail + 1)
        with m.If(fire(reader.fields) & reader.fields.p.cargo.enables):
            m.d.sync += head.eq(head + 1)
        with m.If(reader.flushing):
            m.d.sync += [head.eq(0), tail.eq(0)]
        return ram.read[0].data


class ResponseInbox(Inbox):
    def __init__(self, config: UalinkTlConfig) -> None:
        super().__init__(config, RESPONSES, RESPONSE_BEAT)

    def _expand(self, m: Module, reader: Reader, covered: Value) -> dict[str, Value]:
        return {"header": response_header(reader.field)}
