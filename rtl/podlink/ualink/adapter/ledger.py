"""Matches responses to the requests that are open."""

from typing import Any

from amaranth.hdl import Cat, Const, Module, Mux, Signal, unsigned
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out

from ...lib.bits import view
from ...lib.ram import Ram
from ...lib.stream import Stream, fire
from ...lib.table import Table
from ...memory.port import Status
from ..tl.ports import RESPONSE_BEAT
from ..upli.signals import ID_BITS, ISOLATE, MAX_BEATS, OKAY, TAG_BITS
from .codes import FROM_UPLI_STATUS, look_up
from .config import WIDTH, Ticket, UpliAdapterConfig, verdict_layout


class Progress(data.Struct):
    """What has arrived of a response. A slot that is not open has zeros."""

    seen: unsigned(MAX_BEATS)
    status: Status


def expiry_signature(config: UpliAdapterConfig) -> stream.Signature:
    """A slot to give up: because it ``timed_out``, or else for isolation."""
    layout = data.StructLayout({"slot": config.slot_bits, "timed_out": 1})
    return stream.Signature(layout, always_ready=True)


def loss_signature(config: UpliAdapterConfig) -> stream.Signature:
    """A request that was given up."""
    tag = {"slot": config.slot_bits, "generation": config.generation_bits}
    fields = {**tag, "peer": ID_BITS, "timed_out": 1}
    return stream.Signature(data.StructLayout(fields), always_ready=True)


def store_signature(config: UpliAdapterConfig) -> wiring.Signature:
    """The write port of the RAM of read data, whose address is a slot above a beat's offset."""
    return wiring.Signature({"en": Out(1), "addr": Out(config.slot_bits + 2), "data": Out(WIDTH)})


class Ledger(wiring.Component):
    """Opens a slot for each request on ``opened``, and closes it exactly once, on ``closed``.

    A slot closes with the last beat of its response on ``i``, or when ``expired`` names it, which
    also shows on ``lost``. Beats may come in any order and between those of other responses; their
    data goes to ``store``. A beat that is not for us, or whose tag is not an open slot's in the
    right generation, changes nothing: ``stray`` pulses for its response.

    Latency: 2 cycles. Throughput: 1 beat or expiry per cycle; ``i`` waits only for expiries.
    Reset: no slot is open. ``ready`` rises after a cycle for each slot.
    """

    opened: Stream
    generation: Signal
    i: Stream
    expired: Stream
    xpu: Signal
    store: Any
    closed: Stream
    lost: Stream
    open_slots: Signal
    isolate: Signal
    stray: Signal
    ready: Signal

    def __init__(self, config: UpliAdapterConfig) -> None:
        self.config = config
        verdicts = stream.Signature(verdict_layout(config), always_ready=True)
        super().__init__(
            {
                "opened": In(verdicts),
                "generation": In(config.generation_bits),
                "i": In(stream.Signature(RESPONSE_BEAT)),
                "expired": In(expiry_signature(config)),
                "xpu": In(ID_BITS),
                "store": Out(store_signature(config)),
                "closed": Out(verdicts),
                "lost": Out(loss_signature(config)),
                "open_slots": Out(config.request_slots),
                "isolate": Out(1),
                "stray": Out(1),
                "ready": Out(1),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        config = self.config
        entry_layout = data.StructLayout({"ticket": Ticket, "generation": config.generation_bits})
        m.submodules.entries = entries = Ram(entry_layout, config.request_slots)
        m.submodules.progress = progress = Table(Progress, config.request_slots)

        # An event reads both RAMs, is checked against what they return, and then takes effect.
        arrives, arriving = self._next_event(m)
        checked, acting = (view(arriving.shape(), reset_less=True) for _ in range(2))
        checking, is_response, live = Signal(), Signal(), Signal()
        entry, before = view(entry_layout, reset_less=True), view(Progress, reset_less=True)
        after = self._advance(m, acting, entry.ticket, before)
        closes = live & acting.ends

        same_slot = live & (acting.slot == checked.slot)
        is_open = self.open_slots.bit_select(checked.slot, 1) & ~(same_slot & acting.ends)
        matches = checked.ours & (checked.generation == entries.read[0].data.generation)
        m.d.sync += [
            checking.eq(arrives),
            checked.eq(arriving),
            acting.eq(checked),
            is_response.eq(checking & ~checked.expiry),
            live.eq(checking & is_open & (checked.expiry | matches)),
            entry.eq(entries.read[0].data),
            before.eq(Mux(same_slot, after, progress.read[0].data)),
        ]
        m.d.comb += [
            self.ready.eq(progress.ready),
            entries.read[0].addr.eq(arriving.slot),
            entries.write.en.eq(self.opened.valid),
            entries.write.addr.eq(self.opened.p.slot),
            entries.write.data.ticket.eq(self.opened.p.ticket),
            entries.write.data.generation.eq(self.generation),
            progress.read[0].addr.eq(arriving.slot),
            progress.write.en.eq(live),
            progress.write.addr.eq(acting.slot),
            progress.write.data.eq(Mux(acting.ends, 0, after)),
            self.store.en.eq(live & acting.read),
            self.store.addr.eq(Cat(acting.offset, acting.slot)),
            self.store.data.eq(acting.data),
            self.closed.valid.eq(closes),
            self.closed.p.slot.eq(acting.slot),
            self.closed.p.status.eq(after.status),
            self.closed.p.ticket.eq(entry.ticket),
            self.lost.valid.eq(live & acting.expiry),
            self.lost.p.peer.eq(entry.ticket.peer),
            self.lost.p.slot.eq(acting.slot),
            self.lost.p.generation.eq(entry.generation),
            self.lost.p.timed_out.eq(acting.timed_out),
            self.stray.eq(is_response & ~live & acting.ends),
        ]
        self._mark_open(m, closes, acting.slot)
        return m

    def _next_event(self, m: Module) -> tuple[Any, Any]:
        """Whether an expiry or a response's beat enters, and what it says."""
        slot_bits, header = self.config.slot_bits, self.i.p.header
        fields = {"slot": slot_bits, "generation": TAG_BITS - slot_bits, "status": Status}
        fields |= dict.fromkeys(("expiry", "timed_out", "ours", "read", "ends"), 1)
        event = view(data.StructLayout({**fields, "offset": 2, "data": WIDTH}))

        index = Signal(range(MAX_BEATS))
        with m.If(fire(self.i)):
            m.d.sync += index.eq(Mux(self.i.p.last, 0, index + 1))
        is_isolate = ~header.read & (header.status == ISOLATE)
        m.d.sync += self.isolate.eq(fire(self.i) & is_isolate)
        status = look_up(m, header.status, FROM_UPLI_STATUS, Status.PROTOCOL_ERROR, Status)
        poisoned = self.i.p.poison & (header.status == OKAY)
        m.d.comb += [
            self.i.ready.eq(~self.expired.valid),
            Cat(event.slot, event.generation).eq(header.tag),
            event.status.eq(Mux(poisoned, Status.POISONED, status)),
            event.ours.eq(header.dst == self.xpu),
            event.read.eq(header.read),
            event.ends.eq(~header.read | self.i.p.last & header.final),
            event.offset.eq(Mux(header.num_beats == 0, header.offset, index)),
            event.data.eq(self.i.p.data),
        ]
        with m.If(self.expired.valid):
            m.d.comb += [
                event.slot.eq(self.expired.p.slot),
                event.timed_out.eq(self.expired.p.timed_out),
                event.expiry.eq(1),
                event.ends.eq(1),
            ]
        return self.expired.valid | self.i.valid & ~is_isolate, event

    def _advance(self, m: Module, event: Any, ticket: Any, before: Any) -> Any:
        """The progress of a slot after ``event``. The first failure is the one that is kept."""
        after = view(Progress)
        beat = (Const(1) << event.offset)[:MAX_BEATS]
        wanted = Cat(1, ticket.span > 0, ticket.span > 1, ticket.span > 2)
        misfit = (event.read != ticket.has_data) | event.read & (
            (before.seen & beat).any() | event.ends & (after.seen != wanted)
        )
        m.d.comb += after.seen.eq(before.seen | beat)
        with m.If(event.expiry):
            m.d.comb += after.status.eq(Status.UNDELIVERABLE)
        with m.Elif(before.status != Status.OK):
            m.d.comb += after.status.eq(before.status)
        with m.Elif(misfit):
            m.d.comb += after.status.eq(Status.PROTOCOL_ERROR)
        with m.Else():
            m.d.comb += after.status.eq(event.status)
        return after

    def _mark_open(self, m: Module, closes: Any, closing: Any) -> None:
        """A slot opens a cycle after its entry is written: a reader looks here a cycle later."""
        opens, opening = Signal(), Signal(self.config.slot_bits, reset_less=True)
        m.d.sync += [opens.eq(self.opened.valid), opening.eq(self.opened.p.slot)]
        closed, opened = Mux(closes, 1 << closing, 0), Mux(opens, 1 << opening, 0)
        m.d.sync += self.open_slots.eq(self.open_slots & ~closed | opened)
