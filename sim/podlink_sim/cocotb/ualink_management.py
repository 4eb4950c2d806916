"""A model of the messages at one end of a UALink data link: channels, identity and the UART."""

from collections import deque
from collections.abc import Callable, Iterable
from dataclasses import replace

from ..codecs.ualink_dl_messages import (
    ONLINE,
    TL_CHANNEL,
    UART_CHANNEL,
    UART_COUNT_MODULUS,
    UART_MESSAGE_WORDS,
    Channel,
    ChannelCommand,
    DeviceId,
    Message,
    NoOp,
    PortNumber,
    TlRate,
    UartCredit,
    UartData,
    UartReset,
    UartResetResponse,
)

RESET_NO_OPS = 40

Send = Callable[[Message], None]
Complain = Callable[[str], None]


class Channels:
    """Negotiates the TL and UART channels. ``answer`` is its reply to a request to go online."""

    def __init__(self, send: Send, complain: Complain) -> None:
        self._send, self._complain = send, complain
        self.answer = ChannelCommand.ACK
        self.online = {TL_CHANNEL: False, UART_CHANNEL: False}
        self.listening = dict(self.online)  # whether the other end may be sending already
        self._wishes: deque[int] = deque()
        self._asked: set[int] = set()
        self._unconfirmed: set[int] = set()

    def request(self, channel: int, *, online: bool = True) -> None:
        """Asks for that state once no exchange is open, unless the channel is in it by then."""
        self._wishes.append(ONLINE * online | channel)

    def poll(self) -> None:
        while self._wishes and not self._asked and not self._unconfirmed:
            target = self._wishes.popleft()
            if self.online[target & ~ONLINE] != bool(target & ONLINE):
                self._asked.add(target)
                self._announce(Channel(command=ChannelCommand.REQUEST, target=target))

    def hear(self, message: Channel) -> None:
        target = message.target if message.command == ChannelCommand.REQUEST else message.response
        if target & ~ONLINE not in self.online:
            self._complain(f"{message} names no channel")
        elif message.command == ChannelCommand.REQUEST:
            self._answer(target)
        elif target in self._asked:
            self._asked.remove(target)
            if message.command == ChannelCommand.ACK:
                self._acknowledge(target)
                self._settle(target)
        elif message.command == ChannelCommand.ACK and target in self._unconfirmed:
            self._unconfirmed.remove(target)
            self._settle(target)
        else:
            self._complain(f"{message} answers nothing")

    def _answer(self, target: int) -> None:
        if self.answer == ChannelCommand.ACK or not target & ONLINE or target in self._asked:
            self._unconfirmed.add(target)
            self._acknowledge(target)
        else:
            wanted = 0 if self.answer == ChannelCommand.PENDING else target & ~ONLINE
            self._send(Channel(command=self.answer, target=wanted, response=target))

    def _acknowledge(self, target: int) -> None:
        self._announce(Channel(command=ChannelCommand.ACK, target=target, response=target))

    def _announce(self, message: Channel) -> None:
        if message.target & ONLINE:
            self.listening[message.target & ~ONLINE] = True
        else:
            self.online[message.target] = False
        self._send(message)

    def _settle(self, target: int) -> None:
        self.online[target & ~ONLINE] = bool(target & ONLINE)
        if not self._unconfirmed:
            self.listening[target & ~ONLINE] = bool(target & ONLINE)


class Uart:
    """Stream 0 of the UART. Words wait in ``to_send`` for credits, and arrive in ``received``.

    While ``reading`` is False, those that arrive stay in the buffer and return no credit.
    """

    def __init__(self, send: Send, complain: Complain, buffer_words: int = 128) -> None:
        self._send, self._complain = send, complain
        self.buffer_words = buffer_words
        self.reading = True
        self.answers_reset = True
        self.resetting = False
        self.to_send: deque[int] = deque()
        self.received: list[int] = []
        self._clear()

    @property
    def room(self) -> int:
        """How many words the other end has credits out for."""
        return (self._limit - self._sent) % UART_COUNT_MODULUS

    def reset(self) -> None:
        """Starts a reset of the stream."""
        self._clear()
        self.resetting = True
        for message in [*[NoOp()] * RESET_NO_OPS, UartReset()]:
            self._send(message)

    def poll(self) -> None:
        if self.resetting:
            return
        if self.reading:
            self._read = self._arrived
        if self._granted != self._read + self.buffer_words:
            self._granted = self._read + self.buffer_words
            self._send(UartCredit(count=self._granted % UART_COUNT_MODULUS))
        if size := min(self.room, len(self.to_send), UART_MESSAGE_WORDS):
            self._send(UartData(words=tuple(self.to_send.popleft() for _ in range(size))))
            self._sent += size

    def hear(self, message: Message) -> None:
        match message:
            case UartReset() if self.answers_reset:
                self._clear()
                self._send(UartResetResponse(all_streams=message.all_streams))
            case UartResetResponse(status=0):
                self.resetting = False
            case UartCredit() if not self.resetting:
                self._limit = message.count
            case UartData() if not self.resetting:
                self.received += message.words
                self._arrived += len(message.words)
                if self._arrived > self._granted:
                    self._complain(f"{self._arrived - self._granted} UART words had no credit")

    def _clear(self) -> None:
        self.to_send.clear()
        self._sent = self._limit = self._arrived = self._read = self._granted = 0


class Management:
    """Answers the other end's messages, which it lists in ``heard``.

    While ``answering`` is False it only lists them, and a test says everything with ``send``.
    """

    def __init__(self, complain: Complain, channels: Iterable[int]) -> None:
        self._complain = complain
        self.answering = True
        self.device = DeviceId()  # what it answers with
        self.port = PortNumber()
        self.heard: list[Message] = []
        self.words: deque[int] = deque()  # waiting for alternate sectors
        self.channels = Channels(self.send, complain)
        self.uart = Uart(self.send, complain)
        for channel in channels:
            self.channels.request(channel)

    def send(self, message: Message) -> None:
        """Queues a message."""
        self.words += message.encode()

    def poll(self) -> None:
        """Queues the messages that have become due. Call it once for each new flit."""
        if self.answering:
            self.channels.poll()
            if self.channels.online[UART_CHANNEL] and not self.words:
                self.uart.poll()

    def hear(self, message: Message) -> None:
        self.heard.append(message)
        match message:
            case _ if not self.answering:
                pass
            case TlRate(ack=0):
                self.send(TlRate(ack=1))
            case DeviceId(ack=0):
                self.send(replace(self.device, ack=1))
            case PortNumber(ack=0):
                self.send(replace(self.port, ack=1))
            case Channel():
                self.channels.hear(message)
            case UartData() | UartCredit() if not self.channels.listening[UART_CHANNEL]:
                self._complain(f"{message} came while the UART's channel was offline")
            case _:
                self.uart.hear(message)
