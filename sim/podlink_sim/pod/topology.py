"""Which port of which switch each link of an Ethernet rail joins, and what the switches route."""

from collections.abc import Iterator
from dataclasses import dataclass

from .pod import Rail
from .scenario import Scenario


@dataclass(frozen=True)
class Socket:
    """A port of a switch."""

    switch: str
    number: int

    def pin(self, name: str) -> str:
        return f"{self.switch}.{name}{self.number:02}"


@dataclass(frozen=True)
class Topology:
    """One switch, or leaves that each have a link to every spine."""

    scenario: Scenario
    rail: Rail

    @property
    def switches(self) -> dict[str, int]:
        """The number of ports of each."""
        leaves, spines = self._leaves, self._spines
        return dict.fromkeys(leaves, self._per_leaf + len(spines)) | dict.fromkeys(
            spines, len(leaves)
        )

    def socket(self, xpu: int) -> Socket:
        leaf, number = divmod(xpu, self._per_leaf)
        return Socket(self._leaves[leaf], number)

    def trunks(self) -> Iterator[tuple[Socket, Socket]]:
        for n, leaf in enumerate(self._leaves):
            for k, spine in enumerate(self._spines):
                yield Socket(leaf, self._per_leaf + k), Socket(spine, n)

    def routes(self, switch: str) -> list[int]:
        """For each XPU, a bit for each port that leads to it. A flow's hash picks among them."""
        xpus = range(self.scenario.pod.xpus)
        if switch in self._spines:
            return [1 << xpu // self._per_leaf for xpu in xpus]
        upward = (1 << len(self._spines)) - 1 << self._per_leaf
        return [1 << at.number if at.switch == switch else upward for at in map(self.socket, xpus)]

    @property
    def _leaves(self) -> list[str]:
        if self.scenario.switch.tiers == 1:
            return [self.rail.switch]
        return [f"{self.rail.switch}leaf{n}" for n in range(self.scenario.switch.leaves)]

    @property
    def _spines(self) -> list[str]:
        return [f"{self.rail.switch}spine{n}" for n in range(self.scenario.spines)]

    @property
    def _per_leaf(self) -> int:
        return self.scenario.pod.xpus // len(self._leaves)
