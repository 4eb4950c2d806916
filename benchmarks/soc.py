"""What the AXI bridge costs, and what rails gain."""

from collections.abc import Iterator
from typing import Any

import cocotb
from cocotb.triggers import gather

from podlink.memory import Op
from podlink.soc import AxiEndpoint, AxiEndpointConfig, register_addresses
from podlink.suet import SuetPort, SuetPortConfig
from podlink_sim.cocotb import Initiator, Request, Response, Target, bench_parameters, start
from podlink_sim.cocotb.handshake import now_ns
from podlink_sim.pod import run
from tests.soc.pair import Chip, Pair
from tests.soc.test_latency import Looped, added_cycles

from .cocotb_figures import figures_of, record
from .figures import Figure

BURSTS, BURST_BYTES = 200, 4096
TOTAL = BURSTS * BURST_BYTES


def bursts() -> Iterator[Figure]:
    """Two endpoints on a cable that takes a beat in every cycle, so that only they set the rate."""
    bare = Pair(lambda: SuetPort(SuetPortConfig(peers=2, request_slots=256)))
    plain = list(figures_of(bare, __name__, tests="bare_goodput"))
    config = AxiEndpointConfig(port={"peers": 2, "request_slots": 256})
    pair = Pair(lambda: AxiEndpoint(config))
    names = register_addresses(pair.parts["a"])
    bridged = figures_of(pair, __name__, parameters=names, tests="axi_goodput")
    for without, with_axi in zip(plain, bridged, strict=True):
        yield from (without, with_axi)
        yield Figure("the share", 100 * with_axi.value / without.value, "%", at_least=97)


def latency() -> Iterator[Figure]:
    yield from figures_of(Looped(512), __name__, tests="bridge_latency")


def rails() -> Iterator[Figure]:
    keys = {"pod.xpus": 2, "workload.pattern": "pair", "workload.count": 40_000}
    for stride in (256, 4096):
        keys |= {"workload.outstanding": 1024, "workload.stride": stride}
        one, four = (run(settings=keys | {"pod.rails": n}) for n in (1, 4))
        assert one.ok
        assert four.ok
        gain = four.goodput_gbps / one.goodput_gbps
        yield Figure(f"four rails against one, stride {stride}", gain, "times", at_least=3.8)


async def _timed(what: str, accesses: Any) -> None:
    began = now_ns()
    await gather(*accesses)
    record(what=what, value=TOTAL / (now_ns() - began), unit="B/cycle")


@cocotb.test(timeout_time=1, timeout_unit="ms")
async def bare_goodput(dut: Any) -> None:
    dut.b_xpu.value = 1
    cpu = Initiator(dut, "s_a_req", "m_a_rsp")
    Target(dut, Response.to, "m_b_req", "s_b_rsp")
    await start(dut)
    await cpu.transact(Request(op=Op.READ, peer=1, address=0, size=8))
    for op, data in ((Op.WRITE, bytes(256)), (Op.READ, b"")):
        requests = (
            Request(op=op, peer=1, tag=n % 2048, address=256 * n, size=256, data=data)
            for n in range(TOTAL // 256)
        )
        await _timed(f"bare: {op.name.lower()}s", map(cpu.transact, requests))


@cocotb.test(timeout_time=1, timeout_unit="ms")
async def axi_goodput(dut: Any) -> None:
    a, b = (Chip(dut, end, bench_parameters()) for end in "ab")
    await start(dut)
    await gather(a.set_up(), b.set_up())
    await a.cpu.read(Chip.WINDOW, 8)
    pages = range(Chip.WINDOW, Chip.WINDOW + TOTAL, BURST_BYTES)
    await _timed("AXI: writes", (a.cpu.write(at, bytes(BURST_BYTES)) for at in pages))
    await _timed("AXI: reads", (a.cpu.read(at, BURST_BYTES) for at in pages))


@cocotb.test(timeout_time=10, timeout_unit="us")
async def bridge_latency(dut: Any) -> None:
    for what, cycles in zip(("write", "read"), await added_cycles(dut), strict=True):
        record(what=f"both bridges add to a {what}", value=cycles, unit="cycles", at_most=16)


PARTS = {"bursts": bursts, "latency": latency, "rails": rails}
