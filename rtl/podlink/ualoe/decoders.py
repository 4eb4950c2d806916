"""From opaque commands to a UPLI station's packets."""

from types import SimpleNamespace
from typing import Any, ClassVar

from amaranth.hdl import Cat, Const, Module, Mux, Signal, Value
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out

from ..lib.bits import at_most, named, reverse_bytes, view
from ..lib.counters import count_first, counter_layout
from ..lib.stream import SkidBuffer, Stream, fire, forward, register
from ..lib.table import Table
from ..suet.wire import RESPONSE_WITH_DATA
from ..ualink.commands import WRITE, WRITE_FULL
from ..ualink.tl.ports import REQUEST_BEAT, RESPONSE_BEAT
from ..ualink.upli.signals import ID_BITS, MAX_BEATS, TAG_BITS, is_malformed
from . import wire
from .encoders import beat_index
from .wire import LANES

_ANNOUNCED = data.StructLayout(
    {"enables": MAX_BEATS * LANES, "beats": range(MAX_BEATS + 1), "tag": TAG_BITS}
)
"""The byte enables that a peer's last command held, or 0 ``beats`` if it was anything else."""


class RequestDecoder(wiring.Component):
    """Turns commands back into requests, from their sender to ``xpu``.

    Only what UPLI allows gets through, so no peer can put the accelerator into drop mode. Other
    peers' commands may come between a request and its enables, which therefore wait in a table.

    Latency: 2 cycles. Throughput: 1 beat per cycle. Reset: commands wait for ``peers`` cycles.
    No output depends combinationally on an input.
    """

    COUNTERS: ClassVar = {
        "drop_bad_request": "Commands that are no request of the mapping, or none that UPLI allows",
        "drop_no_enables": "Masked requests that did not follow their byte enables",
    }

    xpu: Signal
    i: Stream
    o: Stream
    counters: Any

    def __init__(self, peers: int) -> None:
        self.peers = peers
        super().__init__(
            {
                "xpu": In(ID_BITS),
                "i": In(wire.COMMANDS),
                "o": Out(stream.Signature(REQUEST_BEAT)),
                "counters": Out(counter_layout(self.COUNTERS)),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        m.submodules.table = table = Table(_ANNOUNCED, self.peers)
        m.submodules.out = out = SkidBuffer(REQUEST_BEAT)
        forward(m, out.o, self.o)
        source = register(m, self.i)
        command, control = source.payload, view(wire.RequestControl)
        extension, announced = control.extension, table.read[0].data
        m.d.comb += [
            control.eq(reverse_bytes(command.control)),
            table.read[0].addr.eq(Mux(self.i.ready, self.i.p.peer, command.peer)),
        ]
        self._translate(m, out.i.payload, source, control, announced.enables)

        announces = control.word.opcode == wire.ENABLES
        is_sound = named(m, self._is_sound(m, command, control, out.i.p.header))
        is_expected = (announced.beats == command.size[6:]) & (announced.tag == extension.tag)
        is_orphan = named(m, extension.masked & ~announces & ~is_expected)
        ends = named(m, fire(source) & command.last)
        m.d.comb += [
            source.ready.eq(out.i.ready & table.ready),
            out.i.valid.eq(source.valid & table.ready & is_sound & ~announces & ~is_orphan),
            table.write.en.eq(ends),
            table.write.addr.eq(command.peer),
            table.write.data.enables.eq(command.data),
            table.write.data.beats.eq(Mux(announces & is_sound, command.size[3:], 0)),
            table.write.data.tag.eq(extension.tag),
        ]
        causes = {"drop_bad_request": ~is_sound, "drop_no_enables": is_orphan}
        count_first(m, self.counters, ends, causes)
        return m

    def _translate(self, m: Module, beat: Any, source: Stream, control: Any, enables: Any) -> None:
        command, header, extension = source.payload, beat.header, control.extension
        index, address = beat_index(m, source), control.place.address
        last_byte = named(m, (address[:6] + command.size - 1)[:8])
        run = wire.run_lanes(
            m,
            first=index == 0,
            last=command.last,
            word=extension.word,
            length=extension.length,
            lead=address[:2],  # both are 0 in a masked request
            trail=~last_byte[:2],
        )
        m.d.comb += [
            *(header[name].eq(extension[name]) for name in wire.REQUEST_FIELDS),
            header.address.eq(Cat(Const(0, 2), extension.word, address[6:])),
            header.src.eq(command.peer),
            header.dst.eq(self.xpu),
            header.num_beats.eq(Mux(extension.command[5], last_byte[6:], 0)),
            beat.data.eq(command.data),
            beat.last.eq(command.last),
            beat.poison.eq(extension.poison.bit_select(index, 1)),
            beat.strobe.eq(run),
        ]
        with m.If(extension.masked):
            given = named(m, enables.word_select(index, LANES))
            m.d.comb += beat.strobe.eq(Mux(extension.command == WRITE, given & run, given))

    def _is_sound(self, m: Module, command: Any, control: Any, header: Any) -> Value:
        word, place, extension, size = control.word, control.place, control.extension, command.size
        lane, is_full = place.address[:6], extension.command == WRITE_FULL
        is_framed = (
            (command.control_words == wire.REQUEST_WORDS)
            & (place.extension == wire.REQUEST_EHL)
            & ~Cat(word.compressed, word.version, place.address[len(header.address) :]).any()
        )
        has_data = (size != 0) & (Cat(word.length, place.length_high) == size)
        are_enables = has_data & (lane == 0) & (size[:3] == 0) & at_most(size, MAX_BEATS * 8)
        is_masked = (lane == 0) & (size[:6] == 0) & ~is_full
        is_run = (
            (lane[2:] == extension.word)
            & ((lane[:2] + size - 1)[2:9] == extension.length)
            & at_most(lane + size, MAX_BEATS * LANES)
            & ~(is_full & Cat(lane[:2], size[:2]).any())
        )
        fits = Mux(
            extension.command[5],
            has_data & Mux(extension.masked, is_masked, is_run),
            (size == 0) & ~extension.masked,
        )
        on_upli = SimpleNamespace(
            cmd=header.command, addr=header.address, len=header.length, num_beats=header.num_beats
        )
        is_request = (word.opcode == wire.opcode_of(m, extension.command)) & ~is_malformed(on_upli)
        return is_framed & Mux(word.opcode == wire.ENABLES, are_enables, is_request & fits)


class ResponseDecoder(wiring.Component):
    """Turns commands back into responses, from their sender to ``xpu``.

    Latency: 1 cycle. Throughput: 1 beat per cycle. Reset: empty.
    No output depends combinationally on an input.
    """

    COUNTERS: ClassVar = {"drop_bad_response": "Commands that are no response of the mapping"}

    xpu: Signal
    i: Stream
    o: Stream
    counters: Any

    def __init__(self) -> None:
        super().__init__(
            {
                "xpu": In(ID_BITS),
                "i": In(wire.COMMANDS),
                "o": Out(stream.Signature(RESPONSE_BEAT)),
                "counters": Out(counter_layout(self.COUNTERS)),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        m.submodules.out = out = SkidBuffer(RESPONSE_BEAT)
        forward(m, out.o, self.o)
        command, control = self.i.payload, view(wire.ResponseControl)
        word, extension, beat, header = control.word, control.extension, out.i.p, out.i.p.header
        is_sound = named(
            m,
            (command.control_words == wire.RESPONSE_WORDS)
            & (word.opcode == RESPONSE_WITH_DATA)
            & (word.version == 0)
            & (word.extension == wire.RESPONSE_EHL)
            & (word.length == command.size)
            & (command.size[:6] == 0),
        )
        m.d.comb += [
            control.eq(reverse_bytes(command.control[: len(Value.cast(control))])),
            self.i.ready.eq(out.i.ready),
            out.i.valid.eq(self.i.valid & is_sound),
            *(header[name].eq(extension[name]) for name in wire.RESPONSE_FIELDS),
            header.read.eq(command.size != 0),
            header.num_beats.eq(Mux(header.read, command.size[6:] - 1, 0)),
            header.src.eq(command.peer),
            header.dst.eq(self.xpu),
            beat.data.eq(command.data),
            beat.last.eq(command.last),
            beat.poison.eq(extension.poison.bit_select(beat_index(m, self.i), 1)),
        ]
        count_first(m, self.counters, fire(self.i) & command.last, {"drop_bad_response": ~is_sound})
        return m
