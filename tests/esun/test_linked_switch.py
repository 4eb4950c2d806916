import random
from dataclasses import replace

import cocotb
import pytest
from cocotb.triggers import ClockCycles

from podlink.esun import LinkedSwitch, LinkedSwitchConfig
from podlink_sim.cocotb import PacketSink, PacketSource, reset, run_bench, start
from podlink_sim.codecs import CfUpdate
from tests.esun.switch_bench import XPU, after_a_hop, frame_to, on_the_wire

CONFIG = LinkedSwitchConfig(
    ports=2, width=128, table_entries=16, buffer_bytes=8192, peer_buffer_bytes=8192
)
CREDITS = CONFIG.link.credit_limit(8192)
LATENCY = 21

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
