import random
from collections import Counter, deque

import cocotb
import pytest
from cocotb.triggers import RisingEdge

from podlink.lib.replay import ReplayStore, ReplayWindow
from podlink.lib.sequence import SequenceSpace
from podlink_sim.cocotb.runner import bench_parameters, run_bench, start

VERDICTS = ("freed", "rewind", "bad_ack", "bad_request")


def number_of(space, count):
    """The number of the entry that follows ``count`` others."""
    return count % space.highest + 1 if space.skip_zero else count % (space.highest + 1)


@cocotb.test(timeout_time=100, timeout_unit="us")
@cocotb.parametrize(load=[0.3, 0.9])
async def window_matches_a_list(dut, load):
    space, entries = bench_parameters()
    dut.append.value = dut.ack.value = dut.request.value = 0
    await start(dut)
    sent, acked, judged, seen = 0, 0, None, Counter()
    for _ in range(1500):
        append = sent - acked < entries and random.random() < load
        command = random.choice(["ack", "request", None])
        entry = sent - 1 - random.randrange(-3, entries + 3)
        dut.append.value, dut.number.value = append, number_of(space, entry)
        dut.ack.value, dut.request.value = command == "ack", command == "request"
        await RisingEdge(dut.clk)
        assert dut.newest.value == number_of(space, sent - 1)
        assert dut.outstanding.value == sent - acked
        seen["full"] += sent - acked == entries

        verdict = None
        if judged:
            kind, about, existed = judged
            if acked <= about < existed:
                verdict = {"ack": "freed", "request": "rewind"}[kind]
            elif (kind, about) != ("ack", acked - 1):
                verdict = f"bad_{kind}"
            if verdict == "freed":
                acked = about + 1
            if verdict == "rewind":
                assert dut.rewind_to.value == number_of(space, about)
        assert [name for name in VERDICTS if getattr(dut, name).value] == [verdict] * bool(verdict)
        seen[verdict] += 1

        judged = command and (command, entry, sent)
        sent += append
    assert min(seen[name] for name in (*VERDICTS, "full")) > 5
    assert sent > 3 * space.highest


@cocotb.test(timeout_time=100, timeout_unit="us")
@cocotb.parametrize(longest=[1, 4])
async def store_returns_the_newest_entries(dut, longest):
    space, entries = bench_parameters()
    dut.en.value, dut.write_en.value, dut.read_first.value = 1, 0, 0
    await start(dut)
    kept, count, checked = deque(maxlen=entries), 0, 0
    for _ in range(150):
        beats = [random.getrandbits(16) for _ in range(random.randint(1, longest))]
        keep = random.random() < 0.8
        if len(kept) == entries:
            kept.popleft()
        dut.write_number.value = number_of(space, count) % (1 << len(dut.write_number))
        for index, beat in enumerate(beats):
            dut.write_en.value, dut.write_first.value, dut.write_data.value = 1, index == 0, beat
            dut.write_commit.value = keep and index == len(beats) - 1
            await RisingEdge(dut.clk)
            dut.write_en.value = 0
            if random.random() < 0.2:
                await RisingEdge(dut.clk)
        if keep:
            kept.append((number_of(space, count), beats))
            count += 1

        expected, got = [], []
        for number, beats in list(kept)[random.randrange(entries) :]:
            dut.read_number.value = number % (1 << len(dut.read_number))
            for index, beat in enumerate(beats):
                dut.read_first.value = index == 0
                await RisingEdge(dut.clk)
                expected.append(beat)
                got.append(int(dut.read_data.value))
        for _ in range(ReplayStore.READ_LATENCY):
            await RisingEdge(dut.clk)
            got.append(int(dut.read_data.value))
        assert got[ReplayStore.READ_LATENCY :] == expected
        checked += len(expected)
    assert checked > 200


@pytest.mark.parametrize("skip_zero", [False, True])
def test_window(tmp_path, skip_zero):
    sizes = SequenceSpace(4, skip_zero), 7
    run_bench(ReplayWindow(*sizes), __name__, tmp_path, parameters=sizes, tests="window_")


def test_store(tmp_path):
    space, entries = SequenceSpace(4, skip_zero=True), 7
    store = ReplayStore(16, 4 * entries, entries)
    run_bench(store, __name__, tmp_path, parameters=(space, entries), tests="store_")


def test_a_window_of_half_the_numbers_is_refused():
    with pytest.raises(ValueError, match="entries must be from 1 to 255, not 256"):
        ReplayWindow(SequenceSpace(9, skip_zero=True), 256)
