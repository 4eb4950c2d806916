"""Checks the flits that one end of a UALink data link sends."""

from ..codecs.fields import FormatError
from ..codecs.ualink_dl import LAST_SEQ, Body, Flit, Header, Op, distance, next_seq
from .ualink_model import NOPS_BEFORE_UP
from .ualink_replay import EXPLICIT_PERIOD, WINDOW


class DlMonitor:
    """Follows a sender from its first flit. It must see them all, before the wire harms any.

    ``seq`` is the whole number of the latest flit, and ``replayed`` says whether it is a replay.
    """

    def __init__(self) -> None:
        self.seq = self.newest = LAST_SEQ
        self.replayed = False
        self._acked = LAST_SEQ
        self._requested: set[int] = set()
        self._stored: dict[int, Body] = {}
        self._flits = self._since_explicit = 0

    def told(self, header: Header) -> None:
        """Notes a header that is on its way to the sender."""
        if header.op == Op.REQUEST:
            self._requested.add(header.ack)
        elif header.op == Op.ACK:
            if distance(self._acked, header.ack) <= distance(self._acked, self.newest):
                self._acked = header.ack

    def watch(self, flit: Flit) -> None:
        """Takes the sender's next flit. Raises ``FormatError`` with the rule that it breaks."""
        header = flit.header
        self._flits += 1
        self._since_explicit += 1
        _require(
            self._flits > NOPS_BEFORE_UP or not header.payload,
            f"payload came before {NOPS_BEFORE_UP} NOPs had",
        )
        self.replayed = header.op == Op.REPLAYED or self.seq != self.newest
        if self.replayed:
            self._watch_replay(flit)
        elif header.payload:
            self._watch_new(flit)
        else:
            _require(flit.body == Body(), "a NOP's body is not zeros")
        _require(
            header.seq == (self.seq if header.explicit else self.seq % 8),
            f"the number should be {self.seq}",
        )
        _require(
            header.explicit or self._since_explicit < EXPLICIT_PERIOD,
            f"none of the last {EXPLICIT_PERIOD} flits had its whole number",
        )
        if header.explicit:
            self._since_explicit = 0

    def _watch_new(self, flit: Flit) -> None:
        self.seq = self.newest = next_seq(self.newest)
        self._stored[self.seq] = flit.body
        self._requested.discard(next_seq(self.seq, WINDOW))
        _require(distance(self._acked, self.seq) <= WINDOW, f"over {WINDOW} flits wait for an Ack")

    def _watch_replay(self, flit: Flit) -> None:
        header = flit.header
        goes_on = self.seq != self.newest and header.seq == next_seq(self.seq)
        if header.op == Op.REPLAYED and not goes_on:
            _require(header.seq in self._requested, "nobody asked for this replay")
            self.seq = header.seq
        else:
            self.seq = next_seq(self.seq)
        _require(header.payload and header.op != Op.EXPLICIT, f"the replay ends before {self.seq}")
        _require(
            flit.body == self._stored.get(self.seq), f"flit {self.seq} had another body before"
        )


def _require(condition: object, problem: str) -> None:
    if not condition:
        raise FormatError(problem)
