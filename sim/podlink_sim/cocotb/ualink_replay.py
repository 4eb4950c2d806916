"""A model of link-level replay at one end of a UALink data link, a flit at a time."""

from collections import deque
from collections.abc import Callable

from ..codecs.ualink_dl import LAST_SEQ, Body, Flit, Header, Op, distance, next_seq

WINDOW = 255
"""The most flits that may wait for an Ack."""

EXPLICIT_PERIOD = 7
REQUEST_COPIES = 3
REQUEST_PAUSE = 12
"""After it takes a replay request, a sender ignores the others for this many arriving flits."""


class Receiver:
    """Accepts each payload flit once and in order, and asks for a replay of those it misses.

    It believes a three-bit number only straight after a flit that it accepted.
    """

    def __init__(self, replay_limit: int) -> None:
        self.replay_limit = replay_limit  # flits after which it repeats a request
        self.last = LAST_SEQ
        self.requests_due = 0
        self._ambiguous = self._waiting = False
        self._dropped = 0

    def accepts(self, header: Header | None) -> bool:
        """Judges a flit by its header. None stands for a bad flit."""
        if header is None:
            self._ambiguous = True
            self._drop(missed=False)
            return False
        wanted = next_seq(self.last) if header.payload else self.last
        matches = header.seq == (wanted if header.explicit else wanted % 8)
        if matches and (header.explicit or not (self._ambiguous or self._waiting)):
            self.last, self._ambiguous, self._waiting = wanted, False, False
            return True
        self._drop(missed=header.payload or not matches)
        return False

    def _drop(self, *, missed: bool) -> None:
        self._dropped += 1
        if self._dropped >= self.replay_limit if self._waiting else missed:
            self._waiting, self.requests_due, self._dropped = True, REQUEST_COPIES, 0


class Sender:
    """Numbers, stores and replays flits, and carries the commands of ``receiver``."""

    def __init__(self, receiver: Receiver, replay_flits: int) -> None:
        self.receiver = receiver
        self.replay_flits = replay_flits
        self.newest = self.acked = LAST_SEQ
        self.position = LAST_SEQ  # the number of the flit that went last
        self.replayed = False  # whether that was a replay
        self.replays = 0
        self._stored: dict[int, Body] = {}
        self._to_replay: deque[int] = deque()
        self._replay_begins = False
        self._until_explicit = EXPLICIT_PERIOD
        self._deaf = 0
        self._requested = 0

    @property
    def unacknowledged(self) -> int:
        return distance(self.acked, self.newest)

    def next_flit(self, next_body: Callable[[], Body | None], *, may_request: bool = True) -> Flit:
        """A replayed flit, a new one if there is room and ``next_body`` has one, or a NOP."""
        self.replayed = bool(self._to_replay)
        if self.replayed:
            self.position = self._to_replay.popleft()
            body = self._stored[self.position]
        else:
            body = next_body() if self.unacknowledged < self.replay_flits else None
            if body is not None:
                self.newest = next_seq(self.newest)
                self._stored[self.newest] = body
            self.position = self.newest
        return Flit(self._header(body is not None, may_request), body or Body())

    def obey(self, header: Header | None) -> bool:
        """Acts on an arriving flit's command. Returns False if that is out of range."""
        self._deaf = max(0, self._deaf - 1)
        if header is None or header.explicit:
            return True
        ahead = distance(self.acked, header.ack)
        if ahead > self.unacknowledged:
            # A request may name the flit that is due, and its last copy may follow the replay.
            late = distance(header.ack, self.acked) < REQUEST_PAUSE
            return header.op == Op.REQUEST and (late or ahead == self.unacknowledged + 1)
        if header.op == Op.ACK:
            self.acked = header.ack
        elif ahead and not self._deaf:
            self.replay_from(header.ack)
        return True

    def replay_from(self, seq: int) -> None:
        """Sends every flit from ``seq`` on again."""
        self._to_replay = deque(next_seq(seq, n) for n in range(distance(seq, self.newest) + 1))
        self._replay_begins, self._deaf = True, REQUEST_PAUSE
        self.replays += 1

    def _header(self, payload: bool, may_request: bool) -> Header:
        self._until_explicit -= 1
        if self._replay_begins or not self._until_explicit:
            self._replay_begins, self._until_explicit = False, EXPLICIT_PERIOD
            op = Op.REPLAYED if self.replayed else Op.EXPLICIT
            return Header(op=op, payload=payload, seq=self.position)
        op, ack = Op.ACK, self.receiver.last
        if self.receiver.requests_due and may_request:
            if self.receiver.requests_due == REQUEST_COPIES:
                self._requested = next_seq(self.receiver.last)
            self.receiver.requests_due -= 1
            op, ack = Op.REQUEST, self._requested
        return Header(op=op, payload=payload, seq=self.position % 8, ack=ack)
