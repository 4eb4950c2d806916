"""The frames in which two nodes tell each other their state, and their way past the port."""

from typing import Any, ClassVar

from amaranth.hdl import Array, Const, Module, Mux, Signal, Value
from amaranth.lib import enum, stream, wiring
from amaranth.lib.wiring import In, Out

from podlink.ethernet.format import FCS, FCS_BYTES, MIN_FRAME_BYTES
from podlink.lib.bits import view
from podlink.lib.counters import count, counter_layout
from podlink.lib.stream import Stream, fire, first_beat, forward, packets

WIDTH = 64

ETHERTYPE = 0x88B6
"""IEEE's second for local experiments."""

_GROUP = 1 << 40
_LANES = WIDTH // 8
_BEATS = MIN_FRAME_BYTES // _LANES
_STATE_BEAT, _STATE_LANE = divmod(14, _LANES)


class State(enum.Enum, shape=2):
    CLOSED = 0  # what was under way is draining
    READY = 1  # the connection is fresh, and nothing has used it
    HEARD = 2  # so is the peer's
    OPEN = 3


def hello_frame(source: int, destination: int, state: State) -> bytes:
    """The state, behind the EtherType. It goes to the peer's address with the group bit set."""
    addresses = (destination | _GROUP).to_bytes(6, "big") + source.to_bytes(6, "big")
    frame = addresses + ETHERTYPE.to_bytes(2, "big") + bytes([state.value])
    frame = frame.ljust(MIN_FRAME_BYTES - FCS_BYTES, b"\0")
    return frame + FCS(data_width=8).compute(frame).to_bytes(FCS_BYTES, "little")


def _hello_beat(source: int, destination: int, state: Any, number: Any) -> Value:
    """A node's addresses are fixed, so there are just four hellos each way, FCS and all."""

    def beats(frame: bytes) -> Any:
        chunks = (frame[n * _LANES :][:_LANES] for n in range(_BEATS))
        return Array(Const(int.from_bytes(chunk, "little"), WIDTH) for chunk in chunks)

    frames = Array(beats(hello_frame(source, destination, each)) for each in State)
    return Value.cast(frames[Value.cast(state)][number])


class HelloGate(wiring.Component):
    """Stands between a port's PHY streams and the MAC, with the MAC addresses ``own`` and ``peer``.

    It sends a hello for each state on ``say``, ahead of the port's next frame, and gives the state
    of each that arrives on ``heard``. Other frames pass only if they begin while ``open`` is high.

    Latency: none; ``mac_o.ready`` reaches ``port_i.ready``. ``heard`` follows a hello by a cycle.
    """

    COUNTERS: ClassVar = {
        "drop_bad_hello": "hellos that were damaged, or not from the peer",
        "drop_tx_closed": "frames from the port while the connection was not open",
        "drop_rx_closed": "frames from the wire while it was not open",
    }

    open: Signal
    say: Stream
    heard: Stream
    port_i: Stream
    port_o: Stream
    mac_i: Stream
    mac_o: Stream
    counters: Any

    def __init__(self, own: int, peer: int) -> None:
        self.own, self.peer = own, peer
        super().__init__(
            {
                "open": In(1),
                "say": In(stream.Signature(State)),
                "heard": Out(stream.Signature(State, always_ready=True)),
                "port_i": In(packets(WIDTH)),
                "port_o": Out(packets(WIDTH, always_ready=True)),
                "mac_i": In(packets(WIDTH, always_ready=True)),
                "mac_o": Out(packets(WIDTH)),
                "counters": Out(counter_layout(self.COUNTERS)),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        self._transmit(m)
        self._receive(m)
        return m

    def _transmit(self, m: Module) -> None:
        state, number = view(State, reset_less=True), Signal(range(_BEATS))
        ends = fire(self.port_i) & self.port_i.p.last
        # The cycle in CHOOSE costs no line rate: the MAC is sending the last frame's end.
        with m.FSM():
            with m.State("CHOOSE"):
                m.d.comb += self.say.ready.eq(1)
                m.d.sync += state.eq(self.say.payload)
                with m.If(self.say.valid):
                    m.next = "HELLO"
                with m.Elif(self.port_i.valid & self.open):
                    m.next = "PASS"
                with m.Elif(self.port_i.valid):
                    count(m, self.counters.drop_tx_closed)
                    m.next = "DISCARD"
            with m.State("HELLO"):
                m.d.comb += [
                    self.mac_o.valid.eq(1),
                    self.mac_o.p.data.eq(_hello_beat(self.own, self.peer, state, number)),
                    self.mac_o.p.keep.eq(-1),
                    self.mac_o.p.last.eq(number.all()),
                ]
                with m.If(self.mac_o.ready):
                    m.d.sync += number.eq(number + 1)
                    with m.If(number.all()):
                        m.next = "CHOOSE"
            with m.State("PASS"):
                forward(m, self.port_i, self.mac_o)
                with m.If(ends):
                    m.next = "CHOOSE"
            with m.State("DISCARD"):
                m.d.comb += self.port_i.ready.eq(1)
                with m.If(ends):
                    m.next = "CHOOSE"

    def _receive(self, m: Module) -> None:
        beat, first = self.mac_i.p, first_beat(m, self.mac_i)
        group_address = hello_frame(self.peer, self.own, State.CLOSED)[:6]
        was_hello, was_passing = Signal(reset_less=True), Signal(reset_less=True)
        hello = Mux(first, beat.data[:48] == int.from_bytes(group_address, "little"), was_hello)
        passing = Mux(first, self.open & ~hello, was_passing)
        m.d.sync += [was_hello.eq(hello), was_passing.eq(passing)]
        m.d.comb += [self.port_o.valid.eq(self.mac_i.valid & passing), self.port_o.p.eq(beat)]
        count(m, self.counters.drop_rx_closed, self.mac_i.valid & first & ~hello & ~self.open)

        number, differed = Signal(range(_BEATS)), Signal()
        claimed = beat.data.word_select(_STATE_LANE, 8)[:2]
        state = Mux(number == _STATE_BEAT, claimed, self.heard.payload.as_value())
        differs = beat.data != _hello_beat(self.peer, self.own, state, number)
        differs |= differed | (beat.last != number.all()) | ~beat.keep[-1] | beat.bad
        m.d.sync += self.heard.valid.eq(0)
        with m.If(self.mac_i.valid & hello):
            m.d.sync += [number.eq(number + 1), differed.eq(differs), self.heard.payload.eq(state)]
            with m.If(beat.last):
                m.d.sync += [number.eq(0), differed.eq(0), self.heard.valid.eq(~differs)]
                count(m, self.counters.drop_bad_hello, differs)
