"""An endpoint with drivers on all its ports, and frames to talk to it with."""

import random
from dataclasses import replace

import cocotb
from cocotb.queue import Queue
from cocotb.triggers import ClockCycles, RisingEdge

from podlink.memory import AtomicOp, Op, Status
from podlink.suet import SuetEndpoint
from podlink_sim.cocotb import (
    Initiator,
    Packet,
    PacketSink,
    PacketSource,
    Request,
    Response,
    Target,
    bench_parameters,
    start,
)
from podlink_sim.codecs import (
    AckPacket,
    Command,
    EsunFrame,
    EsunHeader,
    Opcode,
    RequestPacket,
    SuetFrame,
)
from podlink_sim.memory import Memory

XPU = 3
PEER = 5
DENIED_BLOCK = 0xBAD00
"""The bench's memory refuses every access to this block."""


def execute(memory, request):
    """The response that a memory gives."""
    if request.address & ~0xFF == DENIED_BLOCK:
        return Response.to(request, status=Status.DENIED)
    data = b""
    if request.op is Op.READ:
        data = memory.read(request.address, request.size)
    elif request.op is Op.WRITE:
        memory.write(request.address, request.data, request.enables)
    else:
        operands = request.data, request.compare
        data = memory.atomic(
            request.atomic.value, request.address, *operands, signed=request.signed
        )
    return Response.to(request, data)


def filled_memory():
    return Memory(lambda block: random.Random(block).randbytes(256))


def random_request(peer, tag, blocks):
    base, op = random.choice(blocks), random.choice([*Op, Op.READ, Op.WRITE, Op.WRITE])
    common = {"op": op, "peer": peer, "tag": tag}
    if op in (Op.ATOMIC, Op.FETCH):
        size, atomic = random.choice([1, 2, 4, 8]), random.choice(list(AtomicOp))
        return Request(
            **common,
            address=base + random.randrange(0, 256, size),
            data=random.randbytes(size),
            compare=random.randbytes(size) * (atomic.value >= AtomicOp.CAS_EQ.value),
            atomic=atomic,
            signed=random.random() < 0.5,
        )
    size = random.choice([256, random.randint(1, 256), random.randint(1, 16)])
    address = base + random.randint(0, 256 - size)
    if op is Op.READ:
        return Request(**common, address=address, size=size)
    enables = None
    if random.random() < 0.3:
        enables = 0
        for _ in range(random.randrange(6)):
            enables ^= (1 << random.randint(0, size)) - 1
    return Request(**common, address=address, data=random.randbytes(size), enables=enables)


class Bench:
    def __init__(self, dut, stall):
        self.dut, self.config = dut, bench_parameters()
        self.source = PacketSource(dut, "s_payload", stall=stall)
        self.sink = PacketSink(dut, "m_payload", stall=stall)
        self.memory = filled_memory()
        self.serve = lambda request: execute(self.memory, request)
        self.frames = Queue()

    @classmethod
    async def start(cls, dut, *, stall=0.0, xpu=XPU, timeout=0):
        bench = cls(dut, stall)
        dut.s_req_tvalid.value = dut.s_rsp_tvalid.value = dut.s_connect_tvalid.value = 0
        dut.xpu.value, dut.timeout.value, dut.stop.value = xpu, timeout, 0
        await start(dut)
        bench.xpu = Initiator(dut, stall=stall)
        bench.target = Target(dut, lambda request: bench.serve(request), stall=stall)
        await RisingEdge(dut.ready)
        cocotb.start_soon(bench._watch())
        return bench

    async def _watch(self):
        """Decodes what is sent, and checks that the codec would have sent the same bytes."""
        while True:
            packet = await self.sink.recv()
            side = packet.sideband
            esun = EsunFrame(
                destination=side["header_destination"],
                source=side["header_source"],
                tci=side["header_tci"] if side["header_tagged"] else None,
                header=EsunHeader(
                    **{key: side[f"header_esun_{key}"] for key in vars(EsunHeader())}
                ),
                payload=packet.data,
            )
            frame = SuetFrame.from_esun(esun)
            assert frame.to_esun() == esun
            assert side["cls"] == frame.header.cos % 2 == (type(frame.packet) is not RequestPacket)
            assert not packet.bad
            self.frames.put_nowait(frame)

    async def sent(self):
        """The next packet that the endpoint sends."""
        return (await self.frames.get()).packet

    async def sent_within(self, cycles):
        await self.wait(cycles)
        return [self.frames.get_nowait().packet for _ in range(self.frames.qsize())]

    async def wait(self, cycles):
        await ClockCycles(self.dut.clk, cycles)

    def frame(self, packet, peer=PEER, **header):
        """``packet`` as ``peer`` would send it."""
        header.setdefault("cos", int(not isinstance(packet, RequestPacket)))
        base = self.config.mac_base
        return SuetFrame(
            destination=base + XPU, source=base + peer, packet=packet, header=EsunHeader(**header)
        ).to_esun()

    def deliver(self, frame, *, bad=False):
        """Hands the endpoint a frame, or a packet from ``PEER``."""
        frame = frame if isinstance(frame, EsunFrame) else self.frame(frame)
        self.source.send(
            Packet(frame.payload, bad),
            header_destination=frame.destination,
            header_source=frame.source,
            header_tagged=int(frame.tci is not None),
            header_tci=frame.tci or 0,
            **{f"header_esun_{key}": value for key, value in vars(frame.header).items()},
        )

    def mirror(self, lose=lambda packet: False):
        """Returns each packet as if its peer had sent it, so the endpoint serves itself."""

        async def reflect():
            while True:
                frame = await self.frames.get()
                packet = frame.packet
                if not lose(packet):
                    packet = replace(packet, spdcid=packet.dpdcid, dpdcid=packet.spdcid)
                    ends = {"destination": frame.source, "source": frame.destination}
                    self.deliver(replace(frame, packet=packet, **ends).to_esun())

        cocotb.start_soon(reflect())

    async def one_packet(self, *requests):
        """Issues requests so that they leave together, and returns their packet."""
        self.dut.stop.value = 0b01
        for request in requests:
            self.xpu.issue(request)
        await self.wait(20 + sum(len(each.beats(self.config.lanes)) + 6 for each in requests))
        self.dut.stop.value = 0
        return await self.sent()

    def faults(self):
        """The counters that are not 0, other than those of ordinary traffic."""
        names = (name for name in SuetEndpoint.COUNTERS if not name.endswith(("_sent", "_ridden")))
        values = {name: int(getattr(self.dut, f"counters_{name}").value) for name in names}
        return {name: value for name, value in values.items() if value}

    def command(self, opcode, address, **fields):
        return Command(opcode=opcode, address=address, **{"job": self.config.job, **fields})

    def store(self, address=0x100, data=b"\x01\x02\x03"):
        return self.command(Opcode.WRITE, address, data=data)

    def load(self, address=0x100, length=8):
        return self.command(Opcode.READ, address, length=length)


def request_packet(psn, *commands, **fields):
    """A request from ``PEER`` on the default connection."""
    ids = {"spdcid": XPU + 1, "dpdcid": PEER + 1}
    return RequestPacket(psn=psn % 2**32, commands=commands, **ids | fields)


def ack_packet(cack, *responses, **fields):
    """An ACK from ``PEER`` on the default connection."""
    ids = {"spdcid": XPU + 1, "dpdcid": PEER + 1}
    return AckPacket(cack_psn=cack % 2**32, responses=responses, **ids | fields)


def write(tag, address=0x100, data=b"abcd", peer=PEER, **fields):
    return Request(op=Op.WRITE, peer=peer, tag=tag, address=address, data=data, **fields)


def read(tag, address=0x100, size=4, peer=PEER):
    return Request(op=Op.READ, peer=peer, tag=tag, address=address, size=size)


async def connect(dut, peer, first_psn, local_id=0, remote_id=0, flow_label=0):
    dut.s_connect_peer.value, dut.s_connect_first_psn.value = peer, first_psn
    dut.s_connect_connection_local_id.value = local_id
    dut.s_connect_connection_remote_id.value = remote_id
    dut.s_connect_connection_flow_label.value = flow_label
    for valid in (1, 0):  # the command is taken, and then it is done
        dut.s_connect_tvalid.value = valid
        await RisingEdge(dut.clk)
        while not dut.s_connect_tready.value:
            await RisingEdge(dut.clk)
