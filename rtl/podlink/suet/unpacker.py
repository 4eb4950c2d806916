"""Splits a packet into its commands or responses, and holds them until the packet proves sound."""

from typing import Any, ClassVar

from amaranth.hdl import Cat, Module, Signal, unsigned
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out

from ..lib.bits import at_most, view
from ..lib.fifo import Fifo
from ..lib.levels import step as count_up_and_down
from ..lib.relay import relay
from ..lib.stream import Stream, fire, forward
from ..transport.packet_store import POSITION_BITS, PacketStore, fetch_signature, fetched_signature
from ..transport.ring import CURSOR_BITS, MAX_PACKET_BYTES, Ring, word_beats
from .config import SuetEndpointConfig
from .headers import from_wire, header_words, origin_layout, verdict_layout
from .records import arrival_layout
from .wire import MAX_COMMANDS, PacketHeader, PacketType, words_for


class Step(data.Struct):
    """What a grammar makes of the words at the cursor."""

    header_words: unsigned(3)
    data_bytes: unsigned(14)  # behind those
    malformed: unsigned(1)
    partial: unsigned(1)  # the entry has a second header, which is the next step
    more: unsigned(1)  # another entry follows


class Unpacker(wiring.Component):
    """The part of the receiver that requests and responses share. A subclass is the grammar.

    A packet is stored while its chain is walked. It ends in its CRC, and ``verdict`` says in time
    whether that was wrong. Only if the packet is undamaged and its chain is well formed does it
    appear: its header on ``arrival``, and its entries on ``o``. Otherwise it vanishes whole, and
    one of ``damaged``, ``unknown`` or ``malformed`` pulses.

    The user takes all of a packet's entries before the next ``arrival``. For an entry's data, it
    offers a ``fetch`` no later than the cycle after it has taken the entry.

    Latency: 2 cycles from the packet's end or 4 from its last step to ``arrival``; 2 more to ``o``.
    Throughput: 1 beat per cycle, 1 header in 2 cycles, and 2 cycles more for each packet.
    """

    entry_shape: ClassVar[Any]
    entry_words: ClassVar[int]  # that a step reads at once
    carry_shape: ClassVar[Any]  # what rides along with a fetch

    i: Stream
    verdict: Stream
    arrival: Stream
    o: Stream
    fetch: Stream
    fetched: Stream
    damaged: Signal
    unknown: Signal
    malformed: Signal

    def __init__(self, config: SuetEndpointConfig) -> None:
        self.config = config
        super().__init__(
            {
                "i": In(word_beats(config.width, origin_layout(config))),
                "verdict": In(stream.Signature(verdict_layout(config))),
                "arrival": Out(stream.Signature(arrival_layout(config))),
                "o": Out(self.entry_signature()),
                "fetch": In(fetch_signature(config.width, self.carry_shape)),
                "fetched": Out(fetched_signature(config.width, self.carry_shape)),
                "damaged": Out(1),
                "unknown": Out(1),
                "malformed": Out(1),
            }
        )

    @classmethod
    def entry_signature(cls) -> stream.Signature:
        fields = {
            "entry": cls.entry_shape,
            "index": range(MAX_COMMANDS),
            "ends_packet": 1,
            "word": POSITION_BITS - 2,  # where a fetch finds its data
        }
        return stream.Signature(data.StructLayout(fields))

    def accepts(self, header: Any) -> Any:
        """Whether a packet with this transport header belongs here."""
        raise NotImplementedError

    def read_entry(self, m: Module, words: Any, first: Any, go: Any) -> tuple[Any, Any]:
        """Returns the :class:`Step` for ``words``, and the entry 2 cycles after its ``go``.

        In the cycle after ``go``, ``words`` begins with the one word that lies behind them.
        """
        raise NotImplementedError

    def elaborate(self, platform: object) -> Module:
        m = Module()
        config = self.config
        m.submodules.ring = ring = Ring(config.width, origin_layout(config), words=self.entry_words)
        m.submodules.store = store = PacketStore(config.width, self.carry_shape)
        # It never fills: one packet is with the user, one on `arrival`, and one is being walked.
        m.submodules.entries = entries = Fifo(
            self.o.payload.shape(), 3 * MAX_COMMANDS, staged=True, latency=2, block=True
        )
        sound: Stream = stream.Signature(arrival_layout(config)).create()
        self._walk(m, ring, store.base, entries.i, sound)
        forward(m, self.i, ring.i)
        forward(m, relay(m, sound), self.arrival)
        forward(m, relay(m, entries.o), self.o)
        forward(m, self.fetch, store.fetch)
        forward(m, store.o, self.fetched)

        kept = sound.valid & sound.p.has_chain
        packets = Signal(2)  # whose entries have not all been taken
        count_up_and_down(m, packets, up=kept, down=fire(self.o) & self.o.p.ends_packet)
        m.d.comb += [
            store.i.valid.eq(fire(self.i) & ~ring.at_limit),
            store.i.payload.eq(self.i.p.data),
            store.keep.eq(kept),
            store.drop.eq(ring.finish & ~kept),
            store.needed.eq(packets != 0),
            ring.pause.eq(store.full),
            entries.commit.eq(store.keep),
            entries.discard.eq(store.drop),
        ]
        return m

    def _walk(self, m: Module, ring: Ring, base: Signal, entries: Stream, sound: Stream) -> None:
        """Follows the chain of headers, and judges the packet."""
        cursor = Signal(CURSOR_BITS, init=header_words(self.config))
        seen = Signal(range(MAX_COMMANDS + 1))
        unknown = Signal()
        malformed = Signal()
        overrun = Signal()  # the chain runs into the CRC
        settled = Signal()  # and that is known
        go, went = Signal(), Signal()
        words = Signal.like(ring.window, reset_less=True)
        fresh = from_wire(m, self.config, ring.data, ring.sideband)
        header = view(PacketHeader, reset_less=True)
        step, entry = self.read_entry(m, words, seen == 0, go)
        m.d.sync += [
            words.eq(ring.window),
            overrun.eq(ring.overrun),
            went.eq(go),
            settled.eq(ring.ended & ~go & ~went & ~ring.finish),
        ]
        m.d.comb += [
            ring.cursor.eq(cursor),
            ring.further.eq(go),
            sound.p.peer.eq(ring.sideband.peer),
            sound.p.congested.eq(ring.sideband.congested),
            sound.p.header.eq(header),
            sound.p.has_chain.eq(header.next_header != 0),
        ]

        failed = self._hidden_psn(m, header, sound) if self.config.folds else self.verdict.p.failed

        data_at = cursor + step.header_words
        found = view(entries.payload.shape(), reset_less=True)
        is_found = Signal(2)  # one and two cycles ago
        with m.If(go):
            m.d.sync += [
                found.eq(0),
                found.index.eq(seen),
                found.ends_packet.eq(~step.more),
                found.word.eq(data_at),
            ]
        m.d.sync += [
            is_found.eq(Cat(go & ~step.partial, is_found)),
            entries.valid.eq(is_found[1]),
            entries.payload.eq(found),
            entries.p.entry.eq(entry),
            entries.p.word.eq(base[2:] + found.word),
        ]

        with m.FSM():
            with m.State("HEADER"):
                accepted = self.accepts(fresh)
                m.d.sync += [header.eq(fresh), unknown.eq(~accepted)]
                with m.If(ring.reached & accepted & (fresh.next_header != 0)):
                    m.next = "FETCH"
                    if self.config.folds:
                        m.d.sync += cursor.eq(fresh.type != PacketType.REQUEST)
                with m.Elif(ring.reached):
                    m.next = "END"

            with m.State("FETCH"):
                with m.If(~at_most(cursor, MAX_PACKET_BYTES // 4 - 1) | (seen == MAX_COMMANDS)):
                    m.d.sync += malformed.eq(1)
                    m.next = "END"
                with m.Elif(ring.has_window):
                    m.next = "DECODE"

            with m.State("DECODE"):
                m.d.comb += go.eq(1)
                m.d.sync += [
                    cursor.eq(data_at + words_for(step.data_bytes)),
                    seen.eq(seen + ~step.partial),
                    malformed.eq(step.malformed),
                ]
                with m.If(step.malformed | ~step.partial & ~step.more):
                    m.next = "END"
                with m.Else():
                    m.next = "FETCH"

            # What follows the chain is padding. Once it has passed, the verdict is known.
            with m.State("END"):
                m.d.comb += ring.unwanted.eq(1)
                with m.If(settled & self.verdict.valid & sound.ready):
                    m.d.comb += [ring.finish.eq(1), self.verdict.ready.eq(1)]
                    m.d.sync += [cursor.eq(cursor.init), seen.eq(0), malformed.eq(0)]
                    with m.If(failed | ring.oversize):
                        m.d.comb += self.damaged.eq(1)
                    with m.Elif(malformed | overrun):
                        m.d.comb += self.malformed.eq(1)
                    with m.Elif(unknown):
                        m.d.comb += self.unknown.eq(1)
                    with m.Else():
                        m.d.comb += sound.valid.eq(1)
                    m.next = "HEADER"

    def _hidden_psn(self, m: Module, header: Any, sound: Stream) -> Any:
        """Gives a folded request the PSN from its CRC. Returns whether the packet is damaged."""
        verdict, is_request = self.verdict.payload, header.type == PacketType.REQUEST
        with m.If(is_request):
            m.d.comb += sound.p.header.psn.eq(verdict.psn)
        return verdict.failed | is_request & header.flags.request.syn & (header.psn != verdict.psn)
