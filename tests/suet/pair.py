"""Two endpoints, and a channel between them that loses and damages packets."""

import random
from dataclasses import replace

import cocotb
from amaranth.hdl import Module, ResetInserter
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out
from cocotb.triggers import ClockCycles

from podlink.memory import Op
from podlink.suet import SuetEndpoint
from podlink_sim.cocotb import Initiator, PacketSink, PacketSource, Target, bench_parameters, start
from podlink_sim.cocotb.handshake import Handshake
from podlink_sim.codecs import EsunFrame, EsunHeader, RequestPacket, SuetFrame

from .bench import execute, filled_memory

ROUTINE = ("_sent", "_ridden")


class Pair(wiring.Component):
    """XPU 0 is ``a`` and XPU 1 is ``b``. Each has a reset of its own."""

    def __init__(self, config):
        self.ends = {name: SuetEndpoint(config) for name in "ab"}
        members = {name: Out(end.signature) for name, end in self.ends.items()}
        super().__init__(members | {f"{name}_reset": In(1) for name in self.ends})

    def elaborate(self, platform):
        m = Module()
        for name, end in self.ends.items():
            m.submodules[name] = ResetInserter(getattr(self, f"{name}_reset"))(end)
            wiring.connect(m, wiring.flipped(getattr(self, name)), end)
        return m


def frame_of(packet):
    """The codec's view of what an ESUN endpoint sent."""
    side = packet.sideband
    header = EsunHeader(**{key: side[f"header_esun_{key}"] for key in vars(EsunHeader())})
    ends = {name: side[f"header_{name}"] for name in ("destination", "source")}
    return SuetFrame.from_esun(EsunFrame(**ends, header=header, payload=packet.data))


def effects(requests):
    """What a memory sees of requests, whichever way their writes are split."""
    seen = []
    for each in requests:
        if each.op is Op.WRITE:
            enables = -1 if each.enables is None else each.enables
            seen += [(each.address + n, x) for n, x in enumerate(each.data) if enables >> n & 1]
        else:
            seen.append((each.op, each.address, each.size, each.data, each.compare))
    return seen


class End:
    """One endpoint with its XPU and memory. ``fault`` may change or lose each packet it sends."""

    def __init__(self, dut, xpu, stall):
        self.dut, self.id, self.name, self.stall = dut, xpu, "ab"[xpu], stall
        self.source = PacketSource(dut, f"{self.name}_s_payload", stall=stall)
        self.sink = PacketSink(dut, f"{self.name}_m_payload", stall=stall)
        self.memory, self.delays = filled_memory(), [1]
        self.sent, self.fault = [], lambda packet: packet
        self.far = self
        for name in "reset", "stop", "fence", "s_req_tvalid", "s_rsp_tvalid", "s_connect_tvalid":
            self.pin(name).value = 0
        self.pin("xpu").value = xpu

    def attach(self):
        name = self.name
        self.xpu = Initiator(self.dut, f"{name}_s_req", f"{name}_m_rsp", stall=self.stall)
        self.target = Target(
            self.dut, self._serve, f"{name}_m_req", f"{name}_s_rsp", stall=self.stall
        )
        cocotb.start_soon(self._carry())

    def pin(self, name):
        return getattr(self.dut, f"{self.name}_{name}")

    def count(self, name):
        return int(self.pin(f"counters_{name}").value)

    def faults(self):
        names = (name for name in SuetEndpoint.COUNTERS if not name.endswith(ROUTINE))
        return {name: self.count(name) for name in names if self.count(name)}

    def packets(self, kind):
        """What it has sent of one kind, lost or not. For ESUN only."""
        decoded = (frame_of(each).packet for each in self.sent)
        return [each for each in decoded if isinstance(each, kind)]

    def lose(self, kind, *, where=lambda packet: True, times=1):
        """Loses the next packets of one kind. For ESUN only."""

        def fault(packet):
            nonlocal times
            decoded = frame_of(packet).packet
            if times and isinstance(decoded, kind) and where(decoded):
                times -= 1
                return None
            return packet

        self.fault = fault

    def hold_back(self):
        """Keeps what it sends from now on in the channel. Returns the list, for ``forward``."""
        held = []
        self.fault = held.append
        return held

    def forward(self, *packets):
        for packet in packets:
            header = {name: value for name, value in packet.sideband.items() if name != "cls"}
            self.far.source.send(replace(packet, sideband=header))

    def be_noisy(self, chance):
        def fault(packet):
            if random.random() >= chance:
                return packet
            flipped = bytearray(packet.data)
            flipped[random.randrange(len(flipped))] ^= 1 << random.randrange(8)
            return random.choice([None, replace(packet, data=bytes(flipped), bad=True)])

        self.fault = fault

    def receive(self, packet, *, sender=None, cos=None):
        """Gives the endpoint a packet of the codec's. For ESUN only."""
        base = bench_parameters().mac_base
        cos = int(not isinstance(packet, RequestPacket)) if cos is None else cos
        source = base + (self.far.id if sender is None else sender)
        ends = {"destination": base + self.id, "source": source}
        frame = SuetFrame(**ends, packet=packet, header=EsunHeader(cos=cos)).to_esun()
        header = ends | {f"esun_{key}": value for key, value in vars(frame.header).items()}
        self.source.send(frame.payload, **{f"header_{key}": header[key] for key in header})

    async def connect(self, first_psn, *, peer=None):
        peer = self.far.id if peer is None else peer
        port = Handshake(self.dut, f"{self.name}_s_connect", self.dut.clk, 0.0, 1)
        await port.put({"peer": peer, "first_psn": first_psn % 2**32})
        port.rest()
        await ClockCycles(self.dut.clk, 2)
        while not port.ready.value:
            await ClockCycles(self.dut.clk, 1)

    async def restart(self):
        """Resets the endpoint, whose ports must be quiet."""
        self.pin("reset").value = 1
        await ClockCycles(self.dut.clk, 2)
        self.pin("reset").value = 0
        await ClockCycles(self.dut.clk, 10)

    def _serve(self, request):
        async def answer(response):
            await ClockCycles(self.dut.clk, random.choice(self.delays))
            self.target.respond(response)

        cocotb.start_soon(answer(execute(self.memory, request)))

    async def _carry(self):
        while True:
            self.sent.append(await self.sink.recv())
            if packet := self.fault(self.sent[-1]):
                self.forward(packet)


async def start_pair(dut, *, stall=0.0, timeout=0, retries=0):
    a, b = End(dut, 0, stall), End(dut, 1, stall)
    a.far, b.far = b, a
    for end in a, b:
        end.pin("timeout").value, end.pin("retries").value = timeout, retries
    await start(dut)
    a.attach()
    b.attach()
    await ClockCycles(dut.clk, bench_parameters().peers + 2)
    return a, b
