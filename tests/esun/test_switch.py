import itertools
import random
from collections import Counter
from dataclasses import replace

import cocotb
import pytest
from cocotb.triggers import ClockCycles
from cocotbext.axi import AxiStreamBus, AxiStreamSink, AxiStreamSource

from podlink.esun import EsunSwitch, EsunSwitchConfig
from podlink.ethernet import STOP_SLACK
from podlink_sim.cocotb import Packet, bench_parameters, reset, run_bench, start
from podlink_sim.codecs import CcUpdate, EthernetFrame, append_fcs, pad
from tests import worked_frames
from tests.esun.switch_bench import (
    XPU,
    SwitchBench,
    after_a_hop,
    frame_to,
    group_member,
    on_the_wire,
)

bench = cocotb.test(timeout_time=10, timeout_unit="us")
LATENCY = {64: 28, 256: 28, 512: 15}


@bench
async def works_with_stock_drivers_and_nothing_else_driven(dut):
    ports = range(bench_parameters().ports)
    buses = [[AxiStreamBus.from_prefix(dut, f"{side}{n:02}_axis") for n in ports] for side in "sm"]
    sources = [AxiStreamSource(bus, dut.clk, dut.rst) for bus in buses[0]]
    sinks = [AxiStreamSink(bus, dut.clk, dut.rst) for bus in buses[1]]
    await start(dut)
    for source, output in itertools.product(ports, ports):
        frame = frame_to(XPU + output, random.randint(64, 140))
        await sources[source].send(on_the_wire(frame).data)
        received = await sinks[output].recv()
        assert (received.tdata, received.tuser) == (on_the_wire(after_a_hop(frame)).data, 0)


@bench
async def basic_latency_is_the_same_for_any_size(dut):
    switch = await SwitchBench.start(dut)
    lanes = switch.config.lanes
    for size in 64, 65, 68, 69, 128, 132, 1500, 4650:
        switch.send(0, frame_to(XPU + 1, size))
        [(packet, *_)] = await switch.collect(1)
        assert packet.start - switch.sources[0].sent[-1].start == LATENCY[switch.config.width]
        assert packet.end - packet.start + 1 == -(-size // lanes)


@bench
async def basic_every_length_passes_at_full_rate(dut):
    switch = await SwitchBench.start(dut)
    lanes = switch.config.lanes
    sizes = [64] * 30 + random.sample(range(64, 66 + 2 * lanes), 2 + 2 * lanes) + [64] * 30
    for size in sizes:
        switch.send(1, frame_to(XPU, size, cos=0))
    arrivals, *_ = await switch.settle()
    beats, sent = sum(-(-size // lanes) for size in sizes), switch.sources[1].sent
    assert sent[-1].end - sent[0].start + 1 == beats
    delays = [out.start - frame.start for frame, (out, *_) in zip(sent, arrivals, strict=True)]
    # Removing an FCS can leave a gap, after which the crossbar matches anew. That does not add up.
    latency = LATENCY[switch.config.width]
    assert set(delays[:30]) == {latency}
    assert max(delays) <= latency + 2


@bench
@cocotb.parametrize(stall=[0.1, 0.6])
async def basic_random_traffic(dut, stall):
    switch = await SwitchBench.start(dut, stall)
    for source in switch.ports:
        for size in random.choices([64, 67, 130, 300, 16 * switch.config.lanes], k=25):
            switch.send(source, frame_to(XPU + random.choice(switch.ports), size))
    await switch.settle()


@bench
@cocotb.parametrize(stall=[0.0, 0.3])
async def basic_a_bad_frame_leaves_poisoned(dut, stall):
    switch = await SwitchBench.start(dut, stall)
    lanes, limit = switch.config.lanes, switch.config.max_frame_bytes

    def send_bad(packet, leaves, cos):
        switch.sources[0].send(packet)
        wire = append_fcs(pad(after_a_hop(leaves).encode()), poisoned=True)
        switch.expect(0, 1, Packet(wire, True), cos)
        switch.send(0, frame_to(XPU + 1))

    for size in range(64, 64 + lanes):
        frame = frame_to(XPU + 1, size)
        wire = bytearray(on_the_wire(frame).data)
        wire[-random.randint(1, 4)] ^= 1 << random.randrange(8)
        send_bad(bytes(wire), frame, frame.header.cos)
    frame = frame_to(XPU + 1, 100)
    send_bad(replace(on_the_wire(frame), bad=True), frame, frame.header.cos)
    send_bad(replace(on_the_wire(frame, bad=True), bad=False), frame, frame.header.cos)
    for size in 26, 32, 33, 56, 57, 63:
        frame = frame_to(XPU + 1, size)
        send_bad(on_the_wire(frame), frame, frame.header.cos)
    for excess in (1, 3 * lanes) if stall else (4,):
        frame = frame_to(XPU + 1, limit + excess)
        send_bad(
            on_the_wire(frame), replace(frame, payload=frame.payload[:-excess]), frame.header.cos
        )
    await switch.settle(
        bad_fcs=lanes, bad_marked=1, bad_poisoned=1, bad_runt=6, bad_oversize=2 if stall else 1
    )


@bench
async def a_frame_with_illegal_keep_leaves_poisoned(dut):
    switch = await SwitchBench.start(dut)
    lanes, pins = switch.config.lanes, switch.sources[0].handshake
    full, wire = (1 << lanes) - 1, on_the_wire(frame_to(XPU + 1, 192)).data
    words = [int.from_bytes(wire[n : n + lanes], "little") for n in range(0, 192, lanes)]
    await ClockCycles(dut.clk, 1)
    for tail in [full >> 1, full], [full, full ^ 2], [full, full, 0]:
        keeps = [full] * (len(words) - 2) + tail
        for n, (word, keep) in enumerate(zip([*words, 0], keeps, strict=False)):
            await pins.put({"tdata": word, "tkeep": keep, "tlast": n == len(keeps) - 1})
        pins.rest()
        packet = await switch.sinks[1].recv()
        assert packet == Packet(append_fcs(packet.data[:-4], poisoned=True), True)
    switch.send(0, frame_to(XPU + 1))
    await switch.settle(bad_keep=3)


@bench
@cocotb.parametrize(stall=[0.0, 0.4])
async def basic_a_drop_is_counted_and_spares_its_neighbours(dut, stall):
    switch = await SwitchBench.start(dut, stall)
    strangers = [XPU + switch.config.ports, 0] + [XPU ^ 1 << bit for bit in (4, 8, 14, 39, 41, 47)]
    rejects = {
        "drop_runt": [frame_to(XPU).encode()[:size] for size in (1, 7, 8, 16, 17, 21)],
        "drop_control": [
            CcUpdate(source=1, consumed=(), destination=to).encode() for to in (XPU, 0x0180C2000001)
        ],
        "drop_multicast": [frame_to(to, 200).encode() for to in (XPU | 1 << 40, (1 << 48) - 1)],
        "drop_revision": [frame_to(XPU, rev=rev, tagged=rev & 1).encode() for rev in (1, 2, 3)],
        "drop_ttl": [frame_to(XPU, 130, ttl=n & 1, tagged=n & 2).encode() for n in range(4)],
        "drop_no_route": [frame_to(address).encode() for address in strangers],
    }
    for reject in itertools.chain(*rejects.values()):
        switch.sources[1].send(append_fcs(reject))
        switch.send(1, frame_to(XPU, random.randint(64, 140), ttl=2))
    switch.sources[1].send(b"\x02")
    counts = Counter({name: len(frames) for name, frames in rejects.items()})
    counts.update(drop_runt=1, bad_runt=7)
    await switch.settle(**counts)
    assert switch.counters(1) == counts


@bench
async def basic_other_ethertypes_pass_unchanged(dut):
    switch = await SwitchBench.start(dut)
    for tci, ethertype in itertools.product((None, 0x88B5), (0x0800, 0x88B4)):
        for payload in bytes(50), b"\x88\xb5" * 25, random.randbytes(50):
            frame = EthernetFrame(
                destination=XPU + 1, source=5, ethertype=ethertype, tci=tci, payload=payload
            )
            switch.sources[0].send(on_the_wire(frame))
            switch.expect(0, 1, on_the_wire(frame), cos=0)
    await switch.settle()


@bench
async def basic_a_deep_queue_marks_capable_frames(dut):
    switch = await SwitchBench.start(dut)
    lanes = switch.config.lanes
    dut.ecn_threshold01_0.value = 8 + 64 // lanes
    switch.send(0, frame_to(XPU + 1, ecn=1, cos=0))
    await switch.settle()

    # The output has taken its first frames before the queue grows, and the last leave an empty one.
    switch.sinks[1].stall = 1.0
    for _ in range(32 * lanes // 64):
        switch.send(0, frame_to(XPU + 1, ecn=0, cos=0))
    for ecn, tagged in itertools.product(range(4), (0, 1)):
        switch.send(0, frame_to(XPU + 1, ecn=ecn, cos=0, tagged=tagged), ecn=3 * (ecn > 0))
    switch.send(0, frame_to(XPU + 1, 32 * lanes, ecn=0, cos=0))
    await ClockCycles(dut.clk, 150)
    switch.sinks[1].stall = 0.5
    await switch.settle(ecn_marks=4)


@bench
async def the_worked_request_becomes_its_congested_form(dut):
    switch = await SwitchBench.start(dut)
    await switch.route(XPU + 1)  # in a table of 16, it has the row that is needed
    await switch.route(0x0A504C000031, 2)
    for threshold, marks in (0, 0), (12, 1):
        dut.ecn_threshold02_0.value = threshold
        dut.ecn_threshold02_1.value = dut.ecn_threshold01_0.value = 12 - threshold
        dut.o_stop02.value = 0b11
        await ClockCycles(dut.clk, 3)
        switch.sources[0].send(worked_frames.REQUEST)
        switch.sources[0].send(on_the_wire(frame_to(XPU + 2, 2000, cos=2, ecn=0)))
        await ClockCycles(dut.clk, 100)
        dut.o_stop02.value = 0
        first, _ = await switch.sinks[2].recv(), await switch.sinks[2].recv()
        assert (first == Packet(worked_frames.CONGESTED_REQUEST)) == bool(marks)
        assert first.data[14:18].hex() == ("2b6d1734" if marks else "2a6d1734")
    await switch.settle(ecn_marks=1)


@bench
async def routes_are_set_moved_removed_and_refused(dut):
    switch = await SwitchBench.start(dut, 0.2)
    rows = switch.config.table_entries
    top = 0xFEFF_FFFF_FFFF
    for address, output in (top, 2), (top, 0), (XPU + 1, 2):
        await switch.route(address, output)
        switch.send(1, frame_to(address), output)
        await switch.settle()

    await switch.route(top - rows, 1)  # its row is taken
    await switch.route(top - rows)
    await switch.route(0x0100_0000_0009, 1)
    switch.sources[0].send(on_the_wire(frame_to(top - rows)))
    switch.send(0, frame_to(top), 0)
    await switch.settle(drop_no_route=1)

    await switch.route(top)
    await switch.route(top - rows, 1)
    switch.sources[2].send(on_the_wire(frame_to(top)))
    switch.send(2, frame_to(top - rows), 1)
    await switch.settle(drop_no_route=2)
    table = (
        dut.table_routes_written,
        dut.table_routes_refused_conflict,
        dut.table_routes_refused_multicast,
    )
    assert [int(pin.value) for pin in table] == [5, 2, 1]


@bench
async def a_group_is_shared_out_by_flow(dut):
    switch = await SwitchBench.start(dut)
    for group in [0, 2], [0, 1, 2]:
        await switch.route(XPU + 9, *group)
        flow = frame_to(XPU + 9, flow_valid=1)
        for label in range(90):
            frame = replace(flow, header=replace(flow.header, flow_label=label))
            switch.send(label % 3, frame, group_member(frame, group))
        arrivals = await switch.settle()
        assert all(abs(len(arrivals[port]) * len(group) / 90 - 1) <= 0.25 for port in group)
    for frame in [frame_to(XPU + 9, flow_valid=0) for _ in range(12)]:
        switch.send(0, frame, group_member(frame, [0, 1, 2]))
    await switch.settle()


@bench
@cocotb.parametrize(remap=[False, True])
async def a_stopped_class_lets_the_other_pass(dut, remap):
    switch = await SwitchBench.start(dut)
    switch.class_map = [1, 0, 3, 6, 4, 5, 7, 0] if remap else [0] * 8
    for cos, bits in enumerate(switch.class_map):
        getattr(dut, f"class_map_{cos}").value = bits
    dut.o_stop01.value = 0b01
    for cos in range(8):
        switch.send(0, frame_to(XPU + 1, cos=cos))
    await ClockCycles(dut.clk, 150)
    running = len(switch.due[1][0, 1])
    assert switch.sinks[1].count() == running
    dut.o_stop01.value = 0
    arrivals = await switch.settle()
    assert [cls for *_, cls in arrivals[1]] == [1] * running + [0] * (8 - running)


@bench
async def a_blocked_output_stalls_only_its_own_senders(dut):
    switch = await SwitchBench.start(dut)
    lanes, beats = switch.config.lanes, switch.config.crossbar.buffer_beats
    switch.sinks[0].stall = 1.0
    for _ in range(beats // 20 + 4):
        switch.send(0, frame_to(XPU, 20 * lanes, cos=0))
    switch.send(2, frame_to(XPU, cos=0))
    await ClockCycles(dut.clk, beats + 100)
    assert (dut.s00_axis_tready.value, dut.i_stop00.value) == (0, 0b01)
    for source in 1, 2:
        switch.send(source, frame_to(XPU + 1, 300, cos=0))
    await switch.collect(1)
    switch.sinks[0].stall = 0.0
    await switch.settle()


@bench
async def a_sender_that_obeys_i_stop_is_never_stalled(dut):
    """As ``i_stop`` rises, the sender has all its slack under way and a largest frame behind it."""
    switch = await SwitchBench.start(dut)
    config, source = switch.config, switch.sources[0]
    dut.o_stop01.value = 0b01
    # The buffer passes its mark with the checker and the router full.
    ahead = config.crossbar.buffer_beats - config.max_frame_beats - STOP_SLACK
    for beats in ahead, STOP_SLACK:
        switch.send(0, frame_to(XPU + 1, beats * config.lanes, cos=0))
    switch.send(0, frame_to(XPU + 1, config.max_frame_bytes, cos=0))
    switch.send(0, frame_to(XPU + 1, 40 * config.lanes, cos=1))
    taken = 0
    while not dut.i_stop00.value:
        taken += int(dut.s00_axis_tvalid.value)
        await ClockCycles(dut.clk, 1)
    assert ahead - 2 <= taken <= ahead + 1
    assert (await switch.sinks[1].recv()) == switch.due[1][0, 1].popleft()
    beats = ahead + STOP_SLACK + config.max_frame_beats + 40
    assert source.sent[-1].end - source.sent[0].start + 1 == beats
    dut.o_stop01.value = 0
    await switch.settle()


@bench
async def three_inputs_share_an_output_equally(dut):
    switch = await SwitchBench.start(dut)
    for _, source in itertools.product(range(110), range(3)):
        switch.send(source, frame_to(XPU + 2, cos=0))
    arrivals = await switch.settle()
    assert Counter(source for _, source, _ in arrivals[2][:300]) == {0: 100, 1: 100, 2: 100}


@bench
async def basic_a_reset_clears_frames_routes_and_counters(dut):
    switch = await SwitchBench.start(dut, 0.2)
    for cycles in 3, 11, 60:
        await switch.route(XPU + 1, 0)
        await switch.route(XPU + 9, 1)
        for source in switch.sources:
            source.send(b"runt")
            source.send(on_the_wire(frame_to(XPU, 4000)))
        await ClockCycles(dut.clk, cycles)
        await reset(dut)
        for probes in 1, 2:  # while the table is being loaded, and after
            switch.sources[0].send(on_the_wire(frame_to(XPU + 9)))
            switch.send(0, frame_to(XPU + 1))
            await switch.settle(drop_no_route=probes)


@pytest.mark.parametrize(
    ("config", "tests"),
    [
        (EsunSwitchConfig(ports=3, width=64, table_entries=16), None),
        (
            EsunSwitchConfig(ports=2, width=256, table_entries=16, classes=1, buffer_beats=128),
            "basic",
        ),
        (EsunSwitchConfig(ports=3, width=512, table_entries=32, buffer_beats=128), None),
    ],
    ids=lambda value: str(getattr(value, "width", value or "all")),
)
def test_switch(tmp_path, config, tests):
    run_bench(EsunSwitch(config), __name__, tmp_path, parameters=config, tests=tests)


@pytest.mark.parametrize(
    ("settings", "beats", "reserve"),
    [
        ({"width": 64}, 1024, 620),
        ({"width": 128}, 512, 328),
        ({"width": 512}, 512, 102),
        ({"width": 64, "max_frame_bytes": 16384}, 4096, 2086),
        ({"width": 64, "buffer_beats": 512}, 512, 256),
    ],
)
def test_the_buffer_and_its_reserve(settings, beats, reserve):
    crossbar = EsunSwitchConfig(**settings).crossbar
    assert (crossbar.buffer_beats, crossbar.max_packet_beats) == (beats, reserve)


@pytest.mark.parametrize(
    ("field", "value"),
    [
        ("ports", 1),
        ("ports", 73),
        ("width", 32),
        ("table_entries", 32768),
        ("table_entries", 100),
        ("lookup_cycles", 1),
        ("buffer_beats", 1),
        ("max_frame_bytes", 63),
    ],
)
def test_bad_parameters_are_refused(field, value):
    with pytest.raises(ValueError, match=field):
        EsunSwitchConfig(**{field: value})
