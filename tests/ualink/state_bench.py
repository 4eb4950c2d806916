"""Link states, containment, and the error injector."""

import cocotb
from cocotb.triggers import ClockCycles, FallingEdge, RisingEdge

from podlink.ualink import DownReason, LinkState
from podlink_sim.cocotb.ualink_dl import TlFlit

from .bench import SOME, Bench, flip, is_payload, test


def silence(passage):
    passage.data = b""


async def stays_silent(bench, state, reason):
    await bench.flit_times(3)
    flits = len(bench.partner.flits_from_dut), len(bench.partner.poisoned)
    delivered = len(bench.sink.received)
    for _ in range(150):
        await RisingEdge(bench.dut.clk)
        assert not bench.dut.m_phy_tvalid.value
        assert not bench.dut.link_up.value
    assert flits == (len(bench.partner.flits_from_dut), len(bench.partner.poisoned))
    assert (bench.state, bench.down_reason) == (state, reason)
    assert len(bench.sink.received) == delivered
    assert not bench.dut.status_tl_online.value
    assert not bench.dut.status_unacknowledged.value


async def recovers(bench, link_downs=1):
    bench.forget()
    await bench.opened()
    await bench.finish()
    assert bench.count("link_downs") == link_downs


async def in_full_flow(dut):
    bench = await Bench.online(dut)
    bench.send(400, 400)
    await bench.flit_times(8)
    return bench


@test
async def it_climbs_from_fault_through_idle_and_nop(dut):
    bench = await Bench.start(dut, rs_fault=1, hold_idle=1)
    bench.send(20)
    await bench.flit_times(3)
    assert bench.state == LinkState.FAULT
    dut.rs_fault.value = 0
    await bench.flit_times(3)
    assert bench.state == LinkState.IDLE
    assert not bench.partner.flits_from_dut
    dut.hold_idle.value = 0
    await bench.flit_times(9)
    assert (bench.state, dut.link_up.value) == (LinkState.NOP, 0)
    await bench.flit_times(3)
    assert (bench.state, dut.link_up.value) == (LinkState.UP, 1)
    await bench.finish()
    assert next(n for n, p in enumerate(bench.partner.flits_from_dut) if is_payload(p)) == 12
    bench.expect()


@test
async def it_comes_up_only_after_two_good_flits_in_a_row(dut):
    bench = await Bench.start(dut, settings_ack_timeout=5)
    bench.partner.to_dut = silence
    await bench.flit_times(15)
    bench.partner.to_dut = lambda passage: len(bench.partner.flits_to_dut) % 2 and flip(passage)
    await bench.flit_times(15)
    assert bench.state == LinkState.NOP
    assert not any(map(is_payload, bench.partner.flits_from_dut))
    bench.partner.to_dut, dut.settings_ack_timeout.value = None, 0
    await bench.flit_times(4)
    assert bench.state == LinkState.UP
    await bench.opened()
    await bench.finish()


@test
@cocotb.parametrize(cycles=[0, 4, 9])
async def a_fault_takes_it_down_until_it_clears(dut, cycles):
    bench = await in_full_flow(dut)
    await ClockCycles(dut.clk, cycles + 1)
    dut.rs_fault.value = 1
    await stays_silent(bench, LinkState.FAULT, DownReason.FAULT)
    dut.rs_fault.value = 0
    await recovers(bench)


@test
async def a_fault_of_one_cycle_under_a_stalled_phy_leaves_whole_flits(dut):
    bench = await in_full_flow(dut)
    await ClockCycles(dut.clk, 4)
    bench.partner.sink.stall = 1.0
    await bench.flit_times(1)
    await bench.pulse(dut.rs_fault)
    await bench.flit_times(4)
    bench.partner.sink.stall = 0.0
    await bench.flit_times(2)
    assert len(bench.partner.poisoned) == 1
    await recovers(bench)


@test
async def it_may_be_held_idle(dut):
    bench = await in_full_flow(dut)
    dut.hold_idle.value = 1
    await stays_silent(bench, LinkState.IDLE, DownReason.DISABLED)
    dut.hold_idle.value = 0
    await recovers(bench)


@test
async def four_control_flits_in_a_row_mean_that_the_partner_is_down(dut):
    async def control_flits(count):
        bench.partner.to_dut = silence
        await bench.flit_times(2)
        for _ in range(count):
            await bench.pulse(dut.rs_control_flit)
            await bench.flit_times()
        bench.partner.to_dut = None

    bench = await Bench.online(dut)
    for _ in range(2):
        await control_flits(3)
        await bench.finish()
    bench.expect(**dict.fromkeys(["bad_sequence", "bad_ambiguous", "replay_requests"], 0))
    await control_flits(4)
    assert (dut.link_up.value, bench.down_reason) == (0, DownReason.PARTNER_IDLE)
    await recovers(bench)


@test
@cocotb.parametrize((("loss", "setting", "limit"), [(silence, 0, 128), (flip, 20, 20)]))
async def it_goes_down_when_no_intact_flit_comes_even_if_idle(dut, loss, setting, limit):
    bench = await Bench.online(dut, settings_silence_limit=setting)
    bench.partner.to_dut = loss
    await bench.flit_times(limit - 1)
    assert dut.link_up.value
    bench.partner.strict = False
    await bench.until(lambda: not dut.link_up.value, within=5)
    await bench.flit_times(3)
    assert (bench.state, bench.down_reason) == (LinkState.NOP, DownReason.SILENCE)
    bench.partner.to_dut = None
    await recovers(bench)
    assert bench.count("silences") == 1


@test
async def the_phy_may_stall_it_for_a_control_flit_at_any_beat(dut):
    bench = await in_full_flow(dut)
    for _ in range(10):
        bench.partner.sink.stall = 1.0
        await bench.flit_times()
        bench.partner.sink.stall = 0.0
        await ClockCycles(dut.clk, 11)
    await bench.finish()
    bench.expect()


@test
@cocotb.parametrize(before=[0, 3, 9, 14, 28])
async def a_poisoned_tl_flit_is_contained(dut, before):
    bench = await Bench.online(dut)
    bench.partner.allows_poison = True
    del bench.source.handshake.pins["poison"]
    dut.s_tl_poison.value = 0
    bench.send(before)
    while len(bench.source.sent) < before:
        await FallingEdge(dut.clk)
    dut.s_tl_poison.value = 1
    bench.source.to_send += [TlFlit.random() for _ in range(30)]
    while len(bench.source.sent) == before:
        await FallingEdge(dut.clk)
    dut.s_tl_poison.value = 0
    await stays_silent(bench, LinkState.IDLE, DownReason.TX_CONTAINMENT)
    assert len(bench.partner.poisoned) == 1
    start = bench.source.sent[before].data[:4]
    good = [p for p in bench.partner.flits_from_dut if p.data not in bench.partner.poisoned]
    assert not any(start in passage.flit.body.sectors for passage in good)
    assert len(bench.model.received) <= before
    await bench.pulse(dut.hold_idle)
    await recovers(bench)


@test
async def the_tl_may_contain_what_it_received(dut):
    bench = await in_full_flow(dut)
    await bench.pulse(dut.contain)
    await ClockCycles(dut.clk, 3)
    delivered = len(bench.sink.received)
    await stays_silent(bench, LinkState.IDLE, DownReason.RX_CONTAINMENT)
    assert len(bench.sink.received) == delivered
    await bench.pulse(dut.hold_idle)
    await recovers(bench)


@test
@cocotb.parametrize((("period", "burst"), [(0, 0), (0, 5), (25, 0), (30, 3)]))
async def the_injector_inverts_crcs_that_a_replay_then_mends(dut, period, burst):
    bench = await Bench.online(dut, inject_burst=burst)
    bench.partner.allows_poison = True
    bench.send(300)
    if period:
        dut.inject_period.value = period
        await bench.flit_times(3 * period + burst + 2)
        dut.inject_period.value = 0
    else:
        await bench.flit_times(2)
        await bench.pulse(dut.inject_once)
    await bench.finish()
    damaged = (3 if period else 1) * (burst or 1)
    assert len(bench.partner.poisoned) == damaged
    bench.expect(tx_injected=damaged, replays=SOME)
