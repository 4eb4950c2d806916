"""The cheapest cut in a stream."""

from amaranth.hdl import Module, Mux
from amaranth.lib import stream

from .bits import view
from .stream import Stream


def relay(m: Module, source: Stream) -> Stream:
    """``source``, one cycle later and at half the rate. That cuts ``ready`` too, with no logic."""
    relayed: Stream = stream.Signature(source.payload.shape()).create(path=("relayed",))
    payload = view(source.payload.shape(), name="relayed", reset_less=True)
    m.d.comb += [source.ready.eq(~relayed.valid), relayed.payload.eq(payload)]
    m.d.sync += relayed.valid.eq(Mux(relayed.valid, ~relayed.ready, source.valid))
    with m.If(source.ready):
        m.d.sync += payload.eq(source.payload)
    return relayed
