import random
from dataclasses import replace

import cocotb
import pytest
from cocotb.triggers import ClockCycles

from podlink.esun import EsunEngine, EsunEngineConfig
from podlink_sim.cocotb import Packet, PacketSink, PacketSource, reset, run_bench, start
from podlink_sim.codecs import EsunFrame
from tests import worked_frames
from tests.esun.frames import random_frame, sideband

bench = cocotb.test(timeout_time=50, timeout_unit="us")


class Engine:
    def __init__(self, dut, stall):
        self.dut = dut
        self.lanes = len(dut.s_frame_tkeep)
        self.payloads_in = PacketSource(dut, "s_payload", stall=stall)
        self.frames_out = PacketSink(dut, "m_frame", stall=stall)
        self.frames_in = PacketSource(dut, "s_frame", stall=stall)
        self.payloads_out = PacketSink(dut, "m_payload", stall=stall)

    async def check_both_ways(self, frames):
        """Sends the frames out and in at once. Returns what left on each side."""
        wanted_frames, wanted_payloads = [], []
        for frame in frames:
            bad, cls = random.random() < 0.2, random.getrandbits(1)
            wanted_payloads.append(Packet(frame.payload, bad, sideband(frame)))
            wanted_frames.append(Packet(frame.encode(), bad, {"cls": cls}))
            self.payloads_in.send(wanted_payloads[-1], cls=cls)
            self.frames_in.send(Packet(frame.encode(), bad))
        built = [await self.frames_out.recv() for _ in frames]
        parsed = [await self.payloads_out.recv() for _ in frames]
        assert built == wanted_frames
        assert parsed == wanted_payloads
        return built, parsed

    def drops(self):
        return {
            name: int(getattr(self.dut, f"counters_{name}").value) for name in EsunEngine.COUNTERS
        }


async def started(dut, stall=0.0):
    engine = Engine(dut, stall)
    await start(dut)
    return engine


@bench
async def worked_frames_are_built_and_parsed(dut):
    engine = await started(dut)
    wires = [worked_frames.REQUEST[:-4], worked_frames.ACK[:-4], worked_frames.TAGGED_NACK[:-4]]
    built, _ = await engine.check_both_ways([EsunFrame.decode(wire) for wire in wires])
    assert [packet.data for packet in built] == wires


@bench
@cocotb.parametrize(stall=[0.0, 0.4])
async def every_length_with_and_without_a_tag(dut, stall):
    engine = await started(dut, stall)
    sizes = range(1, 3 * engine.lanes + 2)
    frames = [random_frame(size, tagged=tagged) for size in sizes for tagged in (0, 1)]
    random.shuffle(frames)
    built, _ = await engine.check_both_ways(frames)
    assert not any(engine.drops().values())
    if not stall:
        beats = sum(-(-len(frame.encode()) // engine.lanes) for frame in frames)
        for packets in built, engine.frames_in.sent:
            assert packets[-1].end - packets[0].start + 1 == beats


@bench
async def latency_when_idle(dut):
    """No more input follows a frame, so this also shows that a spill beat leaves unaided."""
    engine = await started(dut)
    lanes = engine.lanes
    for size in range(42, 42 + 2 * lanes, 3):
        [built], [parsed] = await engine.check_both_ways([random_frame(size, tagged=False)])
        assert built.start - engine.payloads_in.sent[-1].start == 1 - 18 // lanes
        one_beat, spills = 18 + size <= lanes, (18 + size - 1) % lanes >= 18 % lanes
        assert parsed.end - engine.frames_in.sent[-1].end == 1 + (spills and not one_beat)


@bench
@cocotb.parametrize(stall=[0.0, 0.4])
async def a_drop_is_counted_and_spares_its_neighbours(dut, stall):
    engine = await started(dut, stall)
    rejects = {"drop_runt": [], "drop_ethertype": [], "drop_revision": []}
    for tagged in 0, 1:
        bare = random_frame(0, tagged=tagged).encode()
        rejects["drop_runt"] += [bare[:size] for size in range(1, len(bare) + 1)]
        for size in 1, 42, 150:
            for ethertype in 0x0800, 0x88B4, 0x08B5, 0x8100:
                frame = replace(random_frame(size + 4, tagged=tagged), ethertype=ethertype)
                rejects["drop_ethertype"].append(frame.encode())
            rejects["drop_revision"] += [
                random_frame(size, tagged=tagged, rev=rev).encode() for rev in (1, 2, 3)
            ]
    good = []
    for reject in (frame for frames in rejects.values() for frame in frames):
        good.append(random_frame(random.randint(1, 2 * engine.lanes)))
        engine.frames_in.send(reject)
        engine.frames_in.send(good[-1].encode())
    for frame in good:
        assert await engine.payloads_out.recv() == Packet(frame.payload, False, sideband(frame))
    await ClockCycles(dut.clk, 5)
    assert engine.payloads_out.empty()
    assert engine.drops() == {name: len(frames) for name, frames in rejects.items()}


@bench
async def a_reset_in_mid_frame_leaves_nothing_behind(dut):
    engine = await started(dut, 0.2)
    for cycles in range(1, 12):
        cut = random_frame(400)
        engine.frames_in.send(b"runt")
        engine.frames_in.send(cut.encode())
        engine.payloads_in.send(cut.payload, **sideband(cut))
        await ClockCycles(dut.clk, cycles)
        await reset(dut)
        await engine.check_both_ways([random_frame(50)])
        assert not any(engine.drops().values())


@pytest.mark.parametrize("width", [64, 128, 256, 512])
def test_engine(tmp_path, width):
    run_bench(EsunEngine(EsunEngineConfig(width=width)), __name__, tmp_path)


@pytest.mark.parametrize(
    ("field", "value"), [("width", 32), ("ethertype", 0x8100), ("ethertype", 1500), ("classes", 0)]
)
def test_bad_parameters_are_refused(field, value):
    with pytest.raises(ValueError, match=field):
        EsunEngineConfig(**{field: value})
