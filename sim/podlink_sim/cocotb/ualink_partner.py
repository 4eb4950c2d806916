"""The far end of a UALink data link, for cocotb benches of any DL with ``ualink_dl``'s ports."""

import random
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import cocotb
from cocotb.triggers import FallingEdge, First, RisingEdge

from ..codecs.fields import FormatError
from ..codecs.ualink_dl import FLIT_BYTES, LAST_SEQ, Flit, Header, poison, seal
from .handshake import Handshake, now_ns
from .ualink_model import DlModel
from .ualink_monitor import DlMonitor


@dataclass
class Passage:
    """One flit on the wire. ``data`` and ``marked`` are what arrives; a hook may change them."""

    flit: Flit  # as it was sent
    seq: int  # its whole number, whatever its header shows
    replayed: bool
    data: bytes = field(repr=False)
    marked: bool = False  # the FEC could not correct it
    time: int = field(default_factory=now_ns)  # when the DUT's flit ended or the partner's began

    @property
    def header(self) -> Header:
        return self.flit.header

    def flip(self, bit: int | None = None) -> None:
        """Inverts one bit, by default a random one."""
        bit = random.randrange(8 * len(self.data)) if bit is None else bit
        number = int.from_bytes(self.data, "little") ^ 1 << bit
        self.data = number.to_bytes(len(self.data), "little")

    def rewrite(self, **header: Any) -> None:
        """Changes fields of the header, under a good CRC."""
        self.data = replace(self.flit, header=replace(self.header, **header)).encode()


Hook = Callable[[Passage], object]


class DlPartner:
    """Runs ``model`` against the DUT's ``m_phy`` and ``s_phy``, which may have any width.

    ``delay`` is the time that the wire adds to a round trip, in ns. ``stall`` is the share of
    cycles in which the PHY takes no beat, and of those in which it brings none.

    Each flit passes the hook ``to_dut`` or ``from_dut``, which may damage it, and is then listed in
    ``flits_to_dut`` or ``flits_from_dut``. Those with an inverted CRC go to ``poisoned``;
    while the link is up they break a rule, unless ``allows_poison`` is set.

    While ``strict`` is set, the test fails as soon as the DUT breaks a rule; otherwise the rule is
    only listed, in ``model.complaints``. While ``follows`` is set, the model starts anew whenever
    the DUT is reset or its link goes down.
    """

    def __init__(
        self, dut: Any, model: DlModel | None = None, *, delay: int = 0, stall: float = 0.0
    ) -> None:
        self.model = DlModel() if model is None else model
        self.delay = delay
        self.strict = self.follows = True
        self.allows_poison = False
        self.to_dut: Hook | None = None
        self.from_dut: Hook | None = None
        self.flits_to_dut: list[Passage] = []
        self.flits_from_dut: list[Passage] = []
        self.poisoned: list[bytes] = []
        self.source = Handshake(dut, "s_phy", dut.clk, stall, None)
        self.sink = Handshake(dut, "m_phy", dut.clk, stall, None)
        self._beat_bytes = len(dut.s_phy_tdata) // 8
        self._monitor: DlMonitor | None = DlMonitor()  # None while the DUT winds down
        self._on_the_wire: deque[Passage] = deque()
        for task in self._transmit(), self._receive(dut.rst), self._follow(dut):
            cocotb.start_soon(task)

    async def _follow(self, dut: Any) -> None:
        while True:
            await First(FallingEdge(dut.link_up), RisingEdge(dut.rst))
            self._monitor = None
            if self.follows:
                self.model.restart()

    async def _transmit(self) -> None:
        while True:
            passage = self._next_passage()
            starts = range(0, len(passage.data), self._beat_bytes)
            mark = random.choice(starts) if passage.marked and starts else None
            for start in starts:
                data = int.from_bytes(passage.data[start : start + self._beat_bytes], "little")
                flags = {"tlast": int(start == starts[-1]), "tuser": int(start == mark)}
                await self.source.put({"tdata": data, **flags})
            if not starts:
                self.source.rest()
                for _ in range(FLIT_BYTES // self._beat_bytes):
                    await self.source.edge

    def _next_passage(self) -> Passage:
        while self._on_the_wire and self._on_the_wire[0].time + self.delay < now_ns():
            if (arrival := self._on_the_wire.popleft()).data:
                self.model.receive(arrival.data, marked=arrival.marked)
        self._judge()
        flit, sender = self.model.transmit(), self.model.sender
        passage = Passage(flit, sender.position, sender.replayed, encoded := flit.encode())
        if self.to_dut:
            self.to_dut(passage)
        arrives = flit if passage.data == encoded else _decoded(passage.data)
        if arrives and self._monitor and not passage.marked:
            self._monitor.told(arrives.header)
        self.flits_to_dut.append(passage)
        return passage

    async def _receive(self, reset: Any) -> None:
        data = b""
        while True:
            beat = await self.sink.take(reset=reset)
            data = data + beat["tdata"].to_bytes(self._beat_bytes, "little") if beat else b""
            if beat and (beat["tlast"] or len(data) > FLIT_BYTES):
                self._take(data)
                self._judge()
                data = b""

    def _take(self, data: bytes) -> None:
        poisoned = poison(seal(data)) == data
        if poisoned:
            self.poisoned.append(data)
        try:
            flit = Flit.decode(poison(data) if poisoned else data)
        except FormatError as error:
            if not poisoned:
                self.model.complaints.append(f"a flit cannot be read: {error}")
            return
        if not self._monitor and not poisoned and _is_first_nop(flit.header):
            self._monitor = DlMonitor()
        if self._monitor:
            self._pass_on(flit, data, self._monitor, poisoned)

    def _pass_on(self, flit: Flit, data: bytes, monitor: DlMonitor, poisoned: bool) -> None:
        if poisoned and not self.allows_poison:
            self.model.complaints.append("a flit's CRC is inverted")
        try:
            monitor.watch(flit)
        except FormatError as error:
            if not poisoned:
                self.model.complaints.append(f"{error}, at {flit.header}")
        passage = Passage(flit, monitor.seq, monitor.replayed, data)
        if self.from_dut:
            self.from_dut(passage)
        self.flits_from_dut.append(passage)
        self._on_the_wire.append(passage)

    def _judge(self) -> None:
        if self.strict and self.model.complaints:
            raise AssertionError("the DUT broke a rule: " + "; ".join(self.model.complaints))


def _decoded(data: bytes) -> Flit | None:
    try:
        return Flit.decode(data)
    except FormatError:
        return None


def _is_first_nop(header: Header) -> bool:
    return not header.payload and header.seq == (LAST_SEQ if header.explicit else LAST_SEQ % 8)
