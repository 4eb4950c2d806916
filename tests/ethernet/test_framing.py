import math
import random
from collections import deque

import cocotb
import pytest
from cocotb.triggers import ClockCycles, RisingEdge

from podlink.ethernet import STOP_SLACK, EthernetLinkConfig
from podlink_sim.cocotb import Packet, run_bench
from podlink_sim.cocotb.handshake import now_ns
from podlink_sim.codecs.ethernet import Fcs, append_fcs, check_fcs, pad

from .bench import (
    CONTROL,
    GAP_BYTES,
    LinkPair,
    check_traffic_passes,
    connect,
    delivered,
    frame,
    receive,
    restart,
    until,
)
from .configs import NARROW, PLAIN, WIDE

bench = cocotb.test(timeout_time=40, timeout_unit="us")


def largest(end):
    return end.config.max_frame_bytes - 4


@bench
async def every_length_crosses_both_ways(dut):
    a, b = await connect(dut, delay=2)
    sizes = [*range(1, max(3 * a.config.lanes, 80) + 2), largest(a) - 1, largest(a)]
    a.source.stall, a.sink.stall = 0.3, 0.05
    for end in (a, b):
        for size in random.sample(sizes, len(sizes)):
            end.offer(frame(size, random.randrange(8)), bad=random.random() < 0.1)
    for near, far in ((a, b), (b, a)):
        assert await receive(far, len(sizes)) == delivered(near.started)
        on_wire = [append_fcs(pad(packet.data), poisoned=packet.bad) for packet in near.started]
        assert [packet.data for packet in near.wire.frames] == on_wire
        control = None
        while control != far.counter("rx_control"):  # which moves as a CC_Update begins to arrive
            control = far.counter("rx_control")
            await ClockCycles(dut.clk, 20)
        poisoned = sum(packet.bad for packet in near.started)
        assert far.faults() == {"bad_poisoned": poisoned}
        assert near.counter("tx_poisoned") == poisoned
        assert far.counter("rx_frames") == len(sizes) - poisoned + control
        assert len(sizes) + control <= near.counter("tx_frames") <= len(sizes) + control + 1


@bench
async def a_flipped_bit_fails_its_own_frame_alone(dut):
    a, b = await connect(dut)
    a.wire.fault = lambda: "lose"
    expected = []
    for size in range(60, 60 + a.config.lanes):
        for harmed in (True, False):
            data = bytearray(append_fcs(frame(size)))
            data[random.choice([0, -5, -4, -3, -2, -1])] ^= harmed << random.randrange(8)
            a.wire.inject(bytes(data))
            expected.append(Packet(bytes(data[:-4]), harmed))
    assert await receive(b, len(expected)) == expected
    assert b.counter("bad_fcs") == a.config.lanes


@bench
async def damaged_frames_are_marked_and_counted_by_cause(dut):
    a, b = await connect(dut)
    a.wire.fault = lambda: "lose"
    most, lanes = largest(a), a.config.lanes
    cases = [
        *((append_fcs(frame(size)), None, "bad_runt") for size in (0, 1, 8, 9, 59)),
        (b"\x55", None, "bad_runt"),
        *((append_fcs(frame(most + n)), None, "bad_oversize") for n in (1, 4, lanes, 5 * lanes)),
        (append_fcs(frame(70), poisoned=True), None, "bad_poisoned"),
        (append_fcs(frame(200), poisoned=True), 1, "bad_fcs"),
        (append_fcs(frame(200)), 0, "bad_fcs"),
        (append_fcs(frame(128)), 128 // lanes, "bad_fcs"),
    ]
    for data, error_beat, cause in cases:
        before, good = b.counter(cause), [frame(60), frame(61)]
        a.wire.inject(append_fcs(good[0]))
        a.wire.inject(data, error_beat=error_beat)
        a.wire.inject(append_fcs(good[1]))
        marked = Packet(data[:-4][:most] or data[:1], bad=True)
        assert await receive(b, 3) == [Packet(good[0]), marked, Packet(good[1])]
        await ClockCycles(dut.clk, 3)
        assert b.counter(cause) == before + 1
    assert sum(n for name, n in b.faults().items() if name.startswith("bad_")) == len(cases)


@bench
@cocotb.parametrize(phy_down=[False, True])
async def an_unfinished_frame_is_ended_bad_and_joins_no_other(dut, phy_down):
    a, b = await connect(dut)
    a.wire.fault = lambda: "lose"
    lanes = a.config.lanes
    for count, size in enumerate((lanes, 128), 1):
        a.wire.inject(data := frame(size), ends=False)
        await ClockCycles(dut.clk, 30)
        b.pins.drive(phy_down=phy_down)
        if phy_down:
            a.wire.inject(append_fcs(frame(60)))
        await ClockCycles(dut.clk, 20 if phy_down else b.config.gap_cycles)
        b.pins.drive(phy_down=False)
        a.wire.inject(append_fcs(good := frame(100)))
        assert await receive(b, 2) == [Packet(data, bad=True), Packet(good)]
        assert b.counter("rx_unfinished") == sum(b.faults().values()) == count


@bench
async def a_gap_may_be_one_cycle_short_of_gap_cycles(dut):
    a, b = await connect(dut)
    a.wire.fault = lambda: "lose"
    for late in (0, 1):
        a.wire.inject(append_fcs(data := frame(200)))
        beats, start = a.wire.beats_due, now_ns() + 30
        due = [start] + [start + b.config.gap_cycles + late] * (len(beats) - 1)
        a.wire.beats_due = deque((time, *beat[1:]) for time, beat in zip(due, beats, strict=True))
        assert await b.sink.recv() == Packet(data[: a.config.lanes] if late else data, bool(late))
        assert b.counter("rx_unfinished") == late
    assert (await b.sink.recv()).bad  # the rest, which has no FCS of its own


@bench
async def mac_control_frames_end_at_the_link(dut):
    a, b = await connect(dut)
    a.wire.fault = lambda: "lose"
    lookalike = frame(24) + CONTROL * 60  # in a frame's later beats, the bytes mean nothing
    for data in (frame(12) + CONTROL + bytes(46), lookalike, frame(12) + CONTROL * 99, lookalike):
        a.wire.inject(append_fcs(data))
    assert await receive(b, 2) == [Packet(lookalike)] * 2
    assert (b.counter("rx_control"), b.counter("cc_received")) == (2, 0)


@bench
async def an_oversize_frame_from_the_client_is_cut_and_poisoned(dut):
    a, b = await connect(dut)
    for near, far in ((a, b), (b, a)):
        for extra in (1, a.config.lanes, largest(a)):
            near.offer(data := frame(largest(a) + extra))
            assert await far.sink.recv() == Packet(data[: largest(a)], bad=True)
        assert near.counter("bad_tx_oversize") == 3
        await check_traffic_passes(near, far)


@bench
async def an_overflow_cuts_or_drops_and_never_joins_frames(dut):
    a, b = await connect(dut)
    b.sink.stall = 1.0
    sent = {}
    for _ in range(40):
        a.offer(data := frame(random.choice([60, 64, 130, 400])))
        sent[data[:8]] = data
    await until(dut, lambda: b.counter("drop_overflow"))
    b.sink.stall = 0.7
    await until(dut, lambda: len(a.wire.frames) == len(sent))
    await ClockCycles(dut.clk, 150)
    arrived = b.sink.drain()
    for packet in arrived:
        whole = sent[packet.data[:8]]
        assert whole.startswith(packet.data)
        assert packet.bad == (packet.data != whole)
    cut, dropped = sum(packet.bad for packet in arrived), len(sent) - len(arrived)
    assert b.faults() == {"bad_overflow": cut, "drop_overflow": dropped}
    b.sink.stall = 0
    await check_traffic_passes(a, b)


@bench
@cocotb.parametrize(share=[0.25, 1.0])
async def a_starved_frame_ends_poisoned_and_its_rest_is_discarded(dut, share):
    a, b = await connect(dut, share=share)
    b.source.stall = 1 - share * 0.75
    for _ in range(12):
        b.offer(frame(min(largest(b), b.config.lanes * random.randint(4, 40))))
    starved = 0
    for index in range(12):
        packet, whole = await a.sink.recv(), b.started[index].data
        assert whole.startswith(packet.data) or len(whole) < 60
        assert packet.bad == (len(packet.data) < len(whole))
        assert check_fcs(b.wire.frames[index].data) == (Fcs.POISONED if packet.bad else Fcs.GOOD)
        starved += packet.bad
    assert b.counter("bad_tx_starved") == b.counter("tx_poisoned") == starved > 2
    b.source.stall = 0
    await check_traffic_passes(b, a)


async def send_at(dut, end, data, times):
    """Offers beat n of ``data`` ``times[n]`` cycles from now, or as soon as it can after that."""
    lanes, cycle = end.config.lanes, 0
    pins = end.source.handshake
    for index, due in enumerate(times):
        while cycle < due:
            pins.rest()
            await RisingEdge(dut.clk)
            cycle += 1
        chunk = data[index * lanes :][:lanes]
        beat = {"tdata": int.from_bytes(chunk, "little"), "tkeep": (1 << len(chunk)) - 1}
        await pins.put({**beat, "tlast": int(index == len(times) - 1)})
        cycle += 1
    pins.rest()


@bench
@cocotb.parametrize(share=[0.3, 50 / 64, 1.0])
async def cut_through_survives_a_source_at_line_rate(dut, share):
    """The source's first beats are on time, and all the others as late as is allowed."""
    a, b = await connect(dut, share=share)
    config = b.config
    for phase in (0.0, 0.4, 0.9):
        await until(dut, lambda: not b.pins["stop"])
        data, times = frame(largest(b)), []
        for index in range(config.beats(len(data))):
            late = index >= config.start_level
            sets = late * config.has_credits * (1 + index * config.lanes // 2048)
            times.append(math.ceil(phase + (index + 8 * sets / config.lanes) / share) + 2 * late)
        await send_at(dut, b, data, times)
        assert await a.sink.recv() == Packet(data)


@bench
@cocotb.parametrize(full_beats=[False, True])
async def cut_through_takes_all_that_stop_allowed_while_the_phy_pauses(dut, full_beats):
    """The client's pipeline is full of the frames that grow most, and a largest one follows."""
    a, b = await connect(dut)
    b.wire.paused = True
    frames = []
    while not b.pins["stop"]:
        frames.append(frame(60))
        b.source.send(frames[-1])
        await b.source.wait()
    if b.config != WIDE[1]:  # whose credits run short first
        assert b.pins["stop"] == (1 << b.config.classes) - 1
    for size in [b.config.lanes if full_beats else 1] * STOP_SLACK + [largest(b)]:
        frames.append(frame(size))
        b.source.send(frames[-1])
    await b.source.wait()
    b.wire.paused = False
    assert await receive(a, len(frames)) == [Packet(pad(data)) for data in frames]


@bench
async def a_whole_frame_waits_for_a_late_last_beat(dut):
    a, b = await connect(dut, share=1.0)
    for beats in range(2, 10):
        data = frame(beats * a.config.lanes - random.choice([0, 5]))
        await send_at(dut, a, data, [*range(beats - 1), beats + 10])
        assert await b.sink.recv() == Packet(pad(data))


@bench
@cocotb.parametrize(share=[50 / 64, 1.0], smallest=[False, True])
async def back_to_back_frames_leave_no_bubble(dut, share, smallest):
    a, b = await connect(dut, share=share)
    if not a.config.has_credits:  # only then can the end that cuts through fill the line
        a, b = b, a
    size, count = (60, 60) if smallest else (largest(a), 6)
    for _ in range(count):
        a.offer(frame(size))
    await receive(b, count)
    first, last = a.wire.frames[0], a.wire.frames[-1]
    between = [packet for packet in a.wire.carried if first.start <= packet.start < last.start]
    sets = sum(first.start <= time <= last.start for time, _ in a.wire.sets)
    wire_bytes = sum(len(packet.data) + GAP_BYTES for packet in between) + 8 * sets
    beats = sum(a.config.beats(len(packet.data)) for packet in between)
    assert last.start - first.start <= max(beats, math.ceil(wire_bytes / a.wire.rate)) + 1


@bench
async def latencies_are_exact(dut):
    a, b = await connect(dut, share=8.0, delay=0)
    lanes, stages = a.config.lanes, a.config.stages
    for near, far in ((a, b), (b, a)):
        for beats in (1, 2, 5, 12):
            if (size := beats * lanes - 4) < 60:
                continue
            near.offer(frame(size))
            arrived, sent = await far.sink.recv(), near.source.sent[-1]
            waited = [beats + stages, max(beats, 2 * stages)]
            waited += [near.config.start_level + stages] * (near is b)
            assert near.wire.frames[-1].start - sent.start == min(waited)
            assert arrived.end - near.wire.arrivals[-1] == stages + (lanes == 8)


@bench
async def reset_in_mid_frame_leaves_nothing_behind(dut):
    a, b = await connect(dut)
    b.sink.stall = 1.0
    for end in (a, b, a, b):
        end.offer(frame(largest(a)))
    await until(dut, lambda: a.wire.partial and b.counter("bad_overflow"))
    await restart(dut, a, b)
    b.sink.stall = 0
    assert not a.faults() | b.faults()
    await check_traffic_passes(a, b)
    await check_traffic_passes(b, a)


@pytest.mark.parametrize("configs", [WIDE, NARROW, PLAIN], ids=["wide", "narrow", "plain"])
def test_framing(tmp_path, configs):
    run_bench(LinkPair(*configs), __name__, tmp_path, parameters=configs)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"width": 32}, "width must be one of 64, 128, 256, 512"),
        ({"flow_control": "pause"}, "flow_control must be one of credits, pfc, none"),
        ({"retry": 1}, "retry must be one of False, True"),
        ({"retry": True, "replay_bytes": 8192}, "replay_bytes must be a whole number from 9600"),
        ({"ack_spacing_bytes": 399}, "ack_spacing_bytes must be a whole number from 400"),
        ({"when_dead": "send"}, "when_dead must be one of discard, block"),
        ({"peer_buffer_bytes": 4096}, "peer_buffer_bytes must be a whole number from 8064 to"),
        ({"max_frame_bytes": 9216, "buffer_bytes": 8192}, "buffer_bytes must be .* from 12608"),
        ({"gap_cycles": 1}, "gap_cycles must be a whole number from 2"),
        ({"cf_max_bytes": 1024}, "cf_max_bytes must be a whole number from 4096"),
    ],
)
def test_bad_parameters_are_refused(settings, message):
    with pytest.raises(ValueError, match=message):
        EthernetLinkConfig(**settings)
