"""An engine behind a header engine, a memory, and frames that Scapy makes and checks."""

import random
import struct
from itertools import pairwise

import cocotb
from cocotb.queue import Queue
from cocotb.triggers import ClockCycles, RisingEdge
from scapy.contrib.roce import BTH
from scapy.layers.inet import IP, UDP
from scapy.layers.l2 import Ether

from podlink.esun import EsunEngine, EsunEngineConfig
from podlink.esun.port import export, ports_but
from podlink.lib.assembly import Assembly
from podlink.memory import Op, Status
from podlink.rdma import RdmaEngine
from podlink_sim.cocotb import PacketSink, PacketSource, Response, Target, bench_parameters, start
from podlink_sim.cocotb.handshake import Handshake
from podlink_sim.memory import Memory

XPU, KEY = 2, 0x1234
OPEN = range(0x10000, 0x100_0000)
FAULTY = 0xBAD00
"""The memory refuses this block."""

WRITE, WRITE_WITH_IMMEDIATE, ACKNOWLEDGE, SACK, NACK = 0x0A, 0x0B, 0x11, 0xDC, 0xDD
RETH, SACK_BODY, NACK_BODY = map(struct.Struct, (">QII", ">HhHHHHIBBhQ8x", ">HBBHHHHI4x"))


class Framed(Assembly):
    def __init__(self, config):
        rdma = RdmaEngine(config)
        udp = EsunEngine(EsunEngineConfig(width=config.width, encapsulation="udp"))
        upper = ports_but(rdma, ("payload_o", "payload_i"))
        upper["counters"] = rdma.signature.members["counters"]
        lower = ports_but(udp, ("payload_o", "payload_i"))
        super().__init__(upper | lower)
        export(self, self.add("rdma", rdma), upper)
        export(self, self.add("udp", udp), lower)
        self.join(rdma.payload_o, udp.payload_i)
        self.join(udp.payload_o, rdma.payload_i)


def frame(source, target, opcode, psn, body, *, port=0xC000, ecn=None, **bth):
    """From one XPU to another, with the ICRC that Scapy works out."""
    ends = {"src": source, "dst": target}
    is_write = opcode in (WRITE, WRITE_WITH_IMMEDIATE)
    tos = (27 - is_write) << 2 | (2 * is_write if ecn is None else ecn)
    return bytes(
        Ether(**{end: (0x02 << 40 | n).to_bytes(6).hex(":") for end, n in ends.items()})
        / IP(**{end: f"10.0.{n >> 8}.{n & 255}" for end, n in ends.items()}, tos=tos, id=0, flags=2)
        / UDP(sport=port, dport=4791, chksum=0)
        / BTH(opcode=opcode, psn=psn % 2**24, **{"dqpn": 0x100 + source} | bth)
        / body
    )


def write(peer, psn, address, data, immediate=None, key=KEY, **fields):
    body = RETH.pack(address, key, len(data)) + (
        b"" if immediate is None else immediate.to_bytes(4)
    )
    opcode, pad = WRITE if immediate is None else WRITE_WITH_IMMEDIATE, -len(data) % 4
    return frame(peer, XPU, opcode, psn, body + data + bytes(pad), **{"padcount": pad} | fields)


def sack(peer, cack, bits=0, base=1):
    body = SACK_BODY.pack(0, 0, 0, 0, 0, 0, cack % 2**24, 0, 1, base, bits)
    return frame(peer, XPU, SACK, cack, body)


def pieces(address, size):
    cuts = sorted({address, address + size, *range(address + -address % 256, address + size, 256)})
    return [(start, end - start) for start, end in pairwise(cuts)]


class Sent:
    """A frame from the engine. Scapy must make the same bytes of its fields."""

    def __init__(self, data):
        parsed = Ether(data)
        bth, self.port = parsed[BTH], parsed[UDP].sport
        self.peer = int.from_bytes(data[4:6])
        self.opcode, self.psn, self.body = bth.opcode, bth.psn, data[54:-4]
        self.flags = {name: getattr(bth, name) for name in ("padcount", "ackreq", "resv7")}
        assert data == self._from(XPU, self.peer)

    def mirrored(self):
        """As the peer would send it here."""
        return self._from(self.peer, XPU)

    def _from(self, source, target):
        return frame(source, target, self.opcode, self.psn, self.body, port=self.port, **self.flags)

    @property
    def sack(self):
        """The cumulative ACK, and the packets that the map names."""
        assert self.opcode == SACK
        *_, cack, _, _, base, bits = SACK_BODY.unpack(self.body)
        assert cack == self.psn
        return cack, [(cack + base + n) % 2**24 for n in range(64) if bits >> n & 1]


class Bench:
    @classmethod
    async def started(cls, dut, stall=0.0, timeout=0, retries=0):
        self = cls()
        self.dut, self.config, self.memory, self.latency = dut, bench_parameters(), Memory(), 20
        self.work, self.connects = (
            Handshake(dut, n, dut.clk, stall, None) for n in ("s_work", "s_connect")
        )
        self.work.rest()
        self.connects.rest()
        self.source = PacketSource(dut, "s_frame", stall=stall)
        self.sink = PacketSink(dut, "m_frame", stall=stall)
        dut.xpu.value, dut.timeout.value, dut.retries.value = XPU, timeout, retries
        dut.stop.value = dut.paths_off.value = dut.s_rsp_tvalid.value = 0
        self.set_region(0)
        self.set_region(1, key=KEY, first=OPEN[0], last=OPEN[-1], any_peer=1, open=1)
        await start(dut)
        self.target = Target(dut, lambda request: self._later(request), stall=stall)
        self.done, self.immediates = (
            self._watch(name, stall) for name in ("m_done", "m_immediate")
        )
        await RisingEdge(dut.ready)
        return self

    def set_region(self, n, **fields):
        for name in "key", "first", "last", "peer", "any_peer", "open":
            getattr(self.dut, f"regions_{n}_{name}").value = fields.get(name, 0)

    def store(self, address, data):
        for at, size in pieces(address, len(data)):
            self.memory.write(at, data[at - address :][:size])

    def load(self, address, size):
        return b"".join(self.memory.read(*piece) for piece in pieces(address, size))

    def _later(self, request):
        async def answer():
            await ClockCycles(self.dut.clk, random.randint(self.latency // 4, self.latency))
            data, status = b"", Status.OK
            if request.address & ~0xFF == FAULTY:
                status = Status.BAD_ADDRESS
            elif request.op is Op.READ:
                data = self.memory.read(request.address, request.size)
            else:
                self.memory.write(request.address, request.data, request.enables)
            self.target.respond(Response.to(request, data, status))

        cocotb.start_soon(answer())

    def _watch(self, name, stall):
        port, beats = Handshake(self.dut, name, self.dut.clk, stall, None), Queue()

        async def run():
            while True:
                beats.put_nowait(await port.take())

        cocotb.start_soon(run())
        return beats

    async def post(self, *transfers):
        for transfer in transfers:
            await self.work.put({"peer": 1, "key": KEY, "remote_address": OPEN[0]} | transfer)
        self.work.rest()

    async def connect(self, peer, psn):
        await self.connects.put({"peer": peer, "psn": psn})
        self.connects.rest()
        await ClockCycles(self.dut.clk, 8)

    async def sent(self):
        return Sent((await self.sink.recv()).data)

    async def exchange(self, *frames, cycles=150):
        """Sends frames, and returns all that the engine sends within so many cycles after them."""
        for data in frames:
            self.source.send(data)
        await self.source.wait()
        await ClockCycles(self.dut.clk, cycles)
        return [Sent(packet.data) for packet in self.sink.drain() if not packet.bad]

    def statuses(self):
        return [Status(self.done.get_nowait()["status"]) for _ in range(self.done.qsize())]

    def values(self):
        return [self.immediates.get_nowait()["value"] for _ in range(self.immediates.qsize())]

    def counts(self, *names):
        return [int(getattr(self.dut, f"counters_{name}").value) for name in names]
