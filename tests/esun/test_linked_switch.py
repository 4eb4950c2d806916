import itertools
import random
from dataclasses import replace

import cocotb
import pytest
from cocotb.triggers import ClockCycles

from podlink.esun import LinkedSwitch, LinkedSwitchConfig
from podlink_sim.cocotb import PacketSink, PacketSource, reset, run_bench, start
from podlink_sim.codecs import CfUpdate, append_fcs
from tests.esun.switch_bench import XPU, after_a_hop, frame_to, on_the_wire

CONFIG = LinkedSwitchConfig(
    ports=2,
    width=128,
    table_entries=16,
    buffer_bytes=8192,
    peer_buffer_bytes=8192,
    gap_cycles=200,
    fcs_stages=5,
    lookup_cycles=4,
)
CREDITS = CONFIG.link.credit_limit(8192)
LATENCY = 30

bench = cocotb.test(timeout_time=10, timeout_unit="us")


class Peer:
    """The far end of one port's cable."""

    def __init__(self, dut, port):
        self.dut, self.port = dut, port
        self.source = PacketSource(dut, f"s{port:02}_phy", hold_sideband=True)
        self.sink = PacketSink(dut, f"m{port:02}_phy")
        self.reports_out = PacketSource(dut, f"s{port:02}_ctl")
        self.reports_in = PacketSink(dut, f"m{port:02}_ctl")

    def report(self, requests=0, responses=0):
        update = CfUpdate(vc_a=0, freed_a=requests, vc_b=1, freed_b=responses)
        self.reports_out.send(update.encode())

    def freed(self):
        """The totals in the switch's latest report."""
        update = CfUpdate.decode(self.reports_in.drain()[-1].data)
        return update.freed_a, update.freed_b

    def send(self, *frames):
        for frame in frames:
            self.source.send(on_the_wire(frame))

    async def recv(self):
        while (packet := await self.sink.recv()).data[12:14] == b"\x88\x08":
            pass
        return packet

    async def expect(self, *frames):
        assert [await self.recv() for _ in frames] == [on_the_wire(after_a_hop(f)) for f in frames]

    def losses(self):
        names = [name for name in LinkedSwitch.COUNTERS if name.startswith(("bad_", "drop_"))]
        pins = {name: getattr(self.dut, f"counters{self.port:02}_{name}") for name in names}
        return {name: int(pin.value) for name, pin in pins.items() if pin.value != 0}


async def bring_up(dut, peers):
    assert (dut.up00.value, dut.up01.value) == (0, 0)
    for peer in peers:
        peer.report()
    await ClockCycles(dut.clk, 30)
    assert (dut.up00.value, dut.up01.value) == (1, 1)


async def connected(dut):
    peers = Peer(dut, 0), Peer(dut, 1)
    await start(dut)
    await ClockCycles(dut.clk, 1)
    await bring_up(dut, peers)
    return peers


@bench
async def frames_cut_through_without_gaps(dut):
    near, far = await connected(dut)
    for size in 128, 129, 1500, 4650:
        frame = frame_to(XPU + 1, size, cos=size > 1500)
        near.send(frame)
        packet = await far.recv()
        assert packet == on_the_wire(after_a_hop(frame))
        assert packet.start - near.source.sent[-1].start == LATENCY
        assert packet.end - packet.start + 1 == -(-size // CONFIG.lanes)


@bench
async def a_class_without_credit_waits_and_loses_nothing(dut):
    near, far = await connected(dut)
    requests = [frame_to(XPU + 1, cos=random.choice([0, 2, 4, 6])) for _ in range(CREDITS)]
    responses = [frame_to(XPU + 1, 200, cos=1) for _ in range(5)]
    near.send(*requests)  # a credit each, back to back
    await ClockCycles(dut.clk, 4 * CREDITS + 400)
    passed, returned = far.sink.count(), near.freed()[0]
    assert 0 < passed <= returned < CREDITS
    await far.expect(*requests[:passed])

    more = [frame_to(XPU + 1, cos=0) for _ in range(returned)]  # all that the credits allow
    near.send(*more, *responses)
    await far.expect(*responses)

    for number, frame in enumerate([*requests[passed:], *more], passed):
        far.report(requests=number, responses=20)
        await far.expect(frame)
    await ClockCycles(dut.clk, 400)
    assert near.freed() == (CREDITS + returned, 20)
    assert near.losses() == far.losses() == {}


@bench
async def a_dropped_frame_gives_its_credits_back(dut):
    near, far = await connected(dut)
    good = frame_to(XPU + 1, cos=0)
    near.send(frame_to(XPU + 7, 132, cos=1), replace(good, ethertype=0x0800), good)
    await far.expect(good)
    await ClockCycles(dut.clk, 400)
    assert near.freed() == (2, 2)
    assert near.losses() == {"drop_no_route": 1, "drop_ethertype": 1}


@bench
async def a_bad_frame_leaves_poisoned(dut):
    near, far = await connected(dut)
    frame = frame_to(XPU, 300)
    far.source.send(frame.encode() + bytes(4))
    far.send(frame)
    assert (await near.recv()).data == on_the_wire(after_a_hop(frame), bad=True).data
    await near.expect(frame)
    assert far.losses() == {"bad_fcs": 1}


async def send_paced(dut, peer, data, *, ends=True):
    """Sends four beats in five cycles."""
    pins, lanes = peer.source.handshake, CONFIG.lanes
    for index, at in enumerate(range(0, len(data), lanes), 1):
        chunk, last = data[at : at + lanes], ends and at + lanes >= len(data)
        word, keep = int.from_bytes(chunk, "little"), (1 << len(chunk)) - 1
        await pins.put({"tdata": word, "tkeep": keep, "tlast": int(last), "tuser": 0})
        pins.rest()
        if index % 4 == 0:
            await ClockCycles(dut.clk, 1)


async def take_paced(dut, peer, pause=0):
    """After ``pause`` cycles, takes four beats in five cycles."""
    for cycle in itertools.count():
        peer.sink.stall = float(cycle < pause or cycle % 5 == 0)
        await ClockCycles(dut.clk, 1)


@bench
async def a_paused_phy_costs_no_frame(dut):
    """The pause ends while the input is sending its next frame to another output."""
    near, far = await connected(dut)
    cocotb.start_soon(take_paced(dut, near))
    cocotb.start_soon(take_paced(dut, far, pause=200))
    frames = [frame_to(XPU + port, 2048, cos=0) for port in (1, 0)]
    for frame in frames:
        await send_paced(dut, near, on_the_wire(frame).data)
    await far.expect(frames[0])
    await near.expect(frames[1])
    assert near.losses() == far.losses() == {}


@bench
async def a_backlog_leaves_without_a_bubble(dut):
    near, far = await connected(dut)
    far.sink.stall = 1.0
    frames = [frame_to(XPU + 1, size, cos=0) for size in (512, 64, 64, 256, 80, 128, 64)]
    near.send(*frames)
    await ClockCycles(dut.clk, 250)
    far.sink.stall = 0.0
    packets = [await far.recv() for _ in frames]
    assert packets == [on_the_wire(after_a_hop(frame)) for frame in frames]
    assert {after.start - before.end for before, after in itertools.pairwise(packets)} == {1}


@bench
@cocotb.parametrize(phy_down=[False, True])
async def an_unfinished_frame_frees_its_output(dut, phy_down):
    near, far = await connected(dut)
    await send_paced(dut, near, on_the_wire(frame_to(XPU + 1, 1000)).data[:320], ends=False)
    dut.phy_down00.value = phy_down
    far.send(waiting := frame_to(XPU + 1))
    cut, after = await far.recv(), await far.recv()
    assert cut.data == append_fcs(cut.data[:-4], poisoned=True)
    assert after == on_the_wire(after_a_hop(waiting))
    assert (after.start - cut.end < CONFIG.gap_cycles // 2) == phy_down
    dut.phy_down00.value = 0
    near.send(frame := frame_to(XPU + 1))
    await far.expect(frame)
    assert (near.losses(), dut.counters00_rx_unfinished.value) == ({"bad_fcs": 1}, 1)


@bench
async def the_links_come_up_again_after_a_reset(dut):
    near, far = peers = await connected(dut)
    near.send(frame_to(XPU + 1, 3000))
    await ClockCycles(dut.clk, 60)
    await reset(dut)
    await ClockCycles(dut.clk, 1)
    await bring_up(dut, peers)
    near.send(frame := frame_to(XPU + 1))
    await far.expect(frame)
    assert near.losses() == far.losses() == {}


def test_linked_switch(tmp_path):
    run_bench(LinkedSwitch(CONFIG), __name__, tmp_path)


@pytest.mark.parametrize(
    ("field", "value"), [("classes", 1), ("buffer_bytes", 4096), ("flow_control", "pause")]
)
def test_bad_parameters_are_refused(field, value):
    with pytest.raises(ValueError, match=field):
        LinkedSwitchConfig(**{field: value})
