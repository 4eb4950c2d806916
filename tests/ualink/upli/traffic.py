"""Random transactions, their form on UPLI, and what a memory makes of them."""

import random
from dataclasses import replace

from cocotb.triggers import RisingEdge

from podlink.memory import AtomicOp, Op
from podlink_sim.cocotb import Request, Response
from podlink_sim.codecs.upli import UpliCommand, UpliRequest

SIGNED = {"MIN": 0x14, "MAX": 0x15, "CAS_LE": 0x16, "CAS_LT": 0x17, "CAS_GE": 0x18, "CAS_GT": 0x19}
ELEMENTS = {4: 0, 8: 1, 2: 2, 1: 3}
BLOCKS = (0, 0x100, 0x1FF_FFFF_FFFF_FF00, 0xAA_5555_AAAA_5500)


def random_request(**fields):
    op, block = random.choice([*Op, Op.READ, Op.WRITE, Op.WRITE]), random.choice(BLOCKS)
    if op in (Op.ATOMIC, Op.FETCH):
        size, atomic = random.choice(list(ELEMENTS)), random.choice(list(AtomicOp))
        return Request(
            op=op,
            address=block + random.randrange(0, 256, size),
            data=random.randbytes(size),
            compare=random.randbytes(size * (atomic.value >= AtomicOp.CAS_EQ.value)),
            atomic=atomic,
            signed=atomic.name in SIGNED and random.random() < 0.5,
            **fields,
        )
    grain = random.choice([1, 1, 4, 64])
    start = random.randrange(0, 256, grain)
    size = grain * random.randint(1, min(random.choice([6, 256]), (256 - start) // grain))
    if op is Op.READ:
        return Request(op=op, address=block + start, size=size, **fields)
    enables = random.choice([None, None, random.getrandbits(size), 0])
    data = random.randbytes(size)
    return Request(op=op, address=block + start, data=data, enables=enables, **fields)


def write(size=256, address=0, **fields):
    return Request(op=Op.WRITE, address=address, data=random.randbytes(size), **fields)


def read(size=256, address=0, **fields):
    return Request(op=Op.READ, address=address, size=size, **fields)


def on_upli(request, **fields):
    """The UPLI request for one of the port."""
    address, size = request.address, request.size
    if request.op is Op.READ:
        return UpliRequest.read(address, size, **fields)
    if request.op is Op.WRITE:
        return UpliRequest.write(address, request.data, request.enables, **fields)
    code = SIGNED[request.atomic.name] if request.signed else request.atomic.value
    fields["cmd"] = UpliCommand.ATOMIC_R if request.op is Op.FETCH else UpliCommand.ATOMIC_NR
    fields["attr"] = (code & 15) << 4 | ELEMENTS[size] << 2 | code >> 4
    if not request.compare:
        return UpliRequest.write(address, request.data, **fields)
    before, after = bytes(address % 32), bytes(32 - address % 32 - size)
    beat = b"".join(before + operand + after for operand in (request.compare, request.data))
    enables = ((1 << size) - 1 << address % 32) * (1 + (1 << 32))
    return replace(UpliRequest.write(0, beat, enables, **fields), addr=address & ~31)


def enabled_bytes(request):
    """A UPLI request without what its disabled lanes hold."""
    masks = (sum(0xFF << 8 * n for n in range(64) if lanes >> n & 1) for lanes in request.byte_en)
    return replace(request, data=tuple(a & b for a, b in zip(request.data, masks, strict=True)))


def at_memory(request, **fields):
    """A request as the target's memory sees it: a write covers whole words."""
    if request.op is Op.WRITE:
        lead, size = request.address % 4, request.size
        enables = (1 << size) - 1 if request.enables is None else request.enables
        data = bytes(lead) + request.data + bytes(-(lead + size) % 4)
        fields |= {"address": request.address - lead, "data": data, "size": len(data)}
        fields["enables"] = enables << lead
    return replace(request, **fields)


def execute(memory, request):
    """Carries a request out on the reference memory, and returns its response."""
    data = b""
    if request.op is Op.READ:
        data = memory.read(request.address, request.size)
    elif request.op is Op.WRITE:
        memory.write(request.address, request.data, request.enables)
    else:
        operands = (request.atomic.value, request.address, request.data, request.compare)
        data = memory.atomic(*operands, signed=request.signed)
    return Response.to(request, data)


def words(response):
    """The data beats of a response of the port."""
    return [beat["tdata"] for beat in response.beats(64)] if response.data else []


def counts(dut):
    """The counters that are not 0."""
    names = [name for name in dir(dut) if name.startswith("counters_")]
    values = {name.removeprefix("counters_"): int(getattr(dut, name).value) for name in names}
    return {name: value for name, value in values.items() if value}


async def until(dut, condition):
    """Waits for ``condition``, and returns the cycles that it took."""
    cycles = 0
    while not condition():
        await RisingEdge(dut.clk)
        cycles += 1
    return cycles


def flip(channel, index, signal, bits=1):
    """A damage that inverts some bits of one beat."""

    def damage(name, n, beat):
        if (name, n) == (channel, index):
            beat[signal] ^= bits

    return damage
