"""The ordered sets of link-level retry: reading them, and when each is sent."""

from typing import Any, ClassVar

from amaranth.hdl import Cat, Module, Mux, Signal, Value
from amaranth.lib import stream, wiring
from amaranth.lib.wiring import In, Out

from ...lib.bits import reverse_bytes, view
from ...lib.counters import count_events, counter_layout, event_flags
from ...lib.stream import Stream, fire
from ..format import CF_UPDATE_KIND
from .config import RetryConfig
from .format import CONTROL_CHARACTER, O_CODE, RESTARTED, Kind, Message

INIT_SPACINGS = 4
"""An INIT is repeated after this many times the spacing of ACKs."""


class Messenger(wiring.Component):
    """Shows the well-formed messages of ``i`` on ``heard``, and shares ``o`` between all senders.

    An echo goes first, then an INIT, then a NACK or an ACK. Those take turns with ``other``, the
    CF_Updates. ``tick`` is high once for each beat of link time. The remaining ports are those of
    :class:`RetrySender` and :class:`RetryReceiver`.

    Latency: 1 cycle in and 2 out. Throughput: a set in every cycle in, and in every third out.
    Reset: nothing is queued. ``o`` and ``heard`` come from registers.
    """

    COUNTERS: ClassVar = {
        **{f"llr_tx_{kind.name.lower()}": f"{kind.name}s sent" for kind in Kind},
        **{f"llr_rx_{kind.name.lower()}": f"{kind.name}s received" for kind in Kind},
        "llr_rx_malformed": "ordered sets ignored for an unknown type or a wrong fixed field",
    }

    i: Stream
    heard: Stream
    other: Stream
    o: Stream
    tick: Signal
    asking: Signal
    number: Signal
    init_queued: Signal
    numbered: Signal
    expected: Signal
    accepted: Signal
    acking: Signal
    nack: Signal
    nack_taken: Signal
    counters: Any

    def __init__(self, config: RetryConfig) -> None:
        self.config = config
        super().__init__(
            {
                "i": In(stream.Signature(64, always_ready=True)),
                "heard": Out(stream.Signature(Message, always_ready=True)),
                "other": In(stream.Signature(64)),
                "o": Out(stream.Signature(64)),
                **dict.fromkeys(("tick", "asking", "numbered", "acking", "nack"), In(1)),
                **dict.fromkeys(("number", "expected", "accepted"), In(config.sequence_bits)),
                **dict.fromkeys(("init_queued", "nack_taken"), Out(1)),
                "counters": Out(counter_layout(self.COUNTERS)),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        events = event_flags(self.COUNTERS)
        self._listen(m, events)
        self._speak(m, events)
        count_events(m, self.counters, events)
        return m

    def _listen(self, m: Module, events: Any) -> None:
        message, heard = view(Message), view(Message, reset_less=True)
        framed = (message.control == CONTROL_CHARACTER) & (message.o_code == O_CODE)
        is_ack = (message.kind == Kind.ACK) | (message.kind == Kind.NACK)
        is_init = (message.kind == Kind.INIT) | (message.kind == Kind.INIT_ECHO)
        is_ours = framed & (message.reserved == 0) & (is_init | is_ack & (message.data == 0))
        is_credit = framed & (message.kind.as_value() == CF_UPDATE_KIND & 0xFF)
        m.d.sync += [self.heard.valid.eq(self.i.valid & is_ours), heard.eq(message)]
        m.d.comb += [
            message.eq(reverse_bytes(self.i.payload)),
            self.heard.payload.eq(heard),
            events.llr_rx_malformed.eq(self.i.valid & ~is_ours & ~is_credit),
        ]
        for kind in Kind:
            name = f"llr_rx_{kind.name.lower()}"
            m.d.comb += events[name].eq(self.heard.valid & (heard.kind == kind))

    def _speak(self, m: Module, events: Any) -> None:
        """Chooses what to send in one cycle, and builds it in the next."""
        message = view(Message, reset_less=True)
        echo_data = Signal.like(message.data, reset_less=True)
        echo_due, init_due, ack_due = Signal(), Signal(init=1), Signal()
        offers = {  # in order of priority: whether it is due, its number and its data
            Kind.INIT_ECHO: (echo_due, self.expected, echo_data),
            Kind.INIT: (init_due & self.asking, self.number, Mux(self.numbered, 0, RESTARTED)),
            Kind.NACK: (self.nack, self.accepted, 0),
            Kind.ACK: (ack_due & self.acking, self.accepted, 0),
        }
        chosen = {kind: Signal(name=f"{kind.name.lower()}_chosen") for kind in offers}
        busy, others_turn = Signal(), Signal()
        any_due = Cat(due for due, _, _ in offers.values()).any()
        m.d.comb += [
            self.o.payload.eq(reverse_bytes(message)),
            self.nack_taken.eq(chosen[Kind.NACK]),
        ]

        m.d.sync += Cat(self.other.ready, *chosen.values()).eq(0)
        with m.If(busy):
            with m.If(fire(self.o)):
                m.d.sync += [busy.eq(0), self.o.valid.eq(0), self.init_queued.eq(0)]
        with m.Elif(self.other.valid & (others_turn | ~any_due)):
            m.d.sync += [busy.eq(1), self.other.ready.eq(1), others_turn.eq(0)]
        for kind, (due, _, _) in offers.items():
            with m.Elif(due):
                m.d.sync += [busy.eq(1), chosen[kind].eq(1), others_turn.eq(1)]
                m.d.sync += self.init_queued.eq(kind is Kind.INIT)

        with m.If(self.other.ready):
            m.d.sync += [self.o.valid.eq(1), message.eq(reverse_bytes(self.other.payload))]
        for kind, (_, number, data) in offers.items():
            m.d.comb += events[f"llr_tx_{kind.name.lower()}"].eq(chosen[kind])
            with m.If(chosen[kind]):
                m.d.sync += [
                    self.o.valid.eq(1),
                    message.eq(Message.const({"control": CONTROL_CHARACTER, "o_code": O_CODE})),
                    message.kind.eq(kind),
                    message.sequence.eq(number),
                    message.data.eq(data),
                ]

        ack_time, init_time = self._pace(m)
        hears_init = self.heard.valid & (self.heard.p.kind == Kind.INIT)
        m.d.sync += [
            echo_due.eq(hears_init | echo_due & ~chosen[Kind.INIT_ECHO]),
            init_due.eq(~self.asking | init_time | init_due & ~chosen[Kind.INIT]),
            ack_due.eq(ack_time | ack_due & ~chosen[Kind.ACK]),
        ]
        with m.If(hears_init):
            m.d.sync += echo_data.eq(self.heard.p.data)

    def _pace(self, m: Module) -> tuple[Value, Value]:
        """A pulse whenever an ACK is due, and another whenever an INIT is to be repeated."""
        beats = self.config.spacing_beats
        elapsed, spacings = Signal(range(beats + 1)), Signal(range(INIT_SPACINGS))
        ack_time = Signal()
        m.d.sync += ack_time.eq(self.tick & (elapsed == beats - 1))
        with m.If(self.tick):
            m.d.sync += elapsed.eq(Mux(elapsed == beats - 1, 0, elapsed + 1))
        m.d.sync += spacings.eq(Mux(self.asking, spacings + ack_time, 0))
        return ack_time, ack_time & (spacings == INIT_SPACINGS - 1)
