"""Adds a CRC to the end of each packet, and checks and removes it."""

from collections.abc import Mapping
from typing import Any

from amaranth.hdl import Array, Cat, Const, Module, Mux, Signal, Value
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from .bits import mask_bytes, reverse_bytes, view
from .crc import Crc
from .crc_math import Algorithm, extend, with_suffix
from .stream import Stream, beat_layout, fire, first_beat, packets


class _TrailerStage(wiring.Component):
    """What the appender and the checker share: the trailer's format, and a generator."""

    i: Stream
    o: Stream

    def __init__(
        self,
        algorithm: Algorithm,
        width: int,
        poison: int,
        prefix_bytes: int,
        sideband: Mapping[str, Any] | None,
        members: Mapping[str, wiring.Member],
    ) -> None:
        if algorithm.crc_width % 8 or algorithm.crc_width >= width:
            raise ValueError(
                f"a trailer must be whole bytes and shorter than a beat of {width} bits,"
                f" not {algorithm.crc_width} bits"
            )
        self.algorithm, self.width, self.prefix_bytes = algorithm, width, prefix_bytes
        self.poison = poison
        self.lanes, self.trailer_bytes = width // 8, algorithm.crc_width // 8
        sideband = dict(sideband or {})
        self._beat = beat_layout(width, **sideband)
        prefix: dict[str, Any] = {"prefix": 8 * prefix_bytes} if prefix_bytes else {}
        i, o = packets(width, **sideband, **prefix), packets(width, **sideband)
        super().__init__({"i": In(i), "o": Out(o), **members})

    def _incoming(self, m: Module) -> Any:
        """The beat on ``i`` without its prefix."""
        beat = view(self._beat)
        m.d.comb += beat.eq(self.i.payload.as_value()[: self._beat.size])
        return beat

    def _generator(self, m: Module, beat: Any, latency: int, **options: Any) -> Crc:
        """A generator that is fed ``beat`` and carries it along. The caller shakes hands."""
        m.submodules.crc = crc = Crc(
            self.algorithm,
            self.width,
            latency=latency,
            prefix_bytes=self.prefix_bytes,
            carry=self._beat,
            **options,
        )
        m.d.comb += [crc.i.p[name].eq(beat[name]) for name in ("data", "keep", "last")]
        m.d.comb += crc.i.p.carry.eq(beat)
        if self.prefix_bytes:
            m.d.comb += crc.i.p.prefix.eq(self.i.p.prefix)
        return crc


class CrcAppender(_TrailerStage):
    """Pads each packet with zeros to ``min_bytes``, and appends its CRC.

    The CRC of a ``bad`` packet is XORed with ``poison``; the mark stays. With ``prefix_bytes``,
    ``i`` has a sideband field ``prefix``, byte 0 lowest, that the CRC covers first and that is not
    sent. ``running`` is the CRC through the beat on ``o``, for a user who must end a packet early.
    ``granule`` is as for :class:`Crc`, and counts after the padding.

    With ``suffix`` there are two more inputs, which count with a last beat on ``o``: if
    ``has_suffix``, the CRC also covers ``suffix``, which is as long as itself and is not sent.

    Latency: ``latency`` cycles for every beat. Throughput: 1 beat of ``o`` per cycle; ``i`` waits
    while padding or the trailer takes a beat of its own. ``o.ready`` passes through to ``i.ready``.
    Reset: beats under way are lost.
    """

    running: Signal
    has_suffix: Signal
    suffix: Signal

    def __init__(
        self,
        algorithm: Algorithm,
        width: int,
        *,
        min_bytes: int = 0,
        big_endian: bool = False,
        poison: int = 0,
        prefix_bytes: int = 0,
        suffix: bool = False,
        sideband: Mapping[str, Any] | None = None,
        latency: int = 3,
        granule: int = 1,
    ) -> None:
        self.min_bytes, self.latency, self.granule = min_bytes, latency, granule
        self.big_endian, self._takes_suffix = big_endian, suffix
        members = {"running": Out(algorithm.crc_width)}
        if suffix:
            members |= {"has_suffix": In(1), "suffix": In(algorithm.crc_width)}
        super().__init__(algorithm, width, poison, prefix_bytes, sideband, members)

    def elaborate(self, platform: object) -> Module:
        m = Module()
        beat = view(self._beat)
        crc = self._generator(m, beat, self.latency, granule=self.granule)
        self._pad(m, beat, crc.i)
        self._append(m, crc.o)
        return m

    def _pad(self, m: Module, beat: Any, sink: Stream) -> None:
        """Drives ``beat`` from ``i``, with zeros in its unused lanes and up to the least size."""
        incoming = self._incoming(m)
        filling = Signal()  # the packet has ended, and whole beats of padding follow
        kept = Mux(filling, 0, incoming.keep)
        m.d.comb += [
            beat.eq(incoming),
            beat.data.eq(mask_bytes(incoming.data, kept)),
            sink.valid.eq(self.i.valid | filling),
            self.i.ready.eq(sink.ready & ~filling),
        ]
        if not self.min_bytes:
            return

        # One bit for each byte that the packet still needs.
        needed = Signal(self.min_bytes, init=(1 << self.min_bytes) - 1)
        needed_later = needed[self.lanes :] if self.min_bytes > self.lanes else Const(0, 1)
        ended = incoming.last | filling
        was_bad = Signal(reset_less=True)
        m.d.comb += [
            beat.keep.eq(kept | needed),
            beat.last.eq(ended & ~needed_later[0]),
            beat.bad.eq(Mux(filling, was_bad, incoming.bad)),
        ]
        with m.If(fire(sink)):
            m.d.sync += [
                needed.eq(Mux(beat.last, needed.init, needed_later)),
                filling.eq(ended & needed_later[0]),
                was_bad.eq(beat.bad),
            ]

    def _append(self, m: Module, source: Stream) -> None:
        """Puts the trailer behind a last beat's bytes, and sends what spills in one more beat."""
        beat, width, lanes = source.p.carry, self.width, self.lanes
        value = source.p.crc
        if self._takes_suffix:
            value = Mux(self.has_suffix, with_suffix(m, self.algorithm, value, self.suffix), value)
        value ^= Mux(beat.bad, self.poison, 0)
        trailer = Mux(beat.last, reverse_bytes(value) if self.big_endian else value, 0)
        placed = Signal(width + 8 * self.trailer_bytes)
        keep = Cat(Const(-1, self.trailer_bytes), beat.keep)
        spills = beat.last & keep[lanes]
        spilling = Signal()
        m.d.comb += [
            placed.eq(Cat(Const(0, width), trailer) >> Cat(Const(0, 3), source.p.spare)),
            self.running.eq(source.p.crc),
            self.o.valid.eq(source.valid),
            self.o.payload.eq(beat),
            self.o.p.data.eq(Mux(spilling, placed[width:], beat.data | placed[:width])),
            self.o.p.keep.eq(Mux(spilling, keep[lanes:], keep[:lanes])),
            self.o.p.last.eq(beat.last & (spilling | ~spills)),
            source.ready.eq(self.o.ready & (spilling | ~spills)),
        ]
        with m.If(fire(self.o)):
            m.d.sync += spilling.eq(spills & ~spilling)


class CrcChecker(_TrailerStage):
    """Removes each packet's trailer, and marks the packet ``bad`` unless that was its CRC.

    The CRC is a reflected one, sent low byte first, as Ethernet's is.
    Three outputs say why, in the cycle in which the last beat leaves: ``poisoned`` if the trailer
    was the CRC XOR a non-zero ``poison``, ``failed`` if it was otherwise wrong, and ``marked`` if
    the packet came in ``bad``. A packet no longer than a trailer fails, and leaves as one byte.
    ``prefix_bytes`` is as for :class:`CrcAppender`.

    Latency: ``latency`` cycles for a last beat, or one less if it held nothing but trailer. Any
    other beat leaves ``latency - 1`` cycles after the next came in. Throughput: 1 beat per cycle.
    ``o.ready`` passes through to ``i.ready`` and the three pulses. Reset: beats under way are lost.
    """

    failed: Signal
    poisoned: Signal
    marked: Signal

    def __init__(
        self,
        algorithm: Algorithm,
        width: int,
        *,
        poison: int = 0,
        prefix_bytes: int = 0,
        sideband: Mapping[str, Any] | None = None,
        latency: int = 2,
    ) -> None:
        if latency < 2:
            raise ValueError(f"latency must be at least 2, not {latency!r}")
        if not algorithm.reflect_output:
            raise ValueError("the CRC must be reflected: no other leaves a residue, low byte first")
        self.latency = latency
        outputs = {"failed": Out(1), "poisoned": Out(1), "marked": Out(1)}
        super().__init__(algorithm, width, poison, prefix_bytes, sideband, outputs)

    def elaborate(self, platform: object) -> Module:
        m = Module()
        registered = self.latency > 3  # there is a cycle to spare for the comparison
        crc = self._generator(m, self._incoming(m), self.latency - 1 - registered, unwind=False)
        m.d.comb += [crc.i.valid.eq(self.i.valid), self.i.ready.eq(crc.i.ready)]

        valid, beat, verdict = crc.o.valid, crc.o.p.carry, self._judge(m, crc.o)
        ready = crc.o.ready
        if registered:
            judged = (
                Signal(name="judged"),
                view(self._beat, name="judged_beat", reset_less=True),
                Signal(2, name="verdict", reset_less=True),
            )
            ready = Signal()
            m.d.comb += crc.o.ready.eq(ready | ~judged[0])
            with m.If(crc.o.ready):
                m.d.sync += Cat(judged).eq(Cat(valid, beat, verdict))
            valid, beat, verdict = judged
        self._strip(m, valid, ready, beat, Cat(verdict, beat.bad))
        return m

    def _judge(self, m: Module, source: Stream) -> Value:
        """The bits ``failed`` and ``poisoned`` for a last beat on ``source``."""

        def leaves_residue(poison: int) -> Value:
            """The generator has run over the trailer too, and over the zeros that fill the beat."""
            fills = (bytes(self.trailer_bytes + spare) for spare in range(self.lanes))
            residues = Array(extend(self.algorithm, poison, fill) for fill in fills)
            return source.p.crc == residues[source.p.spare]

        empty = first_beat(m, source) & ~source.p.carry.keep[self.trailer_bytes]
        good = ~empty & leaves_residue(0)
        poisoned = ~empty & leaves_residue(self.poison) if self.poison else Const(0, 1)
        return Cat(~good & ~poisoned, poisoned)

    def _strip(self, m: Module, valid: Value, ready: Signal, beat: Any, verdict: Value) -> None:
        """Holds each beat until the next shows how much of it is trailer."""
        size = self.trailer_bytes
        held = view(self._beat, reset_less=True)
        holding = Signal()
        held_verdict = Signal(len(verdict), reset_less=True)
        # The next beat has nothing but trailer, so the packet ends in the one that is held.
        absorbs = holding & ~held.last & ~beat.keep[size]
        keep = Cat(held.keep[size:], Mux(held.last, 0, beat.keep[:size]))
        reasons = Mux(held.last, held_verdict, Mux(absorbs, verdict, 0))
        m.d.comb += [
            self.o.valid.eq(holding & (held.last | valid)),
            self.o.payload.eq(held),
            self.o.p.keep.eq(keep | 1),
            self.o.p.last.eq(held.last | absorbs),
            self.o.p.bad.eq(reasons.any()),
            Cat(self.failed, self.poisoned, self.marked).eq(Mux(fire(self.o), reasons, 0)),
            ready.eq(~holding | self.o.ready),
        ]
        with m.If(valid & ready):
            m.d.sync += [held.eq(beat), held_verdict.eq(verdict), holding.eq(~absorbs)]
        with m.Elif(fire(self.o)):
            m.d.sync += holding.eq(0)
