"""Priority flow control between two links, with and without retry."""

import random
from dataclasses import replace
from itertools import pairwise

import cocotb
import pytest
from cocotb.triggers import ClockCycles, RisingEdge

from podlink.ethernet import EthernetLink, EthernetLinkConfig, pfc_settings
from podlink.ethernet.pfc_headroom import (
    SEND_CYCLES,
    arrival_cycles,
    default_threshold,
    receive_cycles,
)
from podlink_sim.cocotb import bench_parameters, run_bench
from podlink_sim.codecs import PfcFrame, append_fcs, pad, strip_fcs

from .bench import CONTROL, LinkPair, Wire, check_traffic_passes, connect, cos_of, frame, until
from .configs import pair
from .retry_bench import NumberedWire, check_exactly_once, cut, good_frames, preamble

bench = cocotb.test(timeout_time=60, timeout_unit="us")

SOURCE = 0x02_00_00_00_00_01
_SMALL = {"width": 64, "classes": 3, "max_frame_bytes": 516, "source_address": SOURCE}
_SMALL |= {"flow_control": "pfc", "buffer_bytes": 8192, "peer_buffer_bytes": 8192}
NARROW = pair(**_SMALL)
NARROW_RETRY = pair(**_SMALL, retry=True, replay_bytes=8192, ack_spacing_bytes=400)
DEFAULT = pair(flow_control="pfc", source_address=SOURCE)
DEFAULT_RETRY = pair(flow_control="pfc", source_address=SOURCE, retry=True)


async def join(dut, *, share=50 / 64, delay=10, defaults=False):
    """Connects the ends, with the settings for their wire, and waits for their first frames."""
    configs = bench_parameters()
    for name, (near, far) in zip("ab", (configs, configs[::-1]), strict=True):
        wire = {"bytes_per_cycle": share * near.lanes, "round_trip_cycles": 2 * delay}
        settings = pfc_settings(near, far, **wire)
        getattr(dut, f"{name}_pfc_threshold").value = 0 if defaults else settings.threshold
        getattr(dut, f"{name}_pfc_rate").value = 0 if defaults else settings.rate
        for cls in range(near.classes):
            getattr(dut, f"{name}_held_{cls}").value = 0
    wire = NumberedWire if configs[0].retry else Wire
    ends = await connect(dut, share=share, delay=delay, wire=wire)
    await until(dut, lambda: all(end.counter("pfc_received") == 2 for end in ends))
    return ends


def pauses(end):
    """The PFC frames that ``end`` has sent."""
    return [packet for packet in end.wire.carried if packet.data[12:14] == CONTROL]


def states(end):
    return [PfcFrame.decode(strip_fcs(packet.data)).quanta[:2] for packet in pauses(end)]


def inject(end, data):
    end.wire.inject(data, **({"preamble": preamble(None)} if end.config.retry else {}))


def ask(end, *quanta):
    inject(end, append_fcs(PfcFrame(source=1, quanta=quanta).encode()))


def hold(end, cls, beats):
    end.drain[cls], end.level[cls] = 0.0, beats


async def cycles_until(dut, condition):
    cycles = 0
    while not condition():
        await RisingEdge(dut.clk)
        cycles += 1
    return cycles


@bench
@cocotb.parametrize(at=[0, 1])
async def reaction_times_are_those_of_the_headroom(dut, at):
    ends = await join(dut, defaults=True)
    near, far = ends[at], ends[1 - at]
    hold(near, 1, default_threshold(near.config) - 1)
    await ClockCycles(dut.clk, 30)
    assert len(pauses(near)) == 2
    hold(near, 1, level := near.level[1] + 1)
    await cycles_until(dut, lambda: near.pins["held_1"] == level)
    assert await cycles_until(dut, lambda: near.pins["m_phy_tvalid"]) == SEND_CYCLES
    await cycles_until(dut, lambda: far.pins["s_phy_tvalid"] and far.pins["s_phy_tlast"])
    assert await cycles_until(dut, lambda: far.pins["stop"]) == receive_cycles(far.config)
    assert far.pins["stop"] == 0b10

    far.offer(frame(196, 0))
    assert (await near.sink.recv()).end - far.wire.arrivals[-1] <= arrival_cycles(near.config)


@bench
async def a_pause_is_sent_twice_refreshed_and_lifted(dut):
    a, b = await join(dut, share=1)
    config, threshold = a.config, a.pins["pfc_threshold"]
    hold(a, 0, threshold)
    await until(dut, lambda: len(pauses(a)) == 5)
    quanta = (0xFFFF, *[0] * (config.classes - 1))
    assert pauses(a)[2].data == append_fcs(PfcFrame(source=SOURCE, quanta=quanta).encode())

    refresh = config.beats(256 * 64)
    hold(a, 0, threshold - threshold // 4)
    await ClockCycles(dut.clk, 60)
    assert b.pins["stop"] == 1
    hold(a, 0, a.level[0] - 1)
    await ClockCycles(dut.clk, 2 * refresh + 100)
    assert states(a) == [(0, 0)] * 2 + [(0xFFFF, 0)] * 3 + [(0, 0)] * 3
    gaps = [second.start - first.start for first, second in pairwise(pauses(a))]
    assert [abs(gaps[n] - refresh) < 12 for n in (3, 6)] == [True, True]
    assert (b.pins["stop"], a.counter("pfc_pauses"), a.counter("pfc_sent")) == (0, 1, 8)
    assert b.counter("pfc_received") == b.counter("rx_control") == 8
    await check_traffic_passes(a, b)


@bench
@cocotb.parametrize(share=[1, 0.25])
async def a_pause_lasts_its_quanta_and_only_a_good_pfc_frame_counts(dut, share):
    a, b = await join(dut, share=share)
    quantum = 64 / (share * a.config.lanes)
    ask(a, None, 20, None, None, None, None, None, 9)
    await cycles_until(dut, lambda: b.pins["stop"])
    assert b.pins["stop"] == 0b10
    lasted = await cycles_until(dut, lambda: not b.pins["stop"])
    assert 19 * quantum < lasted <= 20 * quantum
    assert b.counter("pfc_stopped") == lasted

    pause = PfcFrame(source=1, quanta=(999, 999)).encode()
    inject(a, append_fcs(pause)[:-1] + b"?")
    inject(a, append_fcs(pause, poisoned=True))
    inject(a, append_fcs(pause[:34]))
    inject(a, append_fcs(pad(pause[:14] + b"\x00\x01" + pause[16:])))  # 802.3x
    await ClockCycles(dut.clk, 60)
    assert b.counter("pfc_stopped") == lasted

    for quanta, stop in ((999, 999), 0b11), ((None, 0), 0b01), ((1, None), 0b00):
        ask(a, *quanta)
        await ClockCycles(dut.clk, 25 + int(quantum))
        assert b.pins["stop"] == stop


@bench
@cocotb.parametrize(into=[0, 1], sizes=["largest", "ragged", "tiny"])
async def the_headroom_holds_the_worst_case_and_no_other_class_waits(dut, into, sizes):
    """The far FIFO is full, a largest frame delays the pause, and its first copy is lost."""
    ends = await join(dut, delay=20)
    near, far, config = ends[into], ends[1 - into], ends[into].config
    largest, threshold = config.max_frame_bytes - 4, near.pins["pfc_threshold"]
    size = {"largest": largest, "ragged": 65, "tiny": 15}[sizes]
    for _ in range(config.buffer_bytes // max(size, 60) + 2):
        far.offer(frame(size, 0))
    near.drain[0], near.wire.paused, far.wire.paused = 0.0, True, True
    near.offer(frame(largest, 1))
    await ClockCycles(dut.clk, 2 * far.config.fifo_beats)
    far.wire.paused = False
    await cycles_until(dut, lambda: near.level[0])
    near.level[0], near.wire.paused = threshold, False
    fates = [None, "lose"]
    near.wire.fault = lambda: fates.pop(0) if fates else None

    await until(dut, lambda: far.counter("pfc_stopped"))
    far.offer(other := frame(100, 1))
    while cos_of((packet := await near.sink.recv()).data) == 0:
        assert not packet.bad
    assert packet.data == other
    await ClockCycles(dut.clk, 40)
    headroom, used = (
        level - threshold * config.lanes for level in (config.buffer_bytes, near.peak[0])
    )
    assert headroom / 5 < used <= headroom
    assert far.waiting[0]
    assert near.faults() == far.faults() == {}


@bench
async def random_traffic_both_ways_fills_no_buffer_and_arrives_whole(dut):
    ends = await join(dut, defaults=True, delay=24, share=random.uniform(0.5, 1))
    config = ends[0].config
    for end in ends:
        end.drain[:2], offered = [0.25, 0.3], 0
        end.source.stall = 0.1 * (not end.config.start_beats)
        while offered < 3 * config.buffer_bytes:
            size = random.choice([60, 65, 200, 300, config.max_frame_bytes - 4])
            end.offer(frame(size, random.choice([0, 0, 0, 0, 1])))
            offered += config.beats(size) * config.lanes
    for near, far in ends, ends[::-1]:
        await check_exactly_once(dut, near, far)
        assert far.counter("pfc_pauses") >= 2
        assert max(far.peak) <= config.buffer_bytes
        assert far.faults() == {}


@bench
async def a_loss_of_signal_pauses_all_until_the_far_end_is_heard(dut):
    a, b = await join(dut)
    cut(a, b)
    hold(a, 0, a.pins["pfc_threshold"])
    await ClockCycles(dut.clk, 60)
    assert (states(a)[-1], b.counter("pfc_received")) == ((0xFFFF, 0), 2)
    cut(a, b, False)
    await ClockCycles(dut.clk, 3)
    assert b.pins["stop"] == (1 << b.config.classes) - 1
    await ClockCycles(dut.clk, 60)
    assert (a.pins["stop"], b.pins["stop"]) == (0, 1)


@bench
async def retry_loses_nothing_when_replays_and_lost_pauses_overrun_the_buffer(dut):
    a, b = await join(dut)
    config = b.config
    a.wire.fault = lambda: random.choice([None] * 30 + ["flip", "lose"])
    b.wire.fault = lambda: "lose" if b.counter("llr_rx_refused") < 2 else None

    async def stall_when_full():
        while True:
            await RisingEdge(dut.clk)
            b.drain[0] = 0.5 * (b.counter("llr_rx_refused") >= 2)
            b.sink.stall = float(b.level[0] >= config.beats(config.buffer_bytes))

    cocotb.start_soon(stall_when_full())
    for _ in range(2 * config.buffer_bytes // 400):
        a.offer(frame(random.randint(300, 500), 0))
    await check_exactly_once(dut, a, b)
    assert b.counter("llr_rx_refused") >= 2
    assert b.counter("pfc_pauses")
    assert set(b.wire.numbers) == {None}, "a PFC frame was numbered"


@bench
async def retry_lets_a_pause_pass_a_replay(dut):
    a, b = await join(dut)
    a.wire.hit({0: ["lose"] * 2})
    for _ in range(6):
        a.offer(frame(500, 0))
    await until(dut, lambda: a.wire.numbers.count(0) == 2)
    hold(a, 1, a.pins["pfc_threshold"])
    await until(dut, lambda: b.pins["stop"] == 0b10)
    assert b.counter("llr_rx_expected_seq_good") == 0
    assert len(await good_frames(b, 6)) == 6


@pytest.mark.parametrize(
    "configs",
    [
        pytest.param(NARROW_RETRY, id="narrow_retry"),
        pytest.param(DEFAULT, id="default"),
        pytest.param(NARROW, id="narrow", marks=pytest.mark.slow),
        pytest.param(DEFAULT_RETRY, id="default_retry", marks=pytest.mark.slow),
    ],
)
def test_pfc(tmp_path, configs):
    tests = None if configs[0].retry else r"\.(?!retry_)\w+(/|$)"
    run_bench(LinkPair(*configs), __name__, tmp_path, parameters=configs, tests=tests)


@pytest.mark.parametrize("width", [64, 128, 256, 512])
def test_the_built_in_threshold_is_safe_at_any_rate_with_the_default_buffers(width):
    whole, cut_through = pair(width=width, flow_control="pfc", retry=True)
    for peer in whole, cut_through:
        for sixty_fourths in range(1, 65):
            wire = {"bytes_per_cycle": width / 8 * sixty_fourths / 64, "round_trip_cycles": 48}
            assert pfc_settings(whole, peer, **wire).threshold >= default_threshold(whole)


def test_too_little_headroom_is_refused_with_the_size_that_will_do():
    link, wire = EthernetLinkConfig(flow_control="pfc"), {"bytes_per_cycle": 50}
    with pytest.raises(ValueError, match=r"at least \d+ with PFC.*of 1000 cycles") as refusal:
        pfc_settings(link, link, round_trip_cycles=1000, **wire)
    enough = replace(link, buffer_bytes=int(str(refusal.value).split()[5]))
    assert pfc_settings(enough, link, round_trip_cycles=1000, **wire).threshold == 16
    with pytest.raises(ValueError, match="line rate"):
        pfc_settings(link, link, bytes_per_cycle=65, round_trip_cycles=0)
    with pytest.raises(ValueError, match="buffer_bytes must be at least"):
        EthernetLink(replace(link, buffer_bytes=16384))
