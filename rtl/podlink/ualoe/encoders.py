"""From a UPLI station's packets to opaque commands."""

from typing import Any, ClassVar

from amaranth.hdl import Cat, Const, Module, Mux, Signal, Value
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out

from ..lib.bits import named, reverse_bytes, view
from ..lib.counters import count_events, counter_layout, event_flags
from ..lib.fifo import Fifo
from ..lib.stream import SkidBuffer, Stream, fire, forward
from ..suet.wire import RESPONSE_WITH_DATA, Code
from ..ualink.commands import WRITE_FULL
from ..ualink.tl.ports import REQUEST_BEAT, RESPONSE_BEAT, RequestHeader
from ..ualink.upli.signals import MAX_BEATS, OKAY
from . import wire
from .wire import LANES

_SURVEY = data.StructLayout(
    {
        "header": RequestHeader,
        "enables": MAX_BEATS * LANES,
        "poison": MAX_BEATS,
        "masked": 1,
        "lead": 2,  # the disabled bytes at the start of the first word
        "trail": 2,  # and at the end of the last
    }
)


def beat_index(m: Module, port: Stream) -> Signal:
    """The number, within its packet, of the next beat of ``port``."""
    index = Signal(range(MAX_BEATS))
    with m.If(fire(port)):
        m.d.sync += index.eq(Mux(port.p.last, 0, index + 1))
    return index


def _so_far(m: Module, port: Stream, index: Value, value: Value) -> Value:
    """``value`` of each beat of the packet up to the one on offer, and zeros for the rest."""
    earlier = Signal(MAX_BEATS * len(value))
    now = named(m, earlier | Cat(Mux(index == n, value, 0) for n in range(MAX_BEATS)))
    with m.If(fire(port)):
        m.d.sync += earlier.eq(Mux(port.p.last, 0, now))
    return now


def _disabled(enables: Value) -> Value:
    """The clear bits below the lowest set one of a word's four enables; 0 if none is set."""
    return Cat(enables.matches("--10", "1000"), enables.matches("-100", "1000"))


class RequestEncoder(wiring.Component):
    """Sends each request as one command, behind another with its byte enables if it needs that.

    It does unless they are a run from the request's first word to its last. Since only the last
    beat can tell, a request waits here until it is whole.

    Latency: 2 cycles from a last beat to a first. Throughput: 1 beat per cycle, and a cycle more
    for enables. Reset: empty. No output depends combinationally on an input.
    """

    COUNTERS: ClassVar = {"masked_sent": "Requests whose byte enables took a command of their own"}

    i: Stream
    o: Stream
    counters: Any

    def __init__(self) -> None:
        super().__init__(
            {
                "i": In(stream.Signature(REQUEST_BEAT)),
                "o": Out(wire.COMMANDS),
                "counters": Out(counter_layout(self.COUNTERS)),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        body = data.StructLayout({"data": wire.WIDTH, "last": 1})
        m.submodules.beats = beats = Fifo(body, 2 * MAX_BEATS)
        m.submodules.surveys = surveys = Fifo(_SURVEY, 2 * MAX_BEATS)
        m.submodules.out = out = SkidBuffer(self.o.payload.shape())
        forward(m, out.o, self.o)
        m.d.comb += [
            self.i.ready.eq(beats.i.ready),  # there are never more surveys than beats
            beats.i.valid.eq(self.i.valid),
            beats.i.payload.eq(Cat(self.i.p.data, self.i.p.last)),
            surveys.i.valid.eq(fire(self.i) & self.i.p.last),
        ]
        self._survey(m, surveys.i.payload)

        survey, announced = surveys.o.payload, Signal()
        announces = named(m, survey.masked & ~announced)
        self._describe(m, out.i.payload, survey, announces)
        m.d.comb += [
            out.i.valid.eq(surveys.o.valid),
            out.i.p.data.eq(Mux(announces, survey.enables, beats.o.p.data)),
            out.i.p.last.eq(announces | beats.o.p.last),
            beats.o.ready.eq(fire(out.i) & ~announces),
            surveys.o.ready.eq(beats.o.ready & beats.o.p.last),
        ]
        with m.If(fire(out.i) & out.i.p.last):
            m.d.sync += announced.eq(announces)
        events = event_flags(self.COUNTERS)
        m.d.comb += events.masked_sent.eq(fire(out.i) & announces)
        count_events(m, self.counters, events)
        return m

    def _survey(self, m: Module, survey: Any) -> None:
        """What the beats of a request show, by the time the last is on offer."""
        beat, header = self.i.payload, self.i.p.header
        index = beat_index(m, self.i)
        first, has_data = index == 0, header.command[5]
        # A WriteFull disables a byte only if a parity error has poisoned it.
        strobe = named(m, Mux(header.command == WRITE_FULL, Const(-1, LANES), beat.strobe)[:LANES])
        word = header.address[2:6]
        last_word = named(m, word + header.length)
        head, tail = (named(m, strobe.word_select(n, 4)) for n in (word, last_word[:4]))
        earlier_lead, was_ragged = Signal(2, reset_less=True), Signal(reset_less=True)
        lead, trail = Mux(first, _disabled(head), earlier_lead), _disabled(tail[::-1])
        run = wire.run_lanes(
            m, first=first, last=beat.last, word=word, length=header.length, lead=lead, trail=trail
        )
        is_ragged = named(m, (strobe != run) | ~first & was_ragged)
        with m.If(fire(self.i)):
            m.d.sync += [earlier_lead.eq(lead), was_ragged.eq(is_ragged)]
        poison = _so_far(m, self.i, index, beat.poison)
        m.d.comb += [
            survey.header.eq(header),
            survey.enables.eq(_so_far(m, self.i, index, strobe)),
        ]
        with m.If(has_data):
            m.d.comb += [
                survey.poison.eq(poison),
                survey.masked.eq(is_ragged | (last_word[4:] != header.num_beats)),
                survey.lead.eq(lead),
                survey.trail.eq(trail),
            ]

    def _describe(self, m: Module, command: Any, survey: Any, announces: Value) -> None:
        """Drives all of ``command`` but its data."""
        control, header = view(wire.RequestControl), survey.header
        extension, beats = control.extension, header.num_beats + 1
        m.d.comb += [
            control.word.opcode.eq(Mux(announces, wire.ENABLES, wire.opcode_of(m, header.command))),
            control.word.initiator_error.eq(survey.poison.any()),
            control.place.extension.eq(wire.REQUEST_EHL),
            control.place.address[6:].eq(header.address[6:]),
            *(extension[name].eq(header[name]) for name in wire.REQUEST_FIELDS),
            extension.word.eq(header.address[2:6]),
            extension.poison.eq(survey.poison),
            extension.masked.eq(survey.masked),
            command.peer.eq(header.dst),
            command.control.eq(reverse_bytes(control)),
            command.control_words.eq(wire.REQUEST_WORDS),
            command.size.eq(Mux(header.command[5], control.word.length, 0)),
        ]
        with m.If(survey.masked):
            m.d.comb += control.word.length.eq(Mux(announces, beats * (LANES // 8), beats * LANES))
        with m.Else():
            m.d.comb += [
                control.place.address[:6].eq(Cat(survey.lead, extension.word)),
                control.word.length.eq(Cat(~survey.trail, header.length) + 1 - survey.lead),
            ]


class ResponseEncoder(wiring.Component):
    """Sends each write response, and each burst of a read response, as one command.

    Latency: 1 cycle. Throughput: 1 beat per cycle. Reset: empty.
    No output depends combinationally on an input.
    """

    i: Stream
    o: Stream

    def __init__(self) -> None:
        super().__init__({"i": In(stream.Signature(RESPONSE_BEAT)), "o": Out(wire.COMMANDS)})

    def elaborate(self, platform: object) -> Module:
        m = Module()
        m.submodules.out = out = SkidBuffer(self.o.payload.shape())
        forward(m, out.o, self.o)
        beat, header, command = self.i.payload, self.i.p.header, out.i.payload
        control = view(wire.ResponseControl)
        poison = _so_far(m, self.i, beat_index(m, self.i), beat.poison & header.read)
        m.d.comb += [
            control.word.opcode.eq(RESPONSE_WITH_DATA),
            control.word.code.eq(Mux(header.status == OKAY, Code.OK, Code.VENDOR)),
            control.word.extension.eq(wire.RESPONSE_EHL),
            control.word.length.eq(command.size),
            *(control.extension[name].eq(header[name]) for name in wire.RESPONSE_FIELDS),
            control.extension.poison.eq(poison),
            out.i.valid.eq(self.i.valid),
            self.i.ready.eq(out.i.ready),
            command.data.eq(beat.data),
            command.last.eq(beat.last),
            command.peer.eq(header.dst),
            command.control.eq(reverse_bytes(control)),
            command.control_words.eq(wire.RESPONSE_WORDS),
            command.size.eq(Mux(header.read, (header.num_beats + 1) * LANES, 0)),
        ]
        return m
