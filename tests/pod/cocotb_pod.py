"""A whole pod as one Verilog design under cocotb.

It shares no C++ with the pod simulator, so it checks that, and is the baseline for its speed.
"""

import json
import math
import random
import time
from collections import deque
from dataclasses import dataclass
from pathlib import Path

import cocotb
from amaranth.hdl import Module
from amaranth.lib import wiring
from amaranth.lib.wiring import Out
from cocotb.triggers import ClockCycles, FallingEdge, gather
from cocotb.utils import get_sim_time

from podlink.memory.port import AtomicOp, Op, Status
from podlink_sim.cocotb import (
    Initiator,
    Request,
    Response,
    Target,
    bench_parameters,
    reset,
    run_bench,
    start,
)
from podlink_sim.memory import Memory
from podlink_sim.pod import Scenario
from podlink_sim.pod.ethernet_pod import build_pod
from podlink_sim.pod.runner import prepare
from podlink_sim.pod.timing import Timing


@dataclass(frozen=True)
class Job:
    scenario: Scenario
    results: Path


class FlatPod(wiring.Component):
    """The components of a pod side by side, with all their ports."""

    def __init__(self, scenario):
        self.components = build_pod(scenario, 1, capture=False).components
        super().__init__({name: Out(part.signature) for name, part in self.components.items()})
        vars(self).update(self.components)  # each is its own interface

    def elaborate(self, platform):
        m = Module()
        for name, part in self.components.items():
            m.submodules[name] = part
        return m


def run_under_cocotb(scenario, directory, **options):
    """Runs this bench, and returns what ``the_scenario`` measured."""
    job = Job(scenario, directory / "measured.json")
    run_bench(FlatPod(scenario), __name__, directory, parameters=job, **options)
    return json.loads(job.results.read_text())


class Lane:
    """One stream of a wire: what has been taken from its source and is on its way."""

    def __init__(self, dut, source, sink, fields):
        self.valid, self.ready = dut[f"{source}_tvalid"], dut[f"{source}_tready"]
        self.sources = [dut[f"{source}_{field}"] for field in fields]
        self.sinks = [dut[f"{sink}_{field}"] for field in fields]
        self.arriving, self.queue = dut[f"{sink}_tvalid"], deque()

    def take(self, ready):
        self.ready.value = ready
        return [int(pin.value) for pin in self.sources] if ready and self.valid.value else None

    def deliver(self, cycle):
        self.arriving.value = due = bool(self.queue) and self.queue[0][0] <= cycle + 1
        if due:
            for pin, value in zip(self.sinks, self.queue.popleft()[1], strict=True):
                pin.value = value


class Wire:
    """One direction of a link, at the line rate. Ordered sets go between frames."""

    def __init__(self, dut, source, sink, scenario):
        timing = Timing(scenario)
        fields = ["tdata", "tkeep", "tlast", *["preamble"] * scenario.link.retry]
        self.frames = Lane(dut, f"{source}_phy", f"{sink}_phy", fields)
        self.sets = Lane(dut, f"{source}_ctl", f"{sink}_ctl", ("tdata",))
        self.byte = 1 / float(timing.bytes_per_cycle)
        self.delay = scenario.link.delay_ns / timing.ns(1)
        self.busy_until, self.in_frame = 0.0, False

    def step(self, cycle):
        self.busy_until = max(self.busy_until, cycle)
        if taken := self.sets.take(self.busy_until < cycle + 2 and not self.in_frame):
            self._send(self.sets, taken, 8)
        if taken := self.frames.take(self.busy_until < cycle + 2):
            _, keep, last, *_ = taken
            self._send(self.frames, taken, 8 * (not self.in_frame) + keep.bit_count())
            self.busy_until += 12 * last * self.byte
            self.in_frame = not last
        self.frames.deliver(cycle)
        self.sets.deliver(cycle)

    def _send(self, lane, values, size):
        self.busy_until += size * self.byte
        lane.queue.append((math.ceil(self.busy_until + self.delay - 1e-9), values))


async def run_wires(dut, scenario):
    ends = [(f"xpu{n}_{{}}", f"switch_{{}}{n:02}") for n in range(scenario.pod.xpus)]
    ends += [pair[::-1] for pair in ends]
    wires = [Wire(dut, near.format("m"), far.format("s"), scenario) for near, far in ends]
    cycle = 0
    while True:
        await FallingEdge(dut.clk)
        if dut.rst.value:
            wires = [Wire(dut, near.format("m"), far.format("s"), scenario) for near, far in ends]
            for wire in wires:
                wire.frames.deliver(cycle)
                wire.sets.deliver(cycle)
            continue
        for wire in wires:
            wire.step(cycle)
        cycle += 1


def execute(memory, request):
    if request.op is Op.READ:
        return memory.read(request.address, request.size)
    if request.op is Op.WRITE:
        return memory.write(request.address, request.data, request.enables) or b""
    return memory.atomic(request.atomic.value, request.address, request.data)


async def bring_up(dut, scenario, stall=0.0):
    xpus = range(scenario.pod.xpus)
    for n in xpus:
        dut[f"xpu{n}_xpu"].value = n
    await start(dut)
    cocotb.start_soon(run_wires(dut, scenario))
    await reset(dut)
    memories = [Memory() for _ in xpus]
    for n, memory in enumerate(memories):

        def serve(request, memory=memory):
            return Response.to(request, execute(memory, request))

        Target(dut, serve, f"xpu{n}_m_req", f"xpu{n}_s_rsp", stall=stall)
    initiators = [Initiator(dut, f"xpu{n}_s_req", f"xpu{n}_m_rsp", stall=stall) for n in xpus]
    while not all(dut[f"xpu{n}_up"].value and dut[f"switch_up{n:02}"].value for n in xpus):
        await ClockCycles(dut.clk, 1)
    return initiators, memories


async def issue_all(initiator, requests, outstanding, interval=0):
    """Returns the responses. Requests are due ``interval`` cycles apart."""
    responses, began = [], get_sim_time("ns")
    for n, request in enumerate(requests):
        if n >= outstanding:
            responses.append(await initiator.response(requests[n - outstanding]))
        if (early := began + math.ceil(n * interval) - get_sim_time("ns")) > 0:
            await ClockCycles(initiator.requests.clock, round(early))
        initiator.issue(request)
    return responses + [await initiator.response(r) for r in requests[len(responses) :]]


@cocotb.test(timeout_time=1, timeout_unit="ms")
async def the_scenario(dut):
    """The scenario's writes, timed."""
    job = bench_parameters()
    workload = prepare(job.scenario)
    initiators, memories = await bring_up(dut, job.scenario)
    plans = [[] for _ in initiators]
    for address, at, xpu, target, size, *_ in workload.requests.tolist():
        data, tag = workload.given[at : at + size], len(plans[xpu]) % 2048
        plans[xpu].append(Request(op=Op.WRITE, peer=target, tag=tag, address=address, data=data))

    keys, began = job.scenario.workload, time.process_time()
    interval = keys.size / (keys.load * Timing(job.scenario).bytes_per_cycle)
    senders = zip(initiators, plans, strict=True)
    answers = await gather(*(issue_all(*own, keys.outstanding, interval) for own in senders))
    seconds = time.process_time() - began
    cycles = round(get_sim_time("ns")) - min(min(i.requests.started or [2**62]) for i in initiators)
    job.results.write_text(json.dumps({"cycles": cycles, "cycles_per_second": cycles / seconds}))

    assert {response.status for responses in answers for response in responses} == {Status.OK}
    for request in (request for plan in plans for request in plan):
        assert memories[request.peer].read(request.address, request.size) == request.data


def random_request(xpu, xpus, tag):
    peer = random.choice([n for n in range(xpus) if n != xpu])
    op, offset = random.choice(list(Op)), random.randrange(256)
    size = random.randint(1, 256 - offset)
    fields = {"size": size}
    if op is Op.WRITE:
        fields = {"data": random.randbytes(size), "enables": (1 << size) - 1 & ~(0xF0 << offset)}
    elif op is not Op.READ:
        fields, offset = {"data": random.randbytes(8), "atomic": AtomicOp.ADD}, offset & ~7
    return Request(op=op, peer=peer, tag=tag, address=256 * xpu + offset, **fields)


@cocotb.test(timeout_time=100, timeout_unit="us")
async def mixed_traffic_with_stalls_after_a_reset(dut):
    """Each XPU keeps to one block of each other, so its issue order gives every value."""
    scenario = bench_parameters().scenario
    xpus = scenario.pod.xpus
    initiators, memories = await bring_up(dut, scenario, stall=0.3)
    plans = [[random_request(xpu, xpus, tag) for tag in range(80)] for xpu in range(xpus)]
    answers = await gather(*map(issue_all, initiators, plans, [32] * xpus))

    expected = [Memory() for _ in range(xpus)]
    for plan, responses in zip(plans, answers, strict=True):
        assert responses == [Response.to(r, execute(expected[r.peer], r)) for r in plan]
    assert [memory.blocks for memory in memories] == [memory.blocks for memory in expected]
