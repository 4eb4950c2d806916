"""Tests named ``any_*`` hold for every configuration; ``roomy_*`` need 3 ports and 32 beats of
buffer; ``classes_*`` need two classes as well."""

import random
from collections import Counter
from itertools import pairwise

import cocotb
import pytest
from cocotb.triggers import RisingEdge

from podlink.crossbar import Crossbar, CrossbarConfig
from podlink_sim.cocotb.handshake import now_ns
from podlink_sim.cocotb.runner import reset, run_bench

from .bench import LATENCY, OUTPUT_BEATS, Bench

bench_test = cocotb.test(timeout_time=30, timeout_unit="us")


def send_random(bench, beats):
    """Gives each input about ``beats`` beats, some for ports and classes that do not exist."""
    config = bench.config
    for source in bench.ports:
        left = beats
        while left > 0:
            length = random.choice([1, 1, 1, 2, 3, 5, random.randint(6, 40)])
            cls = random.getrandbits((config.classes - 1).bit_length())
            bench.send(source, random.getrandbits(config.port_bits), length, cls)
            left -= length


@bench_test
@cocotb.parametrize((("gaps", "stall"), [(0, 0), (0.4, 0), (0, 0.6), (0.3, 0.3)]))
async def any_random_traffic_arrives(dut, gaps, stall):
    bench = await Bench.started(dut)
    for n in bench.ports:
        bench.sources[n].stall, bench.sinks[n].stall = gaps, stall
    send_random(bench, 1200 // bench.config.ports)
    for source in bench.sources:
        await source.wait()
    await bench.finish()


@bench_test
async def any_long_stalls_and_stops_are_survived(dut):
    bench = await Bench.started(dut)
    send_random(bench, 1500 // bench.config.ports)
    for _ in range(20):
        for n in bench.ports:
            bench.sources[n].stall = random.choice([0, 0, 0.5, 1])
            bench.sinks[n].stall = random.choice([0, 0, 0.5, 1])
            bench.stop(n, random.getrandbits(bench.config.classes) * random.getrandbits(1))
        await bench.wait(random.randint(1, 90))
    await bench.finish()


@bench_test
async def any_packet_longer_than_the_buffer_passes(dut):
    bench = await Bench.started(dut)
    size = bench.config.buffer_beats
    for beats in (size - 1, size, size + 1, 2 * size + OUTPUT_BEATS):
        for source in (0, 1):
            bench.send(source, 1, beats)
    await bench.finish()


@bench_test
async def any_reset_in_mid_packet_leaves_nothing(dut):
    bench = await Bench.started(dut)
    bench.sinks[0].stall = 1
    send_random(bench, 200)
    await bench.wait(60)
    assert any(bench.held(n, cls) for n in bench.ports for cls in bench.classes)
    await reset(dut)
    bench.expected.clear()
    bench.dropped = 0
    send_random(bench, 60)
    await bench.finish()


@bench_test
async def any_idle_latency(dut):
    bench = await Bench.started(dut)
    for source in bench.ports:
        dest = bench.ports[-1 - source]
        bench.send(source, dest, beats=1 + source)
        await bench.wait(15 + 3 * source)
        assert bench.arrived(dest)[0].start - bench.sources[source].sent[0].start == LATENCY
    await bench.finish()


@bench_test
@cocotb.parametrize(outputs=[1, 3], longest=[1, 7])
async def roomy_one_input_has_no_bubble(dut, outputs, longest):
    bench = await Bench.started(dut)
    lengths = [random.randint(1, longest) for _ in range(100)]
    for beats in lengths:
        bench.send(1, random.randrange(outputs), beats, random.choice(bench.classes))
    await bench.finish()
    first_in = bench.sources[1].sent[0].start
    last_out = max(packet.end for packets in bench.received for packet in packets)
    assert last_out + 1 - first_in == LATENCY + sum(lengths)


@bench_test
@cocotb.parametrize(lengths=[(1, 1, 1), (1, 4, 2)])
async def roomy_flooding_inputs_take_turns_without_a_bubble(dut, lengths):
    bench = await Bench.started(dut)
    for source, beats in enumerate(lengths):
        for _ in range(110):
            bench.send(source, 2, beats)
    await bench.finish()
    packets = bench.received[2][:300]
    assert Counter(packet.sideband["tid"] for packet in packets) == {0: 100, 1: 100, 2: 100}
    assert all(after.start == before.end + 1 for before, after in pairwise(packets))


@bench_test
async def roomy_gaps_in_a_packet_pass_unchanged(dut):
    bench = await Bench.started(dut)
    bench.sources[0].stall = 0.3
    bench.send(0, 1, 150)
    beats_in, beats_out = [], []
    for _ in range(300):
        await RisingEdge(dut.clk)
        beats_in.append(int(dut.s00_axis_tvalid.value))
        beats_out.append(int(dut.m01_axis_tvalid.value))
    assert beats_out[LATENCY:] == beats_in[:-LATENCY]
    await bench.finish()


@bench_test
@cocotb.parametrize(head_start=[0, 9])
async def roomy_stalled_output_blocks_no_other(dut, head_start):
    bench = await Bench.started(dut)
    bench.sinks[0].stall = 0 if head_start else 1
    bench.send(0, 0, 24)
    bench.send(1, 0, 3)
    for _ in range(10):
        bench.send(0, 1, 2, bench.classes[-1])
        bench.send(1, 2, 2)
    await bench.wait(head_start + 1)
    bench.sinks[0].stall = 1
    await bench.wait(60 + bench.config.park_cycles)
    assert [len(bench.arrived(n)) for n in (1, 2)] == [10, 10]
    await bench.finish()


@bench_test
async def roomy_unfinished_packet_blocks_no_earlier_one(dut):
    bench = await Bench.started(dut)
    bench.send(1, 0, 20)
    await bench.wait(3)
    bench.send(0, 0, 2)  # waits for its output, and is overtaken
    bench.send(0, 1, 30)
    await bench.wait(10)
    bench.sources[0].stall = 1
    await bench.wait(20 + bench.config.park_cycles)
    assert [len(bench.arrived(n)) for n in (0, 1)] == [2, 0]
    await bench.finish()


@bench_test
async def roomy_paced_outputs_never_run_dry(dut):
    bench = await Bench.started(dut)
    for sink in bench.sinks:
        sink.stall = 0.22
    inside, queued = [False for _ in bench.ports], Counter()
    for _ in range(800):
        for n in bench.ports:  # as under credits, a packet is sent only if all of it fits
            beats = random.randint(9, 16)
            idle = len(bench.sources[n].sent) == queued[n]
            if idle and bench.held(n) + 1 + beats <= bench.config.buffer_beats:
                bench.send(n, random.choice(bench.ports), beats)
                queued[n] += 1
        await RisingEdge(dut.clk)
        for n in bench.ports:
            valid = bench.pin(f"m{n:02}_axis_tvalid")
            assert valid or not inside[n]
            if valid and bench.pin(f"m{n:02}_axis_tready"):
                inside[n] = not bench.pin(f"m{n:02}_axis_tlast")
    await bench.finish()
    assert sum(map(len, bench.received)) > 30 * bench.config.ports


@bench_test
async def roomy_every_beat_of_buffer_is_usable(dut):
    bench = await Bench.started(dut)
    size = bench.config.buffer_beats
    for n in bench.ports:
        bench.sinks[n].stall = 1
        bench.send(1, n, OUTPUT_BEATS)
    await bench.wait(20 + OUTPUT_BEATS * bench.config.ports)
    waiting = Counter()
    for cls in bench.classes:
        left = size
        while left:
            dest, beats = random.choice(bench.ports), random.randint(1, min(left, 5))
            bench.send(0, dest, beats, cls)
            waiting[dest, cls] += beats
            left -= beats
    await bench.wait(size * bench.config.classes + 10)
    sent = bench.sources[0].sent
    assert sent[-1].end + 1 - sent[0].start == size * bench.config.classes
    assert all(bench.held(0, cls) == size for cls in bench.classes)
    assert {flow: bench.backlog(*flow) for flow in waiting} == waiting
    await bench.finish()


@bench_test
async def roomy_ports_out_of_step_starve_nobody(dut):
    """Input 0 and output 1 each carry a stream of their own, and are never free together."""
    bench = await Bench.started(dut)
    bench.send(1, 1, 2)
    bench.send(0, 0, 4)
    bench.send(0, 1, 1)
    for _ in range(100):
        bench.send(0, 0, 4)
        bench.send(1, 1, 4)
    await bench.finish()
    overtaken_by = [packet.sideband["tid"] for packet in bench.received[1]].index(0)
    assert 0 <= overtaken_by - (32 + 2 * bench.config.flows) <= 3  # some are already under way


@bench_test
async def classes_stop_holds_back_one_class_only(dut):
    bench = await Bench.started(dut)
    bench.stop(1, 0b01)
    await bench.wait(2)
    bench.send(0, 1, bench.config.buffer_beats, cls=0)
    for _ in range(20):
        bench.send(0, 1, 3, cls=1)
    await bench.wait(bench.config.buffer_beats + 70)
    assert [packet.sideband["cls"] for packet in bench.arrived(1)] == [1] * 20
    await bench.finish()


@bench_test
async def classes_stop_lets_a_begun_packet_end(dut):
    bench = await Bench.started(dut)
    bench.send(0, 1, 20)
    bench.send(0, 1, 1)
    await bench.wait(10)
    bench.stop(1, 0b01)
    await bench.wait(40)
    assert len(bench.arrived(1)) == 1
    await bench.finish()


@bench_test
@cocotb.parametrize((("stall", "slack"), [(0, 5), (1, OUTPUT_BEATS)]))
async def classes_stop_has_little_slack(dut, stall, slack):
    bench = await Bench.started(dut)
    bench.sinks[1].stall = stall
    for _ in range(40):
        bench.send(0, 1)
    await bench.wait(20)
    bench.stop(1, 0b01)
    stopped, bench.sinks[1].stall = now_ns(), 0
    await bench.wait(40)
    assert sum(packet.start > stopped for packet in bench.arrived(1)) == slack
    await bench.finish()


@bench_test
async def classes_share_an_output_evenly(dut):
    bench = await Bench.started(dut)
    for _ in range(40):
        for source, cls in [(0, 0), (0, 1), (1, 0), (2, 1)]:
            bench.send(source, 0, 2, cls)
    await bench.finish()
    flows = Counter((p.sideband["tid"], p.sideband["cls"]) for p in bench.received[0][8:88])
    assert list(flows.values()) == [20] * 4


@bench_test
async def classes_full_class_overdraws_by_one_beat(dut):
    bench = await Bench.started(dut)
    size = bench.config.buffer_beats
    bench.stop(1, 0b01)
    await bench.wait(2)
    bench.send(0, 1, size + 5)
    await bench.wait(size + 20)
    assert (bench.held(0), dut.s00_axis_tready.value) == (size + 1, 0)
    await bench.finish()


BENCHES = {
    "least": ("any", CrossbarConfig(ports=2, width=8, buffer_beats=2, park_cycles=1)),
    "plain": ("any|roomy", CrossbarConfig(ports=3, width=64, buffer_beats=32)),
    "classes": (
        "any|roomy|classes",
        CrossbarConfig(ports=5, width=16, buffer_beats=37, classes=2, max_packet_beats=9),
    ),
    "wide": (
        "any",
        CrossbarConfig(ports=2, width=512, buffer_beats=7, classes=3, sideband_bits=70),
    ),
}


@pytest.mark.parametrize("name", BENCHES)
def test_crossbar(tmp_path, name):
    groups, config = BENCHES[name]
    run_bench(Crossbar(config), __name__, tmp_path, parameters=config, tests=rf"\.({groups})_")
