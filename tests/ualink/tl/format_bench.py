"""Known flits, the address cache, and exact latency and rate."""

import cocotb

from podlink_sim.cocotb import start
from podlink_sim.codecs.ualink_tl import Parcel, TlDecoder, TlEncoder
from podlink_sim.codecs.ualink_tl_fields import (
    READ,
    WRITE,
    WRITE_FULL,
    Flow,
    FullRequest,
    ShortRequest,
    ShortResponse,
)

from . import worked
from .bench import Bench, assert_same
from .timing import data_halves, latency
from .traffic import filled, request, response

test = cocotb.test(timeout_time=20, timeout_unit="us")


def sector_run(flit, first, count):
    return flit.data[4 * first : 4 * (first + count)]


def fields_in(flits):
    decoder = TlDecoder()
    return [field for flit in flits for field in decoder.feed(flit)[0].fields.values()]


def requests_in(flits):
    return [field for field in fields_in(flits) if isinstance(field, FullRequest | ShortRequest)]


async def muted(dut, **options):
    """A running core whose partner has fallen silent, and leaves the link to the test."""
    bench = await Bench.started(dut, **options)
    await bench.cycles(5)
    bench.mute = True
    bench.flits.clear()
    return bench


async def stop_the_link(bench):
    """Fills the way to the link, so that the next control half stays open."""
    bench.wire.stall = 1.0
    for _ in range(2):
        bench.sources["response"].send(response())
        await bench.cycles(8)


@test
async def the_worked_release_is_understood(dut):
    bench = Bench(dut)
    await start(dut)
    bench.link_up(bench.new_partner())
    bench.mute = True
    bench.injected += worked.RELEASE
    bench.sources["request"].send(*(request(WRITE, 4, vc=2) for _ in range(10)))
    bench.sources["response"].send(*(response(vc=2) for _ in range(10)))
    await bench.cycles(150)
    paid = [field.pool for field in fields_in(bench.flits) if isinstance(field, ShortResponse)]
    assert paid == [field.pool for field in requests_in(bench.flits)] == [0] + [1] * 7


@test
async def our_release_gives_every_buffer_and_then_says_so(dut):
    bench = await Bench.started(dut)
    bench.assert_all_credits_are_back()
    assert bench.flits[0].data == worked.RELEASE[0].data[:4] + bytes(60)
    assert (bench.flits[-1].data[32:], bench.flits[-1].message) == (worked.RELEASE[0].data[32:], 2)
    assert len(bench.flits) == 19 + 1  # 128 commands, at 7 in each


@test
async def the_worked_requests_and_responses_are_understood(dut):
    bench = await muted(dut)
    bench.injected += worked.REQUEST_FLITS + worked.RESPONSE_FLITS
    await bench.cycles(30)
    assert_same(bench.sinks["request"].parcels, worked.REQUESTS)
    assert_same(bench.sinks["response"].parcels, worked.RESPONSES)
    assert not bench.troubles()


@test
async def the_worked_requests_are_sent(dut):
    bench = await muted(dut)
    source = bench.sources["request"]
    await bench.cycles(bench.config.cache_rows)
    for region in (1, 2):  # they take ways 0 and 1
        source.send(request(READ, address=region << 20, dst=0x2A))
        await bench.cycles(20)
    await stop_the_link(bench)
    for parcel in worked.REQUESTS:
        source.send(parcel)
        await bench.cycles(10)
    bench.wire.stall = 0.0
    await bench.cycles(20)
    first, *rest = bench.flits[-3:]
    assert sector_run(first, 0, 6) == sector_run(worked.REQUEST_FLITS[0], 0, 6)
    assert sector_run(first, 6, 10) == bytes(40)  # no credits were owed
    assert rest == worked.REQUEST_FLITS[1:]


@test
async def the_worked_responses_are_sent(dut):
    bench = await muted(dut)
    await stop_the_link(bench)
    bench.sources["response"].send(*worked.RESPONSES)
    await bench.cycles(20)
    bench.wire.stall = 0.0
    await bench.cycles(20)
    ours, theirs = bench.flits[-3:], worked.RESPONSE_FLITS
    assert sector_run(ours[0], 4, 4) == sector_run(theirs[0], 0, 4)  # we fill from the top
    assert [(flit.data[32:], flit.message) for flit in ours] == [
        (flit.data[32:], flit.message) for flit in theirs
    ]
    assert ours[1] == theirs[1]
    assert sector_run(ours[2], 0, 8) == bytes(32)


@test
async def the_cache_fills_its_ways_and_then_takes_them_in_turn(dut):
    bench = await Bench.started(dut)
    await bench.cycles(bench.config.cache_rows)
    for region in (0, 1, 2, 3, 0, 3, 4, 5, 2, 0):
        await bench.exchange({"request": [request(READ, address=region << 20, dst=7)]}, {})
    uses = [(getattr(f, "load", "hit"), f.way) for f in requests_in(bench.flits)]
    loads = [(1, way) for way in range(4)]
    assert uses == [*loads, ("hit", 0), ("hit", 3), (1, 0), (1, 1), ("hit", 2), (1, 2)]

    # Two requests follow a load too closely to use it. A row beyond the cache is never loaded.
    for dst, expected in ((8, [1, 0, 0, "hit"]), (bench.config.cache_rows, [0, 0, 0, 0])):
        await bench.exchange({"request": [request(READ, dst=dst) for _ in range(4)]}, {})
        assert [getattr(f, "load", "hit") for f in requests_in(bench.flits)[-4:]] == expected


@test
async def the_fullest_control_halves_are_taken_at_full_rate(dut):
    """Four requests, then one in every flit; and likewise eight responses, with 32 beats."""
    bench, encoder = await muted(dut), TlEncoder()
    reads = [Parcel(ShortRequest(tag=n, pool=1)) for n in range(24)]
    answers = [filled(ShortResponse(tag=n, pool=1, read=n < 8, length=3)) for n in range(28)]
    bench.injected += [encoder.flit({0: Parcel(FullRequest(pool=1, load=1))})]
    bench.injected += [encoder.flit({2 * n: reads[n] for n in range(4)})]
    bench.injected += [encoder.flit({6: read}) for read in reads[4:]]
    bench.injected += [encoder.flit(dict(enumerate(answers[:8])))]
    bench.injected += [encoder.flit() for _ in range(31)]
    bench.injected += [encoder.flit({3: answer}) for answer in answers[8:]]
    await bench.cycles(120)
    requests, responses = bench.sinks.values()
    assert [parcel.field.tag for parcel in requests.parcels] == [0, *range(24)]
    assert requests.times[-1] - requests.times[0] == 24
    assert [parcel.beats for parcel in responses.parcels] == [answer.beats for answer in answers]
    assert responses.times[-1] - responses.times[0] == 32 + 20 - 1
    assert not bench.troubles()


@test
async def eight_flow_fields_count_at_once_and_excess_is_harmless(dut):
    bench, encoder = await muted(dut, buffers={}), TlEncoder()
    flows = [
        Parcel(Flow(**{name: 1, f"{name}_kind": 1, f"{name}_vc": vc}))
        for name in ("request_commands", "request_data")
        for vc in range(4)
    ]
    bench.injected.append(encoder.flit(dict(enumerate(flows))))
    bench.sources["request"].send(*(request(WRITE, 1, vc=n % 4) for n in range(6)))
    await bench.cycles(50)
    assert bench.counter("tx_requests") == 4

    # 2,048 data credits would bring a counter that wraps back to 0.
    grants = [Flow(request_data=16)] * 128 + [Flow(request_commands=2)]
    bench.injected += [encoder.flit({0: Parcel(flow)}) for flow in grants]
    await bench.cycles(170)
    assert bench.counter("tx_requests") == 6


@test
async def latency_is_exact(dut):
    bench = await Bench.looped(dut)
    for kind, parcel, cycles in (
        ("request", request(READ), 13),
        ("request", request(WRITE_FULL, 1), 13),
        ("request", request(WRITE_FULL, 4), 19),
        ("request", request(WRITE, 4), 19),
        ("response", response(), 11),
        ("response", response(4), 17),
    ):
        assert await latency(bench, kind, parcel) == cycles, parcel.field


@test
@cocotb.parametrize(commands=[[WRITE_FULL], [READ], [READ, WRITE_FULL]])
async def twenty_flits_in_twenty_one_are_data(dut, commands):
    """Of 2,100 halves 2,000 must be. Full credit fields leave a little more: 224 in 235."""
    assert await data_halves(await Bench.looped(dut), commands, 1050) == 2002
