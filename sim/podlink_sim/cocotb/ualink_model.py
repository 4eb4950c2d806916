"""A model of one end of a UALink data link, a flit at a time. It needs no simulator."""

from collections import deque
from collections.abc import Iterable

from ..codecs.fields import FormatError
from ..codecs.ualink_dl import LAST_SEQ, Body, Flit, Header, Op
from ..codecs.ualink_dl_messages import TL_CHANNEL, UART_CHANNEL, MessageReader
from ..codecs.ualink_dl_packing import Packer, TlFlit, Unpacker
from .ualink_management import Management
from .ualink_replay import WINDOW, Receiver, Sender

NOPS_BEFORE_UP = 10
GOOD_FLITS_BEFORE_UP = 2


class DlModel:
    """It sends NOPs, comes up, asks for ``channels``, and then carries TL flits.

    They wait in ``to_send`` and arrive in ``received``. ``complaints`` lists what the other end
    did against the rules. One flit in each ``interleave`` may carry a replay request.
    """

    def __init__(
        self,
        *,
        replay_flits: int = WINDOW,
        replay_limit: int = 50,
        interleave: int = 1,
        channels: Iterable[int] = (TL_CHANNEL, UART_CHANNEL),
    ) -> None:
        self.replay_flits, self.replay_limit = replay_flits, replay_limit
        self.interleave, self.channels = interleave, tuple(channels)
        self.to_send: deque[TlFlit] = deque()
        self.received: list[TlFlit] = []
        self.complaints: list[str] = []
        self.restart()

    def restart(self) -> None:
        """Forgets all that the link had agreed on, and what waited to be sent."""
        self.up = self._tl_open = False
        self.to_send.clear()
        self.receiver = Receiver(self.replay_limit)
        self.sender = Sender(self.receiver, self.replay_flits)
        self.management = Management(self.complaints.append, self.channels)
        self.packer, self.unpacker, self._reader = Packer(), Unpacker(), MessageReader()
        self._flits_sent = self._fresh_run = 0
        self._requested_in_group = -1

    def transmit(self) -> Flit:
        """The flit of the next flit time."""
        self.up = self._flits_sent >= NOPS_BEFORE_UP and self._fresh_run >= GOOD_FLITS_BEFORE_UP
        group = self._flits_sent // self.interleave
        flit = self.sender.next_flit(self.next_body, may_request=group != self._requested_in_group)
        if flit.header.op == Op.REQUEST:
            self._requested_in_group = group
        self._flits_sent += 1
        return flit

    def receive(self, data: bytes, *, marked: bool = False) -> None:
        """Takes what the wire made of a flit. ``marked`` says that the FEC gave up on it."""
        try:
            flit = None if marked else Flit.decode(data)
        except FormatError:
            flit = None
        header = flit.header if flit else None
        if self._fresh_run < GOOD_FLITS_BEFORE_UP:
            self._fresh_run = self._fresh_run + 1 if header and _is_fresh(header) else 0
            return
        if not self.sender.obey(header):
            self.complaints.append(f"{header} names a flit that does not wait for an Ack")
        if self.receiver.accepts(header) and flit and flit.header.payload:
            try:
                self._deliver(flit.body)
            except FormatError as error:
                self.complaints.append(str(error))

    def next_body(self) -> Body | None:
        """The body of a new payload flit, if there is anything to send."""
        if not self.up:
            return None
        self.management.poll()
        words = self.management.words
        # The Ack that opens the channel may still be queued, and must go ahead of any TL flit.
        online = self.management.channels.online[TL_CHANNEL]
        self._tl_open = online and (self._tl_open or not words)
        return self.packer.pack(
            lambda: self.to_send.popleft() if self._tl_open and self.to_send else None,
            lambda: words.popleft() if words else None,
        )

    def _deliver(self, body: Body) -> None:
        unclean = self.unpacker.unclean
        for item in self.unpacker.unpack(body):
            if isinstance(item, int):
                if message := self._reader.feed(item):
                    self.management.hear(message)
            elif self.management.channels.listening[TL_CHANNEL] or not self.management.answering:
                self.received.append(item)
            else:
                self.complaints.append("a TL flit came while its channel was offline")
        if self.unpacker.unclean != unclean:
            self.complaints.append("an empty slot does not hold zeros")


def _is_fresh(header: Header) -> bool:
    """Whether it is a NOP that acknowledges nothing, unlike those of an end that is still up."""
    has_nothing = header.explicit or header.ack == (LAST_SEQ if header.op == Op.ACK else 1)
    return has_nothing and not header.payload
