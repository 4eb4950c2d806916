"""The switch's parameters."""

from dataclasses import dataclass

from amaranth.hdl import Shape

from ...crossbar import CrossbarConfig
from ...crossbar.config import MAX_PORTS
from ...lib.bits import index_bits
from ...lib.config import check_power_of_two, check_range
from ..dl.config import UalinkDlConfig
from ..tl.config import UalinkTlConfig
from ..tl.ports import BEAT_BITS, RequestHeader, ResponseHeader
from ..upli.signals import ID_BITS


@dataclass(frozen=True, kw_only=True)
class FabricConfig:
    ports: int = 4  # each faces one accelerator; 2 to 72
    table_entries: int = 1024  # ids from this up are denied; a power of two from 16 to 1,024
    buffer_beats: int = 512  # crossbar buffer per input, for requests and again for responses

    def __post_init__(self) -> None:
        check_range(self, "ports", 2, MAX_PORTS)
        check_power_of_two(self, "table_entries", 16, 1 << ID_BITS)
        check_range(self, "buffer_beats", 2, 32768)

    @property
    def port_bits(self) -> int:
        return index_bits(self.ports)

    @property
    def request_crossbar(self) -> CrossbarConfig:
        return self._crossbar(Shape.cast(RequestHeader).width)

    @property
    def response_crossbar(self) -> CrossbarConfig:
        return self._crossbar(Shape.cast(ResponseHeader).width)

    def _crossbar(self, header_bits: int) -> CrossbarConfig:
        # A TL minds no gap in a packet, so an input need never wait for a stalled output.
        return CrossbarConfig(
            ports=self.ports,
            width=BEAT_BITS,
            buffer_beats=self.buffer_beats,
            park_cycles=1,
            sideband_bits=header_bits,
        )


@dataclass(frozen=True, kw_only=True)
class UalinkSwitchConfig(FabricConfig):
    command_credits: int = 128  # requests that each port's TL holds, and responses: 1 to 4,096
    data_credits: int = 256  # 64-byte beats that it holds for each of the two: 4 to 4,096
    send_beats: int = 64  # beats in each of its send queues: a power of two from 8 to 512
    cache_rows: int = 16  # ids below this get compressed requests; as in the accelerators
    replay_flits: int = 48  # DL flits in each port's replay buffer: 1 to 255

    def __post_init__(self) -> None:
        super().__post_init__()
        _ = self.tl, self.dl  # which check the rest

    @property
    def fabric(self) -> FabricConfig:
        return FabricConfig(
            ports=self.ports, table_entries=self.table_entries, buffer_beats=self.buffer_beats
        )

    @property
    def tl(self) -> UalinkTlConfig:
        return UalinkTlConfig(
            command_credits=self.command_credits,
            data_credits=self.data_credits,
            send_beats=self.send_beats,
            cache_rows=self.cache_rows,
        )

    @property
    def dl(self) -> UalinkDlConfig:
        return UalinkDlConfig(replay_flits=self.replay_flits)
