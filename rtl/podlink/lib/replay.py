"""The sender's half of go-back-N: which entries are unacknowledged, and what they held."""

from typing import Any

from amaranth.hdl import Module, Mux, Signal, Value
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from .bits import index_bits
from .ram import Ram
from .sequence import SequenceSpace


class ReplayWindow(wiring.Component):
    """Numbers up to ``entries`` unacknowledged entries, and judges what the far end says of them.

    ``append`` gives the number after ``newest`` to a new entry; the user keeps ``outstanding``
    within ``entries``. ``ack`` frees the entries through ``number``, and ``request`` asks for those
    from ``number`` on. A cycle later, ``freed`` tells of an Ack that freed something, ``rewind`` of
    a request for the entry ``rewind_to``, and ``bad_ack`` or ``bad_request`` of a number outside
    the window, which changes nothing.

    Throughput: one entry and one command per cycle. Reset: empty; the first entry is number 0 or 1.
    """

    append: Signal
    ack: Signal
    request: Signal
    number: Signal
    newest: Signal
    outstanding: Signal
    freed: Signal
    rewind: Signal
    rewind_to: Signal
    bad_ack: Signal
    bad_request: Signal

    def __init__(self, space: SequenceSpace, entries: int) -> None:
        if not 1 <= entries <= space.max_window:
            raise ValueError(f"entries must be from 1 to {space.max_window}, not {entries!r}")
        self.space = space
        # The command that is being judged, and how many entries came after its number.
        self.acking = Signal()
        self.requesting = Signal()
        self.newer = Signal(space.bits + 1)
        super().__init__(
            {
                **dict.fromkeys(("append", "ack", "request"), In(1)),
                "number": In(space.bits),
                "newest": Out(space.bits, init=space.highest),
                "outstanding": Out(range(entries + 1)),
                **dict.fromkeys(("freed", "rewind", "bad_ack", "bad_request"), Out(1)),
                "rewind_to": Out(space.bits),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        ack, request, newer = self.acking, self.requesting, self.newer
        m.d.sync += [
            ack.eq(self.ack),
            request.eq(self.request),
            self.rewind_to.eq(self.number),
            newer.eq(self._with_appended(self.space.distance(self.number, self.newest))),
        ]

        inside = newer < self.outstanding
        m.d.comb += [
            self.freed.eq(ack & inside),
            self.bad_ack.eq(ack & (newer > self.outstanding)),
            self.rewind.eq(request & inside),
            self.bad_request.eq(request & ~inside),
        ]
        m.d.sync += self.outstanding.eq(
            Mux(self.freed, self._with_appended(newer), self._with_appended(self.outstanding))
        )
        with m.If(self.append):
            m.d.sync += self.newest.eq(self.space.after(self.newest))
        return m

    def _with_appended(self, count: Value) -> Value:
        """``append`` comes late in the cycle, so it stays out of the carry chain."""
        return Mux(self.append, count + 1, count)


class ReplayStore(wiring.Component):
    """A ring of ``depth`` beats that holds the newest ``entries`` entries, found by their numbers.

    An entry is a run of beats on ``write``, the ``first`` of which brings its ``number``. It is
    kept if ``commit`` is high with its last beat; otherwise the next entry takes its place. The
    user sees to it that the entries which it still needs fit. ``read.first`` starts on the entry
    ``read.number``, and one beat follows in each cycle. While ``en`` is low, nothing moves.

    Latency: 3 cycles from ``read.first`` to ``read.data``. Reset: the ring starts anew.
    """

    READ_LATENCY = 3

    en: Signal
    write: Any
    read: Any

    def __init__(self, shape: Any, depth: int, entries: int) -> None:
        self.shape, self.depth = shape, depth
        # One number to spare, since a sequence may skip zero.
        self._slots = 1 << index_bits(entries + 1)
        start = {"first": Out(1), "number": Out(range(self._slots))}
        write = wiring.Signature({**start, "en": Out(1), "commit": Out(1), "data": Out(shape)})
        read = wiring.Signature({**start, "data": In(shape)})
        super().__init__({"en": In(1, init=1), "write": In(write), "read": In(read)})

    def elaborate(self, platform: object) -> Module:
        m = Module()
        address_bits = index_bits(self.depth)
        m.submodules.beats = beats = Ram(self.shape, self.depth)
        m.submodules.starts = starts = Ram(address_bits, self._slots)
        write, read = self.write, self.read
        writing = self.en & write.en

        base = Signal(address_bits)
        onward = Signal(address_bits)
        write_at = Signal(address_bits)
        m.d.comb += [
            write_at.eq(Mux(write.first, base, onward)),
            beats.write.en.eq(writing),
            beats.write.addr.eq(write_at),
            beats.write.data.eq(write.data),
            starts.write.en.eq(writing & write.first),
            starts.write.addr.eq(write.number),
            starts.write.data.eq(base),
        ]
        with m.If(writing):
            m.d.sync += onward.eq(self._after(write_at))
            with m.If(write.commit):
                m.d.sync += base.eq(self._after(write_at))

        found = Signal()
        read_at = Signal(address_bits)
        with m.If(self.en):
            m.d.sync += [
                found.eq(read.first),
                read_at.eq(Mux(found, starts.read[0].data, self._after(read_at))),
            ]
        m.d.comb += [
            starts.read[0].en.eq(self.en),
            beats.read[0].en.eq(self.en),
            starts.read[0].addr.eq(read.number),
            beats.read[0].addr.eq(read_at),
            read.data.eq(beats.read[0].data),
        ]
        return m

    def _after(self, address: Value) -> Value:
        return Mux(address == self.depth - 1, 0, address + 1)
