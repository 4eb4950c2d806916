"""Random traffic against the Python partner, at any size of the core."""

import random

import cocotb

from podlink.ualink import TlRole
from podlink_sim.cocotb import reset
from podlink_sim.codecs.ualink_tl_fields import READ, WRITE, Flow

from .bench import Bench, assert_same
from .partner import KINDS, pool
from .traffic import random_request, random_response, request, response

MAKERS = {"request": random_request, "response": random_response}
EVERY_KIND = {
    (name, vc): (5 if "data" in name else 2) * (3 if vc is None else 1)
    for name in Flow.CLASSES
    for vc in (None, 0, 1, 2, 3)
}
NO_POOL = {key: count for key, count in EVERY_KIND.items() if key[1] is not None}

test = cocotb.test(timeout_time=40, timeout_unit="us")


def mix(count):
    return {kind: [make() for _ in range(count)] for kind, make in MAKERS.items()}


@test
@cocotb.parametrize(
    (
        ("stall", "role", "compress", "messages", "buffers"),
        [
            (0.0, TlRole.ACCELERATOR, True, 0.0, pool(64, 128)),
            (0.3, TlRole.SWITCH, True, 0.15, EVERY_KIND),
            (0.1, TlRole.DIRECT, False, 0.05, NO_POOL),
        ],
    )
)
async def everything_arrives_in_order(dut, stall, role, compress, messages, buffers):
    options = {"stall": stall, "role": role, "compress": compress, "messages": messages}
    bench = await Bench.started(dut, buffers, **options)
    count = 300 if bench.config.command_credits > 1 else 60
    await bench.exchange(mix(count), mix(count))
    bench.assert_all_credits_are_back()
    assert not bench.troubles()
    assert bench.counter("tx_requests") == bench.counter("tx_responses") == count

    seen = bench.partner.seen
    assert bench.counter("tx_compressed") == seen["got ShortRequest"]
    short = ["got BeatResponse", "got ShortResponse"]
    short += ["got ShortRequest"] * (bench.config.cache_rows > 1)
    assert all(bool(seen[name]) == compress for name in short), seen
    assert all(seen[f"got {name}"] for name in ("swap", "poison", "enables", "FullResponse")), seen


@test
async def the_least_credits_do(dut):
    bench = await Bench.started(dut, pool(1, 4), stall=0.2)
    await bench.exchange(mix(40), mix(40))
    assert bench.counter("tx_credit_waits") > 100


@test
@cocotb.parametrize(given=["request_data", "response_data"])
async def shared_data_buffers_serve_both_kinds(dut, given):
    buffers = {(name, None): 8 for name in ("request_commands", "response_commands", given)}
    bench = await Bench.started(dut, buffers, shared=True, stall=0.1)
    await bench.exchange(mix(50), {})

    # Requests that are never retired must leave enough for a whole response.
    bench.partner.keeping = {"request"}
    bench.sources["request"].send(*(request(WRITE, 1) for _ in range(8)))
    await bench.cycles(150)
    assert len(bench.partner.received["request"]) == 50 + 4
    await bench.exchange({"response": [response(4) for _ in range(5)]}, {})


@test
@cocotb.parametrize(stuck=KINDS)
async def neither_kind_waits_for_the_other(dut, stuck):
    """The stuck kind fills every buffer on its way, in both directions."""
    bench = await Bench.started(dut, pool(4, 8))
    (other,) = set(KINDS) - {stuck}
    partner, jam = (
        bench.partner,
        [MAKERS[stuck]() for _ in range(bench.config.command_credits + 40)],
    )
    partner.keeping, bench.sinks[stuck].stall = {stuck}, 1.0
    bench.sources[stuck].send(*jam)
    partner.to_send[stuck] += jam
    await bench.cycles(60 + 4 * bench.config.command_credits)
    assert not bench.sources[stuck].handshake.ready.value
    assert partner.to_send[stuck]

    flow = [MAKERS[other]() for _ in range(30)]
    bench.sources[other].send(*flow)
    partner.to_send[other] += flow
    await bench.until(lambda: len(partner.received[other]) == len(bench.sinks[other].parcels) == 30)

    partner.keeping, bench.sinks[stuck].stall = set(), 0.0
    arrived = bench.sinks[stuck].parcels
    await bench.until(lambda: len(partner.received[stuck]) == len(arrived) == len(jam))
    assert_same(arrived, partner.sent[stuck])
    assert_same(partner.received[stuck], [*map(bench.arriving, jam)])


@test
async def a_sender_that_never_rests_keeps_to_the_rate_limits(dut):
    """Fields without data, behind a slow link. The partner checks the limits."""
    bench = await Bench.started(dut)
    bench.wire.stall = 0.8
    await bench.exchange({"request": [request(READ) for _ in range(60)]}, {})
    await bench.exchange({"response": [response() for _ in range(60)]}, {})
    seen = bench.partner.seen
    assert min(seen["got 1 requests"], seen["got 1 responses"]) > 40


@test
async def the_link_may_go_down_at_any_time(dut):
    """What arrives is a prefix of what was sent, and each connection starts afresh."""
    bench = await Bench.started(dut, stall=0.2, messages=0.05)
    for _ in range(12):
        outward, old = mix(15), bench.partner
        for kind in KINDS:
            bench.sinks[kind].parcels.clear()
            bench.sinks[kind].stall = random.choice((0.0, 0.5, 0.9))
            bench.sources[kind].send(*outward[kind])
            old.to_send[kind] += outward[kind]
        await bench.cycles(random.randrange(1, 60))
        await bench.link_down(random.choice((1, 2, 30)))
        bench.link_up(bench.new_partner(messages=0.05))
        bench.mute = True
        await bench.until(lambda: not any(source.queue for source in bench.sources.values()))
        await bench.link_down(1)
        await bench.connect(bench.new_partner(messages=0.05))
        await bench.until(lambda: not (dut.m_req_tvalid.value or dut.m_rsp_tvalid.value))
        for kind in KINDS:
            got = bench.sinks[kind].parcels
            assert_same(got, old.sent[kind][: len(got)])
            got = old.received[kind]
            assert_same(got, [*map(bench.arriving, outward[kind][: len(got)])])
            assert not bench.partner.received[kind]
        bench.assert_all_credits_are_back()
    await bench.exchange(mix(40), mix(40))
    assert all(name.startswith("drop_") for name in bench.troubles())


@test
async def a_reset_in_mid_traffic_leaves_nothing_behind(dut):
    bench = await Bench.started(dut)
    for kind, parcels in mix(6).items():
        bench.sources[kind].send(*parcels)
        bench.partner.to_send[kind] += parcels * 5
        bench.sinks[kind].stall = 1.0
    bench.wire.stall = 0.9
    await bench.until(lambda: not any(source.queue for source in bench.sources.values()))
    await bench.link_down(1)
    await reset(dut)
    for sink in bench.sinks.values():
        sink.stall = 0.0
    await bench.connect(bench.new_partner())
    await bench.exchange(mix(20), mix(20))
    bench.assert_all_credits_are_back()
    assert not bench.troubles()
