"""One valid/ready stream of an exported core, a beat at a time."""

import random
import re
from collections.abc import Mapping
from contextlib import suppress
from typing import Any, TypeAlias

from cocotb.simtime import get_sim_time
from cocotb.triggers import RisingEdge

Beat: TypeAlias = Mapping[str, int]
"""A payload, by port name without the stream's prefix: ``tdata``, ``tlast``, ``cls`` and so on."""


def payload_names(dut: Any, prefix: str) -> list[str]:
    """The ports of the stream ``prefix``, without the prefix, but for ``tvalid`` and ``tready``."""
    if not hasattr(dut, f"{prefix}_tvalid"):
        raise ValueError(f"{dut._name} has no stream {prefix}: {prefix}_tvalid is missing")
    found = (re.fullmatch(rf"{re.escape(prefix)}_(\w+)", name) for name in dir(dut))
    return [match[1] for match in found if match and match[1] not in ("tvalid", "tready")]


def now_ns() -> int:
    """The simulation time. Under the clock of ``runner.start`` it counts cycles."""
    return round(get_sim_time("ns"))


class Handshake:
    """The pins of the stream ``prefix``, for use from either of its ends.

    ``stall`` is the share of cycles in which this end holds the stream up. ``seed`` picks them; by
    default it comes from ``random``, which cocotb seeds for each test.
    """

    def __init__(self, dut: Any, prefix: str, clock: Any, stall: float, seed: int | None) -> None:
        self.name = prefix
        self.stall = stall
        self.random = random.Random(random.getrandbits(64) if seed is None else seed)
        self.pins = {name: getattr(dut, f"{prefix}_{name}") for name in payload_names(dut, prefix)}
        self.valid = getattr(dut, f"{prefix}_tvalid")
        self.ready = getattr(dut, f"{prefix}_tready", None)
        self.edge = RisingEdge(clock)
        self._driven: dict[str, int] = {}

    def stalls(self) -> bool:
        """Decides whether to hold the stream up in the next cycle."""
        return self.stall > 0 and self.random.random() < self.stall

    def rest(self) -> None:
        """As the source: offers nothing, and shows noise that the core must ignore."""
        self.valid.value = 0
        self._drive({name: self.random.getrandbits(len(pin)) for name, pin in self.pins.items()})

    async def put(self, beat: Beat) -> None:
        """As the source: offers ``beat`` until it is taken. Ports that it leaves out are 0."""
        if unknown := beat.keys() - self.pins.keys():
            raise ValueError(f"{self.name} has no {sorted(unknown)}, only {sorted(self.pins)}")
        while self.stalls():
            self.rest()
            await self.edge
        self._drive({name: beat.get(name, 0) for name in self.pins})
        self.valid.value = 1
        await self.edge
        # A write made at the instant of a clock edge misses that edge, so look at valid too.
        while not (self.valid.value and (self.ready is None or self.ready.value)):
            await self.edge

    async def take(self, *, drive_ready: bool = True, reset: Any = None) -> Beat | None:
        """As the sink or a bystander: waits for a beat to pass, or for ``reset``, which gives None.

        Raises ``AssertionError`` if an offered beat changes or is withdrawn before it is taken.
        """
        offered = None
        while True:
            if drive_ready and self.ready is not None:
                self.ready.value = not self.stalls()
            await self.edge
            if reset is not None and reset.value != 0:
                return None
            if not self.valid.value:
                assert offered is None, f"{self.name}: valid fell before the beat was taken"
                continue
            beat = self._sample()
            if offered not in (None, beat):
                changed = [name for name in beat if offered and beat[name] != offered[name]]
                raise AssertionError(f"{self.name}: {changed} changed before the beat was taken")
            if self.ready is None or self.ready.value:
                return beat
            offered = beat

    def _sample(self) -> Beat:
        """The beat on offer. Only the lanes that ``tkeep`` or ``tstrb`` leaves out may be X."""
        values = {name: pin.value for name, pin in self.pins.items()}
        with suppress(ValueError):
            return {name: int(value) for name, value in values.items()}
        bits = {name: str(value) for name, value in values.items()}
        if lanes := bits.get("tkeep") or bits.get("tstrb"):
            data = enumerate(bits["tdata"])
            bits["tdata"] = "".join(
                "0" if lanes[n // 8] == "0" and b == "X" else b for n, b in data
            )
        unknown = {name: text for name, text in bits.items() if text.strip("01")}
        assert not unknown, f"{self.name} offers {unknown} in {bits}"
        return {name: int(text, 2) for name, text in bits.items()}

    def _drive(self, values: Beat) -> None:
        for name, value in values.items():
            if self._driven.get(name) != value:  # a write costs far more than this check
                self.pins[name].value = self._driven[name] = value


class Stalling:
    """Gives a driver or monitor the attribute ``stall``, which may change at any time.

    It is the share of cycles in which that end holds its stream up; 1.0 stops the stream.
    """

    handshake: Handshake

    @property
    def stall(self) -> float:
        return self.handshake.stall

    @stall.setter
    def stall(self, share: float) -> None:
        self.handshake.stall = share
