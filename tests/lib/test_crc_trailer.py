import random
from collections import Counter
from dataclasses import dataclass, replace

import cocotb
import pytest
from amaranth.lib.crc import catalog
from cocotb.triggers import ClockCycles, RisingEdge

from podlink.lib.crc_trailer import CrcAppender, CrcChecker
from podlink_sim.cocotb import (
    Packet,
    PacketSink,
    PacketSource,
    bench_parameters,
    reset,
    run_bench,
    start,
)


@dataclass(frozen=True)
class Format:
    algorithm: str
    width: int
    latency: int
    min_bytes: int = 0
    big_endian: bool = False
    poison: int = 0
    prefix_bytes: int = 0

    @property
    def size(self):
        return getattr(catalog, self.algorithm).crc_width // 8

    def build(self, kind, **extra):
        shared = ("poison", "prefix_bytes", "latency")
        options = {name: getattr(self, name) for name in shared}
        algorithm = getattr(catalog, self.algorithm)
        return kind(algorithm, self.width, sideband={"cls": 3}, **options, **extra)

    def trailer(self, covered, poisoned):
        crc = getattr(catalog, self.algorithm)(8).compute(covered) ^ self.poison * poisoned
        return crc.to_bytes(self.size, "big" if self.big_endian else "little")

    def beats(self, packet):
        return -(-8 * len(packet.data) // self.width)

    def cases(self):
        """A body, its prefix and the two sidebands, for every size up to three beats and a byte."""
        sizes = list(range(1, max(3 * self.width // 8, self.min_bytes) + 2))
        for size in random.sample(sizes, len(sizes)):
            prefix, sideband = random.randbytes(self.prefix_bytes), {"cls": random.randrange(8)}
            with_prefix = {"prefix": int.from_bytes(prefix, "little")} if prefix else {}
            yield random.randbytes(size), prefix, sideband | with_prefix, sideband


async def begin(dut, stall):
    """Starts the bench, and resets it in the middle of a packet."""
    source, sink = PacketSource(dut, "s_axis", stall=stall), PacketSink(dut, "m_axis", stall=stall)
    await start(dut)
    source.send(random.randbytes(2000))
    await ClockCycles(dut.clk, 20)
    await reset(dut)
    return bench_parameters(), source, sink


@cocotb.test(timeout_time=100, timeout_unit="us")
@cocotb.parametrize(stall=[0.0, 0.4])
async def appender_pads_and_appends(dut, stall):
    form, source, sink = await begin(dut, stall)
    expected = []
    for body, prefix, sideband_in, sideband_out in form.cases():
        bad, padded = random.random() < 0.3, body.ljust(form.min_bytes, b"\0")
        source.send(Packet(body, bad, sideband_in))
        expected.append(Packet(padded + form.trailer(prefix + padded, bad), bad, sideband_out))
    found = [await sink.recv() for _ in expected]
    assert found == expected
    if not stall:
        assert found[0].start - source.sent[0].start == form.latency
        assert found[-1].end - found[0].start + 1 == sum(map(form.beats, found))


async def count_pulses(dut, pulses):
    while True:
        await RisingEdge(dut.clk)
        pulses.update(name for name in ("failed", "poisoned", "marked") if dut[name].value)


@cocotb.test(timeout_time=100, timeout_unit="us")
@cocotb.parametrize(stall=[0.0, 0.4])
async def checker_tells_packets_apart(dut, stall):
    form, source, sink = await begin(dut, stall)
    pulses, causes, expected = Counter(), Counter(), []
    cocotb.start_soon(count_pulses(dut, pulses))
    for body, prefix, sideband_in, sideband_out in form.cases():
        faults = ["failed", "marked", "empty"] + ["poisoned"] * bool(form.poison)
        for cause in (None, random.choice(faults)):
            packet = bytearray(body + form.trailer(prefix + body, cause == "poisoned"))
            if cause == "failed":
                packet[random.randrange(-form.size - 1, len(body))] ^= 1 << random.randrange(8)
            if cause == "empty":  # even the right CRC of no bytes is refused
                packet = form.trailer(prefix, False)[: random.randint(1, form.size)]
            source.send(Packet(bytes(packet), cause == "marked", sideband_in))
            expected.append(Packet(packet[: -form.size] or packet[:1], bool(cause), sideband_out))
            causes.update([cause.replace("empty", "failed")] if cause else [])
    found = [await sink.recv() for _ in expected]
    await ClockCycles(dut.clk, 2)
    assert found == expected
    assert pulses == causes
    if not stall:
        assert source.sent[-1].end - source.sent[0].start + 1 == sum(map(form.beats, source.sent))
        for out, sent in zip(found, source.sent, strict=True):
            assert out.end - sent.end == form.latency - (form.beats(out) < form.beats(sent))


FORMATS = [
    Format("CRC32_ETHERNET", 64, 5, min_bytes=60, poison=0xAAAAAAAA),
    Format("CRC32_ISCSI", 512, 2, min_bytes=38, big_endian=True, prefix_bytes=18),
    Format("CRC16_KERMIT", 24, 4, poison=0x00FF),
]


@pytest.mark.parametrize("form", FORMATS, ids=lambda form: form.algorithm)
def test_appender(tmp_path, form):
    appender = form.build(CrcAppender, min_bytes=form.min_bytes, big_endian=form.big_endian)
    run_bench(appender, __name__, tmp_path, parameters=form, tests="appender_")


@pytest.mark.parametrize("form", FORMATS, ids=lambda form: form.algorithm)
def test_checker(tmp_path, form):
    form = replace(form, big_endian=False)
    run_bench(form.build(CrcChecker), __name__, tmp_path, parameters=form, tests="checker_")


@pytest.mark.parametrize(("algorithm", "width"), [("CRC12_UMTS", 64), ("CRC32_ETHERNET", 32)])
def test_a_trailer_that_does_not_fit_is_refused(algorithm, width):
    with pytest.raises(ValueError, match="whole bytes and shorter than a beat"):
        CrcAppender(getattr(catalog, algorithm), width)


def test_a_crc_that_leaves_no_residue_is_refused():
    with pytest.raises(ValueError, match="must be reflected"):
        CrcChecker(catalog.CRC16_IBM_3740, 64)
