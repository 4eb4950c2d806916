"""Channel negotiation: Request, Ack, and the requester's confirming Ack."""

from typing import Any

from amaranth.hdl import Cat, Const, Module, Mux, Signal, Value, unsigned
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out

from ....lib.bits import view
from ....lib.fifo import Fifo
from ....lib.stream import Stream
from ..format import read_as
from .format import ARRIVING_WORDS, WORDS, Command, Kind, Negotiation, compose, is_kind

CHANNELS = (0, 4)
"""The TL's and the UART's, in the order of the bits of the ports."""

TL_REQUEST = Negotiation.const(
    {"kind": Kind.CHANNEL, "command": Command.REQUEST, "target": {"online": 1}}
)
"""The word that asks for the TL's channel."""

_QUEUE = 8  # twice what a partner that keeps the rules can make us owe


class _Channel(data.Struct):
    online: unsigned(1)
    target: unsigned(1)  # the state that the open exchanges lead to
    asked: unsigned(1)  # our Request awaits its answer
    confirming: unsigned(1)  # our confirming Ack has yet to be packed
    granted: unsigned(1)  # we have Acked the partner's Request, and await its confirmation
    agreed: unsigned(1)  # the partner has sent an Ack for online, in this connection
    wish: unsigned(1)
    wish_changed: unsigned(1)


class Channels(wiring.Component):
    """Takes each channel to the state in ``wish``, once ``up`` and whenever the wish changes.

    The partner's requests are granted, except that a channel which is not ``willing`` answers one
    for online with Decision Pending. Data may leave while a channel is ``sending``, which is after
    the confirming Ack. It may arrive while the channel is ``accepting``, which is from the
    partner's first Ack on. Data before that is cut off from its start by a restart; a Request is no
    proof, as it may be of an earlier connection. Data may follow the Ack at once, so ``agreement``
    tells of that word before it reaches ``i``.

    ``packed`` says that no word which left ``o`` is still waiting. ``opening`` says that a
    channel is offline, and its exchange awaits the partner.
    """

    i: Stream
    o: Stream
    up: Signal
    packed: Signal
    agreement: Signal
    wish: Signal
    willing: Signal
    accepting: Signal
    sending: Signal
    opening: Signal
    faulty: Signal

    def __init__(self) -> None:
        super().__init__(
            {
                "i": In(ARRIVING_WORDS),
                "o": Out(WORDS),
                **dict.fromkeys(("up", "packed"), In(1)),
                **dict.fromkeys(("agreement", "wish", "willing"), In(len(CHANNELS))),
                **dict.fromkeys(("accepting", "sending", "opening"), Out(len(CHANNELS))),
                "faulty": Out(1),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        m.submodules.queue = queue = Fifo(12, _QUEUE)
        target, command, response = (queue.o.payload.word_select(n, 4) for n in range(3))
        fields = {"target": target, "command": command, "response": response}
        m.d.comb += [
            self.o.valid.eq(queue.o.valid),
            self.o.payload.eq(compose(m, Negotiation, kind=Kind.CHANNEL, **fields)),
            queue.o.ready.eq(self.o.ready),
        ]

        channels = [view(_Channel, name=f"channel_{number}") for number in CHANNELS]
        busy = Cat(channel.asked | channel.confirming | channel.granted for channel in channels)
        for index, channel in enumerate(channels):
            self._follow(m, index, channel, busy[index], flushed=~queue.o.valid & self.packed)

        message = view(Negotiation, reset_less=True)
        arrived = Signal()
        m.d.sync += [message.eq(self.i.payload), arrived.eq(is_kind(self.i, Kind.CHANNEL))]
        with m.If(arrived & queue.i.ready):
            self._receive(m, queue.i, channels, message)
        with m.Elif(arrived):
            m.d.comb += self.faulty.eq(1)
        with m.Elif(self.up & ~busy.any() & queue.i.ready):
            self._request(m, queue.i, channels)
        return m

    def _follow(self, m: Module, index: int, channel: Any, busy: Value, flushed: Value) -> None:
        m.d.sync += [
            channel.agreed.eq(channel.agreed | self.agreement[index]),
            self.accepting[index].eq(channel.agreed & (channel.online | busy)),
            self.opening[index].eq(~channel.online & (channel.asked | channel.granted)),
            self.sending[index].eq(channel.online & (channel.target | ~busy)),
        ]
        with m.If(channel.confirming & flushed):
            m.d.sync += [channel.confirming.eq(0), channel.online.eq(channel.target)]
        with m.If(~channel.wish_changed & (channel.wish != self.wish[index])):
            m.d.sync += [channel.wish.eq(self.wish[index]), channel.wish_changed.eq(1)]

    def _request(self, m: Module, queue: Stream, channels: list[Any]) -> None:
        """Acts on one changed wish. A wish that has been taken back meanwhile is passed over."""
        earlier = Const(0)
        for index, channel in enumerate(channels):
            with m.If(channel.wish_changed & ~earlier):
                m.d.sync += channel.wish_changed.eq(0)
                with m.If((channel.wish != channel.online) & (channel.wish == self.wish[index])):
                    m.d.sync += [channel.asked.eq(1), channel.target.eq(channel.wish)]
                    _say(m, queue, Command.REQUEST, Cat(Const(CHANNELS[index], 3), channel.wish), 0)
            earlier |= channel.wish_changed

    def _receive(self, m: Module, queue: Stream, channels: list[Any], message: Any) -> None:
        is_request = message.command == Command.REQUEST
        with m.Switch(Mux(is_request, message.target.channel, message.response.channel)):
            for index, channel in enumerate(channels):
                with m.Case(CHANNELS[index]):
                    with m.If(is_request):
                        self._answer(m, queue, channel, message.target, self.willing[index])
                    with m.Else():
                        self._conclude(m, queue, channel, message)
            with m.Default():
                m.d.comb += self.faulty.eq(1)
                with m.If(is_request):
                    _say(m, queue, Command.NACK, 0, message.target)

    def _answer(self, m: Module, queue: Stream, channel: Any, target: Any, willing: Value) -> None:
        with m.If(target.online & ~channel.online & ~channel.asked & ~willing):
            _say(m, queue, Command.PENDING, 0, target)
        with m.Else():
            _say(m, queue, Command.ACK, target, target)
            m.d.sync += [channel.granted.eq(1), channel.target.eq(target.online)]
            m.d.comb += self.faulty.eq(target.online == channel.online)

    def _conclude(self, m: Module, queue: Stream, channel: Any, message: Any) -> None:
        """Both Acks look alike. When requests cross, the answer to ours comes first."""
        is_ack = message.command == Command.ACK
        known = message.command.matches(Command.ACK, Command.NACK, Command.PENDING)
        with m.If(known & channel.asked):
            m.d.sync += [channel.asked.eq(0), channel.confirming.eq(is_ack)]
            with m.If(is_ack):
                _say(m, queue, Command.ACK, message.response, message.target)
        with m.Elif(known & channel.granted):
            m.d.sync += channel.granted.eq(0)
            with m.If(is_ack & ~channel.confirming):
                m.d.sync += channel.online.eq(channel.target)
        with m.Else():
            m.d.comb += self.faulty.eq(1)


def agreements(port: Stream) -> Value:
    """A bit for each channel: the word on ``port`` is an Ack for taking it online."""
    message = read_as(Negotiation, port.payload)
    is_ack = is_kind(port, Kind.CHANNEL) & (message.command == Command.ACK)
    agrees = is_ack & message.response.online
    return Cat(agrees & (message.response.channel == number) for number in CHANNELS)


def wants_tl(port: Stream) -> Value:
    """High while ``port``, which has only this module's words, speaks for channel 0 online."""
    target = read_as(Negotiation, port.payload).target
    return port.valid & target.online & (target.channel == CHANNELS[0])


def _say(m: Module, queue: Stream, command: int, target: Any, response: Any) -> None:
    m.d.comb += queue.valid.eq(1)
    for index, field in enumerate((target, command, response)):
        m.d.comb += queue.payload.word_select(index, 4).eq(field)
