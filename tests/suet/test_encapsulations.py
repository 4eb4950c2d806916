"""SUE-T over UFH and UDP, byte for byte, from the header record to the frame and back."""

import random
from dataclasses import replace

import cocotb
import pytest
from cocotb.triggers import ClockCycles

from podlink.suet import SuetPortConfig
from podlink.suet.encapsulation import largest_frame_bytes
from podlink_sim.cocotb import Packet, run_bench
from podlink_sim.codecs import (
    AckPacket,
    Command,
    CommandResponse,
    NackPacket,
    Opcode,
    RequestPacket,
)
from tests import worked_frames
from tests.esun.formats import Frame
from tests.suet.formats import frame_of
from tests.suet.wire_path import Bench, WirePath, header_of

XPU, PEER, JOB = 0x31, 0x0C, 0x5C
KNOWN = worked_frames.FOLDED_PACKET
bench = cocotb.test(timeout_time=30, timeout_unit="us")


def bit():
    return random.getrandbits(1)


def random_psn():
    return random.choice([0, 2**32 - 1, random.getrandbits(32), random.getrandbits(32)])


def random_command(size):
    address = random.choice([0x100, random.getrandbits(49) << 8])
    if random.random() < 0.3:
        return Command(opcode=Opcode.READ, address=address, length=size, job=JOB)
    return Command(opcode=Opcode.WRITE, address=address, data=random.randbytes(size), job=JOB)


def random_request(config, *sizes):
    bits = 12 if config.encapsulation == "ufh16" else 16
    state = [{"clear_offset": -random.randint(0, 2048)}, {"rev_cack": random.getrandbits(bits)}]
    return RequestPacket(
        psn=random_psn(),
        spdcid=random.getrandbits(bits),
        dpdcid=random.getrandbits(bits),
        retx=bit(),
        ar=bit(),
        commands=tuple(random_command(size) for size in sizes),
        **(state[0] | state[1] if bits == 12 else random.choice(state)),
    )


def random_packets(config):
    """Every kind, with ends on both sides of the padding's and in every word of a beat."""
    packets = [random_request(config, size) for size in range(1, 30 + config.lanes, 4)]
    packets += [random_request(config, 5, 1, 40), random_request(config, *[3] * 16)]
    for sizes in (), (), (0,), (0, 9), (31, 0, 70):
        ids = {name: getattr(random_request(config, 1), name) for name in ("spdcid", "dpdcid")}
        common = ids | {"ecn_echo": bit(), "retx_echo": bit()}
        ack = AckPacket(
            cack_psn=random_psn(),
            ack_offset=random.randint(-5, 2000),
            please_clear=bit(),
            responses=tuple(CommandResponse(data=random.randbytes(size)) for size in sizes),
            **common,
        )
        packets += [ack, NackPacket(nack_psn=random_psn(), expected_psn=random_psn(), **common)]
    return random.sample(packets, len(packets))


async def check_arrival(path, packet, *, congested=False):
    folds, is_request = path.config.encapsulation == "ufh16", isinstance(packet, RequestPacket)
    chain = packet.commands if is_request else getattr(packet, "responses", ())
    arrival, entries = await path.receive(int(not is_request), len(chain))
    assert (arrival.peer, arrival.congested) == (PEER, congested)
    if folds and isinstance(packet, NackPacket):
        packet = replace(packet, nack_psn=packet.expected_psn)
    header, wanted = arrival.header, header_of(packet)
    flags = wanted.pop("flags")
    assert header.flags == header.flags.shape().const(flags)
    if is_request:
        has_clear = not packet.syn if folds else packet.rev_cack is None
        assert header.has_clear == has_clear
        assert packet.rev_cack in (None, header.rev_cack)
        wanted = {name: value for name, value in wanted.items() if has_clear or name != "offset"}
        found = [(entry.address, entry.size) for entry in entries]
        assert found == [(command.address, command.length) for command in chain]
    else:
        assert [entry.length for entry in entries] == [len(response.data) for response in chain]
    assert {name: header[name] for name in wanted} == wanted


async def faults(dut):
    await ClockCycles(dut.clk, 40)
    names = "damaged", "counters_bad_crc", "counters_drop_misaddressed"
    assert not dut.m00_arrival_tvalid.value
    assert not dut.m01_arrival_tvalid.value
    return [int(dut[name].value) for name in names]


@bench
@cocotb.parametrize(stall=[0.0, 0.4])
async def any_packet_is_sent_as_the_known_bytes(dut, stall):
    path = await Bench.start(dut, XPU, stall)
    due = [], []
    for packet in random_packets(path.config):
        peer, label = random.randrange(path.config.peers), random.getrandbits(16)
        cls = int(not isinstance(packet, RequestPacket))
        wire = frame_of(path.config, packet, XPU, peer, label).encode()
        due[cls].append(Packet(wire, False, {"cls": cls}))
        await path.send(peer, label, packet)
    while any(due):
        sent = await path.sink.recv()
        assert sent == due[sent.sideband["cls"]].pop(0)


@bench
async def any_largest_frame_is_as_long_as_stated(dut):
    path = await Bench.start(dut, XPU)
    writes = [
        Command(opcode=Opcode.WRITE, address=n % 2 << 40, data=random.randbytes(256), job=JOB)
        for n in range(16)
    ]
    packet = replace(random_request(path.config, 1), commands=tuple(writes))
    await path.send(PEER, 7, packet)
    wire = (await path.sink.recv()).data
    assert wire == frame_of(path.config, packet, XPU, PEER, 7).encode()
    assert len(wire) + 4 == largest_frame_bytes(path.config, 16)


@bench
@cocotb.parametrize(stall=[0.0, 0.3])
async def any_packet_arrives_whatever_a_network_may_change(dut, stall):
    path = await Bench.start(dut, XPU, stall)
    name, arrivals = path.config.encapsulation, []
    for packet in random_packets(path.config):
        ecn, prefix = random.getrandbits(2), "ip_" * (name == "udp")
        frame = frame_of(path.config, packet, PEER, XPU, 9, padding=random.randrange(8))
        changes = {f"{prefix}ecn": ecn, f"{prefix}dscp": frame.fields[f"{prefix}dscp"] ^ 0x2A}
        changes |= {"udp": {"ip_ttl": 1, "udp_checksum": 5}, "ufh32": {"hop_limit": 1}}.get(
            name, {}
        )
        path.source.send(replace(frame.changed(**changes), tci=random.choice([None, 7])).encode())
        arrivals.append((packet, ecn == 3))
    for packet, congested in arrivals:
        await check_arrival(path, packet, congested=congested)
    assert await faults(dut) == [0, 0, 0]


@bench
async def any_damaged_or_misaddressed_packet_is_dropped(dut):
    path = await Bench.start(dut, XPU)
    config, ack = path.config, AckPacket(cack_psn=3, spdcid=4, dpdcid=5)
    good = frame_of(config, ack, PEER, XPU)
    covered = "udp_source_port" if config.encapsulation == "udp" else "shim"
    other = {"destination_port": 4791} if covered != "shim" else {"multicast": 1}
    for frame in (
        replace(good, payload=bytes([good.payload[0] ^ 0x80]) + good.payload[1:]),
        replace(good, payload=good.payload[:-1] + bytes([good.payload[-1] ^ 1])),
        good.changed(**{covered: good.fields[covered] ^ 1}),
        frame_of(config, ack, PEER, XPU ^ 1),
        frame_of(config, ack, config.peers, XPU),
        frame_of(config, ack, PEER, XPU, **other),
    ):
        path.source.send(frame.encode())
        path.source.send(good.encode())
        await check_arrival(path, ack)
    assert await faults(dut) == [3, 3, 3]


@bench
async def ufh16_known_request_gives_up_its_hidden_psn(dut):
    path = await Bench.start(dut, XPU)
    path.source.send(worked_frames.FOLDED_REQUEST[:-4])
    await check_arrival(path, KNOWN)


@bench
async def ufh16_known_request_is_sent_but_for_its_extension(dut):
    """The endpoint sends no 4-byte extension, so the chain and the CRC are the codec's."""
    path = await Bench.start(dut, PEER)
    packet = replace(KNOWN, commands=(replace(KNOWN.commands[0], extension=b""),))
    await path.send(XPU, 0, packet)
    sent = Frame.decode(path.config, (await path.sink.recv()).data)
    assert sent == frame_of(path.config, packet, PEER, XPU)
    incapable = replace(sent, tci=None).changed(ecn=0)
    assert incapable.encode()[:20] == worked_frames.FOLDED_REQUEST[:20]


@bench
async def ufh16_damage_shows_as_another_psn_or_with_syn_as_damage(dut):
    path = await Bench.start(dut, XPU)
    opening = replace(KNOWN, syn=1, psn=0xC0FFEE, clear_offset=0, rev_cack=None)
    path.source.send(frame_of(path.config, opening, PEER, XPU).encode())
    await check_arrival(path, opening)
    for packet in opening, KNOWN:
        wire = bytearray(frame_of(path.config, packet, PEER, XPU).encode())
        wire[-10] ^= 1
        path.source.send(bytes(wire))
    arrival, _ = await path.receive(0, 1)
    assert not arrival.header.flags.request.syn
    assert abs(arrival.header.psn - KNOWN.psn) > 2048
    assert await faults(dut) == [1, 0, 0]


def config_for(name, width):
    addresses = {"ip_base": 0xDFFF_C000, "ttl": 255} if name == "udp" else {}
    return SuetPortConfig(
        width=width,
        encapsulation=name,
        peers=0x32,
        job=JOB,
        request_cos=18,
        response_cos=45,
        tagged=width == 128,
        vlan=100,
        **addresses,
    )


@pytest.mark.parametrize(
    ("name", "width"),
    [
        pytest.param(name, width, marks=[] if (name, width) == ("ufh16", 64) else pytest.mark.slow)
        for name in ("ufh16", "ufh32", "udp")
        for width in (64, 128, 512)
    ],
)
def test_the_wire_path(tmp_path, name, width):
    config = config_for(name, width)
    run_bench(WirePath(config), __name__, tmp_path, parameters=config, tests=rf"\.(any|{name})_")


@pytest.mark.parametrize(
    ("name", "offset"), [("esun", 14), ("ufh16", 7), ("ufh32", 7), ("udp", 15)]
)
def test_a_port_tells_its_link_where_the_class_lies(name, offset):
    assert SuetPortConfig(encapsulation=name).link().cos_offset == offset


@pytest.mark.parametrize(
    ("name", "field", "value"),
    [
        ("ufh16", "peers", 4096),
        ("ufh32", "ttl", 16),
        ("ufh32", "request_user_bits", 1),
        ("esun", "request_cos", 8),
        ("udp", "response_cos", 65),
        ("udp", "ip_base", 0x0A000001),
        ("udp", "ip_base", 0xE0000000),
        ("udp", "udp_port", 0),
    ],
)
def test_what_an_encapsulation_cannot_carry_is_refused(name, field, value):
    with pytest.raises(ValueError, match=f"^{field} must be"):
        SuetPortConfig(encapsulation=name, **{field: value})
