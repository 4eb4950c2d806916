"""What is proved. These monitors see nothing but the crossbar's ports."""

from amaranth.hdl import Mux, Signal

from podlink.lib.stream import beat_layout, fire


def implies(condition, consequence):
    return ~condition.bool() | consequence


def beat_of(port):
    """The data, ``keep``, ``last`` and ``bad`` on a stream."""
    return port.payload.as_value()[: beat_layout(len(port.p.data)).size]


class Framing:
    """Whether a stream is ``inside`` a packet, and what ``field`` was on its first beat."""

    def __init__(self, m, port, field):
        self.inside = Signal()
        self.kept = Signal(len(field))
        self.current = Mux(self.inside, self.kept, field)
        with m.If(fire(port)):
            m.d.sync += [self.inside.eq(~port.p.last), self.kept.eq(self.current)]
        self.unmixed = implies(port.valid, field == self.current)


class Order:
    """Checks that the beats from one input to one output leave as from a FIFO.

    It counts the beats ``inside``, and follows whichever one the solver likes to ``pick``.
    """

    def __init__(self, m, source, enters, sink, shown, pick, capacity):
        self.inside = Signal(range(capacity + 2))
        self.following = Signal()
        self.ahead = Signal.like(self.inside)  # of the beat that is followed
        self.beat = Signal(len(beat_of(source)))

        leaves = shown & sink.ready
        m.d.sync += self.inside.eq(self.inside + enters - leaves)
        with m.If(~self.following):
            m.d.sync += [
                self.following.eq(enters & pick),
                self.ahead.eq(self.inside - leaves),
                self.beat.eq(beat_of(source)),
            ]
        with m.Elif(leaves):
            m.d.sync += [self.following.eq(self.ahead != 0), self.ahead.eq(self.ahead - 1)]

        self.due = shown & self.following & (self.ahead == 0)
        self.promises = [
            ("no beat leaves that did not enter", implies(shown, self.inside != 0)),
            ("each beat leaves in turn, unchanged", implies(self.due, beat_of(sink) == self.beat)),
            ("lost beats do not pile up", self.inside <= capacity),
        ]
