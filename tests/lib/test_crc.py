import random
import zlib

import cocotb
import pytest
from amaranth.lib.crc import Algorithm, catalog
from amaranth.sim import Simulator
from cocotb.triggers import ClockCycles

from podlink.lib.crc import Crc, Crc32, Crc32Config, full_latency
from podlink.lib.crc_math import extend
from podlink_sim.cocotb import Packet, PacketSink, PacketSource, reset, run_bench, start


def lanes_of(dut):
    return len(dut.s_axis_tkeep)


@cocotb.test(timeout_time=100, timeout_unit="us")
@cocotb.parametrize(stall=[0.0, 0.5])
async def every_length_matches_zlib(dut, stall):
    source, sink = PacketSource(dut, "s_axis", stall=stall), PacketSink(dut, "m_axis", stall=stall)
    await start(dut)
    source.send(random.randbytes(40 * lanes_of(dut)))
    await ClockCycles(dut.clk, 20)
    await reset(dut)

    sizes = [*range(1, 3 * lanes_of(dut) + 2), *random.choices(range(1, 12), k=50)]
    random.shuffle(sizes)
    packets = [Packet(random.randbytes(size), bad=random.random() < 0.2) for size in sizes]
    for packet in packets:
        source.send(packet)
    results = [await sink.recv() for _ in packets]
    assert results == [Packet(zlib.crc32(p.data).to_bytes(4, "little"), p.bad) for p in packets]
    if not stall:
        latencies = {out.end - sent.end for out, sent in zip(results, source.sent, strict=True)}
        assert latencies == {Crc32Config(width=8 * lanes_of(dut)).latency}
        beats = sum(-(-size // lanes_of(dut)) for size in sizes)
        assert source.sent[-1].end - source.sent[0].start + 1 == beats


@pytest.mark.parametrize("width", [8, 512, 1024])
def test_crc32(tmp_path, width):
    run_bench(Crc32(Crc32Config(width=width)), __name__, tmp_path)


@pytest.mark.parametrize(
    ("name", "width", "latency"),
    [
        ("CRC3_GSM", 8, 1),
        ("CRC5_USB", 24, 2),
        ("CRC12_UMTS", 40, 3),
        ("CRC16_IBM_3740", 64, 4),
        ("CRC24_BLE", 48, 5),
        ("CRC32_BZIP2", 72, 6),
        ("CRC64_XZ", 16, 5),
    ],
)
def test_any_algorithm_gives_the_running_crc(name, width, latency):
    algorithm, lanes, rng = getattr(catalog, name), width // 8, random.Random(name)
    dut = Crc(algorithm, width, latency=latency, prefix_bytes=3)
    beats, expected = [], []
    for size in range(1, 2 * lanes + 2):
        prefix, message = rng.randbytes(3), rng.randbytes(size)
        for at in range(0, size, lanes):
            chunk = message[at : at + lanes]
            beats.append(
                {
                    "data": int.from_bytes(chunk.ljust(lanes, b"\xa5"), "little"),
                    "keep": (1 << len(chunk)) - 1,
                    "last": at + lanes >= size,
                    "prefix": int.from_bytes(rng.randbytes(3) if at else prefix, "little"),
                }
            )
            expected.append(algorithm(8).compute(prefix + message[: at + lanes]))
    found = []

    async def bench(ctx):
        ctx.set(dut.o.ready, 1)
        for beat in beats + [None] * latency:
            ctx.set(dut.i.valid, beat is not None)
            ctx.set(dut.i.payload, beat or {})
            found.append(ctx.get(dut.o.p.crc) if ctx.get(dut.o.valid) else None)
            await ctx.tick()

    simulator = Simulator(dut)
    simulator.add_clock(1e-9)
    simulator.add_testbench(bench)
    simulator.run()
    assert found == [None] * latency + expected


def test_the_algebra_matches_the_whole_catalogue():
    rng = random.Random(1)
    algorithms = [entry for entry in vars(catalog).values() if isinstance(entry, Algorithm)]
    assert len(algorithms) > 100
    for algorithm in algorithms:
        head, tail, compute = rng.randbytes(5), rng.randbytes(7), algorithm(8).compute
        assert extend(algorithm, compute(head), tail) == compute(head + tail)


@pytest.mark.parametrize("width", [0, 12, 1032, "64"])
def test_a_bad_width_is_refused(width):
    with pytest.raises(ValueError, match="width must be a multiple of 8 from 8 to 1024"):
        Crc32Config(width=width)


def test_a_latency_beyond_the_steps_is_refused():
    with pytest.raises(ValueError, match="latency must be a whole number from 1 to 7"):
        Crc(catalog.CRC32_ETHERNET, 64, latency=full_latency(64) + 1)
