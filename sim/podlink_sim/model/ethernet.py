"""What a transaction costs on each Ethernet fabric."""

import math
from functools import cached_property

from podlink.ethernet import EthernetLinkConfig
from podlink.ethernet.format import CREDIT_BYTES, MIN_FRAME_BYTES

from ..memory import BLOCK_BYTES
from ..pod.ethernet_timing import EthernetTiming
from ..pod.fabrics import RDMA_MTU
from .profiles import PROFILES
from .traffic import UPLI_SLOTS, Traffic

_PREAMBLE, _GAP, _SHORT_GAP = 8, 12, 4.5
_ORDERED_SETS = 0.002  # of the line, for each of retry and credits
_CUT_THROUGH_BEATS = 5.15  # that the switch has of a frame before it sends any
_NARROW_CYCLES = 58  # that the FCS's deeper pipeline adds to a round trip below 512 bits
_ACK_CYCLES = 135  # that the ACK of a packet waits, unless that emptied its queue
_TIER_CYCLES = 100  # that two more switches add to a round trip
_UFH32_BYTES = 12  # more than UFH_16, with SUE-T's longer header
_PACKETS_PER_SACK = 4


class EthernetModel:
    """A *unit* is what the wire repeats: a transaction, or with RDMA one packet of a transfer."""

    def __init__(self, traffic: Traffic) -> None:
        self.traffic, self.scenario = traffic, (scenario := traffic.scenario)
        self.profile = profile = PROFILES[scenario.pod.fabric]
        self.units = math.ceil(traffic.size / RDMA_MTU)
        self.queued = profile.queued / self.units
        self._size = size = traffic.size / self.units
        self._frame = profile.frame
        if scenario.uses("link.ufh_bits") and scenario.link.ufh_bits == 32:
            self._frame += _UFH32_BYTES
        self._around = _PREAMBLE + (_SHORT_GAP if scenario.link.short_gap else _GAP)
        if traffic.reads:
            data = profile.grain * math.ceil(size / profile.grain)
            self._commands = profile.request, profile.read_response + data
        else:
            self._commands = profile.request + size, profile.write_response
        fit = (profile.packet - profile.request - 256) // max(self._commands) + 1
        self.most_packed = 1 if scenario.fabric.posts else min(scenario.transport.max_commands, fit)

    def idle_cycles(self) -> float:
        """The pipelines, and the time that each frame takes to enter a wire and the switch."""
        traffic, profile, scenario = self.traffic, self.profile, self.scenario
        frames = [self._frame_bytes(command, 1) + _PREAMBLE for command in self._commands]
        ahead = sum(min(frame, _CUT_THROUGH_BEATS * traffic.lanes) for frame in frames)
        switches = 2 * scenario.switch.tiers - 1
        return (
            (profile.read_cycles if traffic.reads else profile.write_cycles)
            + _NARROW_CYCLES * (scenario.width < 512)
            + _TIER_CYCLES * (scenario.switch.tiers - 1)
            + profile.frame_copies * sum(frames) / traffic.lanes
            + profile.data_copies * traffic.beats(self._size)
            + (sum(frames) + switches * ahead) / traffic.rate
            + (self.units - 1) * self.line_cycles(1) / self.units
            + traffic.memory * scenario.fabric.posts
        )

    def line_cycles(self, packed: float) -> float:
        """That a transaction takes of the busiest direction, with so many in each packet."""
        traffic, profile, link = self.traffic, self.profile, self.scenario.link
        forward, backward = (
            (self._frame_bytes(command, packed) + self._around) / packed
            for command in self._commands
        )
        ack = (MIN_FRAME_BYTES + self._around) / packed
        if self.scenario.fabric.posts:
            backward /= _PACKETS_PER_SACK
        elif not traffic.both_ways or "request" not in profile.acked:  # or else the ACKs ride
            forward += ack * (("read" if traffic.reads else "write") in profile.acked)
            backward += ack * ("request" in profile.acked)
        else:
            backward += ack
        wire = traffic.busiest(forward, backward)
        if traffic.reads:  # the more so the nearer the line is to the datapath's rate
            wire += profile.bubbles[traffic.both_ways] * (traffic.rate / traffic.lanes) ** 2
        free = 1 - _ORDERED_SETS * (link.retry + (link.flow_control == "credits"))
        return self.units * wire / (free * traffic.rate)

    def limits(self, round_trip: float) -> dict[str, float]:
        """The least cycles from one transaction to the next that each resource allows."""
        traffic, scenario, timing = self.traffic, self.scenario, EthernetTiming(self.scenario)
        kinds = 2 if traffic.both_ways and not scenario.fabric.posts else 1  # of frames into a port
        frames = kinds * self.units / self.most_packed
        limits = {
            "cores": self._core_cycles(),
            "switch.max_mpps": frames * traffic.cycles(timing.frame_spacing_ns),
            "slots": self._slot_cycles(round_trip),
        }
        if self.profile.has_window:
            commands = scenario.request_slots / 16 * self.most_packed
            is_cut = self.most_packed == scenario.transport.max_commands < 16
            limits["transport.max_commands"] = is_cut * (round_trip + _ACK_CYCLES) / commands
        stored = self.units * self._stored_bytes / self.most_packed
        if scenario.link.flow_control == "credits":
            usable = self._usable_credit(scenario.switch.buffer_bytes)
            limits["switch.buffer_bytes"] = self._credit_loop * stored / usable
        if scenario.link.retry:
            usable = self._usable_replay(timing.replay_bytes)
            limits["link.replay_bytes"] = self._replay_loop * stored / usable
        return limits

    def kept_share(self, round_trip: float) -> float:
        """Of the rate, under bit errors. Go-back-N loses a loop for each frame that is hit."""
        link, frame = self.scenario.link, self._stored_bytes / self.traffic.rate
        hit = 1 - (1 - link.bit_error_rate) ** (8 * self._stored_bytes)
        if not link.retry:
            return (1 - hit) / (1 + hit * round_trip / frame)
        stalled = hit**2 * EthernetTiming(self.scenario).replay_timer  # the replay was hit too
        return (1 - hit) / (1 + (hit * max(self._replay_loop - frame, 0) + stalled) / frame)

    def needs(self, cycles: float) -> tuple[float, float]:
        """The buffer and the replay store that allow a transaction in so many cycles."""
        frame, link = self._stored_bytes, self._link
        flow = self.units * frame / self.most_packed / cycles
        spare = frame + link.cf_min_bytes / 2  # both come in steps, and the loops are averages
        buffer = flow * self._credit_loop + spare
        buffer += CREDIT_BYTES * link.stop_reserve - frame / 2
        while self._usable_credit(int(buffer)) < flow * self._credit_loop + spare:
            buffer += CREDIT_BYTES
        return buffer, flow * self._replay_loop + spare - self._usable_replay(0)

    def _frame_bytes(self, command: float, packed: float) -> float:
        return max(MIN_FRAME_BYTES, self._frame + packed * command)

    def _slot_cycles(self, round_trip: float) -> float:
        """What the tables that the simulator sizes allow, which matters only at their largest."""
        traffic, timing = self.traffic, EthernetTiming(self.scenario)
        if not self.scenario.fabric.posts:
            has_own = getattr(self.scenario.fabric, "has_response_slots", False)
            return traffic.longest_memory / (timing.response_slots if has_own else UPLI_SLOTS)
        pulls = math.ceil(traffic.size / BLOCK_BYTES) * traffic.longest_memory / timing.memory_slots
        waits = round_trip - (self.units - 1) * self.line_cycles(1) / self.units
        return max(pulls, self.units * waits / timing.window)

    def window_cycles(self, round_trip: float, spacing: float) -> float:
        """What a full window of packets adds to a round trip at part load. They leave in bursts."""
        packets = (round_trip + _ACK_CYCLES) / spacing / (self.scenario.request_slots / 16)
        return round_trip * min(max(packets - 1, 0), 1) * self.profile.waits_for_window

    def _core_cycles(self) -> float:
        traffic, profile = self.traffic, self.profile
        gaps = profile.read_gaps if traffic.reads else profile.write_gaps
        beats = traffic.beats(self._size) + profile.command_beats
        beats += profile.read_beats * (traffic.reads and traffic.both_ways)
        return self.units * (max(2, beats) + gaps[traffic.both_ways])

    @cached_property
    def _link(self) -> EthernetLinkConfig:
        return EthernetLinkConfig(width=self.scenario.width, retry=self.scenario.link.retry)

    @property
    def _stored_bytes(self) -> int:
        """The whole beats of a full frame of data."""
        frame = self._frame_bytes(max(self._commands), self.most_packed)
        return self.traffic.beats(frame) * self.traffic.lanes

    def _loop(self, cycles: float, spacing: float, frames: float) -> float:
        """A link's wires, its pipelines, the wait for an update's turn, and that for frames."""
        traffic = self.traffic
        cycles += _NARROW_CYCLES / 4 * (self.scenario.width < 512)
        return traffic.wires + cycles + (spacing + frames * self._stored_bytes) / traffic.rate

    @property
    def _credit_loop(self) -> float:
        return self._loop(75, 1000, 1.6)

    @property
    def _replay_loop(self) -> float:
        return self._loop(55, 500, 1.4)

    def _usable_credit(self, buffer_bytes: int) -> float:
        """A frame may start while the reserve is whole, and on average uses half its size of it."""
        credits = self._link.credit_limit(buffer_bytes) - self._link.stop_reserve
        return max(CREDIT_BYTES * credits + self._stored_bytes / 2, self._stored_bytes)

    def _usable_replay(self, replay_bytes: int) -> float:
        return replay_bytes - self._link.max_frame_bytes + self._stored_bytes / 2
