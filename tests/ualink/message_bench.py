"""Rate, identity and channel messages."""

from itertools import pairwise

import cocotb

from podlink.ualink import DownReason
from podlink_sim.cocotb.ualink_dl import DlModel
from podlink_sim.codecs.ualink_dl_messages import (
    ONLINE,
    Channel,
    ChannelCommand,
    DeviceId,
    NoOp,
    PortNumber,
    TlRate,
)

from .bench import Bench, test

REQUEST = Channel(command=ChannelCommand.REQUEST, target=ONLINE)
ACK = Channel(command=ChannelCommand.ACK, target=ONLINE, response=ONLINE)
PENDING = Channel(command=ChannelCommand.PENDING, response=ONLINE)
REQUEST_OFFLINE = Channel(command=ChannelCommand.REQUEST)
ACK_OFFLINE = Channel(command=ChannelCommand.ACK)


async def reply_to(bench, *messages):
    """All that the core says in the next ten flit times: a quarter of 1 us at 200 Gb/s."""
    before = len(bench.management.heard)
    for message in messages:
        bench.management.send(message)
    await bench.flit_times(10)
    return bench.management.heard[before:]


async def scripted(dut, **inputs):
    """A link that is up, with a partner that says only what the test tells it to."""
    bench = await Bench.start(dut, DlModel(channels=[]), **inputs)
    bench.management.answering = False
    await bench.flit_times(20)
    assert dut.link_up.value
    return bench


async def gaps_between_tl_flits(bench, count):
    before = len(bench.source.sent)
    await bench.finish(count, 0)
    times = [flit.time for flit in bench.source.sent[before + 4 :]]
    return [later - earlier for earlier, later in pairwise(times)]


@test
@cocotb.parametrize(rate=[3125, 12500, 25000])
async def it_paces_itself_evenly_to_the_partners_rate(dut, rate):
    bench = await Bench.online(dut)
    assert await reply_to(bench, TlRate(rate=rate)) == [TlRate(ack=1)]
    assert dut.status_peer_rate.value == rate
    gaps = await gaps_between_tl_flits(bench, 105)
    assert -1 <= sum(gaps) - 100 * 31250 / rate <= 2
    assert min(gaps) >= 31250 // rate - 1
    assert await reply_to(bench, TlRate(rate=31250)) == [TlRate(ack=1)]
    assert sum(await gaps_between_tl_flits(bench, 162)) == 160
    bench.expect()


@test
async def it_tells_its_own_rate_and_waits_for_the_ack(dut):
    bench = await Bench.online(dut)
    assert (bench.heard(TlRate), dut.status_rate_acknowledged.value) == ([], 1)
    bench.management.answering = False
    for setting, rate in (3125, 3125), (0, 31250):
        dut.settings_rate.value = setting
        assert await reply_to(bench) == [TlRate(rate=rate)]
        # A request that crosses is no answer.
        assert await reply_to(bench, TlRate(rate=15625)) == [TlRate(ack=1)]
        assert not dut.status_rate_acknowledged.value
        assert await reply_to(bench, TlRate(ack=1)) == []
        assert dut.status_rate_acknowledged.value
        assert set(await gaps_between_tl_flits(bench, 15)) == {31250 // min(rate, 15625)}
    bench.expect()


@test
async def a_rate_that_changes_before_its_ack_is_told_afterwards(dut):
    bench = await Bench.online(dut, delay=80)
    for rate in 3125, 9000, 20000:
        dut.settings_rate.value = rate
        await bench.flit_times(2)
        assert not dut.status_rate_acknowledged.value
    await bench.until(lambda: dut.status_rate_acknowledged.value, within=50)
    assert bench.heard(TlRate)[-1] == TlRate(rate=20000)


@test
async def identities_are_exchanged_whichever_end_asks(dut):
    def peer():
        device = {
            name: getattr(dut, f"status_peer_device_{name}") for name in ("valid", "type", "id")
        }
        port = {"valid": dut.status_peer_port_valid, "port": dut.status_peer_port_number}
        values = ({name: int(pin.value) for name, pin in pins.items()} for pins in (device, port))
        return DeviceId(**next(values)), PortNumber(**next(values))

    # Without `valid`, the value must not be sent.
    bench = await Bench.online(dut, settings_device_id=0x2A5, settings_port_number=0xC31)
    theirs = DeviceId(valid=1, type=0, id=0x3FF), PortNumber(valid=1, port=0xFFF)
    assert set(await reply_to(bench, *theirs)) == {DeviceId(ack=1), PortNumber(ack=1)}
    assert peer() == theirs

    dut.settings_device_valid.value = dut.settings_device_type.value = 1
    dut.settings_port_valid.value = 1
    theirs = DeviceId(valid=1, type=1, id=0x15A), PortNumber(valid=1, port=0x3CE)
    bench.management.device, bench.management.port = theirs
    await bench.pulse(dut.identify)
    ours = [DeviceId(valid=1, type=1, id=0x2A5, ack=ack) for ack in (0, 1)]
    ours += [PortNumber(valid=1, port=0xC31, ack=ack) for ack in (0, 1)]
    assert set(await reply_to(bench)) == set(ours[::2])
    assert peer() == theirs

    bench.management.send(theirs[0])
    bench.management.send(theirs[1])
    await bench.pulse(dut.identify)
    crossed = await reply_to(bench)
    assert (len(crossed), set(crossed)) == (4, set(ours))
    bench.expect()


@test
async def no_ops_and_reserved_bits_are_ignored_and_unknown_messages_counted(dut):
    bench = await Bench.online(dut)
    bench.management.words += [0xFFFFFE00, 0x0000003C, 0x000001C0, 0x00000084]
    assert await reply_to(bench, NoOp()) == []
    bench.management.words.append(0x7A12EF02)
    assert await reply_to(bench) == [TlRate(ack=1)]
    await bench.finish()
    bench.expect(bad_message=3)


@test
async def as_requester_it_sends_tl_flits_only_behind_its_confirming_ack(dut):
    bench = await scripted(dut)
    bench.send(30)
    assert bench.management.heard == [REQUEST]
    assert (await reply_to(bench), bench.model.received) == ([], [])
    bench.management.send(ACK)
    await bench.until(lambda: bench.model.received, within=10)
    assert bench.management.heard == [REQUEST, ACK]
    assert dut.status_tl_online.value
    await bench.finish(0, 0)
    bench.expect()


@test
async def a_request_that_is_never_answered_restarts_the_link(dut):
    """A restart can leave the answer looking like a duplicate, and both ends waiting for good."""
    bench = await scripted(dut)
    await bench.flit_times(1010)
    assert dut.link_up.value
    await bench.until(lambda: not dut.link_up.value, within=20)
    assert bench.down_reason == DownReason.PARTNER_RESTART
    await bench.opened()
    await bench.finish()
    assert bench.count("partner_restarts") == 1


@test
async def crossing_requests_are_each_acknowledged_and_confirmed(dut):
    bench = await scripted(dut)
    assert await reply_to(bench, REQUEST) == [ACK]
    assert not dut.status_tl_online.value
    assert await reply_to(bench, ACK) == [ACK]
    assert await reply_to(bench, ACK) == []
    assert dut.status_tl_online.value
    bench.expect()


@test
async def after_pending_it_waits_for_the_partners_request(dut):
    bench = await scripted(dut)
    bench.send(5)
    assert await reply_to(bench, PENDING) == []
    assert await reply_to(bench) == []
    assert await reply_to(bench, REQUEST) == [ACK]
    assert (dut.status_tl_online.value, bench.model.received) == (0, [])
    assert await reply_to(bench, ACK) == []
    await bench.finish(5, 0)
    bench.expect()


@test
async def a_nack_ends_the_exchange_with_no_change(dut):
    bench = await scripted(dut)
    bench.send(5)
    assert ACK not in await reply_to(bench, Channel(command=ChannelCommand.NACK, response=ONLINE))
    assert (dut.status_tl_online.value, bench.model.received) == (0, [])
    bench.management.answering = True
    bench.management.channels.request(0)
    await bench.opened()
    await bench.finish()


@test
async def held_offline_it_answers_pending_and_drops_tl_flits_and_asks_later(dut):
    bench = await scripted(dut, settings_tl_offline=1)
    assert bench.management.heard == [NoOp()]
    assert await reply_to(bench, REQUEST) == [PENDING]
    bench.management.channels.online[0] = True
    bench.send(0, 23)
    await bench.rest()
    assert bench.sink.received == []
    bench.to_core.clear()
    dut.settings_tl_offline.value = 0
    assert await reply_to(bench) == [REQUEST]
    assert await reply_to(bench, ACK) == [ACK]
    await bench.finish()
    bench.expect(drop_offline=23)


@test
async def it_takes_the_channel_offline_in_full_flow_and_back_with_no_loss(dut):
    bench = await Bench.online(dut, delay=50)
    bench.send(300, 300)
    await bench.flit_times(5)
    bench.management.heard.clear()
    dut.settings_tl_offline.value = 1
    await bench.flit_times(25)
    assert bench.management.heard == [REQUEST_OFFLINE, ACK_OFFLINE]
    assert not dut.status_tl_online.value
    assert 0 < len(bench.model.received) < 300
    dut.settings_tl_offline.value = 0
    await bench.finish()
    bench.expect()


@test
async def a_tl_flit_that_is_lost_to_a_closed_channel_is_contained(dut):
    bench = await Bench.online(dut)
    await bench.finish()
    bench.management.answering = False
    assert await reply_to(bench, REQUEST_OFFLINE) == [ACK_OFFLINE]
    assert await reply_to(bench, ACK_OFFLINE) == []
    bench.management.channels.online[0] = True
    bench.send(0, 1)
    await bench.until(lambda: not dut.link_up.value, within=8)
    await bench.flit_times()
    assert (bench.down_reason, bench.count("drop_offline")) == (DownReason.RX_CONTAINMENT, 1)
    assert bench.sink.received == bench.to_core[:-1]


@test
async def the_partner_may_take_the_channel_offline_and_back(dut):
    bench = await Bench.online(dut)
    bench.management.answering = False
    assert await reply_to(bench, REQUEST_OFFLINE) == [ACK_OFFLINE]
    assert await reply_to(bench, ACK_OFFLINE) == []
    bench.send(5)
    assert await reply_to(bench) == []
    assert (dut.status_tl_online.value, bench.model.received) == (0, [])
    assert await reply_to(bench, REQUEST) == [ACK]
    assert await reply_to(bench, ACK) == []
    await bench.finish()
    bench.expect()


@test
async def a_request_for_the_present_state_is_acknowledged_and_counted(dut):
    bench = await Bench.online(dut)
    bench.management.answering = False
    assert await reply_to(bench, REQUEST) == [ACK]
    assert await reply_to(bench, ACK) == []
    await bench.finish()
    bench.expect(bad_message=1)


@test
async def channel_messages_out_of_place_are_counted(dut):
    bench = await Bench.online(dut)
    bench.management.answering = False
    strays = ACK, PENDING, Channel(command=1), Channel(command=ChannelCommand.REQUEST, target=11)
    for stray in strays:
        assert all(reply.command == ChannelCommand.NACK for reply in await reply_to(bench, stray))
    await bench.finish()
    bench.expect(bad_message=len(strays))


@test
async def requests_for_both_channels_are_answered_in_their_order(dut):
    bench = await Bench.online(dut)
    bench.management.answering = False
    uart = {"target": ONLINE | 4}
    replies = await reply_to(
        bench, Channel(command=ChannelCommand.REQUEST, **uart), REQUEST_OFFLINE
    )
    assert replies == [
        Channel(command=ChannelCommand.ACK, response=ONLINE | 4, **uart),
        ACK_OFFLINE,
    ]
