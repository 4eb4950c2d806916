"""The UALink data link layer, joined up from its parts."""

from typing import Any, ClassVar

from amaranth.hdl import Const, Module, Mux, ResetInserter, Signal, Value
from amaranth.lib import stream, wiring
from amaranth.lib.wiring import In, Out

from ...lib.bits import view
from ...lib.counters import count, counter_layout
from ...lib.gearbox import Narrower, Widener
from ...lib.stream import Stream, fire, forward
from .config import (
    ACK_TIMEOUT,
    ANSWER_TIMEOUT,
    FOREIGN_ACKS,
    FULL_RATE,
    INTERLEAVE,
    SILENCE_LIMIT,
    UalinkDlConfig,
)
from .deframer import Deframer
from .format import BEAT_BITS
from .framer import Framer
from .messages import REPORTS, Messages
from .ports import OFFERED_TL_FLIT, TL_FLIT, Injection, PhyStatus, Settings, Status, phy_beat
from .receiver import Receiver
from .restart import RestartWatch
from .sender import Sender
from .states import LinkStates
from .timers import inject_errors, interleave_groups, pace, timeout
from .unpacker import Unpacker


class _Parts:
    """The submodules. Those that hold the state of a connection are in reset while it is down."""

    def __init__(self, m: Module, config: UalinkDlConfig) -> None:
        m.submodules.states = self.states = LinkStates()
        m.submodules.framer = self.framer = Framer(config.replay_flits)
        m.submodules.deframer = self.deframer = Deframer()
        self.sender = Sender(config.replay_flits)
        self.receiver = Receiver()
        self.watch = RestartWatch()
        self.unpacker = Unpacker()
        self.messages = Messages(config.uart_words)
        for name in ("sender", "receiver", "watch", "unpacker", "messages"):
            m.submodules[name] = ResetInserter(~self.states.running)(getattr(self, name))


class UalinkDl(wiring.Component):
    """One end of a UALink link: delivers each TL flit of ``tl_i`` once, in order, to the far end.

    ``phy_o`` and ``phy_i`` carry 640-byte DL flits. ``phy_o`` may be stalled at any beat, and
    ``phy_i`` may have gaps; its ``bad``, on any beat, marks a flit that FEC could not correct.
    ``uart_i`` and ``uart_o`` carry the UART's words.

    ``hold_idle`` holds the link in DL Idle. A pulse on ``contain`` takes it down for an error that
    the TL found in what it received, one on ``identify`` exchanges device ids and port numbers, and
    one on ``uart_reset`` resets the UART of both ends. Two ends whose other inputs are all 0 come
    up by themselves and open the TL's channel.

    Latency: 23 to 25 cycles from ``tl_i`` to the far ``tl_o``, at 512 bits with no wire delay.
    Throughput: 157 TL flits in 160 beats.
    Reset, and link down: TL flits under way are lost. Only reset clears the counters.
    No output depends combinationally on an input.
    """

    COUNTERS: ClassVar = {
        "tx_tl_flits": "TL flits taken from `tl_i`",
        "rx_tl_flits": "TL flits delivered on `tl_o`",
        "tx_buffer_full": "NOP flits sent because the replay buffer was full",
        "tx_injected": "flits that the error injector damaged",
        "replays": "replays started",
        "replayed_flits": "flits sent again",
        "replay_requests": "times that a missing flit was asked for",
        "replay_request_repeats": "times that it was asked for again, at the replay limit",
        "bad_fec": "flits with the PHY's mark",
        "bad_length": "flits that were cut short or too long",
        "bad_crc": "flits with a wrong CRC",
        "bad_op": "flits with a reserved op",
        "bad_zero_number": "flits with a sequence number of 0",
        "bad_stale": "flits refused while the link waited to hear a newly started partner",
        "bad_sequence": "intact flits with another number than the one due",
        "bad_ambiguous": "intact flits whose 3-bit number could not be trusted",
        "bad_ack": "Acks out of range",
        "bad_request": "replay requests out of range",
        "bad_slot": "TL flits that started in a slot with no room",
        "bad_message": "DL messages that were unknown, or out of place",
        "drop_offline": "TL flits that arrived while their channel was offline",
        "drop_uart": "UART words that arrived without credit",
        "link_downs": "times that the link left DL Up",
        "ack_timeouts": "times that it did so for lack of an Ack",
        "partner_restarts": "times that it did so because the partner had started anew",
        "silences": "times that it did so because no intact flit came",
    }

    tl_i: Stream
    tl_o: Stream
    phy_o: Stream
    phy_i: Stream
    link_up: Signal
    uart_i: Stream
    uart_o: Stream
    hold_idle: Signal
    contain: Signal
    identify: Signal
    uart_reset: Signal
    rs: Any
    settings: Any
    inject: Any
    status: Any
    counters: Any

    def __init__(self, config: UalinkDlConfig) -> None:
        self.config = config
        super().__init__(
            {
                "tl_i": In(stream.Signature(OFFERED_TL_FLIT)),
                "tl_o": Out(stream.Signature(TL_FLIT, always_ready=True)),
                "phy_o": Out(stream.Signature(phy_beat(config.phy_width))),
                "phy_i": In(stream.Signature(phy_beat(config.phy_width, bad=1), always_ready=True)),
                "link_up": Out(1),
                "uart_i": In(stream.Signature(32)),
                "uart_o": Out(stream.Signature(32)),
                "hold_idle": In(1),
                "contain": In(1),
                "identify": In(1),
                "uart_reset": In(1),
                "rs": In(PhyStatus),
                "settings": In(Settings),
                "inject": In(Injection),
                "status": Out(Status),
                "counters": Out(counter_layout(self.COUNTERS)),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        parts = _Parts(m, self.config)
        settings = self._fill_defaults(m)
        self._join_phy(m, parts)
        self._transmit(m, parts, settings)
        self._receive(m, parts, settings)
        self._converse(m, parts, settings)
        self._supervise(m, parts, settings)
        self._count(m, parts)
        return m

    def _fill_defaults(self, m: Module) -> Any:
        defaults = {
            "replay_limit": self.config.replay_limit,
            "ack_timeout": ACK_TIMEOUT,
            "silence_limit": SILENCE_LIMIT,
            "interleave": INTERLEAVE,
            "rate": FULL_RATE,
        }
        settings = view(Settings, reset_less=True)
        m.d.sync += settings.eq(self.settings)
        for name, default in defaults.items():
            with m.If(self.settings[name] == 0):
                m.d.sync += settings[name].eq(default)
        return settings

    def _join_phy(self, m: Module, parts: _Parts) -> None:
        width = self.config.phy_width
        if width == BEAT_BITS:
            forward(m, parts.framer.o, self.phy_o)
            forward(m, self.phy_i, parts.deframer.i)  # no beat is partial
            return
        m.submodules.narrower = narrower = Narrower(BEAT_BITS, width)
        m.submodules.widener = widener = Widener(BEAT_BITS, width)
        forward(m, parts.framer.o, narrower.i)
        forward(m, narrower.o, self.phy_o)
        forward(m, self.phy_i, widener.i)
        forward(m, widener.o, parts.deframer.i)

    def _transmit(self, m: Module, parts: _Parts, settings: Any) -> None:
        framer, sender, seal = parts.framer, parts.sender, parts.framer.seal
        rate = Signal(16, init=FULL_RATE)
        peer_rate = parts.messages.peer_rate
        m.d.sync += rate.eq(Mux(peer_rate < settings.rate, peer_rate, settings.rate))
        paced = pace(m, slot=framer.advance, taken=fire(self.tl_i), rate=rate)
        new_group = interleave_groups(
            m, seal=seal, size=settings.interleave, align=self.rs.group_start
        )
        forward(m, self.tl_i, framer.i)
        m.d.comb += [
            framer.running.eq(parts.states.running),
            framer.admit.eq(parts.messages.tl_online & paced),
            framer.damage.eq(inject_errors(m, self.inject, seal=seal)),
            framer.plan.eq(sender.plan),
            framer.header.eq(sender.header),
            sender.seal.eq(seal),
            sender.filled.eq(framer.filled),
            sender.up.eq(parts.states.up),
            sender.new_group.eq(new_group),
            sender.arrival.eq(parts.watch.delayed),
            sender.received.eq(parts.receiver.last),
            sender.ask.eq(parts.receiver.ask),
            self.status.unacknowledged.eq(sender.outstanding),
        ]

    def _receive(self, m: Module, parts: _Parts, settings: Any) -> None:
        deframer, watch, receiver = parts.deframer, parts.watch, parts.receiver
        forward(m, deframer.o, parts.unpacker.i)
        forward(m, parts.unpacker.o, self.tl_o)
        m.d.comb += [
            deframer.running.eq(parts.states.running),
            deframer.release.eq(receiver.accept & deframer.arrival.header.payload),
            watch.arrival.eq(deframer.arrival),
            watch.accepted.eq(receiver.accept),
            watch.last.eq(receiver.last),
            watch.bad_ack.eq(parts.sender.events.bad_ack),
            watch.reopening.eq(parts.messages.reopening),
            receiver.arrival.eq(watch.screened),
            receiver.limit.eq(settings.replay_limit),
            parts.unpacker.halt.eq(watch.restarted | self.contain),
            parts.unpacker.online.eq(parts.messages.tl_accepting),
        ]

    def _converse(self, m: Module, parts: _Parts, settings: Any) -> None:
        messages = parts.messages
        forward(m, messages.o, parts.framer.words)
        forward(m, parts.unpacker.words, messages.i)
        forward(m, self.uart_i, messages.uart_i)
        forward(m, messages.uart_o, self.uart_o)
        m.d.comb += [
            self.uart_i.ready.eq(messages.uart_i.ready & parts.states.running),
            messages.settings.eq(settings),
            messages.up.eq(parts.states.up),
            messages.seal.eq(parts.framer.seal),
            messages.identify.eq(self.identify),
            messages.uart_reset.eq(self.uart_reset),
            *(self.status[name].eq(getattr(messages, name)) for name in REPORTS),
        ]

    def _supervise(self, m: Module, parts: _Parts, settings: Any) -> None:
        states, framer, sender = parts.states, parts.framer, parts.sender
        intact = parts.watch.delayed.valid & ~parts.watch.delayed.bad
        stuck, unheard = Signal(), Signal()
        m.d.sync += [
            stuck.eq(states.up & (sender.outstanding != 0) & ~sender.freed),
            unheard.eq(states.up & ~intact),
        ]
        silent = timeout(m, run=unheard, tick=framer.seal, limit=settings.silence_limit)
        timed_out = timeout(m, run=stuck, tick=framer.seal, limit=settings.ack_timeout)
        m.d.comb += [
            states.fault.eq(self.rs.fault),
            states.hold_idle.eq(self.hold_idle),
            states.control_flit.eq(self.rs.control_flit),
            states.data_beat.eq(self.phy_i.valid),
            states.seal.eq(framer.seal),
            states.between.eq(framer.between),
            states.heard.eq(parts.watch.heard),
            states.restarted.eq(parts.watch.restarted | self._unanswered(m, parts, intact)),
            states.silent.eq(silent),
            states.timed_out.eq(timed_out),
            states.tx_contained.eq(framer.halted),
            states.rx_contained.eq(parts.unpacker.malformed | self.contain),
            self.link_up.eq(states.up),
            self.status.state.eq(states.state),
            self.status.down_reason.eq(states.reason),
        ]

    def _unanswered(self, m: Module, parts: _Parts, intact: Value) -> Value:
        """Pulses if the TL's channel does not open, because the ends are in different connections.

        After a restart, an old flit 1 can be taken for the new one, which is then dropped as its
        duplicate. Both ends would wait for the message in it for ever. Or the partner has taken
        more of our old flits, and keeps acknowledging those.
        """
        quiet = Signal()
        settled = (parts.sender.outstanding == 0) & ~parts.receiver.waiting
        m.d.sync += quiet.eq(parts.messages.tl_opening & settled)
        opening, bad_ack = parts.messages.tl_opening, parts.sender.events.bad_ack
        stands_still = timeout(m, run=quiet, tick=intact, limit=Const(ANSWER_TIMEOUT))
        return stands_still | timeout(m, run=opening, tick=bad_ack, limit=Const(FOREIGN_ACKS))

    def _count(self, m: Module, parts: _Parts) -> None:
        """Each event passes a register, so that the counters may lie far from the parts."""
        events = {"tx_injected": parts.framer.seal & parts.framer.damage}
        for part in vars(parts).values():
            events |= {name: part.events[name] for name, _ in part.events.shape()}
        for name in self.COUNTERS:
            happened = Signal(name=name)
            m.d.sync += happened.eq(events[name])
            count(m, self.counters[name], happened)
