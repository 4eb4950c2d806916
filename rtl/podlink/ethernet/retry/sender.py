"""The transmitter of link-level retry."""

from typing import Any, ClassVar

from amaranth.hdl import Cat, Module, Mux, ResetInserter, Signal, Value
from amaranth.lib import stream, wiring
from amaranth.lib.wiring import In, Out

from ...lib.bits import at_most, index_bits, less, named
from ...lib.counters import count_events, counter_layout, event_flags
from ...lib.ram import Ram
from ...lib.replay import ReplayStore, ReplayWindow
from ...lib.stream import SkidBuffer, Stream, beat_layout, fire, first_beat, packets
from .config import ROOM_LAG, RetryConfig
from .format import RESTARTED, Kind, Message, numbered, preamble_of


class RetrySender(wiring.Component):
    """Numbers the frames of ``i``, keeps them until they are acknowledged, and sends them again.

    Frames come with their FCS, so a replay repeats them bit for bit, poison included. They must
    have no gaps, and at most ``frame_beats`` beats. One begins only if a largest one would fit.

    While ``asking``, INITs for ``number`` are to be sent, and ``init_queued`` says that one has yet
    to leave. ``overdue`` and ``hopeless`` come from :class:`RetryTimers`, which watches ``up``,
    ``waiting``, ``progress`` and ``rewinding``. ``has_room`` is high while the store takes frames,
    ``advancing`` while no replay is under way either. While ``dead``, new frames are discarded.

    Latency: none for a new frame; ``o.ready`` passes through to ``i.ready``. Throughput: 1 beat per
    cycle, with 1 idle cycle after a replayed frame. Reset: empty, and asking for number 0.
    """

    COUNTERS: ClassVar = {
        "llr_tx_ok": "frames numbered and stored, without the poisoned ones",
        "llr_tx_poisoned": "poisoned frames numbered and stored",
        "llr_tx_replay": "replays begun; each resends all that is unacknowledged",
        "llr_tx_flush": "times that the sender gave up, or heard that the far end had been reset",
        "llr_tx_abandoned": "frames that a flush gave up; each has arrived once or not at all",
        "drop_dead_queued": "frames that were in the transmit FIFO when the link died",
        "llr_rx_ack_nack_seq_error": "ACKs and NACKs ignored for a number outside the window",
    }

    i: Stream
    o: Stream
    heard: Stream
    asking: Signal
    number: Signal
    init_queued: Signal
    overdue: Signal
    hopeless: Signal
    dead: Signal
    up: Signal
    waiting: Signal
    progress: Signal
    rewinding: Signal
    has_room: Signal
    advancing: Signal
    counters: Any

    def __init__(self, config: RetryConfig) -> None:
        self.config = config
        self.window = ReplayWindow(config.numbers, config.store_frames)
        flags = ("up", "waiting", "progress", "rewinding", "has_room", "advancing")
        super().__init__(
            {
                "i": In(packets(config.width)),
                "o": Out(numbered(config.width)),
                "heard": In(stream.Signature(Message, always_ready=True)),
                **dict.fromkeys(("init_queued", "overdue", "hopeless", "dead"), In(1)),
                **dict.fromkeys(flags, Out(1)),
                "asking": Out(1, init=1),
                "number": Out(config.sequence_bits),
                "counters": Out(counter_layout(self.COUNTERS)),
            }
        )
        self._events = event_flags(
            {name: text for name, text in self.COUNTERS.items() if name != "llr_tx_abandoned"}
        )
        self._oldest = Signal(config.sequence_bits)  # the first that is unacknowledged
        self._again = Signal(config.sequence_bits, reset_less=True)  # the next to be replayed
        self._passing = Signal()  # ``i`` is joined to ``o``
        self._flushing = Signal()
        self._seeking = Signal()
        self._replaying = Signal()  # the store is being read
        self._resending = Signal()  # and is joined to ``o``

    def elaborate(self, platform: object) -> Module:
        m = Module()
        m.submodules.window = self.window
        nacked = self._take_acknowledgements(m)
        first = first_beat(m, self.i)
        taken = named(m, self._passing & self.i.valid & self.o.ready)
        dropping = self._discard(m, first)
        stored = self._store(m, taken, first)
        self._measure_room(m, taken)
        self._decide(m, nacked, stored, first, dropping)

        beat = Mux(self._resending, stored.payload, self.i.payload)
        m.d.comb += [
            self.o.valid.eq(self._passing & self.i.valid | self._resending & stored.valid),
            self.o.payload.eq(beat),
            self.o.p.bad.eq(0),
            self.o.p.preamble.eq(preamble_of(Mux(self._resending, self._again, self.number))),
            self.i.ready.eq(self._passing & self.o.ready | dropping),
            stored.ready.eq(self._resending & self.o.ready),
            self.window.append.eq(taken & self.i.p.last),
            self._events.llr_tx_ok.eq(self.window.append & ~self.i.p.bad),
            self._events.llr_tx_poisoned.eq(self.window.append & self.i.p.bad),
        ]
        with m.If(self.window.append):
            m.d.sync += self.number.eq(self.config.numbers.after(self.number))
        count_events(m, self.counters, self._events)
        self._count_abandoned(m)
        return m

    def _count_abandoned(self, m: Module) -> None:
        """A flush frees its frames all at once, some cycles after it has begun."""
        begun, total = Signal(), self.counters.llr_tx_abandoned
        m.d.sync += begun.eq(self._flushing)
        with m.If(self._flushing & ~begun):
            m.d.sync += total.eq(total + self.window.outstanding)

    def _hears(self, kind: Kind) -> Value:
        return self.heard.valid & (self.heard.p.kind == kind)

    def _take_acknowledgements(self, m: Module) -> Value:
        """Frees what an ACK, a NACK or a flush covers. The result pulses for a valid NACK."""
        window = self.window
        nack, judged = Signal(), Signal()
        m.d.sync += [
            window.ack.eq(
                self._flushing | self.up & (self._hears(Kind.ACK) | self._hears(Kind.NACK))
            ),
            window.number.eq(Mux(self._flushing, window.newest, self.heard.p.sequence)),
            nack.eq(self.up & self._hears(Kind.NACK)),
            judged.eq(nack),
            self.progress.eq(window.freed),
        ]
        with m.If(window.freed):
            m.d.sync += self._oldest.eq(self.config.numbers.after(window.rewind_to))
        m.d.comb += [
            self.waiting.eq(window.outstanding.any()),
            self._events.llr_rx_ack_nack_seq_error.eq(window.bad_ack),
        ]
        nacked = Signal()
        m.d.sync += nacked.eq(judged & ~window.bad_ack)
        return nacked

    def _discard(self, m: Module, first: Signal) -> Signal:
        """High while the beats of ``i`` go nowhere. It changes only between frames."""
        dropping = Signal()
        unfinished = Mux(self.i.valid, ~self.i.p.last, ~first)
        m.d.sync += dropping.eq(self.dead & ~self.up & ~self._passing | dropping & unfinished)
        m.d.comb += self._events.drop_dead_queued.eq(dropping & self.i.valid & first)
        return dropping

    def _store(self, m: Module, taken: Signal, first: Signal) -> Stream:
        """Writes new frames. The result has every beat from the one sought, while replaying."""
        config = self.config
        shape = beat_layout(config.width)
        store = ReplayStore(shape, config.store_beats, config.store_frames)
        ahead = SkidBuffer(shape)
        # Nothing is written during a replay, so stalling the store stalls only its reads.
        m.submodules.store = store
        m.d.comb += store.en.eq(ahead.i.ready | ~self._replaying)
        m.submodules.ahead = ResetInserter(~self._replaying)(ahead)
        primed = Signal(ReplayStore.READ_LATENCY - 1)
        m.d.sync += primed.eq(Mux(self._replaying, Cat(1, primed), 0))
        m.d.comb += [
            store.write.en.eq(taken),
            store.write.first.eq(first),
            store.write.number.eq(self.number),
            store.write.commit.eq(self.i.p.last),
            store.write.data.eq(self.i.payload),
            store.read.first.eq(self._seeking),
            store.read.number.eq(self._oldest),
            ahead.i.valid.eq(primed[-1]),
            ahead.i.payload.eq(store.read.data),
        ]
        return ahead.o

    def _measure_room(self, m: Module, taken: Signal) -> None:
        """Counts beats as they are stored, and looks up that count for the last frame freed."""
        config, window = self.config, self.window
        written = Signal(index_bits(config.store_beats + 1))
        following = named(m, (written + 1)[: len(written)])
        freed = Signal.like(written)
        m.submodules.ends = ends = Ram(len(written), 1 << index_bits(config.store_frames + 1))
        m.d.comb += [
            ends.write.en.eq(taken),
            ends.write.addr.eq(self.number),
            ends.write.data.eq(following),
            ends.read[0].addr.eq(window.rewind_to),
        ]
        with m.If(taken):
            m.d.sync += written.eq(following)
        with m.If(self.progress):
            m.d.sync += freed.eq(ends.read[0].data)
        used = named(m, (written - freed)[: len(written)])
        m.d.sync += self.has_room.eq(
            at_most(used, config.store_beats - config.frame_beats - ROOM_LAG)
            & at_most(window.outstanding, config.store_frames - 1 - ROOM_LAG)
        )

    def _decide(
        self, m: Module, nacked: Value, stored: Stream, first: Signal, dropping: Signal
    ) -> None:
        """The state machine. It changes the source of ``o`` only between frames."""
        window, heard = self.window, self.heard.p
        left = Signal.like(window.outstanding, reset_less=True)  # frames that the replay owes
        wanted, leading, failing = Signal(), Signal(), Signal()
        echoed, restarted = Signal(), Signal()
        m.d.sync += [
            echoed.eq(self._hears(Kind.INIT_ECHO) & (heard.sequence == self.number) & self.asking),
            restarted.eq(self._hears(Kind.INIT) & (heard.data == RESTARTED)),
        ]
        fails = named(m, self.hopeless | restarted)
        with m.If(fails):
            m.d.sync += [failing.eq(1), self.up.eq(0)]
        with m.If(self.overdue | nacked):
            m.d.sync += wanted.eq(1)
        with m.Elif(self._seeking | self._flushing):
            m.d.sync += wanted.eq(0)

        with m.FSM() as fsm:
            with m.State("INIT"):  # until the receiver has taken our number
                m.d.sync += failing.eq(0)
                with m.If(echoed):
                    m.d.sync += self.asking.eq(0)
                    m.next = "AGREED"

            with m.State("AGREED"):  # an INIT that followed a frame would rewind the receiver
                with m.If(failing | fails):
                    m.d.sync += self.asking.eq(1)
                    m.next = "INIT"
                with m.Elif(~self.init_queued):
                    m.d.sync += self.up.eq(1)
                    m.next = "ADVANCE"

            with m.State("ADVANCE"):  # new frames
                begun = named(m, self._passing & (~first | self.i.valid))
                m.d.comb += self.advancing.eq(self.has_room & ~wanted & ~failing & ~dropping)
                m.d.sync += self._passing.eq(self.advancing | begun & ~window.append)
                with m.If(~self._passing & failing):
                    m.next = "FLUSH"
                with m.Elif(~self._passing & wanted):
                    m.next = "SEEK"

            with m.State("SEEK"):  # finds the oldest frame in the store
                m.d.comb += self._events.llr_tx_replay.eq(wanted & self.waiting)
                m.d.sync += [
                    self._again.eq(self._oldest),
                    left.eq(window.outstanding),
                    leading.eq(wanted & self.waiting),
                    self._replaying.eq(self.waiting),
                    self._resending.eq(self.waiting),
                ]
                with m.If(self.waiting):
                    m.next = "REPLAY"
                with m.Else():
                    m.next = "ADVANCE"

            with m.State("REPLAY"), m.If(fire(stored) & stored.p.last):  # one stored frame
                m.d.sync += [
                    self._again.eq(self.config.numbers.after(self._again)),
                    left.eq(left - 1),
                    leading.eq(0),
                    self._resending.eq(0),
                ]
                m.next = "REPLAYED"

            with m.State("REPLAYED"):  # starts over for a new call, or to skip what was freed
                m.d.sync += self._replaying.eq(0)
                with m.If(failing | (left == 0)):
                    m.next = "ADVANCE"
                with m.Elif(wanted | less(window.outstanding, left)):
                    m.next = "SEEK"
                with m.Else():
                    m.d.sync += [self._replaying.eq(1), self._resending.eq(1)]
                    m.next = "REPLAY"

            with m.State("FLUSH"), m.If(~self.waiting):  # frees everything, and keeps the number
                m.d.comb += self._events.llr_tx_flush.eq(1)
                m.d.sync += self.asking.eq(1)
                m.next = "INIT"

        m.d.comb += [
            self._seeking.eq(fsm.ongoing("SEEK")),
            self._flushing.eq(fsm.ongoing("FLUSH")),
            self.rewinding.eq(wanted | leading),
        ]
