"""The sending end of credit-based flow control."""

from collections.abc import Sequence
from typing import Any, ClassVar

from amaranth.hdl import Cat, Const, Module, Mux, Signal, Value
from amaranth.lib import stream, wiring
from amaranth.lib.wiring import In, Out

from ..lib.bits import index_bits, reverse_bytes, view
from ..lib.counters import count, counter_layout
from ..lib.credits import CreditCounter
from ..lib.stage import stage
from ..lib.stream import Stream, fire, first_beat, packets, register_ready, stalled
from .config import EthernetLinkConfig
from .format import (
    CC_UPDATE_SIGNATURE,
    CF_UPDATE_KIND,
    CF_UPDATE_O_CODE,
    CONSUMED_BITS,
    FCS_BYTES,
    FREED_BITS,
    MAC_CONTROL_ADDRESS,
    MIN_FRAME_BYTES,
    CfUpdate,
)
from .scan import starts_credit


class CreditSender(wiring.Component):
    """Admits a frame once its class has credits for a largest one, and charges it as it passes.

    It reads CF_Updates from ``ctl``, and puts a CC_Update between two frames every
    ``cc_update_cycles``, even while a frame waits for credits. ``up`` rises once every channel has
    been heard. A ``cls`` beyond the last class wraps round.

    With retry, a CC_Update is made only while ``advancing``, and one is due whenever ``linked`` has
    been low. ``waive`` lets a frame through without credits, so that a dead link can discard it.

    Latency: none. ``i.ready``, ``stop`` and ``up`` depend on registers only.
    Reset: nothing is consumed and nothing heard.
    """

    COUNTERS: ClassVar = {
        "cf_received": "CF_Updates received",
        "cc_sent": "CC_Updates sent",
        "credit_waits": "cycles in which a frame waited for credits, in spite of `stop`",
    }

    i: Stream
    o: Stream
    ctl: Stream
    stop: Signal
    up: Signal
    linked: Signal
    advancing: Signal
    waive: Signal
    counters: Any

    def __init__(self, config: EthernetLinkConfig) -> None:
        self.config = config
        super().__init__(
            {
                "i": In(packets(config.width, cls=index_bits(config.classes))),
                "o": Out(packets(config.width)),
                "ctl": In(stream.Signature(64, always_ready=True)),
                "stop": Out(config.classes),
                "up": Out(1),
                **dict.fromkeys(("linked", "advancing", "waive") * config.retry, In(1)),
                "counters": Out(counter_layout(self.COUNTERS)),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        config = self.config
        channels = []
        for index in range(config.classes):
            m.submodules[f"channel_{index}"] = channel = CreditCounter(
                config.credit_limit(config.peer_buffer_bytes),
                [config.frame_credits, config.stop_reserve],
                consumed_bits=CONSUMED_BITS,
                freed_bits=FREED_BITS,
            )
            channels.append(channel)
        admits, has_slack = (Cat(channel.enough[n] for channel in channels) for n in range(2))
        m.d.comb += self.stop.eq(~Mux(self.up, has_slack, 0))

        self._read_cf_updates(m, channels)
        frames = register_ready(m, self.i)  # so ``i.ready`` need not look at the class
        between_frames = first_beat(m, frames)
        updating = Signal()
        admits = Mux(self.up, admits, 0)
        if config.retry:
            admits |= self.waive.replicate(config.classes)
        spend = self._admit(m, frames, between_frames, admits, updating)
        m.d.comb += [channel.spend.eq(spend[index]) for index, channel in enumerate(channels)]
        self._send_cc_updates(m, channels, between_frames, updating)
        return m

    def _read_cf_updates(self, m: Module, channels: Sequence[CreditCounter]) -> None:
        update = view(CfUpdate)
        heard = Signal(len(channels))
        m.d.comb += [update.eq(reverse_bytes(self.ctl.payload)), self.up.eq(heard.all())]
        known = (update.kind == CF_UPDATE_KIND) & (update.o_code == CF_UPDATE_O_CODE)
        arrived = stage(m, "arrived", self.config.registered, self.ctl.valid & known, update=update)
        with m.If(arrived.valid):
            count(m, self.counters.cf_received)
            for index, channel in enumerate(channels):
                for report in (arrived.update.first, arrived.update.second):
                    with m.If(report.channel == index):
                        m.d.sync += [channel.freed.eq(report.freed), heard[index].eq(1)]

    def _admit(
        self, m: Module, frames: Stream, first: Signal, admits: Value, updating: Signal
    ) -> Value:
        """Passes ``frames`` to ``o``. The result has a bit for each class, high to charge it."""
        classes = self.config.classes
        named = Cat(frames.p.cls % classes == index for index in range(classes))
        channel = Signal(classes)
        current = Signal(classes, reset_less=True)
        allowed = ~first | (named & admits).any()
        m.d.comb += [
            channel.eq(Mux(first, named, current)),
            self.o.valid.eq(frames.valid & allowed),
            self.o.payload.eq(frames.payload.as_value()),
            frames.ready.eq(self.o.ready & allowed & ~updating),
        ]
        m.d.sync += current.eq(channel)
        count(m, self.counters.credit_waits, frames.valid & ~allowed)
        return Mux(fire(frames) & starts_credit(m, frames), channel, 0)

    def _send_cc_updates(
        self,
        m: Module,
        channels: Sequence[CreditCounter],
        between_frames: Signal,
        updating: Signal,
    ) -> None:
        """Overrides ``o`` while ``updating``. No frame is charged then, so the totals are exact."""
        config, size = self.config, MIN_FRAME_BYTES - FCS_BYTES
        head = MAC_CONTROL_ADDRESS.to_bytes(6) + config.source_address.to_bytes(6)
        head += CC_UPDATE_SIGNATURE
        totals = [channel.consumed for channel in channels]
        unused = Const(0, 8 * (size - len(head)) - CONSUMED_BITS * len(totals))
        frame = reverse_bytes(
            Cat(unused, *totals[::-1], Const(int.from_bytes(head), 8 * len(head)))
        )

        timer = Signal(range(config.cc_update_cycles))
        due = Signal()
        beats = config.beats(size)
        beat = Signal(index_bits(beats))
        last = beat == beats - 1
        offered = Signal()  # a frame's first beat is on ``o``, and must stay there
        m.d.sync += offered.eq(stalled(self.o) & ~updating)
        m.d.comb += updating.eq(due & between_frames & ~offered)
        with m.If(updating):
            m.d.comb += [
                self.o.valid.eq(1),
                self.o.p.data.eq(frame.word_select(beat, config.width)),
                self.o.p.keep.eq(Mux(last, (2 << (size - 1) % config.lanes) - 1, Const(-1))),
                self.o.p.last.eq(last),
                self.o.p.bad.eq(0),
            ]
            with m.If(self.o.ready):
                m.d.sync += [beat.eq(Mux(last, 0, beat + 1)), due.eq(~last)]
                count(m, self.counters.cc_sent, last)

        owed = due
        if config.retry:
            owed = Signal()
            with m.If(owed & self.advancing & ~due):
                m.d.sync += [owed.eq(0), due.eq(1)]
            with m.If(~self.linked):
                m.d.sync += owed.eq(1)
        m.d.sync += timer.eq(timer + 1)
        with m.If(timer == config.cc_update_cycles - 1):
            m.d.sync += [timer.eq(0), owed.eq(1)]
