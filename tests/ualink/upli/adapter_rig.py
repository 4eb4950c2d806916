"""An adapter between the transaction port's drivers and UPLI's."""

from cocotb.triggers import ClockCycles

from podlink.memory import Status
from podlink_sim.cocotb import (
    Initiator,
    Response,
    Target,
    UpliCompleter,
    UpliOriginator,
    bench_parameters,
    start,
)
from podlink_sim.cocotb.handshake import Handshake
from podlink_sim.codecs.upli import UpliResponse

from .traffic import until, words, write

XPU = 0x2A5
TIMEOUT = {"timeout_time": 3, "timeout_unit": "us"}


async def resume(dut, prefix, **order):
    port = Handshake(dut, prefix, dut.clk, 0, None)
    await port.put(order)
    port.rest()


class Rig:
    """``far`` completes the adapter's requests, and ``remote`` sends it some."""

    def __init__(self, dut, stall, credits):
        self.dut, self.config = dut, bench_parameters()
        self.ports = range(self.config.ports)
        self.serve = Response.to
        options = {"ports": self.config.ports, "stall": stall, "credits": credits}
        self.far = UpliCompleter(dut, "originator", **options)
        self.remote = UpliOriginator(dut, "completer", **options)
        self.xpus = [
            Initiator(dut, f"s{n:02}_req", f"m{n:02}_rsp", stall=stall) for n in self.ports
        ]
        self.memories = [
            Target(dut, lambda r: self.serve(r), f"m{n:02}_req", f"s{n:02}_rsp", stall=stall)
            for n in self.ports
        ]
        self.xpu, self.memory = self.xpus[0], self.memories[0]

    @classmethod
    async def create(cls, dut, *, stall=0.0, credits=None, timeout=0):
        rig = cls(dut, stall, credits)
        dut.xpu.value, dut.timeout.value = XPU, timeout
        for n in rig.ports:
            getattr(dut, f"s{n:02}_resume_tvalid").value = 0
        await start(dut)
        for driver in (rig.far, rig.remote):
            await until(dut, lambda checker=driver.checker: checker.is_open)
        await ClockCycles(dut.clk, 8)
        return rig

    async def resume(self, port=0, **order):
        await resume(self.dut, f"s{port:02}_resume", **order)

    async def send(self, request, port=0):
        """Issues a request, and returns it as it appears on UPLI."""
        self.xpus[port].issue(request)
        return await self.far.recv()

    async def status(self, request, port=0):
        return (await self.xpus[port].response(request)).status

    async def is_refused(self, peer, port=0):
        sent = len(self.far.requests)
        response = await self.xpus[port].transact(write(peer=peer))
        return response.status is Status.UNDELIVERABLE and len(self.far.requests) == sent

    async def works(self, peer=1, port=0):
        request = write(peer=peer)
        sent = await self.send(request, port)
        self.far.send(UpliResponse.to(sent, words(Response.to(request))))
        return await self.status(request, port) is Status.OK

    def credits_are_back(self):
        accounts = [self.far.checker.accounts[name] for name in ("rd_rsp", "wr_rsp")]
        accounts += [self.remote.checker.accounts[name] for name in ("req", "orig_data")]
        held = {account.held[None] for channel in accounts for account in channel}
        return held == {self.config.buffer_beats}
