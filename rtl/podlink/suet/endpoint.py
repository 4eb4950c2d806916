"""The SUE-T endpoint."""

from typing import Any, ClassVar

from amaranth.hdl import Cat, Module, Mux, Signal
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out

from ..lib.bits import at_most
from ..lib.counters import count, counter_layout, gather
from ..lib.fifo import Fifo
from ..lib.ram import SHALLOW
from ..lib.slot_pool import SlotPool
from ..lib.stream import SkidBuffer, Stream, fire, forward, packets
from ..lib.table import share
from ..memory.port import PEER_BITS, transaction_port
from ..transport.commands import MAX_RETRIES
from ..transport.packer import Packer
from .acknowledger import Acknowledger
from .answerer import Answerer
from .collector import Collector
from .completer import Completer
from .config import REQUESTS, RESPONSES, SuetEndpointConfig
from .connections import Connect, Connections
from .decoders import RequestUnpacker, ResponseUnpacker
from .encapsulation import Decapsulator, Encapsulator
from .executor import Executor
from .fence import Fence
from .intake import Intake
from .records import packer_config
from .recovery import Recovery
from .sender import Sender
from .watchdog import Watchdog
from .wire import MAX_COMMANDS

_COUNTING = (Intake, Packer, Sender, Decapsulator, Executor, Collector, Completer, Connections)


class SuetEndpoint(wiring.Component):
    """Carries the transaction port over SUE-T. ``payload_o`` and ``payload_i`` face an ESUN engine.

    ``xpu`` is this end's id. ``timeout`` is the cycles without progress that fail a connection, or
    with retransmission bring the first of its ``retries``. ``command_limit`` lowers
    ``max_commands``. Each of the three has a default, which 0 selects. ``connect_i`` reopens a
    connection. ``stop`` keeps packets of a class from starting, and ``held`` counts the beats in
    each class's receive buffer, both for the link's credits.

    Reset: ``ready`` rises after ``peers`` cycles, with every connection open at PSN 0.
    No output depends combinationally on an input.
    """

    COUNTERS: ClassVar = {
        **{name: text for part in _COUNTING for name, text in part.COUNTERS.items()},
        "timeouts": "Time-outs after which requests or kept ACKs were sent again",
        "answers_abandoned": "Times that a silent initiator's kept ACKs were given up",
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
    retries: Signal
    command_limit: Signal
    fence: Signal
    fenced: Signal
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
                "xpu": In(PEER_BITS),
                "timeout": In(32),
                "retries": In(range(MAX_RETRIES + 1)),
                "command_limit": In(range(MAX_COMMANDS + 1)),
                "connect_i": In(stream.Signature(Connect)),
                **({"fence": In(1), "fenced": Out(1)} if config.fence else {}),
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
        with m.If(at_most(self.command_limit, config.max_commands)):
            m.d.comb += packer.command_limit.eq(self.command_limit)
        m.d.comb += self.counters.empty_picks.eq(packer.counters.empty_picks)
        gather(m, self.counters, sender)

        requests, responses = self._receiver(m)
        completer, gives_up = self._initiator(m, packer, sender, responses)
        executor, acknowledger = self._target(m, packer, sender, requests)
        m.submodules.riders = riders = Fifo(executor.rider.payload.shape(), 4, lut=True)
        forward(m, executor.rider, riders.i)
        forward(m, riders.o, completer.rider)

        # The completer restarts first: it must end what is in flight under the old numbers.
        readers = (sender, executor, completer)
        restarts = [part.restart for part in (completer, sender, executor, acknowledger)]
        if config.retransmit:
            restarts += self._retransmit(m, packer, completer, executor, acknowledger)
        else:
            forward(m, acknowledger.urgent, packer.urgent)
            forward(m, completer.done, packer.done[REQUESTS])
            m.d.comb += completer.report.ready.eq(1)
        m.submodules.connections = connections = Connections(
            config, readers=len(readers), parts=len(restarts)
        )
        forward(m, self.connect_i, connections.connect_i)
        for lookup, reader in zip(connections.lookup, readers, strict=True):
            share(m, lookup, reader.connection)
        for source, sink in zip(connections.restart, restarts, strict=True):
            forward(m, source, sink)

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
        requests = self.req_i
        if self.config.fence:
            m.submodules.fence = fence = Fence(self.config)
            forward(m, requests, fence.i)
            m.d.comb += [
                fence.fence.eq(self.fence),
                fence.answered.eq(fire(self.rsp_o) & self.rsp_o.p.last),
                self.fenced.eq(fence.fenced),
            ]
            requests = fence.o
        forward(m, requests, intake.i)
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
        if self.config.retransmit:
            forward(m, packer.free[REQUESTS], intake.free)
            m.d.comb += watchdog.resending.eq(packer.resending[REQUESTS])
        else:
            forward(m, completer.free, intake.free)
        forward(m, completer.o, self.rsp_o)
        share(m, completer.progress, sender.progress)
        share(m, sender.numbering[0], completer.numbering)
        m.d.comb += [
            intake.enable.eq(packer.ready),
            watchdog.timeout.eq(self.timeout),
            watchdog.retries.eq(self.retries),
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
        forward(m, self.rsp_i, collector.i)
        wiring.connect(m, collector.store, packer.store[RESPONSES])
        forward(m, executor.accepted, acknowledger.accepted)
        replier: Any = acknowledger
        if self.config.acks_delivery:
            m.submodules.answerer = replier = Answerer(self.config)
            forward(m, executor.accepted, replier.accepted)
            m.d.comb += executor.accepted.ready.eq(
                replier.accepted.ready & acknowledger.accepted.ready
            )
        forward(m, collector.o, replier.reply)
        forward(m, collector.outcome, replier.outcome)
        forward(m, replier.push, packer.push[RESPONSES])
        share(m, acknowledger.receipt, sender.receipt)
        share(m, sender.numbering[1], acknowledger.numbering)
        sent = packer.free[RESPONSES] if self.config.retransmit else sender.free
        m.d.comb += [
            # A slot that has been sent cannot wait to be returned; the acknowledger's can.
            pool.give.valid.eq(sent.valid | acknowledger.free.valid),
            pool.give.payload.eq(Mux(sent.valid, sent.payload, acknowledger.free.payload)),
            acknowledger.free.ready.eq(~sent.valid),
        ]
        gather(m, self.counters, executor, collector)
        return executor, acknowledger

    def _retransmit(
        self,
        m: Module,
        packer: Packer,
        completer: Completer,
        executor: Executor,
        acknowledger: Acknowledger,
    ) -> list[Stream]:
        """Tells the packer what to free and to resend. Returns its part in a restart."""
        m.submodules.recovery = recovery = Recovery(self.config)
        wiring.connect(m, completer.report, recovery.report)
        forward(m, recovery.requests, packer.feedback[REQUESTS])
        forward(m, packer.expired[REQUESTS], completer.expired)
        forward(m, recovery.responses, packer.feedback[RESPONSES])
        forward(m, recovery.urgent, packer.urgent)
        forward(m, acknowledger.kept, recovery.kept)
        forward(m, acknowledger.urgent, recovery.acks)
        count(m, self.counters.answers_abandoned, packer.expired[RESPONSES].valid)

        # A dead initiator's kept ACKs must give way before those who wait for its slots give up.
        retries = Mux(self.retries == 0, MAX_RETRIES, self.retries)
        fewer = Mux(retries == 1, 1, retries >> 1)
        m.d.sync += packer.retries[RESPONSES].eq(Mux(executor.slot.valid, retries, fewer))
        # Its requests that are still on their way would otherwise cost that wait again and again.
        m.d.sync += packer.crowded[RESPONSES].eq(~executor.slot.valid)
        m.d.comb += [
            packer.retries[REQUESTS].eq(self.retries),
            packer.timeout.eq(self.timeout),
            packer.expired[RESPONSES].ready.eq(1),
            completer.done.ready.eq(1),
            self.counters.timeouts.eq(packer.counters.timeouts),
        ]
        return list(packer.restart)
