"""Link-level retry, joined up from its parts."""

from typing import Any, ClassVar

from amaranth.hdl import Module, Signal
from amaranth.lib import stream, wiring
from amaranth.lib.wiring import In, Out

from ...lib.counters import counter_layout, gather
from ...lib.stream import Stream, forward, packets
from .config import RETRY_LIMITS, RetryConfig
from .format import numbered
from .messenger import Messenger
from .receiver import RetryReceiver
from .sender import RetrySender
from .timers import RetryTimers


class RetryLayer(wiring.Component):
    """Both directions of link-level retry, between a link's framing and what is above or below it.

    Frames to send pass from ``tx_i`` to ``tx_o`` with their FCS, and those received from ``rx_i``
    to ``rx_o`` without. ``credits_i`` has the CF_Updates, which share ``ctl_o``. See the parts for
    the other ports. A link that has stayed down for a replay time is ``dead``, and discards frames.

    Latency: none to send; to receive, 1 cycle if ``registered``. Reset: the INIT handshake begins.
    """

    COUNTERS: ClassVar = {
        **RetrySender.COUNTERS,
        **RetryReceiver.COUNTERS,
        **Messenger.COUNTERS,
    }

    tx_i: Stream
    tx_o: Stream
    rx_i: Stream
    rx_o: Stream
    ctl_i: Stream
    ctl_o: Stream
    credits_i: Stream
    limits: Any
    damaged: Signal
    poisoned: Signal
    intact: Signal
    congested: Signal
    tick: Signal
    phy_down: Signal
    counted: Signal
    up: Signal
    has_room: Signal
    advancing: Signal
    dead: Signal
    counters: Any

    def __init__(self, config: RetryConfig) -> None:
        self.config, width = config, config.width
        inputs = ("damaged", "poisoned", "intact", "congested", "tick", "phy_down")
        super().__init__(
            {
                "tx_i": In(packets(width)),
                "tx_o": Out(numbered(width)),
                "rx_i": In(numbered(width, always_ready=True)),
                "rx_o": Out(packets(width, always_ready=True)),
                "ctl_i": In(stream.Signature(64, always_ready=True)),
                "ctl_o": Out(stream.Signature(64)),
                "credits_i": In(stream.Signature(64)),
                "limits": In(RETRY_LIMITS),
                **dict.fromkeys(inputs, In(1)),
                **dict.fromkeys(("counted", "up", "has_room", "advancing", "dead"), Out(1)),
                "counters": Out(counter_layout(self.COUNTERS)),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        m.submodules.sender = sender = RetrySender(self.config)
        m.submodules.timers = timers = RetryTimers()
        m.submodules.receiver = receiver = RetryReceiver(self.config)
        m.submodules.messenger = messenger = Messenger(self.config)
        for source, sink in (
            (self.tx_i, sender.i),
            (sender.o, self.tx_o),
            (self.rx_i, receiver.i),
            (receiver.o, self.rx_o),
            (self.ctl_i, messenger.i),
            (self.credits_i, messenger.other),
            (messenger.o, self.ctl_o),
            (messenger.heard, sender.heard),
            (messenger.heard, receiver.heard),
        ):
            forward(m, source, sink)
        for source, sink, names in (
            (self, receiver, "damaged poisoned intact congested"),
            (self, messenger, "tick"),
            (self, sender, "dead"),
            (self, timers, "limits phy_down"),
            (sender, timers, "up waiting progress rewinding"),
            (timers, sender, "overdue hopeless"),
            (sender, messenger, "asking number"),
            (messenger, sender, "init_queued"),
            (receiver, messenger, "numbered expected accepted acking nack"),
            (messenger, receiver, "nack_taken"),
            (receiver, self, "counted"),
            (sender, self, "up has_room advancing"),
        ):
            m.d.comb += [getattr(sink, name).eq(getattr(source, name)) for name in names.split()]
        m.d.comb += self.dead.eq(timers.dead & self.config.discards)
        gather(m, self.counters, sender, receiver, messenger)
        return m
