"""A source and a sink for the TL ports of a UALink data link layer."""

from collections import deque
from typing import Any

import cocotb

from ..codecs.ualink_dl_packing import TL_BYTES, TlFlit
from .handshake import Handshake, Stalling, now_ns


class TlSource(Stalling):
    """Offers the flits of ``to_send``, and moves each to ``sent``, with its time, once it is taken.

    It leaves a gap before a flit with probability ``stall``. Gaps carry noise.
    """

    def __init__(
        self, dut: Any, prefix: str = "s_tl", *, stall: float = 0.0, seed: int | None = None
    ) -> None:
        self.handshake = Handshake(dut, prefix, dut.clk, stall, seed)
        self.to_send: deque[TlFlit] = deque()
        self.sent: list[TlFlit] = []
        self._task = cocotb.start_soon(self._run())

    def clear(self) -> None:
        """Withdraws the flit on offer, and forgets those that wait and those that were sent."""
        self._task.cancel()
        self.to_send.clear()
        self.sent.clear()
        self._task = cocotb.start_soon(self._run())

    async def _run(self) -> None:
        while True:
            self.handshake.rest()
            while not self.to_send:
                await self.handshake.edge
            while self.to_send:
                flit = self.to_send[0]
                data = int.from_bytes(flit.data, "little")
                await self.handshake.put({"tdata": data, "tuser": flit.message})
                self.to_send.popleft()
                self.sent.append(TlFlit(flit.data, flit.message, now_ns()))


class TlSink:
    """Lists the flits that come out in ``received``, with their times."""

    def __init__(self, dut: Any, prefix: str = "m_tl") -> None:
        self._handshake = Handshake(dut, prefix, dut.clk, 0.0, None)
        self.received: list[TlFlit] = []
        cocotb.start_soon(self._run(dut.rst))

    async def _run(self, reset: Any) -> None:
        while True:
            if beat := await self._handshake.take(reset=reset):
                data = beat["tdata"].to_bytes(TL_BYTES, "little")
                self.received.append(TlFlit(data, beat["tuser"], now_ns()))
