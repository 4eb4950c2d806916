"""One end starts anew and the other is not told: nothing of the old connection is misread."""

import cocotb

from podlink.ualink import DownReason, LinkState
from podlink_sim.cocotb.runner import reset
from podlink_sim.cocotb.ualink_dl import DlModel
from podlink_sim.codecs.ualink_dl import LAST_SEQ
from podlink_sim.codecs.ualink_dl_messages import NoOp, UartData

from .bench import SOME, Bench, flip, is_payload, once, test
from .message_bench import ACK, REQUEST, reply_to, scripted


@test
@cocotb.parametrize(busy=[False, True], delay=[0, 150])
async def a_partner_that_restarts_twice_is_followed(dut, busy, delay):
    bench = await Bench.online(dut, delay=delay)
    for restarts in 1, 2:
        bench.send(300 * busy, 300 * busy)
        await bench.flit_times(9)
        bench.model.restart()
        bench.partner.follows = False
        await bench.until(lambda: not dut.link_up.value, within=12)
        assert bench.down_reason == DownReason.PARTNER_RESTART
        await bench.flit_times(2)
        bench.forget()
        await bench.opened()
        await bench.finish()
        assert bench.count("partner_restarts") == bench.count("link_downs") == restarts


@test
async def after_its_own_reset_it_takes_nothing_from_a_partner_that_has_not_heard(dut):
    bench = await Bench.online(dut)
    bench.partner.follows = bench.partner.strict = False
    for _ in range(2):
        bench.send(50, 500)
        await bench.flit_times(8)
        await reset(dut)
        delivered = len(bench.sink.received)
        bench.source.clear()
        bench.model.sender.replay_from(1)  # even the number that a new link begins with
        await bench.flit_times(30)
        assert (bench.state, len(bench.sink.received)) == (LinkState.NOP, delivered)
        assert bench.count("bad_stale") == SOME
        bench.model.received.clear()
        bench.model.restart()
        bench.forget()
        await bench.opened()
        await bench.finish()
        bench.forget()


async def cut_at_the_wrap(dut, action, uart_words=()):
    """Does ``action`` once both ends have sent flit 511, and the partner's ends in mid TL flit.

    The headers of an end that stands there are those of one that has just started.
    """
    bench = await Bench.online(dut, DlModel())
    model = bench.model
    while any(left := (LAST_SEQ - model.receiver.last, LAST_SEQ - 1 - model.sender.newest)):
        bench.send(*map(bool, left))
        await bench.flit_times(1 if min(filter(None, left)) > 6 else 6)

    def at_the_cut(passage):
        assert (passage.seq, bool(model.packer.carry)) == (LAST_SEQ, True)
        action(bench)

    if uart_words:
        bench.management.send(UartData(words=uart_words))
    bench.send(0, 12)
    bench.partner.to_dut = hook = once(at_the_cut, is_payload)
    await bench.until(lambda: hook.hit)
    return bench


@test
@cocotb.parametrize(case=["offline", "mid_uart", "noisy"])
async def a_restart_at_the_wrap_is_seen_in_the_first_word(dut, case):
    def restart(bench):
        bench.model.restart()
        bench.partner.strict = False
        if case == "offline":
            bench.management.answering = False
            bench.management.send(NoOp())

    bench = await cut_at_the_wrap(dut, restart, (1,) * 20 if case == "mid_uart" else ())
    if case == "noisy":  # the explicit NOP is lost, so that none after it can be accepted
        bench.partner.to_dut = once(flip, lambda passage: passage.header.explicit)
    await bench.until(lambda: not dut.link_up.value, within=40)
    assert bench.down_reason == DownReason.PARTNER_RESTART
    await bench.flit_times(2)
    assert bench.sink.received == bench.to_core[:-3]
    bench.forget()
    await bench.opened()
    await bench.finish()


@test
async def a_partner_that_only_pauses_at_the_wrap_is_no_restart(dut):
    """Nor are UART words that read like the first word of a connection."""

    def fill_buffer(bench):
        bench.model.sender.replay_flits = 0

    words = (*NoOp().encode() * 10, *REQUEST.encode() * 10)
    bench = await cut_at_the_wrap(dut, fill_buffer, words)
    await bench.flit_times(30)
    bench.model.sender.replay_flits = bench.model.replay_flits
    await bench.finish()
    bench.expect()


@test
@cocotb.parametrize(words=[[], [REQUEST]])
async def it_delivers_nothing_before_the_partners_ack(dut, words):
    """The partner had paused at the wrap; or its old Request was taken for its new first flit."""
    bench = await scripted(dut)
    await reply_to(bench, *words)
    bench.partner.strict = False
    bench.management.channels.online[0] = True
    bench.model.packer.carry = bytes(20)
    bench.send(0, 200)
    await bench.rest()
    assert (bench.sink.received, bench.count("drop_offline")) == ([], SOME)


@test
async def a_tl_flit_may_follow_the_partners_ack_at_once(dut):
    bench = await scripted(dut)
    bench.management.channels.online[0] = bench.model._tl_open = True
    bench.management.send(ACK)
    await bench.finish(0, 12)
    carrier = next(filter(is_payload, bench.partner.flits_to_dut))
    assert carrier.flit.body.segment_headers[0] & 0x11 == 0x11, "the stimulus missed a case"
    bench.expect()


@test
async def a_phy_that_stalls_while_the_channel_opens_is_no_restart(dut):
    def withhold(passage):
        passage.data = b""

    bench = await scripted(dut, settings_silence_limit=2000)
    bench.partner.to_dut = withhold
    await bench.flit_times(1100)
    bench.partner.to_dut = None
    bench.management.send(ACK)
    await bench.finish(5, 0)
    assert bench.count("link_downs") == 0
