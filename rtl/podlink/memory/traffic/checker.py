"""Checks a run's responses, and measures them."""

from typing import Any

from amaranth.hdl import Cat, Const, Module, Mux, Signal
from amaranth.lib import stream, wiring
from amaranth.lib.wiring import In, Out

from ...lib.bits import low_ones, view
from ...lib.ram import Ram
from ...lib.stream import Stream
from ..port import BLOCK_BYTES, Status, response_layout
from .records import (
    ATOMIC_BYTES,
    LATENCY_BITS,
    Results,
    TrafficGeneratorConfig,
    note_layout,
    stamped_beat,
)

_STAGES = 2  # cycles from a beat on ``i`` to the cycle in which it is counted


class Checker(wiring.Component):
    """Compares each response with what was noted under its tag, and keeps the ``results``.

    ``noting`` claims ``tag`` and files ``note`` under it. ``sending`` marks the first beat of the
    request that was noted last. ``open`` has a bit for each tag in use. Reads and writes have
    ``extent`` + 1 bytes. ``i`` is always ready.
    """

    i: Stream
    tag: Signal
    note: Any
    noting: Signal
    sending: Signal
    extent: Signal
    measuring: Signal
    clear: Signal
    open: Signal
    results: Any

    def __init__(self, config: TrafficGeneratorConfig) -> None:
        self.config = config
        super().__init__(
            {
                "i": In(stream.Signature(response_layout(config.width))),
                "tag": In(range(config.outstanding)),
                "note": In(note_layout(config)),
                "noting": In(1),
                "sending": In(1),
                "extent": In(range(BLOCK_BYTES)),
                "measuring": In(1),
                "clear": In(1),
                "open": Out(config.outstanding),
                "results": Out(Results),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        config = self.config
        m.submodules.notes = notes = Ram(note_layout(config), config.outstanding)
        m.submodules.times = times = Ram(LATENCY_BITS, config.outstanding)
        now = Signal(LATENCY_BITS)
        noted_tag = Signal.like(self.tag, reset_less=True)
        m.d.sync += now.eq(now + 1)
        with m.If(self.noting):
            m.d.sync += noted_tag.eq(self.tag)
        m.d.comb += [
            self.i.ready.eq(1),
            notes.write.en.eq(self.noting),
            notes.write.addr.eq(self.tag),
            notes.write.data.eq(self.note),
            notes.read[0].addr.eq(self.i.p.tag),
            times.write.en.eq(self.sending),
            times.write.addr.eq(noted_tag),
            times.write.data.eq(now),
            times.read[0].addr.eq(self.i.p.tag),
        ]

        # First stage: the beat meets its note.
        arrived = Signal()
        response = view(response_layout(config.width), reset_less=True)
        beat = Signal(range(BLOCK_BYTES // config.lanes))
        note, tag = notes.read[0].data, response.tag[: len(self.tag)]
        m.d.sync += [arrived.eq(self.i.valid), response.eq(self.i.payload)]
        with m.If(arrived):
            m.d.sync += beat.eq(Mux(response.last, 0, beat + 1))
        extent = Mux(note.atomic, ATOMIC_BYTES - 1, self.extent)
        final = note.write | (beat == extent[config.lane_bits :])
        lanes = Mux(final, Cat(1, low_ones(extent[: config.lane_bits], config.lanes)), -1)
        expected = stamped_beat(note.contents.head, note.contents.rest, beat, config.width)
        differs = Cat(
            response.data.word_select(n, 8) != expected.word_select(n, 8)
            for n in range(config.lanes)
        )
        awaited = self.open.bit_select(tag, 1) & (response.tag == tag)
        awaited &= response.peer == note.peer

        # Second stage: the verdict on a whole response.
        ended = Signal()
        known = Signal(reset_less=True)
        wrong_lanes = Signal(config.lanes)
        misshapen = Signal()
        status = view(Status, reset_less=True)
        last_byte = Signal.like(self.extent, reset_less=True)
        latency = Signal(LATENCY_BITS, reset_less=True)
        m.d.sync += [
            ended.eq(arrived & response.last),
            known.eq(awaited),
            wrong_lanes.eq(
                Mux(ended, 0, wrong_lanes) | Mux(arrived & ~note.write, differs & lanes, 0)
            ),
            misshapen.eq(
                misshapen & ~ended
                | arrived & ((response.last != final) | (response.has_data == note.write))
            ),
            status.eq(response.status),
            last_byte.eq(extent),
            latency.eq(now + ~times.read[0].data),  # less the first stage's cycle
        ]
        one = Const(1, config.outstanding)
        claimed = Mux(self.noting, one << self.tag, 0)
        freed = Mux(arrived & response.last & awaited, one << tag, 0)
        m.d.sync += self.open.eq(self.open & ~freed | claimed)

        self._judge(m, ended, known, status, misshapen | wrong_lanes.any())
        self._measure(m, ended & known & (status == Status.OK), last_byte, latency)
        with m.If(self.clear):
            m.d.sync += self.results.eq(0)
        return m

    def _judge(self, m: Module, ended: Signal, known: Signal, status: Any, wrong: Any) -> None:
        results = self.results
        sound = results.failed == 0  # a failed write may have run or not, so data is then unknown
        with m.If(ended & known & (status != Status.OK)):
            m.d.sync += results.failed.eq(results.failed + 1)
            with m.If(sound):
                m.d.sync += results.status.eq(status)
        with m.Elif(ended & (~known | wrong & sound) & ~results.mismatches.all()):
            m.d.sync += results.mismatches.eq(results.mismatches + 1)

    def _measure(self, m: Module, good: Any, last_byte: Signal, latency: Signal) -> None:
        results = self.results
        any_done = Signal()
        with m.If(good & self.measuring):
            m.d.sync += [
                any_done.eq(1),
                results.completed.eq(results.completed + 1),
                results.bytes.eq(results.bytes + last_byte + 1),
                results.latency_sum.eq(results.latency_sum + latency),
            ]
            with m.If(~any_done | (latency < results.latency_min)):
                m.d.sync += results.latency_min.eq(latency)
            with m.If(latency > results.latency_max):
                m.d.sync += results.latency_max.eq(latency)

        # The clock starts late by as many cycles as ``measuring`` outlasts the last response.
        started = Signal(_STAGES + 1)
        m.d.sync += started.eq(Cat(started[0] | self.sending, started))
        with m.If(~self.measuring):
            m.d.sync += [started.eq(0), any_done.eq(0)]
        with m.Elif(started[-1]):
            m.d.sync += results.cycles.eq(results.cycles + 1)
