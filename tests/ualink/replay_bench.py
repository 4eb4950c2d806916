"""Replay: lost flits, lost and early Acks, the wrap, and the traps of three-bit numbers."""

from itertools import pairwise

import cocotb
from cocotb.triggers import FallingEdge

from podlink.ualink import DownReason, LinkState
from podlink_sim.cocotb.ualink_dl import DlModel
from podlink_sim.codecs.ualink_dl import Op, next_seq

from .bench import SOME, Acks, Bench, flip, is_ack, is_payload, is_request, mark, once, test


def requests(bench):
    """The place of each of the core's replay requests among its flits, and what it asks for."""
    flits = enumerate(bench.partner.flits_from_dut)
    return [(place, passage.header.ack) for place, passage in flits if is_request(passage)]


def replayed(bench):
    return [passage.seq for passage in bench.partner.flits_from_dut if passage.replayed]


def request(seq):
    return once(lambda passage: passage.rewrite(op=Op.REQUEST, ack=seq), is_ack)


async def hold_flits(bench, count):
    """Has the core send about ``count`` flits that get no Ack, and returns their numbers."""
    acks, before = Acks(bench), bench.model.receiver.last
    bench.send(count * 9)
    await bench.until(lambda: len(bench.model.received) == len(bench.source.sent) == count * 9)
    return acks, list(range(before + 1, bench.model.receiver.last + 1))


@test
async def every_seventh_flit_is_explicit_and_the_rest_are_acks(dut):
    bench = await Bench.online(dut)
    await bench.finish(200, 200)
    ops = [passage.header.op for passage in bench.partner.flits_from_dut]
    assert ops == [Op.EXPLICIT if n % 7 == 6 else Op.ACK for n in range(len(ops))]


@test
@cocotb.parametrize(interleave=[0, 1, 2, 4])
async def a_request_goes_three_times_in_three_groups(dut, interleave):
    bench = await Bench.online(dut, settings_interleave=interleave)
    bench.partner.to_dut = lost = once(flip, is_payload)
    await bench.finish(0, 100)
    places, numbers = zip(*requests(bench), strict=True)
    groups = [place // (interleave or 4) for place in places]
    assert numbers == (lost.hit[0].seq,) * 3
    assert groups[0] < groups[1] < groups[2] <= groups[0] + 2 + (interleave == 1)
    assert bench.model.sender.replays == 1
    bench.expect(bad_crc=1, replay_requests=1)


@test
@cocotb.parametrize(phase=[1, 2, 3])
async def the_phy_may_say_where_a_group_starts(dut, phase):
    bench = await Bench.online(dut)
    while not (dut.m_phy_tlast.value and len(bench.partner.flits_from_dut) % 4 == phase - 1):
        await bench.partner.sink.edge
        await FallingEdge(dut.clk)
    await bench.partner.sink.edge
    await bench.pulse(dut.rs_group_start)
    bench.partner.to_dut = once(flip, is_payload)
    await bench.finish(0, 100)
    places = [place - phase for place, _ in requests(bench)]
    assert [place // 4 - places[0] // 4 for place in places] == [0, 1, 2]
    flits = bench.partner.flits_from_dut
    for place in places[1:]:  # each copy takes the first header of its group that is free
        assert place % 4 == flits[place + phase - place % 4].header.explicit


@test
@cocotb.parametrize(interleave=[1, 2, 4])
async def three_copies_of_a_request_start_one_replay(dut, interleave):
    bench = await Bench.online(dut, DlModel(channels=[0], interleave=interleave), delay=100)
    bench.partner.from_dut = lost = once(flip, is_payload)
    await bench.finish(300, 0)
    head = next(passage for passage in bench.partner.flits_from_dut if passage.replayed)
    assert (head.header.op, head.seq) == (Op.REPLAYED, lost.hit[0].seq)
    assert sum(map(is_request, bench.partner.flits_to_dut)) == 3
    bench.expect(replays=1)


@test
@cocotb.parametrize(gap=[11, 12])
async def a_request_is_ignored_for_twelve_flits_after_another(dut, gap):
    bench = await Bench.online(dut)
    acks, held = await hold_flits(bench, 20)
    await bench.until(lambda: bench.partner.flits_to_dut[-1].header.explicit)
    first = len(bench.partner.flits_to_dut)

    def hook(passage):
        acks(passage)
        place = len(bench.partner.flits_to_dut) - first
        if place in (0, gap):
            passage.rewrite(op=Op.REQUEST, ack=held[0])
        elif place == 3:
            passage.flip()  # a bad flit counts too

    bench.partner.to_dut = hook
    await bench.flit_times(45)
    assert replayed(bench) == (held if gap < 12 else held[:12] + held)
    assert dut.status_unacknowledged.value == len(held), "a request frees nothing"
    bench.partner.to_dut = None
    await bench.finish()
    bench.expect(replays=1 + (gap == 12), bad_crc=1)


@test
async def a_command_counts_even_if_its_flit_is_refused(dut):
    bench = await Bench.online(dut, delay=300)
    bench.send(0, 400)
    bench.partner.to_dut = lambda passage: passage.flip() if passage.header.explicit else None
    await bench.until(lambda: bench.count("replay_requests"))
    accepted = len(bench.sink.received)
    bench.send(20)
    await bench.until(lambda: dut.status_unacknowledged.value)
    await bench.until(lambda: not dut.status_unacknowledged.value, within=60)
    assert len(bench.sink.received) == accepted < 400
    bench.partner.to_dut, dut.settings_replay_limit.value = None, 50
    await bench.finish()


@test
async def a_lost_last_flit_is_exposed_by_the_nops_after_it(dut):
    bench = await Bench.online(dut)
    bench.partner.to_dut, bench.partner.from_dut = once(flip, is_payload), once(flip, is_payload)
    await bench.finish(1, 1)
    bench.expect(bad_crc=1, replay_requests=1, replays=1)


@test
async def a_lost_nop_on_an_idle_link_costs_no_replay(dut):
    bench = await Bench.online(dut)
    await bench.until(lambda: bench.partner.flits_to_dut[-1].header.explicit)
    bench.partner.to_dut = once(flip)
    await bench.flit_times(8)
    await bench.finish()
    bench.expect(bad_crc=1, bad_ambiguous=5, replay_requests=0)


@test
async def a_lost_ack_is_made_good_by_the_next(dut):
    bench = await Bench.online(dut)
    before = bench.model.receiver.last
    bench.partner.to_dut = once(flip, lambda p: is_ack(p) and p.header.ack != before, times=5)
    await bench.finish(1, 0)
    bench.expect(bad_crc=5)


@test
async def a_duplicate_is_dropped_and_acknowledged_again(dut):
    bench = await Bench.online(dut)
    await bench.finish(0, 30)
    last = bench.model.sender.newest
    bench.model.sender.replay_from(last - 2)
    await bench.flit_times(25)
    acks = [passage.header.ack for passage in bench.partner.flits_from_dut[-25:] if is_ack(passage)]
    assert set(acks) == {last}
    await bench.finish()
    bench.expect(bad_sequence=3)


@test
async def an_ack_may_overtake_a_replay(dut):
    bench = await Bench.online(dut)
    _, held = await hold_flits(bench, 12)
    await bench.until(lambda: bench.partner.flits_to_dut[-1].header.explicit)
    bench.partner.to_dut = request(held[0])  # the very next flit acknowledges them all
    await bench.until(lambda: replayed(bench))
    bench.send(50)
    await bench.flit_times(3)
    assert dut.status_unacknowledged.value == 0
    await bench.finish()
    assert replayed(bench)[: len(held)] == held
    bench.expect(replays=SOME)


@test
async def without_acks_the_link_goes_down_and_says_why(dut):
    bench = await Bench.online(dut, settings_ack_timeout=30)
    await bench.flit_times(40)  # an empty buffer does not time out
    acks, held = await hold_flits(bench, 3)
    await bench.flit_times(15)
    acks.seq = held[0]  # this frees a flit, and restarts the timer
    await bench.until(lambda: dut.status_unacknowledged.value == len(held) - 1)
    await bench.flit_times(28)
    assert dut.link_up.value
    await bench.flit_times(4)
    assert (bench.state, bench.down_reason) == (LinkState.IDLE, DownReason.ACK_TIMEOUT)
    assert not replayed(bench), "no timer starts a replay"
    bench.partner.to_dut = None
    await bench.flit_times(20)
    assert bench.state == LinkState.IDLE
    bench.forget()
    await bench.pulse(dut.hold_idle)
    await bench.opened()
    await bench.finish()
    assert (bench.count("ack_timeouts"), bench.count("link_downs")) == (1, 1)


@test
@cocotb.parametrize(lost=[1, 4, 6])
async def a_needless_replay_with_a_lost_head_is_not_taken_for_new_flits(dut, lost):
    """The first flit that arrives is an old one, with the low bits of the one that is due."""
    bench = await Bench.online(dut)
    await bench.finish(0, 160)
    due = next_seq(bench.model.sender.newest)
    bench.model.sender.replay_from(due - 8 - lost)
    bench.partner.to_dut = once(flip, lambda passage: passage.replayed, times=lost)
    await bench.finish(0, 100)
    bait = [passage for passage in bench.partner.flits_to_dut if passage.replayed][lost]
    assert (bait.seq, bait.header.explicit) == (due - 8, False)
    bench.expect(bad_crc=lost, bad_ambiguous=SOME)


@test
@cocotb.parametrize(limit=[50, 80])
async def a_lost_replay_is_asked_for_once_more_at_the_limit(dut, limit):
    bench = await Bench.online(dut, delay=340, settings_replay_limit=limit)
    lose = once(flip, is_payload), once(flip, lambda passage: passage.replayed)
    bench.partner.to_dut = lambda passage: [hook(passage) for hook in lose]
    await bench.finish(0, 500)
    places = [place for place, _ in requests(bench)]
    assert len(places) == 6
    assert abs(places[3] - places[0] - limit) <= 1
    assert bench.model.sender.replays == 2
    bench.expect(bad_crc=2, replay_requests=1, replay_request_repeats=1)


@test
async def the_default_limit_suits_the_buffer(dut):
    bench = await Bench.online(dut)
    bench.partner.from_dut = once(flip, is_request, times=3)
    bench.partner.to_dut = once(flip, is_payload)
    await bench.finish(0, 1)
    places = [place for place, _ in requests(bench)]
    assert abs(places[3] - places[0] - 2 * bench.config.replay_flits) <= 1


@test
async def a_limit_below_the_round_trip_wastes_time_but_loses_nothing(dut):
    bench = await Bench.online(dut, delay=340, settings_replay_limit=15)
    lose = once(flip, is_payload)

    def hook(passage):
        lose(passage)
        if passage.header.op == Op.REPLAYED and bench.model.sender.replays == 2:
            lose_head(passage)

    lose_head, bench.partner.to_dut = once(flip), hook
    await bench.finish(0, 500)
    assert bench.model.sender.replays > 2
    assert bench.count("replay_request_repeats") >= 2


@test
async def eight_marked_flits_are_missed_in_no_alignment(dut):
    """The flit after them has the low bits of the one that is due. The marked ones are intact."""
    bench = await Bench.online(dut)
    for alignment in range(7):
        await bench.until(lambda: bench.partner.flits_to_dut[-1].header.explicit)
        await bench.flit_times(alignment + 1)
        bench.partner.to_dut = once(mark, is_payload, times=8)
        await bench.finish(0, 100)
    bench.expect(bad_fec=56, replay_requests=7)


@test
async def numbers_wrap_through_losses_and_a_full_window(dut):
    bench = await Bench.online(dut, settings_replay_limit=40)
    bench.send(5600, 5600)
    await bench.until(lambda: bench.model.receiver.last > 225)
    acks = Acks(bench)
    await bench.until(lambda: dut.status_unacknowledged.value == 255)
    await bench.flit_times(4)
    taken = len(bench.source.sent)
    await bench.flit_times(4)
    assert (len(bench.source.sent), bench.model.receiver.last) == (taken, acks.seq + 255)

    # To the core: seven flits across the wrap, after which the low bits come round again.
    bench.partner.to_dut = lost = once(mark, lambda p: p.seq >= 508 or p.seq <= 3, times=7)
    ends = [once(flip, lambda passage, seq=seq: passage.seq == seq) for seq in (511, 1)]
    bench.partner.from_dut = lambda passage: [hook(passage) for hook in ends]
    await bench.until(lambda: int(dut.status_unacknowledged.value) < 4, within=4)
    await bench.finish(0, 0)
    assert [passage.seq for passage in lost.hit] == [508, 509, 510, 511, 1, 2, 3]
    assert (511, 1) in pairwise(replayed(bench))
    bench.expect(bad_fec=7, replays=SOME, tx_buffer_full=SOME)
