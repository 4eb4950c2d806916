"""The station, between UPLI's drivers and streams that return each packet to it."""

import random
from dataclasses import replace

import cocotb
from cocotb.queue import Queue
from cocotb.triggers import ClockCycles

from podlink_sim.cocotb import UpliCompleter, UpliOriginator, bench_parameters, start
from podlink_sim.cocotb.handshake import Handshake, now_ns
from podlink_sim.codecs.upli import UpliRequest, UpliResponse, UpliStatus

from .traffic import counts, flip, on_upli, random_request, until

TIMEOUT = {"timeout_time": 3, "timeout_unit": "us"}
BLOCK = bytes(range(256))


class Relay:
    """Takes packets from one of the station's streams, and gives them to its opposite."""

    def __init__(self, dut, name, stall, gapless):
        self.sink = Handshake(dut, f"m{name}", dut.clk, stall, None)
        self.source = Handshake(dut, f"s{name}", dut.clk, 0 if gapless else stall, None)
        self.source.rest()
        self.taken, self.packets = [], Queue()

    async def take(self):
        packet = []
        while True:
            packet.append(await self.sink.take())
            if packet[-1]["tlast"]:
                self.taken.append(packet)
                self.packets.put_nowait(packet)
                packet = []

    async def give(self):
        while True:
            for beat in await self.packets.get():
                await self.source.put(beat)
            self.source.valid.value = 0


class Rig:
    """``near`` sends requests, which come back to ``far``; its responses return the same way."""

    def __init__(self, dut, stall, credits):
        self.config = bench_parameters()
        self.ports = range(self.config.ports)
        options = {"ports": self.config.ports, "stall": stall, "credits": credits}
        self.near = UpliOriginator(dut, "completer", **options)
        self.far = UpliCompleter(dut, "originator", **options)
        self.requests, self.responses = (
            [Relay(dut, f"{n:02}_{kind}", stall, self.config.gapless) for n in self.ports]
            for kind in ("req", "rsp")
        )

    @classmethod
    async def create(cls, dut, *, stall=0.0, credits=None):
        rig = cls(dut, stall, credits)
        dut.link_up.value, dut.resume.value = (1 << len(rig.ports)) - 1, 0
        await start(dut)
        for relay in rig.requests + rig.responses:
            cocotb.start_soon(relay.take())
            cocotb.start_soon(relay.give())
        await until(dut, lambda: dut.up.value == dut.link_up.value)
        await until(dut, lambda: rig.near.checker.is_open and rig.far.checker.is_open)
        return rig

    async def works(self, port=0, tag=9):
        request = UpliRequest.write(0, BLOCK, port=port, tag=tag)
        self.near.send(request)
        assert await self.far.recv() == request
        self.far.send(UpliResponse.to(request))
        return await self.near.recv() == UpliResponse.to(request)


def random_responses(request):
    """A write response, a burst, or single beats."""
    data = [random.getrandbits(512) for _ in range(random.randint(0, 4))]
    whole = UpliResponse.to(request, data, status=random.randrange(15))
    if random.random() < 0.7 or not data:
        return [replace(whole, poison=random.getrandbits(len(data)))]
    offsets = random.sample(range(4), len(data))
    return [replace(whole, data=(data[0],), offset=n, last=n == offsets[-1]) for n in offsets]


@cocotb.test(**TIMEOUT)
@cocotb.parametrize(
    (("stall", "credits"), [(0.0, None), (0.4, {None: 4, 2: 3}), (0.2, dict.fromkeys(range(4), 4))])
)
async def every_packet_crosses_whole_and_in_order(dut, stall, credits):
    rig = await Rig.create(dut, stall=stall, credits=credits)
    widths = {"src": 10, "dst": 10, "vc": 2, "asi": 2, "meta_data": 8}
    requests, responses = [], []
    for tag in random.sample(range(2048), 150):
        fields = {name: random.getrandbits(bits) for name, bits in widths.items()}
        request = on_upli(random_request(), tag=tag, port=random.choice(rig.ports), **fields)
        requests.append(replace(request, poison=random.getrandbits(len(request.data))))
        rig.near.send(requests[-1])
    for _ in requests:
        for response in random_responses(await rig.far.recv()):
            responses.append(response)
            rig.far.send(response)
    await until(dut, lambda: len(rig.near.responses) == len(responses))

    def by_port(packets):
        return sorted(packets, key=lambda packet: packet.port)

    def by_channel(packets):
        return sorted(packets, key=lambda packet: (packet.port, bool(packet.data)))

    assert by_port(rig.far.requests) == by_port(requests)
    assert by_channel(rig.near.responses) == by_channel(responses)
    assert counts(dut) == {}


@cocotb.test(**TIMEOUT)
async def the_streams_show_each_field(dut):
    rig = await Rig.create(dut)
    route = {"vc": 1, "tag": 0x155, "src": 0x005, "dst": 0x22A}
    request = UpliRequest.write(0x1234_5678_9ABB_C, BLOCK[:8], meta_data=7, asi=2, attr=9, **route)
    rig.near.send(request)
    rig.far.send(UpliResponse.to(await rig.far.recv(), [5], offset=2, status=6))
    await rig.near.recv()
    header = {"command": 0x28, "address": request.addr, "length": 1, "num_beats": 1}
    header |= {"metadata": 7, "asi": 2, "attr": 9, **route}
    assert rig.requests[0].taken == [
        [
            {"tdata": word, "tstrb": lanes, "poison": 0, "tlast": n}
            | {f"header_{name}": value for name, value in header.items()}
            for n, (word, lanes) in enumerate(zip(request.data, request.byte_en, strict=True))
        ]
    ]
    header = route | {"src": 0x22A, "dst": 0x005, "read": 1, "status": 6}
    header |= {"num_beats": 0, "offset": 2, "final": 1}
    beat = {f"header_{name}": value for name, value in header.items()}
    assert rig.responses[0].taken == [[beat | {"tdata": 5, "poison": 0, "tlast": 1}]]


@cocotb.test(**TIMEOUT)
async def the_ports_together_fill_every_cycle(dut):
    rig = await Rig.create(dut)
    for tag in range(64):
        rig.near.send(UpliRequest.write(0, BLOCK, tag=tag, port=tag % len(rig.ports)))
    await until(dut, lambda: len(rig.far.requests) == 8)
    began = now_ns()
    await until(dut, lambda: len(rig.far.requests) == 56)
    assert now_ns() - began == 48 * 4


@cocotb.test(**TIMEOUT)
@cocotb.parametrize(beats=[1, 4], kind=[None, 0])
async def a_run_of_bursts_stops_at_its_last_credit(dut, beats, kind):
    """Prompt returns would hide a sender that counts one too many."""
    rig = await Rig.create(dut, credits={kind: 7})
    rig.near.credit_stall = rig.far.credit_stall = 1.0
    count = 8 * len(rig.ports)

    async def stop_and_go_on(receiver, packets):
        await ClockCycles(dut.clk, 60 * len(rig.ports))
        assert len(packets) == 7 // beats * len(rig.ports)
        receiver.credit_stall = 0.0
        await until(dut, lambda: len(packets) == count)

    for tag in range(count):
        rig.near.send(UpliRequest.write(0, BLOCK[: 64 * beats], tag=tag, port=tag % len(rig.ports)))
    await stop_and_go_on(rig.far, rig.far.requests)
    for request in rig.far.requests:
        rig.far.send(UpliResponse.to(request, [1] * beats))
    await stop_and_go_on(rig.near, rig.near.responses)


@cocotb.test(**TIMEOUT)
async def a_stalled_port_holds_up_no_other_and_no_response(dut):
    rig = await Rig.create(dut)
    request = UpliRequest.read(0, 4, tag=99)
    rig.near.send(request)
    await rig.far.recv()
    rig.requests[0].sink.stall = 1.0
    for tag in range(20):
        rig.near.send(UpliRequest.write(0, BLOCK, tag=tag))
    await ClockCycles(dut.clk, 100)
    rig.far.send(UpliResponse.to(request, [1]))
    assert (await rig.near.recv()).tag == 99
    assert all([await rig.works(port) for port in rig.ports[1:]])


@cocotb.test(**TIMEOUT)
async def bad_data_is_poisoned_and_passed_on_with_good_parity(dut):
    rig = await Rig.create(dut)
    rig.near.send(UpliRequest.write(0, BLOCK), damage=flip("orig_data", 1, "data_parity", 0x80))
    assert await rig.far.recv() == UpliRequest.write(0, BLOCK, poison=0b0010)
    assert counts(dut) == {"bad_data_parity": 1}


@cocotb.test(**TIMEOUT)
async def a_control_error_stops_every_port_both_ways_until_resume(dut):
    rig = await Rig.create(dut)
    assert await rig.works()
    rig.near.send(UpliRequest.write(0, BLOCK), damage=flip("req", 0, "port_id", 2))
    isolates = {await rig.near.recv() for _ in rig.ports}
    assert isolates == {UpliResponse(port=port, status=UpliStatus.ISOLATE) for port in rig.ports}
    assert (dut.dropping.value, dut.up.value) == (1, 0)
    rig.near.send(UpliRequest.read(0, 4, tag=1, port=rig.ports[-1]))
    for relay in (rig.requests[0], rig.responses[0]):
        relay.packets.put_nowait(relay.taken[0])
    await ClockCycles(dut.clk, 40)
    assert counts(dut) == {"drop_control_parity": 1, "drop_in_drop_mode": 1, "drop_packet": 2}
    assert (len(rig.far.requests), len(rig.near.responses)) == (1, 1 + len(rig.ports))

    dut.resume.value = 1
    await ClockCycles(dut.clk, 1)
    dut.resume.value = 0
    assert all([await rig.works(port) for port in rig.ports])


@cocotb.test(**TIMEOUT)
async def a_lost_link_isolates_its_port_and_each_later_request(dut):
    rig = await Rig.create(dut)
    port, all_up = rig.ports[-1], int(dut.link_up.value)
    isolate = UpliResponse(port=port, status=UpliStatus.ISOLATE)
    dut.link_up.value = all_up ^ 1 << port
    assert await rig.near.recv() == isolate
    assert dut.up.value == all_up ^ 1 << port
    rig.near.send(UpliRequest.read(0, 4, port=port))
    assert await rig.near.recv() == isolate
    await rig.far.recv()
    assert all([await rig.works(other) for other in rig.ports[:-1]])
    dut.link_up.value = all_up
    assert await rig.works(port)


@cocotb.test(**TIMEOUT)
async def a_peer_cannot_send_isolate(dut):
    rig = await Rig.create(dut)
    request = UpliRequest.write(0, BLOCK, tag=7)
    rig.near.send(request)
    await rig.far.recv()
    forged = {"header_tag": 7, "header_status": UpliStatus.ISOLATE, "tlast": 1}
    rig.responses[0].packets.put_nowait([forged])
    assert await rig.near.recv() == UpliResponse.to(request, status=UpliStatus.TARGET_ABORT)


@cocotb.test(**TIMEOUT)
async def a_packet_whose_beats_do_not_fit_its_header_is_dropped(dut):
    if bench_parameters().gapless:
        return
    rig = await Rig.create(dut)
    assert await rig.works()
    (packet,) = rig.requests[0].taken
    for beats in (packet[2:], packet[:1] * 40 + packet[3:]):
        rig.requests[0].packets.put_nowait(beats)
    assert await rig.works()
    assert counts(dut) == {"drop_packet": 2}
