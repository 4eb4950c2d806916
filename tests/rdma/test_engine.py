"""The RDMA engine: against itself over a hostile network, and against packets from Scapy."""

import random

import cocotb
import pytest
from cocotb.triggers import ClockCycles

from podlink.memory import Status
from podlink.rdma import RdmaEngineConfig, RdmaPortConfig
from podlink_sim.cocotb import Packet, run_bench

from .bench import (
    ACKNOWLEDGE,
    FAULTY,
    KEY,
    NACK,
    NACK_BODY,
    OPEN,
    RETH,
    SACK_BODY,
    WRITE,
    WRITE_WITH_IMMEDIATE,
    XPU,
    Bench,
    Framed,
    frame,
    sack,
    write,
)

bench_test = cocotb.test(timeout_time=200, timeout_unit="us")
AT, LAST_PSN = OPEN[0], 2**24 - 1
SMALL = {"mtu": 512, "request_slots": 16, "memory_slots": 8, "buffer_bytes": 4096, "immediates": 2}


@pytest.mark.parametrize(
    "width", [64, *(pytest.param(n, marks=pytest.mark.slow) for n in (256, 512))]
)
def test_engine(width, tmp_path):
    config = RdmaEngineConfig(width=width, peers=6, regions=2, **SMALL)
    run_bench(Framed(config), __name__, tmp_path, parameters=config)


def test_a_packet_must_fit_the_largest_frame():
    with pytest.raises(ValueError, match="at least 4178 for mtu = 4096"):
        RdmaPortConfig(max_frame_bytes=4177)


async def mirror(bench, loss):
    """Each peer does to this XPU what this XPU does to it, late, out of order, twice or never."""

    async def deliver(data):
        await ClockCycles(bench.dut.clk, random.randint(1, 200))
        bench.source.send(data)

    while True:
        data = (await bench.sent()).mirrored()
        for _ in range(random.choices(range(3), (loss, 1, loss))[0]):
            cocotb.start_soon(deliver(data))


@bench_test
@cocotb.parametrize((("stall", "loss"), [(0, 0), (0.3, 0.08)]))
async def random_transfers_arrive_once_and_complete_in_order(dut, stall, loss):
    bench = await Bench.started(dut, stall, timeout=1500)
    await bench.connect(5, LAST_PSN - 10)
    cocotb.start_soon(mirror(bench, loss))
    transfers = [
        {
            "peer": random.choice([1, 5]),
            "tag": n,
            "local_address": (1 << 56) + (n << 12) + random.randrange(300),
            "remote_address": AT + (n << 12) + random.choice([0, random.randrange(600)]),
            "length": random.choice([0, 1, 256, random.randrange(70), random.randrange(1500)]),
            "immediate": n,
            "has_immediate": random.randrange(2),
        }
        for n in range(60)
    ]
    for each in transfers:
        bench.store(each["local_address"] & ~0xFFF, random.randbytes(4096))

    def has_landed(each):
        data = bench.load(each["local_address"], each["length"])
        return bench.load(each["remote_address"] - 1, len(data) + 2) == b"\0" + data + b"\0"

    async def take_immediates(peer_s):
        while any(peer_s.values()):
            got = await bench.immediates.get()
            assert got["value"] == peer_s[got["peer"]].pop(0)
            assert all(
                has_landed(t) for t in transfers[: got["value"] + 1] if t["peer"] == got["peer"]
            )

    due = {
        p: [t["tag"] for t in transfers if t["has_immediate"] and t["peer"] == p] for p in (1, 5)
    }
    taking = cocotb.start_soon(take_immediates(due))
    cocotb.start_soon(bench.post(*transfers))
    for each in transfers:
        assert await bench.done.get() == {"peer": each["peer"], "tag": each["tag"], "status": 0}
        assert has_landed(each)
    await taking
    await ClockCycles(dut.clk, 400)
    written = sum(request.size for request in bench.target.served if request.data)
    assert (written, bench.values()) == (sum(each["length"] for each in transfers), [])
    timeouts, out_of_order = bench.counts("timeouts", "out_of_order")
    assert (timeouts > 0, out_of_order > 0) == (loss > 0, True)


@bench_test
async def packets_carry_their_own_address_and_take_the_paths_in_turn(dut):
    bench = await Bench.started(dut)
    dut.paths_off.value = 0xFFF2
    bench.store(7, data := random.randbytes(1601))
    transfer = {"local_address": 7, "remote_address": AT + 500, "length": len(data)}
    await bench.post(transfer | {"immediate": 0xDEADBEEF, "has_immediate": 1})
    sent = [await bench.sent() for _ in range(5)]
    cuts = [0, 12, 524, 1036, 1548, 1601]
    for n, each in enumerate(sent):
        part, last = data[cuts[n] : cuts[n + 1]], n == 4
        head = RETH.pack(AT + 500 + cuts[n], KEY, len(part)) + b"\xde\xad\xbe\xef" * last
        assert each.body == head + part + bytes(3 * last)
        assert (each.opcode, each.psn) == ([WRITE, WRITE_WITH_IMMEDIATE][last], n)
        assert each.flags == {"padcount": 3 * last, "ackreq": n >= 3, "resv7": 0}
    assert [each.port - 0xC000 for each in sent] == [0, 2, 3, 0, 2]
    await bench.exchange(sack(1, 3))
    assert bench.statuses() == []
    await bench.exchange(sack(1, 2), sack(1, 5), sack(1, 4))
    assert (bench.statuses(), bench.counts("stale_replies")) == ([Status.OK], [2])


@bench_test
async def only_what_is_missing_is_sent_again(dut):
    bench = await Bench.started(dut, timeout=800)
    await bench.post(*[{"length": 8}] * 5)
    assert [(await bench.sent()).flags["ackreq"] for _ in range(5)] == [0, 0, 0, 1, 1]
    nack = frame(1, XPU, NACK, 4, NACK_BODY.pack(0, 0x0A, 0, 0, 0, 0, 0, 4))
    (again,) = await bench.exchange(sack(1, 0, 0b110), nack)
    assert (again.psn, again.flags["resv7"], bench.counts("timeouts")) == (4, 0x20, [0])
    assert [each.psn for each in await bench.exchange(sack(1, 0, 1, base=4), cycles=900)] == [1]
    await bench.exchange(sack(1, 4))
    assert bench.statuses() == [Status.OK] * 5


@bench_test
async def a_silent_peer_fails_after_its_retries_and_can_be_opened_anew(dut):
    bench = await Bench.started(dut, timeout=200, retries=2)
    await bench.post({"length": 8}, {"length": 8, "peer": 6})
    assert len(await bench.exchange(sack(1, -1, 1), cycles=7 * 200 - 50)) == 3
    assert bench.statuses() == []
    await ClockCycles(dut.clk, 100)
    await bench.post({"length": 5000})
    assert (await bench.exchange(sack(1, 0)), bench.statuses()) == ([], [Status.UNDELIVERABLE] * 3)
    await bench.connect(1, 77)
    await bench.post({"length": 8})
    assert (await bench.sent()).psn == 77


@bench_test
async def endless_nacks_time_out(dut):
    bench = await Bench.started(dut, timeout=200, retries=1)
    await bench.post({"length": 8})
    nack = frame(1, XPU, NACK, 0, NACK_BODY.pack(0, 0x0B, 0, 0, 0, 0, 0, 0))
    for _ in range(12):
        await bench.exchange(nack, cycles=60)
    assert bench.statuses() == [Status.UNDELIVERABLE]


@bench_test
async def nothing_of_a_failed_connection_outlasts_its_reopening(dut):
    bench = await Bench.started(dut, timeout=100, retries=1)
    dut.stop.value = 0b01
    await bench.post(*[{"length": 600, "has_immediate": 1}] * 2)
    await bench.connect(1, 1000)  # it waits for those two to fail
    await bench.post({"length": 8})
    assert bench.statuses() == [Status.UNDELIVERABLE] * 2
    dut.stop.value = 0
    assert {each.psn for each in await bench.exchange(cycles=80)} == {1000}
    await bench.exchange(sack(1, 1000))
    assert (bench.statuses(), bench.counts("drop_failed")) == ([Status.OK], [8])


@bench_test
async def a_failure_names_its_transfer_and_flushes_the_rest(dut):
    bench = await Bench.started(dut)
    await bench.post(*[{"length": 600}] * 3)
    await bench.exchange(sack(1, 0), cycles=500)
    await bench.exchange(sack(1, 1), frame(1, XPU, ACKNOWLEDGE, 3, b"\x62\0\0\0"))
    assert bench.statuses() == [Status.OK, Status.DENIED, Status.UNDELIVERABLE]
    await bench.post({"peer": 3, "local_address": FAULTY - 8, "length": 300})
    assert (await bench.sink.recv()).bad
    await ClockCycles(dut.clk, 20)
    assert bench.statuses() == [Status.BAD_ADDRESS]


@bench_test
async def immediates_wait_for_the_gap_and_a_duplicate_is_not_written(dut):
    bench = await Bench.started(dut)
    early = [write(1, psn, AT + psn, b"x", immediate=psn, port=0xC005) for psn in (2, 1, 3)]
    *sacks, nack = await bench.exchange(
        *early, write(1, 100, AT + 9, b"y"), write(1, 128, AT, b"z")
    )
    assert [each.sack for each in sacks[:3]] == [(LAST_PSN, n) for n in ([2], [1, 2], [1, 2])]
    assert (sacks[3].opcode, sacks[3].psn, sacks[3].body[2], sacks[3].port) == (
        NACK,
        3,
        0x0A,
        0xC005,
    )
    assert (sacks[4].sack, nack.psn, nack.body[2]) == ((LAST_PSN, [100]), 128, 0x0B)
    assert (bench.load(AT, 4), bench.values()) == (b"\0xx\0", [])
    filled, repeated = await bench.exchange(write(1, 0, AT, b"a", 0), write(1, 1, AT + 1, b"!", 9))
    assert filled.sack == repeated.sack == (2, [])
    assert (bench.load(AT, 4), bench.values()) == (b"axx\0", [0, 1, 2])


@bench_test
async def a_sack_waits_for_the_memory_and_echoes_congestion(dut):
    bench = await Bench.started(dut)
    bench.latency = 800
    assert await bench.exchange(write(1, 0, AT, b"a"), write(1, 1, AT + 1, b"b", ecn=3)) == []
    reply = await bench.sent()
    assert SACK_BODY.unpack(reply.body) == (0x20, 0, 0xC000, 0, 0x102, 0x101, 1, 0, 1, 1, 0)
    assert bench.load(AT, 2) == b"ab"


@bench_test
async def keys_and_bounds_are_checked_before_anything_is_written(dut):
    bench = await Bench.started(dut)
    bench.set_region(0, key=7, first=0x100, last=0x1FF, peer=3, open=1)
    attempts = [(3, 0xFF, 7), (3, 0x1FF, 7), (3, 0x100, 8), (1, 0x100, 7), (3, 0x100 | 1 << 63, 7)]
    for peer, address, key in attempts:
        _, nak = await bench.exchange(write(peer, 0, address, b"no", key=key))
        assert (nak.opcode, nak.psn, nak.body) == (ACKNOWLEDGE, 0, b"\x62\0\0\0")
    await bench.exchange(write(3, 0, 0x100, b"", immediate=1, key=8))
    assert (bench.target.served, bench.values(), bench.counts("drop_denied")) == ([], [], [6])
    (reply,) = await bench.exchange(write(3, 0, 0x1FE, b"ok", key=7, ackreq=1))
    assert (reply.sack, bench.load(0x1FE, 2)) == ((0, []), b"ok")


@bench_test
async def a_failed_write_is_never_acknowledged(dut):
    bench = await Bench.started(dut)
    frames = write(1, 0, FAULTY - 1, b"ab", 5), write(1, 1, AT, b"c", 6, ackreq=1)
    replies = await bench.exchange(*frames)
    assert {(each.opcode, each.psn, each.body[0]) for each in replies} == {(ACKNOWLEDGE, 0, 0x63)}
    await bench.connect(1, 9)
    (reply,) = await bench.exchange(write(1, 9, 0, b"", 7, ackreq=1))
    assert (reply.sack, bench.values()) == ((9, []), [7])


KNOWN = bytes.fromhex(
    "020000000002 020000000001 0800 456a0048 00004000 40112639 0a000001 0a000002 c00112b7 00340000"
    "0b20ffff 00000011 80000100 0000000000010000 00001234 00000006 deadbeef 0102030405060000"
    "a96d57fc"
)
"""From a bit-serial CRC as well as from Scapy. Its queue pair is not ours."""


@bench_test
async def each_bad_packet_is_counted_and_changes_nothing(dut):
    bench = await Bench.started(dut)
    good = write(1, 0, AT, b"abcd", ackreq=1, fecn=1)
    for name, packets in {
        "drop_damaged": [Packet(good, bad=True)],
        "drop_icrc": [good[:-5] + b"!" + good[-4:], KNOWN[:35] + b"\2" + KNOWN[36:]],
        "drop_queue_pair": [KNOWN, write(1, 0, AT, b"abcd", pkey=1)],
        "drop_misaddressed": [write(6, 0, AT, b"abcd"), frame(1, 3, WRITE, 0, bytes(16))],
        "drop_malformed": [
            *(write(1, 0, AT, bytes(513)), write(1, 0, AT, b"abc", padcount=0)),
            *(
                frame(1, XPU, WRITE, 0, RETH.pack(AT, KEY, n) + bytes(8))
                for n in (4, 12, 8 + 2**13)
            ),
            *(frame(1, XPU, 0x0C, 0, bytes(16)), frame(1, XPU, WRITE, 0, b"")),
        ],
    }.items():
        assert (await bench.exchange(*packets, cycles=40), bench.counts(name)) == (
            [],
            [len(packets)],
        )
    assert bench.target.served == []
    assert [each.sack for each in await bench.exchange(good)] == [(0, [])]


@bench_test
async def a_full_buffer_drops_whole_packets_and_a_stopped_class_blocks_no_other(dut):
    bench = await Bench.started(dut)
    bench.target.requests.stall, dut.stop.value = 1.0, 0b01
    await bench.post({"length": 8, "peer": 3})
    await bench.exchange(*(write(1, n, AT + 512 * n, b"x" * 512, ackreq=1) for n in range(10)))
    (dropped,) = bench.counts("drop_no_room")
    assert dropped >= 2
    assert int(dut.held_0.value) * bench.config.lanes > 3000
    bench.target.requests.stall = 0
    replies = await bench.exchange(cycles=900)
    assert [each.sack for each in replies] == [(n, []) for n in range(10 - dropped)]
    dut.stop.value = 0b10
    assert ((await bench.sent()).peer, int(dut.held_0.value)) == (3, 0)
