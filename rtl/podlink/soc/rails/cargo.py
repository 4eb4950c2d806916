"""How a request or a response rides in a crossbar's packet.

The strobes take the place of ``keep``, and the fields that follow ``last`` are the sideband.
"""

from typing import Any

from amaranth.hdl import Cat, Module

from ...lib.stream import Stream


def _in_packet_order(message: Any, packet: Any) -> Any:
    strobe = [packet.keep] * ("strobe" in message.shape().members)
    return Cat(packet.data, *strobe, packet.last, packet.sideband)


def load(m: Module, messages: Stream, packets: Stream) -> None:
    m.d.comb += [
        packets.valid.eq(messages.valid),
        messages.ready.eq(packets.ready),
        _in_packet_order(messages.p, packets.p).eq(messages.p),
    ]


def unload(m: Module, packets: Stream, messages: Stream) -> None:
    m.d.comb += [
        messages.valid.eq(packets.valid),
        packets.ready.eq(messages.ready),
        messages.p.eq(_in_packet_order(messages.p, packets.p)),
    ]
