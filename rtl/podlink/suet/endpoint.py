"""The SUE-T endpoint."""

from typing import Any, ClassVar

from amaranth.hdl import Cat, Module, Mux, Signal
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out

from ..lib.counters import counter_layout, gather
from ..lib.fifo import Fifo
from ..lib.ram import SHALLOW
from ..lib.slot_pool import SlotPool
from ..lib.stream import SkidBuffer, Stream, forward, packets
from ..lib.table import share
from ..memory.port import PEER_BITS, transaction_port
from ..transport.packer import Packer
from .acknowledger import Acknowledger
from .collector import Collector
from .completer import Completer
from .config import REQUESTS, RESPONSES, SuetEndpointConfig
from .connections import Connect, Connections
from .decoders import RequestUnpacker, ResponseUnpacker
from .encapsulation import Decapsulator, Encapsulator
from .executor import Executor
from .intake import Intake
from .records import packer_config
from .sender import Sender
from .watchdog import Watchdog

_COUNTING = (Intake, Packer, Sender, Decapsulator, Executor, Collector, Completer, Connections)


def control_members() -> dict[str, wiring.Member]:
    """The inputs that set an endpoint up. All may be tied to 0."""
    return {"xpu": In(PEER_BITS), "timeout": In(32), "connect_i": In(stream.Signature(Connect))}


class SuetEndpoint(wiring.Component):
    """Carries the transaction port over SUE-T. ``payload_o`` and ``payload_i`` face an ESUN engine.

    ``xpu`` is this end's id. ``timeout`` is the cycles without progress that fail a connection, or
    0 for 20,000. ``connect_i`` reopens one. ``stop`` keeps packets of a class from starting, and
    ``held`` counts the beats in each class's receive buffer, both for the link's credits.

    Reset: ``ready`` rises after ``peers`` cycles, with every connection open at PSN 0.
    No output depends combinationally on an input.
    """

    COUNTERS: ClassVar = {
        **{name: text for part in _COUNTING for name, text in part.COUNTERS.items()},
        "drop_damaged": "Packets with a bad FCS or CRC, or longer than 8,192 bytes",
        "drop_malformed": "Packets cut short, or with a broken chain of commands or responses",
        "drop_unknown_type": "Packets whose type is unknown, or does not belong in their class",
    }

    req_i: Stream
    rsp_o: Stream
    req_o: Stream
    rsp_i: Stream
    xpu: Signal
    timeout: Signal
    connect_i: Stream
    payload_o: Stream
    stop: Signal
    payload_i: Stream
    held: Any
    ready: Signal
    counters: Any

    def __init__(self, config: SuetEndpointConfig) -> None:
        self.config = config
        super().__init__(
            {
                **transaction_port(config.width),
                **control_members(),
                "payload_o": Out(packets(config.width, header=config.network.record, cls=1)),
                "stop": In(2),
                "payload_i": In(packets(config.width, header=config.network.record)),
                "held": Out(data.ArrayLayout(16, 2)),
                "ready": Out(1),
                "counters": Out(counter_layout(self.COUNTERS)),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        config = self.config
        m.submodules.packer = packer = Packer(packer_config(config))
        m.submodules.sender = sender = Sender(config)
        m.submodules.encapsulator = encapsulator = Encapsulator(config)
        forward(m, packer.o, sender.i)
        forward(m, sender.o, encapsulator.i)
        forward(m, encapsulator.o, self.payload_o)
        m.d.comb += [
            sender.data.eq(packer.data),
            sender.next_peer.eq(packer.next_peer),
            encapsulator.xpu.eq(self.xpu),
            encapsulator.stop.eq(self.stop),
            self.ready.eq(packer.ready),
        ]
        gather(m, self.counters, packer, sender)

        requests, responses = self._receiver(m)
        completer, gives_up = self._initiator(m, packer, sender, responses)
        executor, acknowledger = self._target(m, packer, sender, requests)
        m.submodules.riders = riders = Fifo(executor.rider.payload.shape(), 4, lut=True)
        forward(m, executor.rider, riders.i)
        forward(m, riders.o, completer.rider)

        # The completer restarts first: it must end what is in flight under the old numbers.
        readers = (sender, executor, completer)
        parts = (completer, sender, executor, acknowledger)
        m.submodules.connections = connections = Connections(
            config, readers=len(readers), parts=len(parts)
        )
        forward(m, self.connect_i, connections.connect_i)
        for lookup, reader in zip(connections.lookup, readers, strict=True):
            share(m, lookup, reader.connection)
        for restart, part in zip(connections.restart, parts, strict=True):
            forward(m, restart, part.restart)

        # Once the watchdog gives up, requests pass the packer to be withheld and fail.
        stop = Signal.like(self.stop)
        hold = encapsulator.hold
        m.d.sync += [stop.eq(hold), stop[REQUESTS].eq(hold[REQUESTS] & ~gives_up)]
        m.d.comb += [
            connections.xpu.eq(self.xpu),
            connections.idle.eq(packer.idle),
            packer.stop.eq(stop | connections.pause.replicate(len(stop))),
        ]
        gather(m, self.counters, connections)
        return m

    def _receiver(self, m: Module) -> tuple[RequestUnpacker, ResponseUnpacker]:
        """From the engine to a buffer and an unpacker for each class."""
        config = self.config
        m.submodules.decapsulator = decapsulator = Decapsulator(config)
        forward(m, self.payload_i, decapsulator.i)
        m.d.comb += decapsulator.xpu.eq(self.xpu)
        gather(m, self.counters, decapsulator)

        depth = -(-config.buffer_bytes // config.lanes)
        unpackers = RequestUnpacker(config), ResponseUnpacker(config)
        for cls, name in ((REQUESTS, "request"), (RESPONSES, "response")):
            buffer = Fifo(decapsulator.o[cls].payload.shape(), depth, latency=2)
            # An entry for each packet in the buffer, and in the unpacker behind it.
            verdict = decapsulator.verdict[cls]
            verdicts = Fifo(verdict.payload.shape(), buffer.depth + 1, registered=True)
            m.submodules[f"{name}_buffer"] = buffer
            m.submodules[f"{name}_verdicts"] = verdicts
            m.submodules[f"{name}_unpacker"] = unpackers[cls]
            forward(m, decapsulator.o[cls], buffer.i)
            forward(m, verdict, verdicts.i)
            forward(m, buffer.o, unpackers[cls].i)
            forward(m, verdicts.o, unpackers[cls].verdict)
            m.d.comb += self.held[cls].eq(buffer.level)
        for counter, events in (
            (self.counters.drop_damaged, [each.damaged for each in unpackers]),
            (self.counters.drop_malformed, [each.malformed for each in unpackers]),
            (self.counters.drop_unknown_type, [each.unknown for each in unpackers]),
        ):
            seen = Signal(len(events))
            m.d.sync += [seen.eq(Cat(events)), counter.eq(counter + (seen[0] + seen[1]))]
        return unpackers

    def _initiator(
        self, m: Module, packer: Packer, sender: Sender, responses: ResponseUnpacker
    ) -> tuple[Completer, Signal]:
        """From ``req_i`` to the packer, and from the responses to ``rsp_o``."""
        m.submodules.intake = intake = Intake(self.config)
        m.submodules.completer = completer = Completer(self.config)
        m.submodules.watchdog = watchdog = Watchdog(self.config)
        forward(m, self.req_i, intake.i)
        wiring.connect(m, intake.store, packer.store[REQUESTS])
        forward(m, intake.push, packer.push[REQUESTS])
        forward(m, intake.refused, completer.refused)
        forward(m, sender.sent, completer.sent)
        forward(m, sender.withheld, completer.withheld)
        forward(m, watchdog.visit, completer.visit)
        forward(m, responses.arrival, completer.arrival)
        forward(m, responses.o, completer.i)
        forward(m, completer.fetch, responses.fetch)
        forward(m, responses.fetched, completer.fetched)
        forward(m, completer.free, intake.free)
        forward(m, completer.done, packer.done[REQUESTS])
        forward(m, completer.o, self.rsp_o)
        share(m, completer.progress, sender.progress)
        share(m, sender.numbering[0], completer.numbering)
        m.d.comb += [
            intake.enable.eq(packer.ready),
            watchdog.timeout.eq(self.timeout),
            watchdog.queued.eq(intake.push.valid),
            watchdog.sent.eq(sender.sent.valid),
            watchdog.stopped.eq(self.stop[REQUESTS]),
            sender.gives_up.eq(watchdog.gives_up),
        ]
        gather(m, self.counters, intake, completer)
        return completer, watchdog.gives_up

    def _target(
        self, m: Module, packer: Packer, sender: Sender, requests: RequestUnpacker
    ) -> tuple[Executor, Acknowledger]:
        """From the requests to ``req_o``, and from ``rsp_i`` to the packer."""
        m.submodules.executor = executor = Executor(self.config)
        m.submodules.collector = collector = Collector(self.config)
        m.submodules.acknowledger = acknowledger = Acknowledger(self.config)
        slots = self.config.response_slots
        m.submodules.response_pool = pool = SlotPool(slots, block=slots > SHALLOW)
        m.submodules.free_slots = free = SkidBuffer(pool.take.payload.shape())
        forward(m, requests.arrival, executor.arrival)
        forward(m, requests.o, executor.i)
        forward(m, pool.take, free.i)
        forward(m, free.o, executor.slot)
        forward(m, executor.fetch, requests.fetch)
        forward(m, requests.fetched, executor.fetched)
        forward(m, executor.o, self.req_o)
        forward(m, executor.reply, collector.expected)
        forward(m, executor.accepted, acknowledger.accepted)
        forward(m, self.rsp_i, collector.i)
        wiring.connect(m, collector.store, packer.store[RESPONSES])
        forward(m, collector.o, acknowledger.reply)
        forward(m, collector.outcome, acknowledger.outcome)
        forward(m, acknowledger.push, packer.push[RESPONSES])
        forward(m, acknowledger.urgent, packer.urgent)
        share(m, acknowledger.receipt, sender.receipt)
        share(m, sender.numbering[1], acknowledger.numbering)
        m.d.comb += [
            # The sender cannot wait to return a slot; the acknowledger can.
            pool.give.valid.eq(sender.free.valid | acknowledger.free.valid),
            pool.give.payload.eq(
                Mux(sender.free.valid, sender.free.payload, acknowledger.free.payload)
            ),
            acknowledger.free.ready.eq(~sender.free.valid),
        ]
        gather(m, self.counters, executor, collector)
        return executor, acknowledger
