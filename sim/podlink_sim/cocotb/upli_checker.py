"""UPLI's rules, checked cycle by cycle. It needs no simulator."""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

from ..codecs.fields import FormatError
from ..codecs.upli import Beat, UpliRequest, UpliResponse, UpliStatus, parity

ORIGINATOR, COMPLETER = "originator", "completer"
SENDERS = {"req": ORIGINATOR, "orig_data": ORIGINATOR, "rd_rsp": COMPLETER, "wr_rsp": COMPLETER}
"""The channels, and who drives each. The other side drives its credits."""

HANDSHAKES = {
    ORIGINATOR: ("orig_clk_req", "comp_clk_ack"),
    COMPLETER: ("comp_clk_req", "orig_clk_ack"),
}
"""Each side's request, and the other's answer to it."""

OTHER = {ORIGINATOR: COMPLETER, COMPLETER: ORIGINATOR}


class UpliViolationError(AssertionError):
    """One side of an interface broke a rule."""


@dataclass
class Account:
    """The credits of one port on one channel. A kind is a VC, or None for the pool."""

    held: Counter[int | None] = field(default_factory=Counter)
    owed: Counter[tuple[int, int]] = field(default_factory=Counter)  # by Pool and VC
    init_done: int = 0  # cycles for which it has been high

    @property
    def is_open(self) -> bool:
        return self.init_done >= 2


class UpliChecker:
    """Follows one interface of a station of ``ports``, and collects its traffic.

    :meth:`step` raises :class:`UpliViolationError` when a rule is broken, except by a side that is
    in ``excused``. With ``tags``, each response must also answer an open request, on its VC.
    """

    def __init__(self, ports: int = 1, *, tags: bool = True) -> None:
        self.ports, self.tags = ports, tags
        self.excused: set[str] = set()
        self.reset()

    def reset(self) -> None:
        """Forgets the connection, the credits and whatever is open."""
        self.cycle = 0
        self.accounts = {name: [Account() for _ in range(self.ports)] for name in SENDERS}
        self.levels = dict.fromkeys((pin for pair in HANDSHAKES.values() for pin in pair), 0)
        self.open: dict[tuple[int, int, int], int] = {}  # (port, requester, tag): VC
        self._phases: dict[str, int] = {}
        self._heads: dict[int, Beat] = {}
        self._bursts: dict[tuple[str, int], list[Beat]] = {}

    @property
    def connected(self) -> bool:
        return all(self.levels.values())

    @property
    def is_open(self) -> bool:
        """Whether every port of every channel may carry beats."""
        accounts = (account for channel in self.accounts.values() for account in channel)
        return self.connected and all(account.is_open for account in accounts)

    def step(
        self, levels: Mapping[str, int], beats: Mapping[str, Beat], credits: Mapping[str, Beat]
    ) -> list[UpliRequest | UpliResponse]:
        """Checks one cycle, and returns the packets that end in it.

        ``levels`` has the four handshake signals. ``beats`` and ``credits`` have each channel's
        signals; where no ``vld`` is set, ``vld``, ``vld_parity`` and ``init_done`` are enough.
        """
        self._shake_hands(levels)
        valid = {name: beat for name, beat in beats.items() if self._admit(name, beat)}
        packets = [*self._requests(valid), *self._responses(valid)]
        for name, beat in valid.items():
            self._spend(name, beat)
        for name, credit in credits.items():
            self._return(name, credit)
        self.cycle += 1
        return packets

    def _require(self, holds: object, side: str, complaint: str) -> bool:
        if not holds and side not in self.excused:
            raise UpliViolationError(f"cycle {self.cycle}, {side}: {complaint}")
        return bool(holds)

    def _shake_hands(self, levels: Mapping[str, int]) -> None:
        for side, (req, ack) in HANDSHAKES.items():
            self._require(levels[req] >= self.levels[req], side, f"{req} fell")
            self._require(levels[ack] >= self.levels[ack], OTHER[side], f"{ack} fell")
            self._require(levels[ack] <= levels[req], OTHER[side], f"{ack} came before {req}")
            self._require(self.cycle or not levels[req], side, f"{req} is high as reset ends")
        self.levels = dict(levels)

    def _check_parity(self, side: str, name: str, group: str, beat: Beat) -> None:
        for pin, value in parity(group, beat).items() if beat["vld"] else [("vld_parity", 0)]:
            self._require(beat[pin] == value, side, f"{name}_{pin} is wrong")

    def _admit(self, name: str, beat: Beat) -> bool:
        side = SENDERS[name]
        self._check_parity(side, name, name, beat)
        if not beat["vld"]:
            return False
        port = beat["port_id"]
        phase = (self.cycle - port) % self.ports
        fixed = self._phases.setdefault("req" if side == ORIGINATOR else name, phase)
        self._require(self.connected, side, f"a beat on {name} before the connection")
        exists = self._require(port < self.ports, side, f"{name} names port {port}")
        self._require(phase == fixed, side, f"{name} is outside the time slot of port {port}")
        return exists

    def _spend(self, name: str, beat: Beat) -> None:
        account, side = self.accounts[name][beat["port_id"]], SENDERS[name]
        kind = None if beat["pool"] else beat["vc"]
        self._require(account.is_open, side, f"a beat on {name} before init_done has held")
        if self._require(account.held[kind], side, f"a beat on {name} without a credit"):
            account.held[kind] -= 1
        account.owed[beat["pool"], beat["vc"]] += 1

    def _return(self, name: str, credit: Beat) -> None:
        side = OTHER[SENDERS[name]]
        self._check_parity(side, f"{name}_credit", "credit", credit)
        if credit["vld"]:
            may = all(self.levels[pin] for pin in HANDSHAKES[side])
            self._require(may, side, f"credits for {name} before the connection")
            self._require(not credit["vld"] >> self.ports, side, f"{name} credits for no port")
        for port, account in enumerate(self.accounts[name]):
            if credit["vld"] >> port & 1:
                pool, vc = credit["pool"] >> port & 1, credit[f"vc_{port}"]
                count = credit[f"num_{port}"] + 1
                account.held[None if pool else vc] += count
                if account.init_done:
                    spent = account.owed[pool, vc] >= count
                    self._require(spent, side, f"{name} credits that were not spent as that kind")
                    account.owed[pool, vc] -= count
            done = credit["init_done"] >> port & 1
            self._require(done or not account.init_done, side, f"{name}_credit_init_done fell")
            account.init_done += done

    def _gather(self, name: str, port: int, beat: Beat | None, beats: int) -> list[Beat] | None:
        """Adds ``beat`` to a burst of ``beats``, and returns the burst if that completes it."""
        side, burst = SENDERS[name], self._bursts.pop((name, port), [])
        if not self._require(beat, side, f"a burst on {name} lacks a beat") or beat is None:
            return None
        if not burst:
            held = self.accounts[name][port].held
            enough = held[None] + held[beat["vc"]] >= beats
            self._require(enough, side, f"a burst on {name} without a credit for each beat")
        if beats > 1 or name == "orig_data":
            in_place = (beat["offset"], beat["last"]) == (len(burst), len(burst) == beats - 1)
            self._require(in_place, side, f"offset or last is wrong on {name}")
        burst.append(beat)
        if len(burst) == beats:
            return burst
        self._bursts[name, port] = burst
        return None

    def _due(self, name: str, phase_of: str) -> int | None:
        """The port whose burst on ``name`` must have a beat in this cycle."""
        port = (self.cycle - self._phases.get(phase_of, 0)) % self.ports
        return port if (name, port) in self._bursts else None

    def _requests(self, valid: Mapping[str, Beat]) -> Iterator[UpliRequest]:
        head, data = valid.get("req"), valid.get("orig_data")
        port = self._due("orig_data", "req")
        if head and head["cmd"] & 0x20:
            self._require(port is None, ORIGINATOR, "a request with data during a burst")
            port = head["port_id"]
            self._bursts.pop(("orig_data", port), None)
            self._heads[port] = head
        elif head:
            yield self._open(head, [])
        if port is None:
            self._require(not data, ORIGINATOR, "orig_data without a request")
            return
        head = self._heads[port]
        same_vc = not data or data["vc"] == head["vc"]
        self._require(same_vc, ORIGINATOR, "orig_data is not on its request's VC")
        if burst := self._gather("orig_data", port, data, head["num_beats"] + 1):
            yield self._open(head, burst)

    def _open(self, head: Beat, data: list[Beat]) -> UpliRequest:
        request = UpliRequest.from_beats(head, data)
        try:
            request.check()
        except FormatError as error:
            self._require(False, ORIGINATOR, str(error))
        key = (request.port, request.src, request.tag)
        self._require(not self.tags or key not in self.open, ORIGINATOR, f"tag {key[2]} is in use")
        self.open[key] = request.vc
        return request

    def _responses(self, valid: Mapping[str, Beat]) -> Iterator[UpliResponse]:
        if write := valid.get("wr_rsp"):
            yield self._close([write])
        beat, port = valid.get("rd_rsp"), self._due("rd_rsp", "rd_rsp")
        if port is not None:
            first = self._bursts["rd_rsp", port][0]
            same = not beat or all(beat[n] == first[n] for n in ("tag", "num_beats", "status"))
            self._require(same, COMPLETER, "tag, num_beats or status changed within a burst")
        elif beat:
            port, first = beat["port_id"], beat
        else:
            return
        if burst := self._gather("rd_rsp", port, beat, first["num_beats"] + 1):
            yield self._close(burst)

    def _close(self, beats: list[Beat]) -> UpliResponse:
        response = UpliResponse.from_beats(beats)
        key = (response.port, response.dst, response.tag)
        if response.data or response.status != UpliStatus.ISOLATE:
            answers = not self.tags or self.open.get(key) == response.vc
            self._require(answers, COMPLETER, f"no request awaits tag {key[2]} on that VC")
            if response.last:
                self.open.pop(key, None)
        return response
