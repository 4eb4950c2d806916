"""Sends the memory's answers apart from the ACKs, when those only mean delivery."""

from amaranth.hdl import Module, Mux, Signal
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out

from ..lib.fifo import Fifo
from ..lib.stream import Stream, fire
from ..transport.commands import Framing
from .config import SuetEndpointConfig
from .records import Answer, accepted_layout, packer_config, reply_layout
from .wire import PSN_BITS


def queue_reply(m: Module, push: Stream, reply: Stream) -> None:
    """Fills in the part of ``push`` that a ``reply`` decides. A packet's replies stay together."""
    command = push.p.command
    m.d.comb += [
        push.p.slot.eq(reply.p.slot),
        command.control.response.code.eq(reply.p.code),
        command.control.response.log_element.eq(reply.p.log_element),
        command.start.eq(reply.p.start),
        command.size.eq(reply.p.size),
        command.framing.eq(Mux(reply.p.ends_packet, Framing.ENDS, Framing.JOINED)),
    ]


class Answerer(wiring.Component):
    """Queues one packet of answers for each ``accepted`` packet that runs, under the same PSN.

    It waits for the packet's ``outcome``, so that the packer never waits for the memory.

    Throughput: 1 reply per cycle.
    """

    accepted: Stream
    reply: Stream
    outcome: Stream
    push: Stream

    def __init__(self, config: SuetEndpointConfig) -> None:
        self.config = config
        super().__init__(
            {
                "accepted": In(stream.Signature(accepted_layout(config))),
                "reply": In(stream.Signature(reply_layout(config))),
                "outcome": In(stream.Signature(1)),
                "push": Out(packer_config(config).push),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        layout = data.StructLayout({"peer": self.config.peer_bits, "psn": PSN_BITS})
        m.submodules.packets = packets = Fifo(layout, self.config.response_slots, latency=2)
        packet, response = self.accepted.payload, self.push.p.command.control.response
        index = Signal.like(response.index)
        queue_reply(m, self.push, self.reply)
        m.d.comb += [
            packets.i.valid.eq(self.accepted.valid & ~packet.nack & ~packet.repeated),
            packets.i.p.peer.eq(packet.peer),
            packets.i.p.psn.eq(packet.psn),
            self.accepted.ready.eq(packets.i.ready),
            self.reply.ready.eq(self.outcome.valid & packets.o.valid),
            self.outcome.ready.eq(fire(self.reply) & self.reply.p.ends_packet),
            packets.o.ready.eq(self.outcome.ready),
            self.push.valid.eq(fire(self.reply)),
            self.push.p.peer.eq(packets.o.p.peer),
            response.answer.eq(Answer.RESPONSES),
            response.psn.eq(packets.o.p.psn),
            response.index.eq(index),
        ]
        with m.If(fire(self.reply)):
            m.d.sync += index.eq(Mux(self.reply.p.ends_packet, 0, index + 1))
        return m
