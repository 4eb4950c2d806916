"""Seeded frames of every encapsulation and transport, each with what must be read from it."""

from dataclasses import dataclass

from podlink_sim.codecs import (
    AckPacket,
    AtomicHeader,
    CcUpdate,
    ClearPacket,
    Command,
    CommandResponse,
    EsunFrame,
    EsunHeader,
    NackPacket,
    PfcFrame,
    RequestPacket,
    SueCommand,
    SueLiteFrame,
    SuePacket,
    TaggedRequest,
    TaggedResponse,
    UdpFrame,
    UfhFrame,
    pad,
    seal,
    with_packet,
    with_sue,
)
from tests.ualoe.worked import REQUESTS, RESPONSES

ENCAPSULATIONS = ("esun", "ufh16", "ufh32", "udp")


@dataclass
class Sample:
    frame: bytes  # without an FCS
    fields: dict  # some of what `decode` gives
    commands: list = ()  # the opcode, address, length and data of each


def every_kind(rng):
    """One frame of each kind that podlink sends."""
    for name in ENCAPSULATIONS:
        yield from (suet(rng, name, kind) for kind in ("request", "syn", "ack", "nack", "clear"))
        kinds = ("request", "response", "opaque", "ack", "nack", "empty")
        yield from (sue(rng, name, kind) for kind in kinds)
    yield from ualoe(rng)
    yield from (lite(rng, kind) for kind in ("request", "response", "opaque"))
    quanta = [rng.choice([None, 0, 0xFFFF]) for _ in range(8)]
    yield Sample(PfcFrame(source=1, quanta=quanta).encode(), {"type": "pfc", "quanta": quanta})
    consumed = [rng.getrandbits(20) for _ in range(16)]
    update = CcUpdate(source=1, consumed=consumed).encode()
    yield Sample(update, {"type": "cc_update", "consumed": consumed})


def damaged(rng, frame):
    """``frame`` with a few bytes changed, mostly in its headers, and perhaps cut short."""
    data = bytearray(frame)
    for _ in range(rng.randint(1, 3)):
        data[rng.randrange(min(len(data), rng.choice([24, 64, 9999])))] ^= rng.randint(1, 255)
    return bytes(data[: rng.choice([None, None, rng.randint(1, len(data))])])


def bits(rng, **widths):
    return {name: rng.getrandbits(width) for name, width in widths.items()}


def carrier(rng, name, payload=b""):
    shared = {"tci": rng.choice([None, None, rng.getrandbits(16)]), "payload": payload}
    if name == "esun":
        header = EsunHeader(**bits(rng, cos=3, ecn=2, flow_label=16, ttl=4, user=2))
        return EsunFrame(destination=0x02_0000_000001, source=0x02 << 40, header=header, **shared)
    size = 16 if name == "ufh16" else 32
    shared |= bits(rng, destination=size, source=size, dscp=6, ecn=2)
    if name == "udp":
        return UdpFrame(destination_mac=1, source_mac=2, **bits(rng, source_port=16), **shared)
    return UfhFrame(bits=size, **shared)


def some_data(rng):
    return rng.randbytes(rng.choice([1, 2, 3, 8, 65, 256]))


def command(rng):
    opcode, data = rng.choice([1, 1, 2, 3, 4, 0x30]), some_data(rng)
    return Command(
        opcode=opcode,
        address=rng.choice([0, 0, 1 << 56]) + rng.getrandbits(30),
        length=len(data),
        data=b"" if opcode == 2 else data,
        atomic=AtomicHeader(**bits(rng, operation=4, data_type=3)) if opcode in (3, 4) else None,
        extension=rng.randbytes(rng.choice([0, 0, 0, 4, 16])),
        **bits(rng, job=8, dc=1, ie=1),
    )


def suet(rng, name, kind):
    fields = bits(rng, spdcid=12, dpdcid=12)
    commands = tuple(command(rng) for _ in range(rng.choice([1, 2, 16])))
    if kind == "syn":
        fields |= bits(rng, psn=24) | {"syn": 1}
    elif kind == "request":
        fields |= bits(rng, psn=32, retx=1, ar=1)
        fields |= rng.choice([bits(rng, rev_cack=12), {"clear_offset": -rng.randint(1, 256)}])
    elif kind == "ack":
        fields |= bits(rng, cack_psn=32, ack_offset=8, ecn_echo=1, retx_echo=1, please_clear=1)
    elif kind == "nack":
        psn = rng.getrandbits(32)
        fields |= {"nack_psn": psn, "expected_psn": psn, "code": rng.choice([0x0D, 0x11])}
    else:
        fields |= bits(rng, clear_psn=32, retx=1)

    if kind in ("request", "syn"):
        packet = RequestPacket(**fields, commands=commands)
    elif kind == "ack":
        answers = [CommandResponse(code=rng.choice([1, 0x1D]), data=c.data) for c in commands]
        packet, commands = AckPacket(**fields, responses=rng.choice([(), tuple(answers)])), ()
    else:
        packet, commands = {"nack": NackPacket, "clear": ClearPacket}[kind](**fields), ()
    if name == "esun":
        frame = seal(carrier(rng, name, packet.encode()))
    else:
        frame = with_packet(carrier(rng, name), packet, entropy=rng.getrandbits(16))
    hidden = (name, kind) == ("ufh16", "request")
    fields |= {"encapsulation": name, "transport": "sue-t", "crc_ok": None if hidden else True}
    fields["type"] = "request" if kind == "syn" else kind
    listed = [(c.opcode, c.address, c.length, c.data.hex()) for c in commands]
    return Sample(frame.encode(), fields, listed)


def chain(rng, kind):
    """A channel, its commands, and what must be read from them."""
    commands, listed = [], []
    for _ in range(rng.choice([1, 2, 5]) * (kind in ("request", "response", "opaque"))):
        data = some_data(rng)
        if kind == "request":
            fields = bits(rng, op=2, address=57, tag=24, more=1, signed=1, poison=1)
            sent = data if fields["op"] else b""
            extra = rng.choice([None, rng.getrandbits(64)])
            request = TaggedRequest(**fields, detail=len(data) - 1, data=sent, extra=extra)
            commands.append(request.to_command())
            listed.append(([2, 1, 3, 4][request.op], request.address, len(data), sent.hex()))
        elif kind == "response":
            fields = bits(rng, tag=24, status=3, address=8, piece=8, more=1)
            commands.append(TaggedResponse(**fields, data=data).to_command())
        else:
            commands.append(SueCommand(control=rng.randbytes(rng.choice([0, 2, 30])), data=data))
            listed.append((None, None, len(data), data.hex()))
    return {"request": 0, "response": 1}.get(kind, rng.randrange(4)), tuple(commands), listed


def sue(rng, name, kind):
    vc, commands, listed = chain(rng, kind)
    fields = bits(rng, xpu=10, retx=1, npsn=16, apsn=16, partition=10) | {"vc": vc}
    fields["op"] = {"empty": 0, "ack": 1, "nack": 2}.get(kind, rng.randrange(3))
    frame = with_sue(carrier(rng, name), SuePacket(**fields, commands=commands))
    fields |= {"encapsulation": name, "transport": "sue", "crc_ok": True, "type": kind}
    return Sample(frame.encode(), fields, listed)


def ualoe(rng):
    requests = tuple(command for _, commands in REQUESTS for command in commands)
    places = (1, 0x7_1234_567E, 3), (2, 0x140, 8), (0x31, 0x80, 8), (1, 0x80, 64)
    listed = [(*place, each.data.hex()) for place, each in zip(places, requests, strict=True)]
    fields = {"transport": "sue", "mapping": "ualoe", "crc_ok": True}
    for vc, commands in enumerate([requests, tuple(command for _, command in RESPONSES)]):
        frame = with_sue(carrier(rng, "esun"), SuePacket(xpu=2, vc=vc, commands=commands))
        yield Sample(frame.encode(), fields, () if vc else listed)


def lite(rng, kind):
    vc, commands, listed = chain(rng, kind)
    frame = SueLiteFrame(**bits(rng, destination=10, source=10), vc=vc, commands=commands)
    fields = {"encapsulation": "ufh16", "transport": "sue-lite", "crc_ok": None}
    return Sample(pad(frame.encode()), fields | {"type": kind, "vc": vc}, listed)
