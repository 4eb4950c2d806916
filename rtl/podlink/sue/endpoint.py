"""The SUE and SUE Lite endpoint."""

from collections.abc import Mapping, Sequence
from typing import Any

from amaranth.hdl import Cat, Module, Signal
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out

from ..lib.arbiter import RoundRobin
from ..lib.counters import counter_layout, gather
from ..lib.stage import stage
from ..lib.stream import Stream, fire, forward, packets
from ..memory.port import PEER_BITS
from ..transport.commands import MAX_RETRIES
from ..transport.packer import Packer
from .commands import Intake, commands
from .config import SueEndpointConfig
from .connections import Connect, Connections, failures
from .inbox import Inbox
from .receiver import Receiver
from .sender import Sender
from .sequencer import Sequencer
from .wire import PARTITION_BITS

_NOT_IN_LITE = ("drop_failed", "drop_crc", "drop_partition", "acks_sent", "nacks_sent")


class SueEndpoint(wiring.Component):
    """Carries opaque commands from ``cmd_i[vc]`` to a peer's ``cmd_o[vc]``, in order.

    No channel waits for another. ``payload_o`` and ``payload_i`` face a header engine. ``stop``
    keeps packets of a channel from starting, and ``held`` counts the beats in each channel's
    buffer, both for the link's flow control. ``xpu`` is this end's id. ``command_limit``
    lowers ``max_commands``, unless it is 0.

    Unless it is ``lite``, it delivers exactly once, and only within its ``partition``. Packets are
    sent again after ``timeout`` cycles, or 25,000 for 0, and after twice as long each time. When
    the ``retries``, or 7 for 0, run out, ``failed_o[vc]`` names the peer. Its commands on that
    channel are then dropped until ``connect_i`` reopens it.

    Reset: ``ready`` rises after ``peers`` cycles, with every connection open at PSN 0.
    No output depends combinationally on an input.
    """

    COUNTERS: Mapping[str, str]

    cmd_i: Any
    cmd_o: Any
    xpu: Signal
    command_limit: Signal
    partition: Signal
    timeout: Signal
    retries: Signal
    connect_i: Stream
    failed_o: Any
    payload_o: Stream
    stop: Signal
    payload_i: Stream
    held: Any
    ready: Signal
    counters: Any

    def __init__(self, config: SueEndpointConfig) -> None:
        self.config = config
        self.COUNTERS = self.counters_for(config)
        channels, header = config.channels, config.network.record
        beats = commands(config.width, config.control_bytes)
        reliable = {
            "partition": In(PARTITION_BITS),
            "timeout": In(32),
            "retries": In(range(MAX_RETRIES + 1)),
            "connect_i": In(stream.Signature(Connect)),
            "failed_o": Out(failures()).array(channels),
        }
        super().__init__(
            {
                "cmd_i": In(beats).array(channels),
                "cmd_o": Out(beats).array(channels),
                "xpu": In(PEER_BITS),
                "command_limit": In(range(config.max_commands + 1)),
                **({} if config.lite else reliable),
                "payload_o": Out(packets(config.width, header=header, cls=config.channel_bits)),
                "stop": In(channels),
                "payload_i": In(packets(config.width, header=header)),
                "held": Out(data.ArrayLayout(16, channels)),
                "ready": Out(1),
                "counters": Out(counter_layout(self.COUNTERS)),
            }
        )

    @staticmethod
    def counters_for(config: SueEndpointConfig) -> dict[str, str]:
        known = Intake.COUNTERS | Packer.counters_for(config.packer) | Sender.COUNTERS
        known |= Receiver.COUNTERS | Inbox.COUNTERS
        if config.lite:
            return {name: text for name, text in known.items() if name not in _NOT_IN_LITE}
        return known | Sequencer.COUNTERS | Connections.COUNTERS

    def elaborate(self, platform: object) -> Module:
        m = Module()
        config = self.config
        m.submodules.packer = packer = Packer(config.packer)
        m.submodules.sender = sender = Sender(config)
        m.submodules.receiver = receiver = Receiver(config)
        forward(m, packer.o, sender.i)
        forward(m, sender.o, self.payload_o)
        forward(m, self.payload_i, receiver.i)
        hold = Signal(config.channels)
        m.d.sync += hold.eq(sender.hold)
        m.d.comb += [
            sender.data.eq(packer.data),
            sender.stop.eq(self.stop),
            sender.xpu.eq(self.xpu),
            receiver.xpu.eq(self.xpu),
            packer.stop.eq(hold),
            packer.command_limit.eq(self.command_limit),
            self.ready.eq(packer.ready),
        ]
        for part in packer, sender, receiver:
            shown = (name for name in part.COUNTERS if name in self.COUNTERS)
            m.d.comb += [self.counters[name].eq(part.counters[name]) for name in shown]

        # The sequencers look the peer up in this cycle.
        arrived = stage(m, "arrived", not config.lite, receiver.o.valid, p=receiver.o.payload)
        intakes = [Intake(config) for _ in range(config.channels)]
        inboxes = [Inbox(config) for _ in range(config.channels)]
        for vc, (intake, inbox) in enumerate(zip(intakes, inboxes, strict=True)):
            m.submodules[f"intake{vc}"], m.submodules[f"inbox{vc}"] = intake, inbox
            forward(m, self.cmd_i[vc], intake.i)
            wiring.connect(m, intake.store, packer.store[vc])
            forward(m, intake.push, packer.push[vc])
            forward(m, inbox.o, self.cmd_o[vc])
            m.d.comb += [
                intake.enable.eq(packer.ready),
                inbox.i.valid.eq(arrived.valid & (arrived.p.vc == vc)),
                inbox.i.payload.eq(arrived.p),
                self.held[vc].eq(inbox.held),
            ]
        self._count(m, intakes)
        self._count(m, inboxes)

        if config.lite:
            self._without_recovery(m, packer, intakes, inboxes)
        else:
            m.d.comb += [part.partition.eq(self.partition) for part in (sender, receiver)]
            sequencers = self._sequence(m, packer, sender, receiver, inboxes)
            self._recover(m, packer, intakes, sequencers, hold)
        return m

    def _without_recovery(
        self, m: Module, packer: Packer, intakes: list[Intake], inboxes: list[Inbox]
    ) -> None:
        """A slot is free once it has been read, and every sound packet is wanted."""
        sent, place = fire(packer.o) & packer.o.p.tail, packer.o.p.place
        for vc, (intake, inbox) in enumerate(zip(intakes, inboxes, strict=True)):
            m.d.sync += [
                intake.free.valid.eq(sent & (place.cls == vc)),
                intake.free.payload.eq(place.slot),
            ]
            m.d.comb += inbox.wanted.eq(inbox.i.p.sound & inbox.i.p.facts.has_commands)

    def _sequence(
        self, m: Module, packer: Packer, sender: Sender, receiver: Receiver, inboxes: list[Inbox]
    ) -> list[Sequencer]:
        """From the packets that arrive to the packer's feedback and its bare ACKs."""
        sequencers = [Sequencer(self.config) for _ in inboxes]
        m.submodules.turns = turns = RoundRobin(len(sequencers))
        m.d.comb += [
            turns.requests.eq(Cat(each.bare.valid for each in sequencers) & ~packer.stop),
            turns.advance.eq(packer.urgent.ready),
            packer.urgent.valid.eq(turns.requests.any()),
        ]
        for vc, (sequencer, inbox) in enumerate(zip(sequencers, inboxes, strict=True)):
            m.submodules[f"sequencer{vc}"] = sequencer
            wiring.connect(m, sender.telling[vc], sequencer.telling)
            forward(m, sequencer.feedback, packer.feedback[vc])
            m.d.comb += [
                sequencer.next_peer.eq(receiver.o.p.facts.peer),
                sequencer.i.valid.eq(inbox.i.valid & inbox.i.p.last & inbox.i.p.sound),
                sequencer.i.payload.eq(inbox.i.p.facts),
                sequencer.fits.eq(inbox.fits),
                inbox.wanted.eq(sequencer.in_order),
            ]
            with m.If(turns.grant[vc]):
                m.d.comb += [
                    packer.urgent.p.peer.eq(sequencer.bare.p.peer),
                    packer.urgent.p.cls.eq(vc),
                    packer.urgent.p.control.bytes.eq(sequencer.bare.p.is_nack),
                    sequencer.bare.ready.eq(packer.urgent.ready),
                ]
        self._count(m, sequencers)
        return sequencers

    def _recover(
        self,
        m: Module,
        packer: Packer,
        intakes: list[Intake],
        sequencers: list[Sequencer],
        hold: Signal,
    ) -> None:
        """The packer's side of go-back-N, and the failing and reopening of connections."""
        restarts = [*(each.restart for each in sequencers), *packer.restart]
        m.submodules.connections = connections = Connections(self.config, parts=len(restarts))
        forward(m, self.connect_i, connections.connect_i)
        for source, sink in zip(connections.restart, restarts, strict=True):
            forward(m, source, sink)
        m.d.comb += [
            connections.idle.eq(packer.idle),
            packer.stop.eq(hold | connections.pause.replicate(len(hold))),
            packer.timeout.eq(self.timeout),
        ]
        gather(m, self.counters, connections)
        for vc, intake in enumerate(intakes):
            wiring.connect(m, intake.has_failed, connections.has_failed[vc])
            forward(m, packer.free[vc], intake.free)
            forward(m, packer.expired[vc], connections.expired[vc])
            forward(m, connections.failed_o[vc], self.failed_o[vc])
            m.d.comb += packer.retries[vc].eq(self.retries)

    def _count(self, m: Module, parts: Sequence[Any]) -> None:
        """Adds up the ``events`` of the channels."""
        for name in parts[0].COUNTERS:
            if name in self.COUNTERS:
                seen, counter = Signal(len(parts), name=f"{name}_seen"), self.counters[name]
                m.d.sync += [
                    seen.eq(Cat(part.events[name] for part in parts)),
                    counter.eq(counter + sum(iter(seen))),
                ]
