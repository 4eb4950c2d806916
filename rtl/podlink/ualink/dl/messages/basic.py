"""The basic messages: TL rate, device id and port number."""

from typing import Any

from amaranth.hdl import Module, Mux, Signal, Value
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from ....lib.stream import Stream, fire
from ..config import FULL_RATE
from ..format import read_as
from ..ports import Device, PortNumber
from .format import ARRIVING_WORDS, WORDS, Basic, DeviceValue, Kind, PortValue, compose, is_kind


class BasicMessages(wiring.Component):
    """Answers the partner's requests on ``i``, and makes our own; ``offers`` has one of each type.

    ``rate`` is sent whenever it differs from what the partner last acknowledged, and ``device`` and
    ``port`` after a pulse on ``identify``. A rate of 0 from the partner is answered but not obeyed,
    and is ``faulty``.
    """

    i: Stream
    offers: Any
    rate: Signal
    device: Any
    port: Any
    identify: Signal
    rate_acknowledged: Signal
    peer_rate: Signal
    peer_device: Any
    peer_port: Any
    faulty: Signal

    def __init__(self) -> None:
        super().__init__(
            {
                "i": In(ARRIVING_WORDS),
                "offers": Out(WORDS).array(3),
                "rate": In(16),
                "device": In(Device),
                "port": In(PortNumber),
                "identify": In(1),
                "rate_acknowledged": Out(1),
                "peer_rate": Out(16, init=FULL_RATE),
                "peer_device": Out(Device),
                "peer_port": Out(PortNumber),
                "faulty": Out(1),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        rates, devices, ports = self.offers
        self._exchange_rates(m, rates)
        self._exchange_ids(m, devices, Kind.DEVICE, DeviceValue, self.device, self.peer_device)
        self._exchange_ids(m, ports, Kind.PORT, PortValue, self.port, self.peer_port)
        return m

    def _exchange_rates(self, m: Module, offer: Stream) -> None:
        message, arrived = read_as(Basic, self.i.payload), is_kind(self.i, Kind.RATE)
        told = Signal(16, init=FULL_RATE)
        changed = Signal()
        waiting = Signal()
        m.d.sync += changed.eq(self.rate != told)
        replying = self._offer(m, offer, Kind.RATE, changed & ~waiting, self.rate, 0)
        m.d.comb += self.rate_acknowledged.eq(~changed & ~waiting)

        with m.If(arrived & message.ack):
            m.d.sync += waiting.eq(0)
        with m.Elif(arrived & (message.value == 0)):
            m.d.comb += self.faulty.eq(1)
        with m.Elif(arrived):
            m.d.sync += self.peer_rate.eq(message.value)
        with m.If(fire(offer) & ~replying):
            m.d.sync += [told.eq(self.rate), waiting.eq(1)]

    def _exchange_ids(
        self, m: Module, offer: Stream, kind: int, layout: Any, own: Any, peer: Any
    ) -> None:
        """Request and reply both carry their sender's value, or zeros if it has none."""
        names = [name for name, _ in own.shape().as_shape()]
        value = Mux(own.valid, compose(m, layout, **{name: own[name] for name in names}), 0)
        asking = Signal()
        replying = self._offer(m, offer, kind, asking, value, value)
        m.d.sync += asking.eq(self.identify | asking & ~(fire(offer) & ~replying))

        received = layout(read_as(Basic, self.i.payload).value)
        with m.If(is_kind(self.i, kind)):
            m.d.sync += [peer[name].eq(received[name]) for name in names]

    def _offer(
        self, m: Module, offer: Stream, kind: int, asking: Value, request: Value, reply: Any
    ) -> Signal:
        """Offers a reply if one is owed, and else the request. Returns whether it is the reply."""
        owed = Signal()
        requested = is_kind(self.i, kind) & ~read_as(Basic, self.i.payload).ack
        m.d.sync += owed.eq(requested | owed & ~offer.ready)
        word = compose(m, Basic, kind=kind, ack=owed, value=Mux(owed, reply, request))
        m.d.comb += [offer.valid.eq(owed | asking), offer.payload.eq(word)]
        return owed
