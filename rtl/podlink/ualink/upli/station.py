"""The transaction layer's side of UPLI."""

from dataclasses import dataclass
from typing import Any, ClassVar

from amaranth.hdl import Cat, Const, Module, Mux, Signal, Value
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from ...lib.config import check_choice, check_power_of_two
from ...lib.counters import counter_layout, gather
from ...lib.stream import Stream, fire, first_beat, forward
from ..tl.ports import has_data, span
from .channel import HELD_CREDITS
from .queue import BurstQueue
from .signals import ISOLATE, MAX_BEATS, PORTS, TARGET_ABORT, UPLI
from .transceiver import Transceiver, expose, packet_streams


@dataclass(frozen=True, kw_only=True)
class UpliConfig:
    ports: int = 1  # that the station is split into: 1, 2 or 4
    buffer_beats: int = 16  # per channel and port, and so its credits: 8, 16, 32 or 64

    def __post_init__(self) -> None:
        check_choice(self, "ports", PORTS)
        check_power_of_two(self, "buffer_beats", 8, HELD_CREDITS)


@dataclass(frozen=True, kw_only=True)
class UpliStationConfig(UpliConfig):
    gapless: bool = False  # the input streams promise well-formed packets without gaps

    def __post_init__(self) -> None:
        super().__post_init__()
        check_choice(self, "gapless", (False, True))


class UpliStation(wiring.Component):
    """Faces an accelerator over UPLI, and a transaction layer for each port over four streams.

    Requests that the ``completer`` takes leave on ``req_o``, and ``rsp_i`` has their responses.
    Those of ``req_i`` go out through the ``originator``, and are answered on ``rsp_o``.

    A control error starts drop mode, which discards all traffic both ways until a pulse on
    ``resume``. ISOLATE goes to a port's requester when that begins, when its bit of ``link_up``
    falls, and for each request until that bit is back. ``up`` shows the ports that can work.

    Latency: to a stream, 3 cycles from a packet's last beat, or 2 for a write response. From a
    stream, 3 cycles and the wait for the port's slot, from the last beat or, if ``gapless``, the
    first. Throughput: 1 beat per cycle on each channel, shared by the ports.
    Reset: packets and credits are lost. No output depends combinationally on an input.
    """

    COUNTERS: ClassVar = Transceiver.COUNTERS | {
        "drop_packet": "packets from a stream in drop mode, or whose beats did not fit their header"
    }

    originator: Any
    completer: Any
    req_i: Any
    rsp_o: Any
    req_o: Any
    rsp_i: Any
    link_up: Signal
    up: Signal
    resume: Signal
    dropping: Signal
    counters: Any

    def __init__(self, config: UpliStationConfig) -> None:
        self.config = config
        super().__init__(
            {
                "completer": In(UPLI),
                "originator": Out(UPLI),
                **packet_streams(config.ports),
                "link_up": In(config.ports),
                "up": Out(config.ports),
                "resume": In(1),
                "dropping": Out(1),
                "counters": Out(counter_layout(self.COUNTERS)),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        ports = self.config.ports
        m.submodules.upli = upli = Transceiver(ports, self.config.buffer_beats)
        expose(m, self, upli)
        m.d.comb += [upli.resume.eq(self.resume), self.dropping.eq(upli.dropping)]
        m.d.sync += self.up.eq(Mux(upli.connected & ~upli.dropping, self.link_up, 0))

        refused = []
        for n in range(ports):
            forward(m, upli.req_o[n], self.req_o[n])
            forward(m, upli.rsp_o[n], self.rsp_o[n])
            isolate = Signal(name=f"isolate{n}")
            refused.append(self._queue(m, f"requests{n}", self.req_i[n], upli.req_i[n], None))
            refused.append(self._queue(m, f"responses{n}", self.rsp_i[n], upli.rsp_i[n], isolate))
            with m.If(self._must_isolate(m, n)):
                m.d.sync += isolate.eq(1)

        gather(m, self.counters, upli)
        drops = Signal(len(refused))
        m.d.sync += [
            drops.eq(Cat(refused)),
            self.counters.drop_packet.eq(self.counters.drop_packet + sum(drops)),
        ]
        return m

    def _must_isolate(self, m: Module, n: int) -> Value:
        was_up, lost, was_cut = Signal(), Signal(), Signal()
        cut = lost | self.dropping
        m.d.sync += [
            was_up.eq(was_up | self.link_up[n]),
            lost.eq(was_up & ~self.link_up[n]),
            was_cut.eq(cut),
        ]
        return cut & ~was_cut | lost & fire(self.req_o[n])

    def _queue(self, m: Module, name: str, i: Stream, o: Stream, isolate: Signal | None) -> Value:
        """Queues the packets of ``i``, and an ISOLATE between them. Pulses if it drops one."""
        m.submodules[name] = queue = BurstQueue(i.payload.shape(), self.config.buffer_beats)
        forward(m, queue.o, o)
        first = first_beat(m, i)
        interrupted = Const(0) if isolate is None else isolate

        doomed = Signal()  # an earlier beat has settled it
        refuses = Mux(first, self.dropping, doomed)
        if not self.config.gapless:
            index = Signal(range(MAX_BEATS))
            with m.If(fire(i)):
                m.d.sync += index.eq(Mux(i.p.last, 0, index + 1))
            kept = Signal.like(index, reset_less=True)
            final_index = Mux(first, span(i.p.header), kept)
            m.d.sync += kept.eq(final_index)
            refuses |= i.p.last != (index == final_index)
            m.d.comb += queue.commit.eq(Mux(fire(i), i.p.last, first))
        with m.If(fire(i)):
            m.d.sync += doomed.eq(refuses)

        m.d.comb += [
            i.ready.eq(~first | queue.room & ~interrupted),
            queue.beat.eq(i.payload),
            queue.push_header.eq(fire(i) & first),
            queue.push_body.eq(fire(i) & (~first | has_data(i.p.header))),
            queue.discard.eq(fire(i) & refuses),
        ]
        if isolate is not None:
            # Only this station may isolate its accelerator, and no peer.
            with m.If(~i.p.header.read & (i.p.header.status == ISOLATE)):
                m.d.comb += queue.beat.header.status.eq(TARGET_ABORT)
            with m.If(isolate & first & queue.room):
                m.d.comb += [
                    queue.beat.header.eq(0),
                    queue.beat.header.status.eq(ISOLATE),
                    queue.push_header.eq(1),
                ]
                m.d.sync += isolate.eq(0)
        return fire(i) & refuses & i.p.last
