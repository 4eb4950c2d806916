"""Go-back-N in the packer, against a receiver that loses packets and feedback."""

import itertools
import random
from collections import defaultdict, deque
from dataclasses import dataclass, field, replace

import cocotb
import pytest
from cocotb.triggers import ClockCycles, RisingEdge

from podlink.transport.commands import Hold, PackerConfig
from podlink.transport.packer import Packer
from podlink_sim.cocotb import run_bench, start
from podlink_sim.cocotb.handshake import Handshake

CONFIG = PackerConfig(
    width=512,
    peers=3,
    slots=(16, 8),
    weights=(1, 1),
    control=16,
    max_commands=3,
    windows=(6, 0),
    scheduler="round-robin",
    holds=(Hold(), Hold(discards=True)),
    number_bits=6,
)
NUMBERS = 1 << CONFIG.number_bits
check = cocotb.test(timeout_time=40, timeout_unit="us")


@dataclass
class Seen:
    cls: int
    peer: int
    number: int
    again: int
    cycle: int
    commands: list = field(default_factory=list)


class Bench:
    """Checks that a command always leaves with its own data, and that no slot is freed twice."""

    def __init__(self, dut):
        self.dut, self.cycle, self.stall = dut, 0, 0.0
        self.free = [deque(range(slots)) for slots in CONFIG.slots]
        self.controls, self.pushed = itertools.count(1), defaultdict(list)
        self.packets, self.expired, self.on_packet = [], [], lambda packet: None
        self.to_say = [deque(), deque()]

    @classmethod
    async def start(cls, dut, timeout=0, retries=0):
        bench = cls(dut)
        for n in range(2):
            for pin in ("s0%d_push", "s0%d_feedback", "s0%d_restart"):
                bench.pin(pin % n + "_tvalid").value = 0
            bench.pin(f"m0{n}_expired_tready").value = 1
            bench.pin(f"retries0{n}").value = retries
        dut.stop.value, dut.timeout.value, dut.command_limit.value = 0, timeout, 0
        await start(dut)
        await RisingEdge(dut.ready)
        for task in bench._watch(), bench._say(0), bench._say(1):
            cocotb.start_soon(task)
        return bench

    def pin(self, name):
        return getattr(self.dut, name)

    async def push(self, cls, peer):
        while not self.free[cls]:
            await RisingEdge(self.dut.clk)
        slot, control = self.free[cls].popleft(), next(self.controls)
        store = {"en": 1, "slot": slot, "beat": 0, "data": control}
        push = {"tvalid": 1, "peer": peer, "slot": slot, "command_control": control}
        for name, value in store.items():
            self.pin(f"store0{cls}_{name}").value = value
        for name, value in (push | {"command_size": random.choice([2, 2, 200])}).items():
            self.pin(f"s0{cls}_push_{name}").value = value
        await RisingEdge(self.dut.clk)
        self.pin(f"store0{cls}_en").value = self.pin(f"s0{cls}_push_tvalid").value = 0
        self.pushed[cls, peer].append(control)

    async def push_packets(self, count, cls=0, peer=0):
        for _ in range(count):
            await self.push(cls, peer)
            await self.wait(15)

    def say(self, number, *, cls=0, peer=0, release=1, rewind=0):
        beat = {"peer": peer, "number": number % NUMBERS, "release": release, "rewind": rewind}
        self.to_say[cls].append(beat)

    async def restart(self, cls, peer, number):
        port = Handshake(self.dut, f"s0{cls}_restart", self.dut.clk, 0.0, 1)
        await port.put({"peer": peer, "number": number})
        port.rest()

    async def wait(self, cycles):
        await ClockCycles(self.dut.clk, cycles)

    def numbers(self):
        packets, self.packets = self.packets, []
        return [packet.number for packet in packets]

    async def _say(self, cls):
        port = Handshake(self.dut, f"s0{cls}_feedback", self.dut.clk, 0.0, 1)
        while True:
            port.rest()
            await RisingEdge(self.dut.clk)
            while self.to_say[cls]:
                await port.put(self.to_say[cls].popleft())

    async def _watch(self):
        def beat(name):
            return int(self.pin(f"m_axis_{name}").value)

        awaited, packet = None, Seen(0, 0, 0, 0, 0)
        while True:
            self.dut.m_axis_tready.value = random.random() >= self.stall
            await RisingEdge(self.dut.clk)
            self.cycle += 1
            assert awaited in (None, int(self.dut.data.value) & 0xFFFF)
            awaited = None
            if beat("tvalid") and beat("tready") and beat("head"):
                awaited, cls = beat("control"), beat("place_cls")
                assert beat("place_slot") not in self.free[cls]
                if beat("place_first"):
                    peer, number = beat("place_peer"), beat("place_number")
                    packet = Seen(cls, peer, number, beat("place_again"), self.cycle)
                packet.commands.append(awaited)
                if beat("place_last"):
                    self.packets.append(packet)
                    self.on_packet(packet)
            for cls, free in enumerate(self.free):
                if self.pin(f"m0{cls}_free_tvalid").value:
                    slot = int(self.pin(f"m0{cls}_free_tdata").value)
                    assert slot not in free
                    free.append(slot)
                if self.pin(f"m0{cls}_expired_tvalid").value:
                    self.expired.append((cls, self.cycle))


@check
@cocotb.parametrize(stall=[0.0, 0.5])
async def every_command_arrives_once_and_in_order(dut, stall):
    bench = await Bench.start(dut, timeout=150)
    bench.stall = stall
    expected, arrived, contents = defaultdict(int), defaultdict(list), {}

    def receive(packet):
        queue = packet.cls, packet.peer
        if not packet.again:
            contents[queue, packet.number] = packet.commands
        assert contents[queue, packet.number] == packet.commands
        if random.random() < 0.1:
            return
        ahead = (packet.number - expected[queue]) % NUMBERS
        if ahead == 0:
            expected[queue] += 1
            arrived[queue] += packet.commands
        if random.random() > 0.1:
            is_gap = 0 < ahead < NUMBERS // 2
            bench.say(expected[queue], cls=packet.cls, peer=packet.peer, rewind=is_gap)

    async def produce(cls):
        for _ in range(250):
            await bench.push(cls, random.choice([0, 0, 0, 0, 1, 2]))
            await bench.wait(random.choice([0, 0, 0, 1, 2, 20]))

    bench.on_packet = receive
    for producer in [cocotb.start_soon(produce(cls)) for cls in range(2)]:
        await producer
    while tuple(map(len, bench.free)) != CONFIG.slots:
        await bench.wait(10)
    assert arrived == bench.pushed
    assert max(expected.values()) > NUMBERS
    assert dut.counters_retransmits.value == sum(packet.again for packet in bench.packets)
    assert int(dut.counters_timeouts.value) > 0
    assert (bench.expired, dut.counters_bad_feedback.value) == ([], 0)


@check
async def the_time_out_doubles_until_the_retries_run_out(dut):
    bench = await Bench.start(dut, timeout=400, retries=2)
    await bench.push(0, 1)
    await bench.push(1, 1)
    await bench.wait(3800)
    for cls in range(2):
        cycles = [packet.cycle for packet in bench.packets if packet.cls == cls]
        cycles += [cycle for each, cycle in bench.expired if each == cls]
        assert len(cycles) == 4
        for n, (earlier, later) in enumerate(itertools.pairwise(cycles)):
            assert 400 << n <= later - earlier <= 1.5 * (400 << n)
    assert [len(free) for free in bench.free] == [15, 8]  # only class 1 discards


@check
async def a_full_window_wraps_and_is_released_at_once(dut):
    bench = await Bench.start(dut)
    await bench.restart(0, 0, NUMBERS - 2)
    await bench.push_packets(7)
    assert bench.numbers() == [NUMBERS - 2, NUMBERS - 1, 0, 1, 2, 3]
    bench.say(NUMBERS - 1, release=0, rewind=1)
    await bench.wait(80)
    assert bench.numbers() == [NUMBERS - 1, 0, 1, 2, 3]
    for wild in 5, 30:
        bench.say(wild, rewind=1)
    bench.say(NUMBERS - 4)  # merely stale
    await bench.wait(80)
    assert (bench.numbers(), len(bench.free[0]), dut.counters_bad_feedback.value) == ([], 9, 2)
    bench.say(4)
    await bench.wait(80)
    assert (bench.numbers(), len(bench.free[0])) == ([4], 15)


@check
@cocotb.parametrize(packets=[1, 4])
async def an_ack_during_a_resend_frees_nothing_that_is_yet_to_be_read(dut, packets):
    bench = await Bench.start(dut)
    await bench.push_packets(packets)
    bench.numbers()
    bench.stall = 1.0
    bench.say(0, rewind=1)
    await bench.wait(30)
    for number in range(packets):
        bench.say(number + 1)
    await bench.wait(80)
    assert (len(bench.free[0]), len(bench.to_say[0])) == (16 - packets, 0)
    bench.stall = 0.0
    await bench.wait(100)
    assert (bench.numbers(), len(bench.free[0])) == (list(range(packets)), 16)


@check
async def a_restart_does_not_wait_for_another_peers_stopped_resend(dut):
    bench = await Bench.start(dut, timeout=2000)
    await bench.push_packets(2, peer=0)
    await bench.push_packets(2, peer=1)
    dut.stop.value = 0b01
    bench.say(0, rewind=1)
    await bench.wait(30)
    assert (bench.numbers(), dut.resending.value) == ([0, 1, 0, 1], 0b01)
    await bench.restart(0, 1, 9)
    dut.stop.value = 0
    await bench.wait(300)
    await bench.push_packets(1, peer=1)
    assert (bench.numbers(), len(bench.free[0])) == ([0, 1, 9], 13)


@check
async def the_command_limit_shortens_packets(dut):
    bench = await Bench.start(dut)
    dut.stop.value, dut.command_limit.value = 0b01, 2
    for _ in range(5):
        await bench.push(0, 0)
    dut.stop.value = 0
    await bench.wait(60)
    assert [len(packet.commands) for packet in bench.packets] == [2, 2, 1]


def test_holder(tmp_path):
    run_bench(Packer(CONFIG), __name__, tmp_path)


def test_a_window_in_which_old_numbers_could_pass_for_new_is_refused():
    with pytest.raises(ValueError, match="slots must be at most 31 with 6-bit numbers, not 32"):
        replace(CONFIG, slots=(32, 8))
