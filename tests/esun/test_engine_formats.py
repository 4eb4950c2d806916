"""The header engine with UFH and UDP."""

import random
from collections import Counter
from dataclasses import replace

import cocotb
import pytest
from cocotb.triggers import ClockCycles

from podlink.esun import EsunEngine, EsunEngineConfig
from podlink_sim.cocotb import (
    Packet,
    PacketSink,
    PacketSource,
    bench_parameters,
    reset,
    run_bench,
    start,
)
from tests.esun.formats import FIXED, Frame, carry_cases

bench = cocotb.test(timeout_time=50, timeout_unit="us")


class Engine:
    def __init__(self, dut, stall):
        self.dut, self.config = dut, bench_parameters()
        self.lanes = self.config.width // 8
        self.payloads_in = PacketSource(dut, "s_payload", stall=stall)
        self.frames_out = PacketSink(dut, "m_frame", stall=stall)
        self.frames_in = PacketSource(dut, "s_frame", stall=stall)
        self.payloads_out = PacketSink(dut, "m_payload", stall=stall)

    def frame(self, size=20, **fields):
        return Frame.random(self.config, size, **fields)

    async def check_both_ways(self, frames):
        """Sends the frames out and in at once. Returns what left on each side."""
        wanted_frames, wanted_payloads = [], []
        for frame in frames:
            bad, cls = random.random() < 0.2, random.getrandbits(1)
            wanted_payloads.append(Packet(frame.payload, bad, frame.sideband()))
            wanted_frames.append(Packet(frame.encode(), bad, {"cls": cls}))
            made = [name for name in ("ip_length", "ip_checksum") if name in frame.fields]
            noise = {f"header_{name}": random.getrandbits(16) for name in made}
            self.payloads_in.send(wanted_payloads[-1], cls=cls, **noise)
            self.frames_in.send(Packet(frame.encode(), bad))
        built = [await self.frames_out.recv() for _ in frames]
        parsed = [await self.payloads_out.recv() for _ in frames]
        assert built == wanted_frames
        assert parsed == wanted_payloads
        return built, parsed

    async def check_drops(self, rejects):
        """Sends each cause's frames, with a good one behind each."""
        good = []
        for reject in (frame for frames in rejects.values() for frame in frames):
            good.append(self.frame(random.randint(1, 2 * self.lanes)))
            self.frames_in.send(reject if isinstance(reject, bytes) else reject.encode())
            self.frames_in.send(good[-1].encode())
        for frame in good:
            assert await self.payloads_out.recv() == Packet(frame.payload, False, frame.sideband())
        await self.check_counters(**{name: len(frames) for name, frames in rejects.items()})

    async def check_counters(self, **counts):
        await ClockCycles(self.dut.clk, 8)
        assert self.payloads_out.empty()
        names = EsunEngine.counters_for(self.config.network)
        found = Counter({name: int(self.dut[f"counters_{name}"].value) for name in names})
        assert found == Counter(counts)


async def started(dut, stall=0.0):
    engine = Engine(dut, stall)
    await start(dut)
    return engine


@bench
@cocotb.parametrize(stall=[0.0, 0.4])
async def any_length_with_and_without_a_tag(dut, stall):
    engine = await started(dut, stall)
    sizes = range(1, 2 * engine.lanes + 2)
    frames = [engine.frame(size, tagged=tagged) for size in sizes for tagged in (0, 1)]
    random.shuffle(frames)
    built, _ = await engine.check_both_ways(frames)
    await engine.check_counters()
    if not stall:
        beats = sum(-(-len(frame.encode()) // engine.lanes) for frame in frames)
        for packets in built, engine.frames_in.sent:
            assert packets[-1].end - packets[0].start + 1 == beats


@bench
async def any_latency_when_idle(dut):
    engine = await started(dut)
    lanes, is_udp = engine.lanes, engine.config.encapsulation == "udp"
    header = len(engine.frame(0, tagged=False).encode())
    registered = is_udp or header // lanes != (header + 4) // lanes
    for size in range(50, 50 + lanes, 3):
        [built], [parsed] = await engine.check_both_ways([engine.frame(size, tagged=False)])
        waited = 0 if registered else header // lanes  # before its first beat was taken
        assert built.start - engine.payloads_in.sent[-1].start == 1 + registered - waited
        spills = (header + size - 1) % lanes >= header % lanes and header + size > lanes
        assert parsed.end - engine.frames_in.sent[-1].end == 1 + spills + is_udp


@bench
async def any_drop_is_counted_and_spares_its_neighbours(dut):
    engine = await started(dut, 0.2)
    rejects = {"drop_runt": [], "drop_ethertype": [], "drop_revision": []}
    for tagged in 0, 1:
        bare = engine.frame(0, tagged=tagged).encode()
        rejects["drop_runt"] += [bare[:size] for size in range(len(bare), 0, -3)]
        rejects["drop_ethertype"].append(replace(engine.frame(tagged=tagged), ethertype=0x88B5))
        for name, value in FIXED[engine.config.encapsulation].items():
            rejects["drop_revision"].append(engine.frame(tagged=tagged, **{name: value ^ 1}))
    await engine.check_drops(rejects)


@bench
async def any_reset_in_mid_frame_leaves_nothing_behind(dut):
    engine = await started(dut, 0.2)
    for cycles in 1, 2, 3, 5, 8, 11:
        cut = engine.frame(9)
        engine.frames_in.send(cut.encode() + bytes(400))
        engine.payloads_in.send(bytes(400), **cut.sideband())
        await ClockCycles(dut.clk, cycles)
        await reset(dut)
        await engine.check_both_ways([engine.frame()])
    await engine.check_counters()


@bench
async def udp_checksums_with_many_carries_are_exact(dut):
    engine = await started(dut)
    frames = carry_cases(engine.config, 5)
    await engine.check_both_ways(frames)
    other_zero = frames[1].changed(ip_checksum=0xFFFF)
    engine.frames_in.send(other_zero.encode())
    assert (await engine.payloads_out.recv()).sideband == other_zero.sideband()
    await engine.check_counters()


@bench
async def udp_a_wrong_checksum_or_length_is_dropped(dut):
    engine = await started(dut, 0.2)
    damaged = [random.choice(carry_cases(engine.config, 9)) for _ in range(16)]
    await engine.check_drops(
        {
            "drop_checksum": [
                frame.changed(ip_checksum=frame.fields["ip_checksum"] ^ 1 << bit)
                for bit, frame in enumerate(damaged)
            ],
            "drop_length": [
                *(engine.frame(20, ip_length=length) for length in (0, 47, 49, 0x8030)),
                *(engine.frame(20, udp_length=n, ip_length=n + 20) for n in (0, 7, 8)),
                engine.frame(20, udp_length=0xFFFF, ip_length=19),
            ],
        }
    )


@bench
@cocotb.parametrize(stall=[0.0, 0.4])
async def udp_length_cuts_padding_off_and_shows_a_short_frame(dut, stall):
    engine = await started(dut, stall)
    lanes, wanted = engine.lanes, []
    for size in 2, lanes - 1, lanes, lanes + 1, 2 * lanes + 3:
        for spare in 1, lanes, 2 * lanes + 1:
            frame, bad = engine.frame(size), random.random() < 0.5
            engine.frames_in.send(Packet(frame.encode() + random.randbytes(spare), bad))
            wanted.append(Packet(frame.payload, bad, frame.sideband()))
        for kept in 1, size - 1:
            frame = engine.frame(size)
            engine.frames_in.send(frame.encode()[: kept - size])
            wanted.append(Packet(frame.payload[:kept], True, frame.sideband()))
    assert [await engine.payloads_out.recv() for _ in wanted] == wanted
    await engine.check_counters(bad_length=10)


def _configs():
    """Every format at every width. Those whose header lies in a way of its own are not slow."""
    quick = [("udp", True, 64)]
    for name, shim in ("ufh16", True), ("ufh16", False), ("ufh32", True), ("udp", True):
        for width in 64, 128, 256, 512:
            ethertype = 0 if shim else 0x88B6
            yield pytest.param(
                EsunEngineConfig(width=width, encapsulation=name, shim=shim, ethertype=ethertype),
                id=f"{name}{'' if shim else '-bare'}-{width}",
                marks=[] if (name, shim, width) in quick else pytest.mark.slow,
            )


@pytest.mark.parametrize("config", list(_configs()))
def test_engine(tmp_path, config):
    tests = rf"\.(any|{config.encapsulation})_"
    run_bench(EsunEngine(config), __name__, tmp_path, parameters=config, tests=tests)


def test_an_unknown_encapsulation_is_refused():
    with pytest.raises(ValueError, match="one of esun, ufh16, ufh32, udp, not 'ufh'"):
        EsunEngineConfig(encapsulation="ufh")
