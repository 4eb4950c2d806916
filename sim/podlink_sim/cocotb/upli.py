"""A monitor for one UPLI interface of a core, and drivers that play either side of it."""

import random
from collections import deque
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import cocotb
from cocotb.queue import Queue
from cocotb.triggers import RisingEdge

from ..codecs.upli import Beat, UpliRequest, UpliResponse, parity
from .upli_checker import COMPLETER, HANDSHAKES, ORIGINATOR, OTHER, SENDERS, UpliChecker

Damage = Callable[[str, int, Beat], None]
"""Changes a beat in place, after its parity is made, given its channel and its index."""


class _Pins:
    """The signals of one channel or credit return."""

    def __init__(self, dut: Any, prefix: str) -> None:
        names = [name.removeprefix(prefix) for name in dir(dut) if name.startswith(prefix)]
        self.all = {n: getattr(dut, prefix + n) for n in names if not n.startswith("credit_")}
        if "vld" not in self.all:
            raise ValueError(f"{dut._name} has no UPLI signal {prefix}vld")
        self._idle = {n: self.all[n] for n in ("vld", "vld_parity", "init_done") if n in self.all}
        self._driven: Beat = {}

    def sample(self) -> Beat:
        pins = self.all if self.all["vld"].value else self._idle
        return {name: int(pin.value) for name, pin in pins.items()}

    def drive(self, values: Mapping[str, int]) -> None:
        for name, value in values.items():
            if self._driven.get(name) != value:
                self.all[name].value = self._driven[name] = value


class UpliMonitor:
    """Watches the interface ``prefix``, and fails the test if either side breaks a rule.

    ``requests`` and ``responses`` list the packets in the order in which they ended. ``checker``
    is its :class:`UpliChecker`. It starts with the next reset.
    """

    def __init__(
        self,
        dut: Any,
        prefix: str,
        *,
        ports: int = 1,
        tags: bool = True,
        clock: Any = None,
        reset: Any = None,
    ) -> None:
        self.checker = UpliChecker(ports, tags=tags)
        self.requests: list[UpliRequest] = []
        self.responses: list[UpliResponse] = []
        self._levels = {name: getattr(dut, f"{prefix}_{name}") for name in self.checker.levels}
        self._beats = {name: _Pins(dut, f"{prefix}_{name}_") for name in SENDERS}
        self._credits = {name: _Pins(dut, f"{prefix}_{name}_credit_") for name in SENDERS}
        self._edge = RisingEdge(dut.clk if clock is None else clock)
        self._reset = dut.rst if reset is None else reset
        cocotb.start_soon(self._run())

    async def _run(self) -> None:
        running = False
        while True:
            await self._edge
            if self._reset.value:
                running = True
                self._restart()
            elif running:
                self._step()

    def _restart(self) -> None:
        self.checker.reset()

    def _step(self) -> list[UpliRequest | UpliResponse]:
        packets = self.checker.step(
            {name: int(pin.value) for name, pin in self._levels.items()},
            {name: pins.sample() for name, pins in self._beats.items()},
            {name: pins.sample() for name, pins in self._credits.items()},
        )
        self.requests += (packet for packet in packets if isinstance(packet, UpliRequest))
        self.responses += (packet for packet in packets if isinstance(packet, UpliResponse))
        return packets


@dataclass
class _Job:
    beats: dict[str, list[Beat]]  # by channel
    damage: Damage | None
    unpaid: bool


class _Driver(UpliMonitor):
    """One side of an interface. It connects, sends in its time slots, and gives credits."""

    _side: str

    def __init__(
        self,
        dut: Any,
        prefix: str,
        *,
        credits: Mapping[int | None, int] | None = None,
        stall: float = 0.0,
        seed: int | None = None,
        callback: Callable[[Any], Any] | None = None,
        **options: Any,
    ) -> None:
        super().__init__(dut, prefix, **options)
        self.credits = dict(credits or {None: 16})
        self.stall = self.credit_stall = stall
        self.damage_credit: Damage | None = None
        self._random = random.Random(random.getrandbits(64) if seed is None else seed)
        self._received: Queue[Any] = Queue()
        self._callback = callback or self._received.put_nowait
        self._ours = [name for name, side in SENDERS.items() if side == self._side]
        self._theirs = [name for name in SENDERS if name not in self._ours]
        self._restart()

    async def recv(self) -> Any:
        """The other side's next packet. Those given to a callback are not kept."""
        return await self._received.get()

    def _enqueue(self, lane: str, port: int, job: _Job) -> None:
        if job.damage or job.unpaid:
            self.checker.excused.add(self._side)
        self._jobs[lane][port].append(job)

    def _restart(self) -> None:
        super()._restart()
        ports = range(self.checker.ports)
        self._jobs = {name: [deque[_Job]() for _ in ports] for name in self._ours}
        self._bursts = {name: [deque[Beat]() for _ in ports] for name in self._ours}
        self._phases = {name: self._random.choice(ports) for name in self._ours}
        self._ungiven = {name: [dict(self.credits) for _ in ports] for name in self._theirs}
        self._levels[HANDSHAKES[self._side][0]].value = 0
        self._levels[HANDSHAKES[OTHER[self._side]][1]].value = 0
        driven = [self._beats[n] for n in self._ours] + [self._credits[n] for n in self._theirs]
        for pins in driven:
            pins.drive(dict.fromkeys(pins.all, 0))

    def _step(self) -> list[UpliRequest | UpliResponse]:
        packets = super()._step()
        for packet in packets:
            if isinstance(packet, UpliRequest) == (self._side == COMPLETER):
                self._callback(packet)
        if not self.checker.connected:
            self._connect()
        if all(self.checker.levels[pin] for pin in HANDSHAKES[self._side]):
            for name in self._theirs:
                self._give_credits(name)
        for name in self._ours:
            port = self._turn(name)
            self._start(name, port)
            burst = self._bursts[name][port]
            self._beats[name].drive(burst.popleft() if burst else {"vld": 0, "vld_parity": 0})
        return packets

    def _stalls(self, share: float) -> bool:
        return share > 0 and self._random.random() < share

    def _connect(self) -> None:
        their_req, our_ack = HANDSHAKES[OTHER[self._side]]
        if not self._stalls(self.stall):
            self._levels[HANDSHAKES[self._side][0]].value = 1
        if self.checker.levels[their_req] and not self._stalls(self.stall):
            self._levels[our_ack].value = 1

    def _turn(self, name: str) -> int:
        phase = self._phases["req" if name == "orig_data" else name]
        return (self.checker.cycle + phase) % self.checker.ports

    def _start(self, lane: str, port: int) -> None:
        """Begins the port's next packet, if its channels are free and it has the credits."""
        jobs = self._jobs[lane][port]
        if not jobs or not self.checker.connected or self._stalls(self.stall):
            return
        job, pools = jobs[0], {}
        for name, beats in job.beats.items():
            account = self.checker.accounts[name][port]
            kinds = (beats[0]["vc"], None)
            affordable = [kind for kind in kinds if account.held[kind] >= len(beats)]
            if self._bursts[name][port] or not (account.is_open and (affordable or job.unpaid)):
                return
            pools[name] = int(self._random.choice(affordable or [None]) is None)
        jobs.popleft()
        for name, beats in job.beats.items():
            for index, beat in enumerate(beats):
                beat |= {"vld": 1, "pool": pools[name]}
                beat |= parity(name, beat)
                if job.damage:
                    job.damage(name, index, beat)
            self._bursts[name][port].extend(beats)

    def _give_credits(self, name: str) -> None:
        pins = self._credits[name]
        credit = dict.fromkeys(pins.all, 0)
        for port, account in enumerate(self.checker.accounts[name]):
            ungiven = self._ungiven[name][port]
            if kinds := [kind for kind, count in ungiven.items() if count]:
                count = min(4, ungiven[kinds[0]])
                ungiven[kinds[0]] -= count
                pool, vc = int(kinds[0] is None), kinds[0] or 0
            else:
                credit["init_done"] |= 1 << port
                owed = [(kind, count) for kind, count in account.owed.items() if count > 0]
                if not owed or self._stalls(self.credit_stall):
                    continue
                (pool, vc), count = self._random.choice(owed)
            credit["vld"] |= 1 << port
            credit["pool"] |= pool << port
            credit |= {f"vc_{port}": vc, f"num_{port}": min(4, count) - 1}
        credit |= parity("credit", credit)
        if self.damage_credit and credit["vld"]:
            self.checker.excused.add(self._side)
            self.damage_credit(name, 0, credit)
            self.damage_credit = None
        pins.drive(credit)


class UpliOriginator(_Driver):
    """Plays the originator of the interface ``prefix``; ``recv`` gives the core's responses.

    It offers ``credits``, by VC and with None for the pool, on each port of both response channels.
    ``stall`` is the share of its chances to send that it lets pass, and ``credit_stall`` the same
    for returns. ``damage_credit`` changes its next return. A reset empties its queues.
    """

    _side = ORIGINATOR

    def send(
        self, request: UpliRequest, *, damage: Damage | None = None, unpaid: bool = False
    ) -> None:
        """Queues a request. With ``unpaid`` it does not wait for credits."""
        head, data = request.beats()
        beats = {"req": [head]} | ({"orig_data": data} if data else {})
        self._enqueue("req", request.port, _Job(beats, damage, unpaid))


class UpliCompleter(_Driver):
    """Plays the completer, as :class:`UpliOriginator` does the other side."""

    _side = COMPLETER

    def send(
        self, response: UpliResponse, *, damage: Damage | None = None, unpaid: bool = False
    ) -> None:
        """Queues a write response, or one burst of a read response."""
        name = "rd_rsp" if response.data else "wr_rsp"
        self._enqueue(name, response.port, _Job({name: response.beats()}, damage, unpaid))
