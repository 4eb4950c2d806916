"""Two links back to back, with models of the wires between them and of their clients."""

import math
import random
from collections import deque
from dataclasses import dataclass, replace

import cocotb
from amaranth.hdl import Module
from amaranth.lib import wiring
from cocotb.triggers import ClockCycles, RisingEdge

from podlink.ethernet import STOP_SLACK, EthernetLink, EthernetLinkConfig
from podlink_sim.cocotb import Packet, PacketSink, PacketSource, bench_parameters, reset, start
from podlink_sim.cocotb.handshake import now_ns
from podlink_sim.codecs.credits import CfUpdate

GAP_BYTES = 20  # the preamble and the gap between frames
CONTROL = b"\x88\x08"


class LinkPair(wiring.Component):
    """Two unconnected links, whose ports start with ``a_`` and ``b_``."""

    def __init__(self, a, b):
        self.links = {"a": EthernetLink(a), "b": EthernetLink(b)}
        super().__init__({name: wiring.Out(link.signature) for name, link in self.links.items()})

    def elaborate(self, platform):
        m = Module()
        for name, link in self.links.items():
            m.submodules[name] = link
            wiring.connect(m, link, wiring.flipped(getattr(self, name)))
        return m


def frame(size, cos=0, *, tagged=False):
    """``size`` random bytes, with a CoS where the link looks for it."""
    head = random.randbytes(12) + b"\x81\x00\xff\xff" * tagged + b"\x88\xb5"
    head += bytes([random.getrandbits(8) & 0xE3 | cos << 2])
    return (head + random.randbytes(size))[:size]


def cos_of(data):
    return data[18 if data[12:14] == b"\x81\x00" else 14] >> 2 & 7


def cost(data):
    return -(-len(data) // 64)


class Pins:
    """The ports of ``dut`` that start with ``prefix``. Writes that change nothing are skipped."""

    def __init__(self, dut, prefix):
        self.dut, self.prefix, self.driven = dut, prefix, {}

    def __getitem__(self, name):
        return int(getattr(self.dut, self.prefix + name).value)

    def drive(self, **values):
        for name, value in values.items():
            if self.driven.get(name) != value:
                getattr(self.dut, self.prefix + name).value = self.driven[name] = value


class Wire:
    """One direction of a cable, at ``rate`` bytes a cycle. It fails a frame that runs dry.

    ``fault()`` gives each frame's fate: None, "lose" or "flip". ``loses_set()`` is as for sets.
    """

    def __init__(self, near, far, lanes, rate, delay):
        self.near, self.far, self.lanes, self.rate, self.delay = near, far, lanes, rate, delay
        self.fault, self.loses_set = lambda: None, lambda: False
        self.carried, self.sets, self.arrivals = [], [], []
        self.beats_due, self.sets_due = deque(), deque()
        self.paused = self.sets_paused = False
        self.free_at, self.partial, self.began, self.fate = 0.0, b"", 0, None

    @property
    def frames(self):
        """What was sent, without MAC control frames."""
        return [packet for packet in self.carried if packet.data[12:14] != CONTROL]

    def cf_updates(self):
        return [CfUpdate.decode(ordered_set) for _, ordered_set in self.sets]

    def inject(self, data, *, error_beat=None, ends=True, **side):
        """Delivers a frame that the near end never sent, or with ``ends=False`` its first beats."""
        for index, at in enumerate(range(0, len(data), self.lanes)):
            last = ends and at + self.lanes >= len(data)
            self.beats_due.append((0, data[at : at + self.lanes], last, index == error_beat, side))

    def inject_set(self, ordered_set):
        self.sets_due.append((0, ordered_set))

    def step(self, now):
        near = self.near
        if near.driven.get("m_ctl_tready") and near["m_ctl_tvalid"]:
            self._take_set(now)
        valid = near["m_phy_tvalid"]
        assert valid or not self.partial, "a frame ran dry"
        if valid and near.driven.get("m_phy_tready"):
            self._take_beat(now)
        ready = self.free_at < now + 2
        near.drive(m_phy_tready=ready and not self.paused)
        near.drive(m_ctl_tready=ready and not self.sets_paused)
        self._deliver(now + 1)

    def _serialise(self, now, size):
        self.free_at = max(self.free_at, now) + size / self.rate
        return math.ceil(self.free_at) + self.delay

    def _take_set(self, now):
        ordered_set = self.near["m_ctl_tdata"].to_bytes(8, "little")
        self.sets.append((now, ordered_set))
        due = self._serialise(now, 8)
        if not self.loses_set():
            self.sets_due.append((due, ordered_set))

    def _take_beat(self, now):
        near = self.near
        last, size = near["m_phy_tlast"], near["m_phy_tkeep"].bit_length()
        assert near["m_phy_tkeep"] == (1 << (size if last else self.lanes)) - 1
        assert not near["m_phy_tuser"]
        chunk = near["m_phy_tdata"].to_bytes(self.lanes, "little")[:size]
        side = self._sideband()
        if not self.partial:
            self.began, self.fate = now, self.fault()
        self.partial += chunk
        due = self._serialise(now, size)
        if last:
            self._serialise(now, GAP_BYTES)
            self.carried.append(Packet(self.partial, start=self.began, end=now))
            self.partial = b""
            if self.fate == "flip":
                chunk = bytes([chunk[0] ^ 1]) + chunk[1:]
        if self.fate != "lose":
            self.beats_due.append((due, chunk, last, False, side))

    def _sideband(self):
        """What goes with the beat on offer, by the names of its ports."""
        return {}

    def _deliver(self, then):
        has_beat, has_set = (due and due[0][0] <= then for due in (self.beats_due, self.sets_due))
        self.far.drive(s_phy_tvalid=bool(has_beat), s_ctl_tvalid=bool(has_set))
        if has_set:
            self.far.drive(s_ctl_tdata=int.from_bytes(self.sets_due.popleft()[1], "little"))
        if has_beat:
            _, chunk, last, error, side = self.beats_due.popleft()
            self.arrivals += [then] * last
            self.far.drive(
                s_phy_tdata=int.from_bytes(chunk.ljust(self.lanes, b"\xee"), "little"),
                s_phy_tkeep=(1 << len(chunk)) - 1,
                s_phy_tlast=last,
                s_phy_tuser=error,
                **{f"s_phy_{name}": value for name, value in side.items()},
            )


@dataclass
class End:
    """A link and its client, who uses all the slack that ``stop`` and ``held`` allow.

    The client's buffer loses a beat of class c in a cycle with the chance ``drain[c]``.
    """

    config: EthernetLinkConfig
    pins: Pins
    source: PacketSource
    sink: PacketSink
    wire: Wire  # the one that leaves this end

    def __post_init__(self):
        classes = range(self.config.classes)
        self.waiting = [deque() for _ in classes]
        self.drain, self.level, self.peak = ([value for _ in classes] for value in (1.0, 0, 0))
        self.started, self.in_pipeline, self.arriving = [], 0, deque()
        self.head, self.unclassed = b"", 0
        self.pins.drive(**{f"class_map_{cos}": 0 for cos in range(8)})

    def counter(self, name):
        return self.pins[f"counters_{name}"]

    def faults(self):
        """The counters of faults that have moved."""
        names = [name for name in EthernetLink.COUNTERS if name.startswith(("bad_", "drop_"))]
        names += ["credit_waits", "credit_errors", "credit_recoveries"]
        return {name: self.counter(name) for name in names if self.counter(name)}

    def freed(self):
        """The total that this end last reported for each channel."""
        totals = {}
        for update in self.wire.cf_updates():
            totals |= {update.vc_a: update.freed_a, update.vc_b: update.freed_b}
        return [totals[channel] for channel in range(self.config.classes)]

    def offer(self, data, *, bad=False):
        """Sends a frame once ``stop`` allows it."""
        cls = cos_of(data.ljust(60, b"\0")) % self.config.classes
        self.waiting[cls].append(Packet(data, bad, {"cls": cls}))

    def forget(self):
        """Empties the client and the wire, as a reset of the whole system would."""
        self.__post_init__()
        self.wire.beats_due.clear()
        self.wire.sets_due.clear()
        self.wire.partial = b""
        self.pins.drive(s_phy_tvalid=False, s_ctl_tvalid=False)

    def step(self, now):
        self.wire.step(now)
        self._start_frames()
        self._buffer(now)

    def _start_frames(self):
        if self.in_pipeline:
            self.in_pipeline -= self.pins["s_axis_tvalid"] & self.pins["s_axis_tready"]
        while self.in_pipeline <= STOP_SLACK and any(self.waiting):
            stop = self.pins["stop"]
            queues = [q for cls, q in enumerate(self.waiting) if q and not stop >> cls & 1]
            if not queues:
                return
            self.started.append(packet := random.choice(queues).popleft())
            self.in_pipeline += self.config.beats(len(packet.data))
            self.source.send(packet)

    def _buffer(self, now):
        pins, config = self.pins, self.config
        if pins["m_axis_tvalid"] and pins["m_axis_tready"]:
            self.unclassed += 1
            if len(self.head) < 19:
                self.head += pins["m_axis_tdata"].to_bytes(config.lanes, "little")
            if len(self.head) >= 19 or pins["m_axis_tlast"]:
                cls = cos_of(self.head.ljust(19)) % config.classes
                self.arriving.append((now + 12, cls, self.unclassed))
                self.head, self.unclassed = self.head * (not pins["m_axis_tlast"]), 0
        if self.arriving and self.arriving[0][0] <= now:
            _, cls, beats = self.arriving.popleft()
            self.level[cls] += beats
            self.peak[cls] = max(self.peak[cls], self.level[cls] * config.lanes)
        for cls, level in enumerate(self.level):
            pins.drive(**{f"held_{cls}": level})
            self.level[cls] -= bool(level) and random.random() < self.drain[cls]


async def connect(dut, *, share=50 / 64, delay=10, wait=True, wire=Wire):
    """Resets the pair and joins its ends, with wires at ``share`` of the datapath's rate."""
    configs = bench_parameters()
    pins, lanes = [Pins(dut, "a_"), Pins(dut, "b_")], configs[0].lanes
    ends = [
        End(
            config,
            near,
            PacketSource(dut, f"{near.prefix}s_axis"),
            PacketSink(dut, f"{near.prefix}m_axis"),
            wire(near, far, lanes, share * lanes, delay),
        )
        for config, near, far in zip(configs, pins, pins[::-1], strict=True)
    ]
    for near in pins:
        near.drive(s_phy_tvalid=0, s_ctl_tvalid=0, phy_down=0, m_phy_tready=0, m_ctl_tready=0)
    await start(dut)

    async def run():
        edge = RisingEdge(dut.clk)
        while True:
            await edge
            now = now_ns()
            for end in ends:
                if dut.rst.value:
                    end.forget()
                else:
                    end.step(now)

    cocotb.start_soon(run())
    await ClockCycles(dut.clk, 1)
    if wait:
        await until(dut, lambda: all(near["up"] for near in pins))
    return ends


async def restart(dut, *ends):
    await reset(dut)
    await ClockCycles(dut.clk, 1)
    await until(dut, lambda: all(end.pins["up"] for end in ends))


async def until(dut, condition):
    while not condition():
        await ClockCycles(dut.clk, 4)


async def stall_sets(dut, end):
    """From now on, the PHY of ``end`` often takes no ordered set for five cycles."""
    while True:
        end.wire.sets_paused = random.random() < 0.4
        await ClockCycles(dut.clk, 5)


async def receive(end, count):
    return [await end.sink.recv() for _ in range(count)]


def delivered(packets):
    """What the far client should get for ``packets``."""
    return [replace(packet, data=packet.data.ljust(60, b"\0"), sideband={}) for packet in packets]


async def check_traffic_passes(near, far):
    """Sends a frame of each class, which must be the next to arrive."""
    first = len(near.started)
    for cls in range(near.config.classes):
        near.offer(frame(random.randint(60, 200), cls))
    assert await receive(far, near.config.classes) == delivered(near.started[first:])
