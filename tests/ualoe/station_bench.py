"""The station between UPLI's drivers. What ``near`` sends crosses Ethernet and comes to ``far``."""

import cocotb

from podlink_sim.cocotb import UpliCompleter, UpliOriginator
from podlink_sim.codecs import EsunFrame, strip_fcs
from podlink_sim.codecs.sue import sue_in
from podlink_sim.codecs.ualoe import encode_request, encode_response
from podlink_sim.codecs.upli import UpliRequest, UpliResponse
from tests.ualink.upli.traffic import counts, until

from .loop import XPU, Loop, faults
from .traffic import random_upli_request, random_upli_response

bench = cocotb.test(timeout_time=40, timeout_unit="us")
ENDS = {"src": XPU, "dst": XPU}


async def connect(dut, stall=0.0, **inputs):
    near = UpliOriginator(dut, "completer", stall=stall, tags=False)
    far = UpliCompleter(dut, "originator", stall=stall, tags=False)
    return near, far, await Loop.connect(dut, resume=0, **inputs)


def commands_in(frames, vc):
    ours = (EsunFrame.decode(strip_fcs(each)) for each in frames if each[12:14] == b"\x88\xb5")
    return [each for packet in map(sue_in, ours) if packet.vc == vc for each in packet.commands]


@bench
@cocotb.parametrize((("stall", "noise"), [(0.0, 0.0), (0.4, 0.0), (0.1, 0.004)]))
async def every_packet_crosses_once_and_in_order(dut, stall, noise):
    near, far, loop = await connect(dut, stall, timeout=600 if noise else 0)
    loop.noise = noise
    requests = [random_upli_request(**ENDS) for _ in range(200)]
    responses = [random_upli_response(**ENDS) for _ in range(200)]
    for request, response in zip(requests, responses, strict=True):
        near.send(request)
        far.send(response)
    await until(dut, lambda: len(far.requests) == len(near.responses) == 200)
    assert far.requests == requests
    for is_read in False, True:
        sent, found = (
            [r for r in side if bool(r.data) == is_read] for side in (responses, near.responses)
        )
        assert found == sent
    if noise:
        assert counts(dut)["drop_damaged"] > 1
    else:
        assert faults(dut) == []
        assert commands_in(loop.frames, 0) == [c for r in requests for c in encode_request(r)]
        assert set(commands_in(loop.frames, 1)) == set(map(encode_response, responses))


@bench
async def responses_pass_requests_that_are_stalled(dut):
    near, far, _ = await connect(dut)
    far.credit_stall = 1.0
    writes = [UpliRequest.write(0, bytes([n]) * 256, tag=n, **ENDS) for n in range(150)]
    for write in writes:
        near.send(write)
    await until(dut, lambda: int(dut.stop.value) & 1)
    for write in writes[:40]:
        far.send(response := UpliResponse.to(write, [1, 2, 3, 4]))
        assert await near.recv() == response
    assert len(far.requests) < 10
    far.credit_stall = 0.0
    await until(dut, lambda: len(far.requests) == len(writes))
    assert (far.requests, faults(dut)) == (writes, [])


@bench
async def ids_come_from_the_network(dut):
    near, far, _ = await connect(dut)
    near.send(UpliRequest.read(0, 4, src=XPU, dst=1000))
    near.send(UpliRequest.read(8, 4, src=77, dst=XPU))
    assert await far.recv() == UpliRequest.read(8, 4, **ENDS)
    assert faults(dut) == ["drop_unknown_peer"]
