"""The receiver of link-level retry."""

from typing import Any, ClassVar

from amaranth.hdl import Module, Mux, Signal
from amaranth.lib import stream, wiring
from amaranth.lib.wiring import In, Out

from ...lib.bits import named, view
from ...lib.counters import count_events, counter_layout, event_flags
from ...lib.stage import stage
from ...lib.stream import Stream, beat_layout, first_beat, packets
from .config import RetryConfig
from .format import PLAIN_PREAMBLE, Kind, Message, numbered, read_preamble


class RetryReceiver(wiring.Component):
    """Passes the frame with the ``expected`` number, and those with none, and drops all others.

    It judges a frame by its first beat, so the frame may be cut through. If it then proves
    ``damaged``, it ends ``bad`` and is expected again. The same holds for a frame that meets
    ``congested``, which ends there: so a client that stalls loses nothing.

    ``numbered`` rises with the first INIT. From then on ``accepted`` is to be sent: in one NACK
    while ``nack`` is high, which ``nack_taken`` ends, and in ACKs while ``acking``.
    ``intact`` is the deframer's, and ``counted`` the same for ``o``.

    Latency: 1 cycle if ``registered``, else none. Neither port stalls. Reset: no number is known.
    """

    COUNTERS: ClassVar = {
        "llr_rx_ok": "numbered frames received with a good FCS",
        "llr_rx_poisoned": "numbered frames received with a poisoned FCS",
        "llr_rx_bad": "numbered frames received damaged",
        "llr_rx_expected_seq_good": "frames accepted",
        "llr_rx_expected_seq_poisoned": "frames accepted, and marked `bad` for their poison",
        "llr_rx_expected_seq_bad": "expected frames that were damaged, and were asked for again",
        "llr_rx_refused": "expected frames that were asked for again because `o` stalled",
        "llr_rx_missing_seq": "frames dropped because an earlier one is missing",
        "llr_rx_duplicate_seq": "frames dropped because they had been accepted before",
        "llr_rx_replay": "frames whose number was not ahead of the one before",
        "llr_rx_unknown": "frames dropped for a malformed preamble, or ahead of the first INIT",
    }

    i: Stream
    damaged: Signal
    poisoned: Signal
    intact: Signal
    o: Stream
    counted: Signal
    congested: Signal
    heard: Stream
    numbered: Signal
    expected: Signal
    accepted: Signal
    acking: Signal
    nack: Signal
    nack_taken: Signal
    counters: Any

    def __init__(self, config: RetryConfig) -> None:
        self.config = config
        inputs = ("damaged", "poisoned", "intact", "congested", "nack_taken")
        super().__init__(
            {
                "i": In(numbered(config.width, always_ready=True)),
                "o": Out(packets(config.width, always_ready=True)),
                "heard": In(stream.Signature(Message, always_ready=True)),
                **dict.fromkeys(inputs, In(1)),
                **dict.fromkeys(("counted", "numbered", "acking", "nack"), Out(1)),
                **dict.fromkeys(("expected", "accepted"), Out(config.sequence_bits)),
                "counters": Out(counter_layout(self.COUNTERS)),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        init = named(m, self.heard.valid & (self.heard.p.kind == Kind.INIT))
        ended = self._filter(m, init)
        self._answer(m, ended, init)
        self._count(m, ended)
        return m

    def _filter(self, m: Module, init: Signal) -> Any:
        """Drives ``o``. The result describes each frame, a cycle after its last beat."""
        config, beat, numbers = self.config, self.i.p, self.config.numbers
        first = first_beat(m, self.i)
        eligible, number = read_preamble(beat.preamble)
        number = number[: config.sequence_bits]
        known = named(m, eligible & self.numbered)
        awaited = named(m, known & (number == self.expected))

        # These hold from the cycle after a frame's first beat to the one after its last.
        frame = {
            "known": known,
            "plain": named(m, beat.preamble == PLAIN_PREAMBLE),
            "awaited": awaited,
            "number": number,
            "seen": ~numbers.distance(number, self.accepted)[-1],
        }
        held = {key: Signal(len(v), name=key, reset_less=True) for key, v in frame.items()}
        with m.If(self.i.valid & first):
            m.d.sync += [held[key].eq(value) for key, value in frame.items()]

        flowing, renumbered = Signal(), Signal()
        takes = Mux(first, awaited & ~self.congested, flowing)
        cut = named(m, ~first & flowing & (self.congested | renumbered))
        accepts = named(m, self.i.valid & beat.last & takes & ~cut & ~self.damaged)
        with m.If(self.i.valid):
            m.d.sync += [flowing.eq(takes & ~cut), renumbered.eq(0)]
        with m.If(accepts):
            m.d.sync += [
                self.expected.eq(numbers.after(self.expected)),
                self.accepted.eq(self.expected),
            ]
        with m.If(init):
            m.d.sync += [
                self.expected.eq(self.heard.p.sequence),
                self.accepted.eq(self.heard.p.sequence - 1),
                self.numbered.eq(1),
                renumbered.eq(1),
            ]

        out = view(beat_layout(config.width))
        m.d.comb += [out.eq(beat), out.last.eq(beat.last | cut), out.bad.eq(beat.bad | cut)]
        valid = self.i.valid & (takes | Mux(first, frame["plain"], held["plain"]))
        passed = stage(m, "passed", config.registered, valid, p=out, intact=self.intact & ~cut)
        m.d.comb += [
            self.o.valid.eq(passed.valid),
            self.o.payload.eq(passed.p),
            self.counted.eq(passed.intact),
        ]
        verdict = {"accepted": accepts, "damaged": self.damaged, "poisoned": self.poisoned}
        ended = stage(m, "ended", True, self.i.valid & beat.last, **verdict)
        vars(ended).update(held)
        return ended

    def _answer(self, m: Module, ended: Any, init: Signal) -> None:
        """The state machine, in two bits: it sends ACKs, then one NACK, and then nothing."""
        with m.If(self.nack_taken):
            m.d.sync += self.nack.eq(0)
        with m.If(init | ended.valid & ended.accepted):
            m.d.sync += [self.acking.eq(1), self.nack.eq(0)]
        with m.Elif(self.acking & ended.valid & ended.known & ~ended.seen):
            m.d.sync += [self.acking.eq(0), self.nack.eq(1)]

    def _count(self, m: Module, ended: Any) -> None:
        numbers, events = self.config.numbers, event_flags(self.COUNTERS)
        previous = Signal(numbers.bits)
        has_previous = Signal()
        good, poisoned = ~ended.damaged & ~ended.poisoned, ~ended.damaged & ended.poisoned
        with m.If(ended.valid & ended.known):
            m.d.sync += [previous.eq(ended.number), has_previous.eq(1)]
            m.d.comb += [
                events.llr_rx_ok.eq(good),
                events.llr_rx_poisoned.eq(poisoned),
                events.llr_rx_bad.eq(ended.damaged),
                events.llr_rx_expected_seq_good.eq(ended.accepted & good),
                events.llr_rx_expected_seq_poisoned.eq(ended.accepted & poisoned),
                events.llr_rx_expected_seq_bad.eq(ended.awaited & ended.damaged),
                events.llr_rx_refused.eq(ended.awaited & ~ended.damaged & ~ended.accepted),
                events.llr_rx_missing_seq.eq(~ended.awaited & ~ended.seen),
                events.llr_rx_duplicate_seq.eq(ended.seen),
                events.llr_rx_replay.eq(
                    has_previous & ~numbers.distance(ended.number, previous)[-1]
                ),
            ]
        m.d.comb += events.llr_rx_unknown.eq(ended.valid & ~ended.known & ~ended.plain)
        count_events(m, self.counters, events)
