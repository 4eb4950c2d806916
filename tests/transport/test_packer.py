"""The packer under each policy, with three classes of opaque commands."""

import itertools
import random
import runpy
from collections import Counter, defaultdict, deque
from pathlib import Path
from unittest import mock

import cocotb
import pytest
from amaranth.hdl import Module
from cocotb.triggers import ClockCycles, RisingEdge

from podlink.transport import SCHEDULERS, Scheduler, register_scheduler
from podlink.transport.commands import Framing, PackerConfig
from podlink.transport.packer import URGENT_BURST, Packer
from podlink_sim.cocotb import bench_parameters, run_bench, start

check = cocotb.test(timeout_time=30, timeout_unit="us")
PLACE_FIELDS = [f"place_{name}" for name in ("cls", "peer", "slot", "has_slot", "first", "last")]
BEAT_FIELDS = [*PLACE_FIELDS, "control", "head", "tail", "lane", "count"]


def config_for(scheduler):
    return PackerConfig(
        width=512,
        peers=5,
        slots=(32, 16, 16),
        weights=(1, 3, 2),
        control=16,
        max_commands=3,
        windows=(0, 0, 2),
        scheduler=scheduler,
    )


class Bench:
    """Pushes commands, and checks that each leaves once, whole and in its queue's order."""

    def __init__(self, dut):
        self.dut, self.config = dut, bench_parameters()
        self.free = [deque(range(slots)) for slots in self.config.slots]
        self.queued = defaultdict(deque)
        self.numbers = itertools.count()
        self.packets = []  # each is its class, its peer, its commands' numbers and its first cycle
        self.stall, self.cycle = 0.0, 0
        self.in_flight, self.done_chance = deque(), 1.0  # the packets of class 2, by peer

    @classmethod
    async def start(cls, dut):
        bench = cls(dut)
        for n in range(3):
            bench.pin(f"s{n:02}_push_tvalid").value = bench.pin(f"store{n:02}_en").value = 0
        dut.s_urgent_tvalid.value = dut.s02_done_tvalid.value = dut.stop.value = 0
        await start(dut)
        await RisingEdge(dut.ready)
        cocotb.start_soon(bench._watch())
        cocotb.start_soon(bench._finish_packets())
        return bench

    def pin(self, name):
        return getattr(self.dut, name)

    async def push(self, cls, peer, size=0, framing=Framing.FREE):
        while not self.free[cls]:
            await RisingEdge(self.dut.clk)
        slot, number = self.free[cls].popleft(), next(self.numbers)
        first, block = random.randint(0, min(255, 256 - size)), random.randbytes(256)
        store, push = f"store{cls:02}_", f"s{cls:02}_push_"
        fields = {"peer": peer, "slot": slot, "command_control": number, "command_start": first}
        for name, value in (fields | {"command_size": size}).items():
            self.pin(push + name).value = value
        self.pin(push + "command_framing").value = framing.value
        beats = range(first // 64, (first + max(1, size) - 1) // 64 + 1)
        for beat in beats:
            word = int.from_bytes(block[64 * beat : 64 * beat + 64], "little")
            for name, value in {"en": 1, "slot": slot, "beat": beat, "data": word}.items():
                self.pin(store + name).value = value
            self.pin(push + "tvalid").value = beat == beats[-1]
            await RisingEdge(self.dut.clk)
        self.pin(store + "en").value = self.pin(push + "tvalid").value = 0
        self.queued[cls, peer].append((number, block[first : first + size], framing))

    async def _finish_packets(self):
        dut = self.dut
        while True:
            finishing = bool(self.in_flight) and random.random() < self.done_chance
            dut.s02_done_tvalid.value = finishing
            dut.s02_done_tdata.value = self.in_flight[0] if finishing else 0
            await RisingEdge(dut.clk)
            if finishing and dut.s02_done_tready.value:
                self.in_flight.popleft()

    async def _watch(self):
        def field(name):
            return int(self.pin(f"m_axis_{name}").value)

        data, in_packet, taken = b"", False, None
        while True:
            self.dut.m_axis_tready.value = random.random() >= self.stall
            await RisingEdge(self.dut.clk)
            self.cycle += 1
            # A beat's data shows in the cycle after it is taken.
            beat, taken = taken, None
            if field("tvalid") and field("tready"):
                taken = {name: field(name) for name in BEAT_FIELDS} | {"cycle": self.cycle}
            if not beat:
                continue
            cls, peer = beat["place_cls"], beat["place_peer"]
            if beat["head"]:
                assert beat["place_first"] != in_packet
                if not in_packet:
                    self.packets.append((cls, peer, [], beat["cycle"]))
                    self.in_flight += [peer] * (cls == 2)
                    assert self.in_flight.count(peer) <= 2
                assert self.packets[-1][:2] == (cls, peer)
                in_packet = not beat["place_last"]
            data += int(self.dut.data.value).to_bytes(64, "little")[beat["lane"] :][: beat["count"]]
            if beat["tail"]:
                self.packets[-1][2].append(beat["control"])
                if beat["place_has_slot"]:
                    number, expected, framing = self.queued[cls, peer].popleft()
                    assert (beat["control"], data) == (number, expected)
                    assert framing is not (Framing.ENDS if in_packet else Framing.JOINED)
                    assert framing is not Framing.FREE or len(self.packets[-1][2]) <= 3
                    self.free[cls].append(beat["place_slot"])
                data = b""

    async def drain(self):
        self.dut.stop.value = 0
        await ClockCycles(self.dut.clk, 5)
        while any(self.queued.values()):
            await RisingEdge(self.dut.clk)


@check
@cocotb.parametrize(stall=[0.0, 0.5])
async def random_commands_leave_once_and_in_order(dut, stall):
    bench = await Bench.start(dut)
    bench.stall, bench.done_chance = stall, 0.04

    async def produce(cls):
        for _ in range(150):
            peer, joined = random.randrange(5), random.randrange(5) * (cls == 1)
            while len(bench.free[cls]) <= joined:  # the packer waits for a joined command's next
                await RisingEdge(dut.clk)
            for framing in [Framing.JOINED] * joined + [Framing.ENDS if cls == 1 else Framing.FREE]:
                await bench.push(cls, peer, random.choice([0, 256, random.randrange(257)]), framing)
                await ClockCycles(dut.clk, random.choice([0] * 6 + [1, 2, 3, 40]))

    for task in [cocotb.start_soon(produce(cls)) for cls in range(3)]:
        while not task.done():
            dut.stop.value = random.getrandbits(3) & random.getrandbits(3)
            await ClockCycles(dut.clk, 20)
    await bench.drain()
    assert {len(numbers) for cls, _, numbers, _ in bench.packets if cls == 0} >= {2, 3}
    assert dut.counters_empty_picks.value == 0


@check
async def a_lone_command_waits_for_no_other(dut):
    bench = await Bench.start(dut)
    await bench.push(0, 1)
    await ClockCycles(dut.clk, 1)
    pushed = bench.cycle
    await bench.drain()
    assert bench.packets == [(0, 1, [0], pushed + 7)]


@check
async def packets_of_long_commands_leave_back_to_back(dut):
    bench = await Bench.start(dut)
    dut.stop.value = 0b111
    for n in range(24):
        await bench.push(0, n % 2, 256)
    await bench.drain()
    starts = [cycle for *_, cycle in bench.packets]
    assert [later - earlier for earlier, later in itertools.pairwise(starts)] == [12] * 7


@check
async def a_stopped_class_holds_up_no_other(dut):
    bench = await Bench.start(dut)
    dut.stop.value = 0b001
    for cls in (0, 1, 2, 0):
        await bench.push(cls, 0)
    await ClockCycles(dut.clk, 30)
    assert [cls for cls, *_ in bench.packets] == [1, 2]
    await bench.drain()


@check
async def a_full_window_holds_one_queue_back_and_so_packs_it(dut):
    bench = await Bench.start(dut)
    bench.done_chance = 0
    for peer in (3, 3, 3, 3, 3, 1):
        await bench.push(2, peer)
        await ClockCycles(dut.clk, 10)
    bench.done_chance = 1
    await bench.drain()
    sent = [(peer, numbers) for _, peer, numbers, _ in bench.packets]
    assert sent == [(3, [0]), (3, [1]), (1, [5]), (3, [2, 3, 4])]


@check
async def urgent_commands_go_first_but_starve_nothing(dut):
    bench = await Bench.start(dut)
    dut.stop.value = 0b111
    for peer in range(4):
        await bench.push(0, peer)
    dut.s_urgent_tvalid.value, dut.s_urgent_cls.value, dut.s_urgent_peer.value = 1, 1, 4
    await ClockCycles(dut.clk, 10)
    assert bench.packets == []
    await bench.drain()
    assert [cls for cls, *_ in bench.packets[:128]] == ([1] * URGENT_BURST + [0]) * 4


@check
async def backlogged_classes_share_by_weight(dut):
    bench = await Bench.start(dut)
    dut.stop.value = 0b111
    for cls in range(3):
        for n in range(12):
            await bench.push(cls, n % 5, framing=Framing.ENDS)
    await bench.drain()
    weighted = bench.config.scheduler == "weighted"
    shares = Counter(cls for cls, *_ in bench.packets[:18])
    assert shares == ({0: 3, 1: 9, 2: 6} if weighted else {0: 6, 1: 6, 2: 6})


@check
async def peers_take_turns_or_go_by_age(dut):
    bench = await Bench.start(dut)
    dut.stop.value = 0b111
    arrivals = [4, 4, 4, 2, 0, 2, 4]
    for peer in arrivals:
        await bench.push(0, peer, framing=Framing.ENDS)
    await bench.drain()
    orders = {"oldest-first": arrivals, "lowest-first": sorted(arrivals)}
    expected = orders.get(bench.config.scheduler, [4, 2, 0, 4, 2, 4, 4])
    assert [peer for _, peer, *_ in bench.packets] == expected


@check
async def faulty_picks_are_counted_and_stop_still_holds(dut):
    bench = await Bench.start(dut)
    await ClockCycles(dut.clk, 20)
    assert int(dut.counters_empty_picks.value) >= 9
    dut.stop.value = 0b001
    await ClockCycles(dut.clk, 2)
    await bench.push(0, 0)
    await ClockCycles(dut.clk, 20)
    assert bench.packets == []
    await bench.drain()


@pytest.mark.parametrize("policy", ["round-robin", "weighted", "oldest-first"])
def test_policy(tmp_path, policy):
    config = config_for(policy)
    run_bench(Packer(config), __name__, tmp_path, parameters=config, tests=r"^(?!.*faulty)")


def test_the_example_plugin(tmp_path):
    with mock.patch.dict(SCHEDULERS):
        SCHEDULERS.pop("lowest-first", None)
        runpy.run_path(Path(__file__).parents[2] / "examples" / "lowest_first.py")
        config = config_for("lowest-first")
        run_bench(Packer(config), __name__, tmp_path, parameters=config, tests="peers|random")


def test_a_faulty_policy(tmp_path, monkeypatch):
    class AlwaysQueueZero(Scheduler):
        def elaborate(self, platform):
            m = Module()
            m.d.comb += self.pick.valid.eq(1)
            return m

    monkeypatch.setitem(SCHEDULERS, "zero", AlwaysQueueZero)
    config = config_for("zero")
    run_bench(Packer(config), __name__, tmp_path, parameters=config, tests="faulty")


def test_registering_refuses_mistakes():
    with pytest.raises(ValueError, match="'weighted' exists already"):
        register_scheduler("weighted")(SCHEDULERS["round-robin"])
    with pytest.raises(TypeError, match="subclass of Scheduler"):
        register_scheduler("mine")(int)
    with pytest.raises(TypeError, match="needs a name"):
        register_scheduler(Scheduler)
