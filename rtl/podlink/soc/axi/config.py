"""The parameters of the AXI4 bridge."""

from dataclasses import dataclass

from amaranth.utils import exact_log2

from ...lib.config import WIDTHS, check_choice, check_power_of_two, check_range
from ...memory.port import ADDRESS_BITS, BLOCK_BYTES
from ...memory.tickets import MOST_SLOTS

BLOCK_BITS = exact_log2(BLOCK_BYTES)


@dataclass(frozen=True, kw_only=True)
class AxiBridgeConfig:
    width: int = 512  # data bits of both AXI ports and of the endpoint: 64, 128, 256 or 512
    address_bits: int = 40  # of both AXI ports: 16 to 57
    id_bits: int = 4  # of both AXI ports: 1 to 16
    windows: int = 8  # address ranges of `s_axi` that lead to peers: 1 to 32
    rules: int = 8  # address ranges of `m_axi` that peers may use: 1 to 32
    slots: int = 0  # transactions in flight each way: a power of two to 256, or 0 for width / 2
    atomics: bool = True  # `s_axi` has `awatop`, and takes AXI5 atomics
    memory_slots: int = 32  # bursts in flight on `m_axi` each way: a power of two from 2 to 256
    memory_atomics: str = "emulated"  # peers' atomics on `m_axi`: "emulated", "axi5" or "none"
    memory_cache: int = 0  # `m_axi_awcache` and `m_axi_arcache`
    memory_prot: int = 2  # `m_axi_awprot` and `m_axi_arprot`; 2 is unprivileged, non-secure data

    def __post_init__(self) -> None:
        check_choice(self, "width", WIDTHS)
        check_range(self, "address_bits", 16, ADDRESS_BITS)
        check_range(self, "id_bits", 1, 16)
        check_range(self, "windows", 1, 32)
        check_range(self, "rules", 1, 32)
        if self.slots != 0:
            check_power_of_two(self, "slots", 2, MOST_SLOTS)
        check_choice(self, "atomics", (False, True))
        check_power_of_two(self, "memory_slots", 2, MOST_SLOTS)
        check_choice(self, "memory_atomics", ("emulated", "axi5", "none"))
        check_range(self, "memory_cache", 0, 15)
        check_range(self, "memory_prot", 0, 7)

    @property
    def lanes(self) -> int:
        """Bytes per beat."""
        return self.width // 8

    @property
    def lane_bits(self) -> int:
        return exact_log2(self.lanes)

    @property
    def block_beats(self) -> int:
        """Beats of the longest transaction."""
        return BLOCK_BYTES // self.lanes

    @property
    def slot_count(self) -> int:
        """``slots``. The default covers a round trip of 1,024 cycles at any width."""
        return self.slots or self.width // 2
