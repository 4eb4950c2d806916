"""The Ethernet link's parameters, and the sizes that follow from them."""

from dataclasses import dataclass
from typing import Any

from ..lib.config import WIDTHS, check_choice, check_range
from ..lib.credits import CreditCounter
from .format import (
    CREDIT_BYTES,
    FCS_BYTES,
    MIN_FRAME_BYTES,
    ORDERED_SET_BYTES,
    ORDERED_SET_SPACING,
    VLAN_TAG_BYTES,
)
from .retry import RetryConfig
from .retry.format import SIDEBAND

FLOW_CONTROLS = ("credits", "pfc", "none")

CUT_THROUGH_BEATS = 4
"""The least ``start_beats`` for a source that is itself a frame arriving at the line rate.

One beat is leaving and one must stand behind it. The other two cover a source that runs up to two
cycles late, and the rounding of two wires to whole cycles.
"""

STOP_SLACK = 24
"""Beats that a client may have in its pipeline, ahead of a frame that it starts as stop rises."""

RESTART_CYCLES = 16
"""Cycles that a client may take to offer a frame after ``stop`` falls, and leave no bubble."""

CLIENT_PIPELINE_BEATS = 16
"""Beats that a client may have taken from ``o`` and not yet shown in ``held``."""

OVERFLOW_BEATS = 8
"""Beats that the link keeps while ``o`` stalls."""

_MAX_BUFFER_BYTES = 1 << 18  # 16-bit levels count this many bytes at any width


def credits_for(size: int) -> int:
    """The credits that cover ``size`` bytes."""
    return -(-size // CREDIT_BYTES)


@dataclass(frozen=True, kw_only=True)
class EthernetLinkConfig:
    width: int = 512  # bits per beat: 64, 128, 256 or 512
    classes: int = 2  # traffic classes, each a virtual channel with its own credits: 1 to 8
    flow_control: str = "credits"  # or "pfc", or "none"
    retry: bool = False  # link-level retry
    replay_bytes: int = 32768  # with retry: the store of unacknowledged frames
    ack_spacing_bytes: int = 4096  # with retry: the link time between two ACKs
    when_dead: str = "discard"  # with retry: or "block", for frames offered to a dead link
    buffer_bytes: int = 32768  # what the local client buffers for each class
    peer_buffer_bytes: int = 32768  # the far end's buffer_bytes
    max_frame_bytes: int = 4650  # from the destination address through the FCS
    start_beats: int = 0  # a frame may leave once this many beats are in; 0 waits for all of it
    fcs_stages: int = 0  # 2 to 6, more for a faster clock; 0 means 2 at 512 bits, else 6
    gap_cycles: int = 8192  # a received frame is ended after this many cycles without a beat
    cos_offset: int = 14  # the byte of an untagged frame whose bits 4 to 2 are the CoS
    cf_min_bytes: int = 4096  # the least link time between two CF_Updates
    cf_max_bytes: int = 65536  # link time after which a CF_Update is repeated
    cc_update_cycles: int = 16384  # cycles between two CC_Updates
    source_address: int = 0  # the MAC address from which CC_Updates come

    def __post_init__(self) -> None:
        check_choice(self, "width", WIDTHS)
        check_range(self, "classes", 1, 8)
        check_choice(self, "flow_control", FLOW_CONTROLS)
        check_range(self, "max_frame_bytes", 2 * MIN_FRAME_BYTES, 16384)
        check_choice(self, "retry", (False, True))
        least_store = 2 * self.beats(self.max_frame_bytes) * self.lanes + 4 * MIN_FRAME_BYTES
        check_range(self, "replay_bytes", least_store if self.retry else 0, 1 << 22)
        check_range(self, "ack_spacing_bytes", 400, 16384)
        check_choice(self, "when_dead", ("discard", "block"))
        least_credits = self.stop_reserve + CreditCounter.LAG + self._pipeline_credits
        for field in ("buffer_bytes", "peer_buffer_bytes"):
            least = least_credits * CREDIT_BYTES if self.has_credits else 0
            check_range(self, field, least, _MAX_BUFFER_BYTES)
        check_range(self, "start_beats", 0, 64)
        check_choice(self, "fcs_stages", (0, 2, 3, 4, 5, 6))
        check_range(self, "gap_cycles", 2, 1 << 28)
        last_offset = MIN_FRAME_BYTES - FCS_BYTES - VLAN_TAG_BYTES - 1
        check_range(self, "cos_offset", 0, last_offset)
        check_range(self, "cf_min_bytes", 800, 1 << 16)
        check_range(self, "cf_max_bytes", self.cf_min_bytes, 1 << 20)
        check_range(self, "cc_update_cycles", 256, 1 << 28)
        check_range(self, "source_address", 0, (1 << 48) - 1)

    @property
    def lanes(self) -> int:
        """Bytes per beat."""
        return self.width // 8

    @property
    def has_credits(self) -> bool:
        return self.flow_control == "credits"

    @property
    def phy_sideband(self) -> dict[str, Any]:
        """The fields that frames have only on the PHY's side."""
        return SIDEBAND if self.retry else {}

    @property
    def retry_config(self) -> RetryConfig:
        return RetryConfig(
            width=self.width,
            store_beats=self.replay_bytes // self.lanes,
            store_frames=self.replay_bytes // MIN_FRAME_BYTES - 1,
            frame_beats=self.beats(self.max_frame_bytes),
            spacing_beats=self.beats(self.ack_spacing_bytes),
            registered=self.registered,
            discards=self.when_dead == "discard",
        )

    @property
    def fcs_latency(self) -> int:
        """Cycles spent on the FCS each way."""
        return self.fcs_stages or (2 if self.width == 512 else 6)

    @property
    def registered(self) -> bool:
        """Whether the FCS is so fast that the logic round it needs two registers each way."""
        return self.fcs_latency >= 5

    @property
    def stages(self) -> int:
        """Cycles that a beat spends in registers each way, with those of the FCS."""
        return self.fcs_latency + 2 * self.registered

    def beats(self, size: int) -> int:
        """The beats that cover ``size`` bytes."""
        return -(-size // self.lanes)

    @property
    def start_level(self) -> int:
        """``start_beats``, and the whole beats by which ordered sets can delay a source's frame."""
        has_sets = self.has_credits or self.retry
        sets = -(-self.max_frame_bytes // ORDERED_SET_SPACING) if has_sets else 0
        return self.start_beats + sets * ORDERED_SET_BYTES // self.lanes

    @property
    def stop_level(self) -> int:
        """In cut-through, the beats in the transmit FIFO above which ``stop`` rises.

        They keep the wire busy until a client that was stopped has a frame ready to leave.
        """
        return RESTART_CYCLES + self.stages + self.start_level

    @property
    def fifo_beats(self) -> int:
        """The least depth of the transmit FIFO."""
        largest = self.beats(self.max_frame_bytes)
        if not self.start_beats:
            # One largest frame is enough for the line rate: the next fills what this one vacates.
            return largest + self.stages + 2
        # Ahead of the last frame to start, there may be the client's pipeline, the stages, two
        # spare entries, a beat that ``stop`` has yet to show, and a CC_Update. Each of those beats
        # may be a frame, which grows by its padding and its FCS.
        ahead = (STOP_SLACK + self.stages + 4) * max(2, self.beats(MIN_FRAME_BYTES))
        return self.stop_level + ahead + largest

    @property
    def frame_credits(self) -> int:
        """What a largest frame costs."""
        return credits_for(self.max_frame_bytes - FCS_BYTES)

    @property
    def stop_reserve(self) -> int:
        """The credits below which ``stop`` rises.

        A beat costs one credit at most. Ahead of the last frame to start, there may be the client's
        pipeline, a beat in the link's input buffer, and beats that the counter has yet to see.
        """
        return self.frame_credits + STOP_SLACK + 1 + CreditCounter.LAG

    def credit_limit(self, buffer_bytes: int) -> int:
        """The credits that a buffer grants: its size, less what can be on the way into it.

        With retry a damaged frame takes room and no credits, so a large buffer keeps one spare.
        """
        limit = buffer_bytes // CREDIT_BYTES - self._pipeline_credits
        spare = min(self.frame_credits, max(0, limit - 4 * self.stop_reserve))
        return limit - spare * self.retry

    @property
    def _pipeline_credits(self) -> int:
        # A frame has left the registers ahead of the overflow buffer by the time it is counted.
        return credits_for((CLIENT_PIPELINE_BEATS + OVERFLOW_BEATS) * self.lanes)
