"""Bad input from the partner and from the client, and drop mode."""

import cocotb

from podlink.ualink import TlState
from podlink_sim.cocotb import start
from podlink_sim.codecs.ualink_dl_packing import TlFlit
from podlink_sim.codecs.ualink_tl import NOP, POISON, TlEncoder
from podlink_sim.codecs.ualink_tl_fields import (
    READ,
    WRITE,
    WRITE_FULL,
    FullRequest,
    ShortRequest,
    ShortResponse,
    encode_control,
)

from .bench import Bench, assert_same, beats_of
from .format_bench import muted
from .partner import KINDS, pool
from .traffic import request, response
from .traffic_bench import mix

test = cocotb.test(timeout_time=20, timeout_unit="us")

A_READ = FullRequest(command=READ, pool=1)
A_WRITE = FullRequest(command=WRITE, pool=1)
A_FULL_WRITE = FullRequest(command=WRITE_FULL, pool=1)
SHORT_READ = ShortRequest(pool=1)
ANSWER = ShortResponse(pool=1)


def flit(lower=0, upper=0, message=0):
    lower = encode_control(lower) if isinstance(lower, dict) else lower
    return TlFlit((lower | upper << 256).to_bytes(64, "little"), message)


def beside_an_answer(word, sector):
    return flit(ANSWER.encode() | word << 32 * sector)


ILLEGAL = {
    "type 6": ("bad_field", [beside_an_answer(6 << 28, 1)]),
    "type 15": ("bad_field", [beside_an_answer(15 << 28, 7)]),
    "request out of line": ("bad_field", [beside_an_answer(A_READ.encode(), 2)]),
    "pair out of line": ("bad_field", [beside_an_answer(SHORT_READ.encode(), 3)]),
    "reserved command": ("bad_field", [flit({0: ShortRequest(code=0b010, pool=1)})]),
    "unknown lower message": ("bad_message", [flit(0x02, message=1)]),
    "unknown upper message": ("bad_message", [flit({0: A_READ}, 0x21, message=2)]),
    "used NOP half": ("bad_half", [flit({0: A_READ}, 1 << 255)]),
    "poison for control": ("bad_half", [flit(POISON, message=1)]),
    "poison for NOP": ("bad_half", [flit(0, POISON, message=2)]),
    "poison for enables": ("bad_half", [flit({0: A_WRITE}), flit(0, POISON, message=2)]),
    "poison below swap": ("bad_half", [flit({0: A_FULL_WRITE}), flit(POISON, message=1)]),
    "message in a swap": ("bad_half", [flit({0: A_FULL_WRITE}), flit({0: A_WRITE}, NOP, 2)]),
    "row beyond the cache": ("bad_cache_row", [flit({0: ShortRequest(src=43, pool=1)})]),
    "request on a channel": ("bad_credit", [flit({0: FullRequest(command=READ)})]),
    "response on a channel": ("bad_credit", [flit({5: ShortResponse()})]),
    "six requests": (
        "bad_rate",
        [flit(dict.fromkeys((0, 2, 4, 6), SHORT_READ)), flit({0: SHORT_READ, 2: SHORT_READ})],
    ),
    "ten responses": ("bad_rate", [flit(dict.fromkeys(range(n), ANSWER)) for n in (8, 2)]),
}


def state(dut):
    found = TlState(int(dut.status_state.value))
    assert dut.status_running.value == (found == TlState.RUNNING)
    assert dut.status_fault.value == (found == TlState.FAULT)
    return found


async def recovers(bench):
    await bench.link_down()
    await bench.connect(bench.new_partner())
    await bench.exchange(mix(5), mix(5))
    bench.assert_all_credits_are_back()


@test
async def an_illegal_flit_stops_the_connection(dut):
    """Nothing of it or after it is delivered. It counts once, whatever follows."""
    bench, counts = await muted(dut), {}
    for case, (counter, flits) in ILLEGAL.items():
        for sink in bench.sinks.values():
            sink.parcels.clear()
        bench.mute = True
        bench.injected += [*flits, flit({0: A_READ, 4: ANSWER}), flit(15 << 28), *flits]
        await bench.cycles(20)
        counts[counter] = counts.get(counter, 0) + 1
        assert {k: n for k, n in bench.troubles().items() if k.startswith("bad")} == counts, case
        assert (state(dut), dut.status_dropping.value) == (TlState.FAULT, 1), case
        earlier = 1 if counter == "bad_rate" else 0  # of the legal flit before
        assert sum(len(sink.parcels) for sink in bench.sinks.values()) == earlier, case

        sent, dropped = len(bench.flits), bench.counter("drop_tx_requests")
        bench.sources["request"].send(request(WRITE))
        await bench.cycles(15)
        assert (len(bench.flits), bench.counter("drop_tx_requests")) == (sent, dropped + 1), case
        await recovers(bench)


@test
@cocotb.parametrize(kind=KINDS, beats=[0, 4])
async def a_credit_overrun_corrupts_nothing(dut, kind, beats):
    """The client stalls, and the partner fills the buffer and then carries on."""
    bench, encoder = await muted(dut), TlEncoder()
    bench.sinks[kind].stall = 1.0
    room = bench.config.data_credits // 4 if beats else bench.config.command_credits
    if kind == "response":
        parcels = [response(beats, pool=1, tag=n) for n in range(room + 9)]
    else:
        parcels = [request(WRITE if beats else READ, pool=1, tag=n) for n in range(room + 9)]

    async def send(some):
        for parcel in some:
            bench.injected.append(encoder.flit({0: parcel}))
            while encoder.owed:
                bench.injected.append(encoder.flit())
        await bench.until(lambda: not bench.injected)
        await bench.cycles(10)

    await send(parcels[:room])
    assert state(dut) == TlState.RUNNING
    await send(parcels[room:])
    assert (state(dut), bench.counter("bad_credit")) == (TlState.FAULT, 1)

    bench.sinks[kind].stall = 0.0
    await bench.cycles(room + 20)
    got = [(p.field.tag, p.beats, p.enables) for p in bench.sinks[kind].parcels]
    assert got == [(p.field.tag, p.beats, p.enables) for p in parcels[: 1 if beats else 2]]
    assert bench.counter(f"drop_rx_{kind}s") >= room - len(got)
    await recovers(bench)


@test
@cocotb.parametrize(kind=KINDS)
async def a_packet_of_the_wrong_length_is_dropped_whole(dut, kind):
    bench = await Bench.started(dut)
    make = response if kind == "response" else lambda n: request(WRITE if n else READ, n or 1)
    good, cases = [], [(0, 2), (1, 2), (1, 5), (2, 1), (3, 4), (4, 3), (4, 8), (4, 100)]
    for beats, length in cases:
        beat = beats_of(make(beats))[0]
        bench.sources[kind].queue.append([beat | {"tlast": n == length - 1} for n in range(length)])
        good.append(make(3))
        bench.sources[kind].send(good[-1])
    await bench.cycles(200)
    assert_same(bench.partner.received[kind], good)
    assert bench.troubles() == {"drop_malformed": len(cases)}


@test
async def before_the_first_link_up_nothing_is_lost(dut):
    bench = Bench(dut)
    await start(dut)
    early = request(WRITE)
    bench.sources["request"].send(early)
    await bench.cycles(30)
    assert (state(dut), dut.status_dropping.value, dut.s_req_tready.value) == (
        TlState.WAITING,
        0,
        0,
    )
    await bench.connect(bench.new_partner())
    await bench.cycles(30)
    assert bench.partner.received["request"] == [early]


@test
async def a_link_down_counts_what_it_discards(dut):
    bench = await Bench.started(dut, pool(1, 4))
    bench.partner.keeping = set(KINDS)
    for kind, parcel in (("request", request(WRITE)), ("response", response(4))):
        bench.sinks[kind].stall = 1.0
        bench.sources[kind].send(*[parcel] * 30)
        bench.partner.to_send[kind] += [parcel] * 10
    await bench.cycles(150)
    await bench.link_down(100)
    assert (state(dut), dut.status_dropping.value) == (TlState.DOWN, 1)

    # The packets that are half out keep the next connection waiting, and arrive whole.
    bench.link_up(bench.new_partner())
    await bench.cycles(60)
    assert (state(dut), bench.partner.released) == (TlState.DOWN, False)
    for sink in bench.sinks.values():
        sink.stall = 0.0
    await bench.until(lambda: dut.status_running.value)
    assert [len(sink.parcels) for sink in bench.sinks.values()] == [1, 1]
    lost = {f"drop_{way}_{kind}s": n for way, n in (("tx", 29), ("rx", 9)) for kind in KINDS}
    assert bench.troubles() == lost
    await bench.exchange(mix(20), mix(20))


@test
async def the_drop_input_discards_whole_packets_and_keeps_the_credits(dut):
    bench = await Bench.started(dut, stall=0.2)
    parcels = {
        "request": [request(WRITE, 1 + n % 4, tag=n) for n in range(80)],
        "response": [response(n % 5, tag=n) for n in range(80)],
    }
    for kind in KINDS:
        bench.sources[kind].send(*parcels[kind])
        bench.partner.to_send[kind] += parcels[kind]
    for cycles in (1, 2, 3, 5, 8, 40, 1, 1, 2):
        await bench.cycles(17)
        dut.drop.value = 1
        await bench.cycles(cycles)
        dut.drop.value = 0
    await bench.until(lambda: not any(bench.partner.to_send.values()))
    await bench.cycles(250)
    for kind in KINDS:
        for way, got in (("tx", bench.partner.received[kind]), ("rx", bench.sinks[kind].parcels)):
            tags = [parcel.field.tag for parcel in got]
            assert_same(got, [parcels[kind][tag] for tag in sorted(set(tags))])
            assert 0 < bench.counter(f"drop_{way}_{kind}s") == 80 - len(got)
    bench.assert_all_credits_are_back()
    assert state(dut) == TlState.RUNNING
