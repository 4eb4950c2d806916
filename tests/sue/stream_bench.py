"""Opaque commands through a whole port and a mirror, for SUE and SUE Lite alike."""

import random
from collections import defaultdict, deque

import cocotb

from podlink_sim.cocotb import TransactionDriver
from podlink_sim.cocotb.handshake import Handshake, now_ns
from podlink_sim.codecs import SueCommand, SuePacket
from podlink_sim.codecs.sue import encode_chain

from .mirror import PARTITION, XPU, Mirror

check = cocotb.test(timeout_time=60, timeout_unit="us")


class Bench(Mirror):
    """Every command that is sent or expected must arrive once, intact and in its queue's order."""

    @classmethod
    async def start(cls, dut, *, stall=0.0, **inputs):
        bench = await super().start(dut, stall=stall / 2, **inputs)
        bench.attach(stall)
        return bench

    def attach(self, stall):
        dut, channels = self.dut, range(self.config.channels)
        self.drivers = [TransactionDriver(dut, f"s{vc:02}_cmd", stall=stall) for vc in channels]
        self.takers = [Handshake(dut, f"m{vc:02}_cmd", dut.clk, stall, None) for vc in channels]
        self.awaited = defaultdict(deque)
        self.arrivals = []
        for vc in channels:
            cocotb.start_soon(self._check(vc))

    def command(self, size=None):
        if size is None:
            size = random.choice([0, 256, random.randint(1, 256), random.randint(1, 20)])
        words = random.randint(size == 0, self.config.control_words)
        while True:
            control = random.randbytes(2 * words)
            if self._lane(control) + size <= 256:
                return SueCommand(control=control, data=random.randbytes(size))

    def beats(self, peer, command):
        """With noise wherever the stream's rules allow it."""
        lanes, config = self.config.lanes, self.config
        placed = random.randbytes(self._lane(command.control) * bool(command.data)) + command.data
        placed += random.randbytes(-len(placed) % lanes if placed else lanes)
        control = command.control + random.randbytes(config.control_bytes - len(command.control))
        beats = [
            {"tdata": int.from_bytes(placed[n : n + lanes], "little"), "size": 300, "peer": 999}
            for n in range(0, len(placed), lanes)
        ]
        beats[-1] |= {"tlast": 1, "peer": peer, "control": int.from_bytes(control, "little")}
        beats[-1] |= {"control_words": len(command.control) // 2, "size": len(command.data)}
        return beats

    def send(self, peer, vc, command=None, *, arrives=True):
        command = command or self.command()
        self.drivers[vc].append(self.beats(peer, command))
        if arrives:
            self.awaited[peer, vc].append(command)

    def send_random(self, count):
        for _ in range(count):
            self.send(random.randrange(self.config.peers), random.randrange(self.config.channels))

    def expect(self, peer, vc=0, **fields):
        """Makes ``peer`` send a command that must be delivered."""
        self.awaited[peer, vc].append(command := self.command())
        self.deliver(peer, vc=vc, commands=(command,), **fields)

    def payload(self, peer, chain, **fields):
        """A packet with any bytes for its chain."""
        header = SuePacket(**{"xpu": peer, "partition": PARTITION} | fields).encode()
        return header[: self.config.header_bytes] + chain

    async def drained(self):
        await self.until(lambda: not any(self.awaited.values()))

    def _lane(self, control):
        byte = control[self.config.lane_byte :][:1]
        return int.from_bytes(byte) % self.config.lanes * self.config.aligned

    async def _check(self, vc):
        lanes, beats = self.config.lanes, []
        while True:
            beats.append(beat := await self.takers[vc].take())
            if not beat["tlast"]:
                continue
            assert self.awaited[beat["peer"], vc], f"nothing is due from {beat['peer']} on {vc}"
            command = self.awaited[beat["peer"], vc].popleft()
            placed = bytes(self._lane(command.control) * bool(command.data)) + command.data
            fields = {"peer": beat["peer"], "control": int.from_bytes(command.control, "little")}
            fields |= {"control_words": len(command.control) // 2, "size": len(command.data)}
            assert beats == [
                fields
                | {"tdata": int.from_bytes(placed[n : n + lanes], "little")}
                | {"tlast": n + lanes >= len(placed)}
                for n in range(0, max(1, len(placed)), lanes)
            ]
            self.arrivals.append(now_ns())
            beats = []


@check
async def random_commands_arrive_in_order(dut):
    bench = await Bench.start(dut, stall=0.3)
    bench.send_random(150)
    await bench.drained()
    assert bench.count("commands_sent") == 150
    assert not bench.counts("drop_", "bad_", "retransmits")
    assert any(len(seen.packet.commands) > 1 for seen in bench.seen), "nothing was packed"


@check
async def a_lone_command_does_not_wait(dut):
    bench = await Bench.start(dut)
    bench.send(1, 0, SueCommand(control=b"ab"))
    await bench.drained()
    cycles = bench.arrivals[0] - bench.drivers[0].started[0]
    assert cycles <= (61 if bench.config.lite else 70)  # at 64 bits, with the link and the mirror


@check
async def a_backlog_fills_packets_to_their_limits(dut):
    bench = await Bench.start(dut)
    config = bench.config
    largest = 2 + config.control_bytes + 1 + 256
    by_bytes = (config.pdu_bytes - config.header_bytes - config.trailer_bytes) // largest
    for size, count, limit, most in (256, 48, 0, by_bytes), (2, 300, 0, 16), (2, 300, 2, 2):
        bench.seen.clear()
        bench.sink.stall, dut.command_limit.value = 1.0, limit
        for _ in range(count):
            bench.send(1, 0, bench.command(size))
        await bench.wait(count * (2 + size // config.lanes))
        bench.sink.stall = 0.0
        await bench.drained()
        packed = max(len(seen.packet.commands) for seen in bench.seen)
        assert packed == most


@check
async def commands_leave_the_buffer_at_full_rate(dut):
    bench = await Bench.start(dut)
    lanes, full = bench.config.lanes, SueCommand(control=bytes(6), data=bytes(range(256)))
    bench.awaited[1, 0] += [full] * 3
    bench.deliver(1, commands=(full,) * 3)
    await bench.drained()
    assert bench.arrivals[2] - bench.arrivals[0] == 2 * (1 + 256 // lanes)


@check
async def a_stalled_channel_holds_no_other_up(dut):
    bench = await Bench.start(dut)
    bench.takers[0].stall = 1.0
    for _ in range(8):
        bench.send(1, 0)
    for n in range(30):
        bench.send(1, 1 + n % (bench.config.channels - 1))
    await bench.until(lambda: len(bench.arrivals) == 30)
    bench.takers[0].stall = 0.0
    await bench.drained()


@check
async def misshapen_commands_are_counted(dut):
    bench = await Bench.start(dut)
    config, whole = bench.config, SueCommand(data=bytes(256))
    *body, last = bench.beats(1, whole)
    faults = [
        [*body[1:], last],
        [*body, *body, last],
        [*body, body[0], last | {"size": 257}],
        [last | {"size": 0}],
        [*body, last | {"control_words": config.control_words + 1}],
    ]
    for beats in faults:
        bench.drivers[0].append(beats)
        bench.send(1, 0)
    bench.send(config.peers, 0, arrives=False)
    bench.send(1, 0)
    await bench.drained()
    assert bench.counts("drop_", "bad_") == {"drop_misshapen": len(faults), "drop_unknown_peer": 1}


@check
async def injected_bad_frames_are_counted_and_never_delivered(dut):
    bench = await Bench.start(dut)
    bench.lose(1.0)
    config = bench.config
    good = bench.payload(1, encode_chain([bench.command()]))
    bench.inject(bench.frame(good, source=1, vc=0), damaged=True)
    bench.inject(bench.frame(good, source=config.peers, vc=0))
    bench.inject(bench.frame(good, source=1, destination=XPU + 4, vc=0))
    bench.inject(bench.frame(good, source=1, vc=config.channels))
    too_long = good.ljust(config.pdu_bytes - config.trailer_bytes + 1, b"\0")
    bench.inject(bench.frame(too_long, source=1, vc=0))
    bench.deliver(1)  # no commands, and nothing wrong
    bench.expect(1, npsn=0)

    # The commands ahead of a break in the chain are delivered.
    first = bench.command(40)
    ahead = encode_chain([first, first])[: len(encode_chain([first]))]
    breaks = [b"\x00\x00", b"\x01\x01" + bytes(258), b"\x00\x20" + bytes(30), b"\x1e\x00" * 40, b""]
    for number, rest in enumerate(breaks, 1):
        bench.awaited[1, 0].append(first)
        bench.inject(bench.frame(bench.payload(1, ahead + rest, npsn=number), source=1, vc=0))
    longest = bench.payload(1, encode_chain([first]), npsn=len(breaks) + 1)
    bench.awaited[1, 0].append(first)
    bench.inject(bench.frame(longest.ljust(len(too_long) - 1, b"\xff"), source=1, vc=0))
    bench.expect(1, npsn=len(breaks) + 2)
    await bench.drained()
    assert bench.counts("drop_") == {
        "drop_damaged": 1,
        "drop_misaddressed": 2,
        "drop_malformed": 2,
        "drop_broken_chain": len(breaks),
    }
