"""The scheduler's interface, and the names under which policies are known."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

from amaranth.hdl import Signal
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out

from ..lib.bits import index_bits
from ..lib.stream import Stream

STAMP_BITS = 16


@dataclass(frozen=True, kw_only=True)
class SchedulerConfig:
    peers: int  # there is one queue for each peer and class
    slots: tuple[int, ...]  # for each class, the commands that its queues hold together
    weights: tuple[int, ...]  # for each class; a policy may ignore them

    @property
    def classes(self) -> int:
        return len(self.slots)

    def capacity(self, cls: int) -> int:
        """The most queues of one class that can wait at once."""
        return min(self.peers, self.slots[cls])

    @property
    def offer(self) -> data.StructLayout:
        """A queue that has something to send."""
        return data.StructLayout(
            {
                "peer": index_bits(self.peers),
                "stamp": STAMP_BITS,  # when its oldest command came; rises, and wraps
                "backlog": range(max(self.slots) + 1),  # its commands at the time of the offer
            }
        )


class Scheduler(wiring.Component):
    """Chooses the queue that fills the next packet. A policy subclasses this and elaborates it.

    ``offer[c]`` names a queue of class ``c`` that has become ready. The scheduler must take it in
    that cycle and remember it until it is picked; it is not offered again before that. A queue
    that still holds commands after its packet is offered anew.

    ``pick`` names the queue to serve. Unlike other streams, it may change or fall at any time
    before it is taken. A pick of a class whose ``stop`` bit is set is not taken, so a policy that
    keeps it up blocks the other classes, and with that it can deadlock the fabric.
    """

    offer: Any
    stop: Signal
    pick: Stream

    def __init__(self, config: SchedulerConfig) -> None:
        self.config = config
        pick = {"peer": index_bits(config.peers), "cls": index_bits(config.classes)}
        super().__init__(
            {
                "offer": In(stream.Signature(config.offer, always_ready=True)).array(
                    config.classes
                ),
                "stop": In(config.classes),
                "pick": Out(stream.Signature(data.StructLayout(pick))),
            }
        )


SCHEDULERS: dict[str, type[Scheduler]] = {}
"""The policies, by the name that a configuration or a scenario gives."""

Policy = TypeVar("Policy", bound=type[Scheduler])


def register_scheduler(name: str) -> Callable[[Policy], Policy]:
    """A class decorator that makes a :class:`Scheduler` known as ``name``."""
    if not isinstance(name, str) or not name:
        raise TypeError('a scheduler needs a name: write @register_scheduler("my-policy")')

    def register(policy: Policy) -> Policy:
        if not (isinstance(policy, type) and issubclass(policy, Scheduler)):
            raise TypeError(f"scheduler {name!r} must be a subclass of Scheduler")
        if name in SCHEDULERS:
            raise ValueError(f"a scheduler named {name!r} exists already")
        SCHEDULERS[name] = policy
        return policy

    return register
