import random
from dataclasses import replace

import pytest

from podlink_sim.codecs import (
    AckPacket,
    AtomicHeader,
    CcUpdate,
    CfUpdate,
    Command,
    CommandResponse,
    EsunFrame,
    EsunHeader,
    Fcs,
    FormatError,
    NackPacket,
    Opcode,
    RequestPacket,
    SuetFrame,
    append_fcs,
    check_fcs,
    crc32c,
    crc_ok,
    decode_packet,
    pad,
    strip_fcs,
)
from tests import worked_frames

NEAR, FAR = 0x0A504C00000C, 0x0A504C000031
REQUEST = SuetFrame(
    destination=FAR,
    source=NEAR,
    header=EsunHeader(cos=2, ecn=2, flow_label=0x6D17, ttl=4, user=1),
    packet=RequestPacket(
        ar=1,
        clear_offset=-3,
        psn=0xC0FFEE,
        spdcid=0x107,
        dpdcid=0x209,
        commands=(
            Command(opcode=1, address=0x712345600, data=bytes.fromhex("a1a2a3a4a5a6"), job=0x5C),
            Command(opcode=2, address=0x712345500, length=8, job=0x5C),
            Command(
                opcode=4,
                address=0xC000000040,
                atomic=AtomicHeader(operation=2, data_type=5),
                data=(9).to_bytes(4),
                job=0x5C,
                dc=1,
            ),
        ),
    ),
)
ACK = SuetFrame(
    destination=NEAR,
    source=FAR,
    header=EsunHeader(cos=3, flow_label=0x6D17, ttl=4),
    packet=AckPacket(
        ecn_echo=1,
        please_clear=1,
        ack_offset=1,
        cack_psn=0xC0FFED,
        spdcid=0x209,
        dpdcid=0x107,
        responses=(
            CommandResponse(),
            CommandResponse(data=bytes(range(0xD0, 0xD8))),
            CommandResponse(data=(100).to_bytes(4)),
        ),
    ),
)
NACK = replace(
    ACK,
    tci=0x6064,
    packet=NackPacket(nack_psn=0xC0FFF1, expected_psn=0xC0FFEF, spdcid=0x209, dpdcid=0x107),
)
CONGESTED = replace(REQUEST, header=replace(REQUEST.header, ecn=3, ttl=3))


@pytest.mark.parametrize(
    ("frame", "wire"),
    [
        (REQUEST, worked_frames.REQUEST),
        (CONGESTED, worked_frames.CONGESTED_REQUEST),
        (ACK, worked_frames.ACK),
        (NACK, worked_frames.TAGGED_NACK),
    ],
    ids=["request", "congested", "ack", "nack"],
)
def test_worked_frames(frame, wire):
    assert append_fcs(frame.encode()) == wire
    assert SuetFrame.decode(strip_fcs(wire)) == frame


def test_check_values():
    assert crc32c(b"123456789") == 0xE3069283
    assert append_fcs(b"123456789")[-4:] == bytes.fromhex("2639f4cb")
    assert append_fcs(b"123456789", poisoned=True)[-4:] == bytes.fromhex("8c935e61")


def test_fcs_verdicts():
    frame = pad(b"x")
    assert frame == b"x" + bytes(59)
    assert check_fcs(append_fcs(frame)) is Fcs.GOOD
    assert check_fcs(append_fcs(frame, poisoned=True)) is Fcs.POISONED
    assert check_fcs(frame) is check_fcs(b"") is Fcs.BAD
    with pytest.raises(FormatError, match="poisoned"):
        strip_fcs(append_fcs(frame, poisoned=True))


def test_credit_messages():
    freed = CfUpdate(vc_a=1, freed_a=0x123, vc_b=2, freed_b=0x7FFF)
    assert freed.encode() == bytes.fromhex("5c1008123617fff0")
    assert CfUpdate.decode(freed.encode()) == freed
    consumed = CcUpdate(source=0x020000000001, consumed=(0x12345, 0x10))
    wire = append_fcs(consumed.encode())
    assert wire[12:] == bytes.fromhex("8808 fffe fa7acb 01 1234500010" + "00" * 35 + "83bfe30f")
    assert CcUpdate.decode(consumed.encode()) == consumed
    with pytest.raises(FormatError, match="not a CF_Update"):
        CfUpdate.decode(bytes.fromhex("5c01123456000000"))
    with pytest.raises(FormatError, match="not a CC_Update"):
        CcUpdate.decode(worked_frames.ACK)


def test_the_crc_covers_all_but_the_tag_cos_ecn_and_ttl():
    wire = worked_frames.TAGGED_NACK[:-4]
    free = {14: 0xFF, 15: 0xFF, 18: 0x1F, 21: 0xF0}
    for offset in set(range(len(wire))) - {12, 13, 16, 17}:
        for bit in range(8):
            damaged = bytearray(wire)
            damaged[offset] ^= 1 << bit
            assert crc_ok(EsunFrame.decode(damaged)) == bool(free.get(offset, 0) >> bit & 1)


def random_command(rng):
    opcode = rng.choice([*Opcode, 0x30])
    length = 0 if opcode == Opcode.NO_OP else rng.choice([1, 2, 3, 8, 255, 256, 4095, 4096])
    return Command(
        opcode=opcode,
        address=rng.choice([0, 1 << 40, (1 << 60) - (1 << 32)]) + rng.getrandbits(32),
        length=length,
        data=b"" if opcode == Opcode.READ else rng.randbytes(length),
        atomic=AtomicHeader(operation=2, data_type=7) if opcode in (3, 4) else None,
        extension=rng.randbytes(rng.choice([0, 0, 0, 4, 8, 16])),
        job=rng.getrandbits(8),
        ie=rng.getrandbits(1),
    )


def request(*commands, **fields):
    return RequestPacket(psn=1, spdcid=2, dpdcid=3, commands=commands, **fields)


def test_random_requests_survive_a_round_trip():
    rng = random.Random(1)
    for _ in range(100):
        commands = [random_command(rng) for _ in range(rng.randint(1, 16))]
        packet = request(*commands, rev_cack=rng.choice([None, 0, 0x7FFF, 0xFFFF]))
        assert decode_packet(packet.encode()) == packet
        assert decode_packet(packet.encode(compress=False) + bytes(5)) == packet


@pytest.mark.parametrize(
    ("change", "size"),
    [
        ({"address": (1 << 32) + (1 << 31) - 1}, 8),
        ({"address": (1 << 32) + (1 << 31)}, 12),
        ({"address": 1 << 31}, 8),
        ({"address": (1 << 31) - 1}, 12),
        ({"length": 4095}, 8),
        ({"length": 4096}, 12),
        ({"extension": bytes(4)}, 16),
    ],
)
def test_an_address_is_compressed_whenever_it_can_be(change, size):
    first = Command(opcode=Opcode.READ, address=1 << 32, length=4)
    assert len(request(first, replace(first, **change)).encode()) == 12 + 12 + size


@pytest.mark.parametrize(
    ("chain", "cause"),
    [
        ("82000004 00000000", "first command has a compressed"),
        ("05000000 0000000000000000", "unknown opcode 0x05"),
        ("02400004 0000000000000000", "version 1"),
        ("01000008 0000000000000000 01020304", "data is cut short"),
        ("42000004 0000000000000000" * 17, "not 17"),
    ],
)
def test_malformed_chains(chain, cause):
    with pytest.raises(FormatError, match=cause):
        decode_packet(bytes.fromhex("7b80 0000 00000001 0002 0003" + chain))


def test_values_that_do_not_fit_are_refused():
    with pytest.raises(FormatError, match="ttl in the ESUN header must be from 0 to 15, not 16"):
        EsunHeader(ttl=16).encode()
    with pytest.raises(FormatError, match="not 0"):
        request().encode()
    with pytest.raises(FormatError, match="needs 4 bytes of data, not 1"):
        Command(opcode=Opcode.WRITE, address=0, length=4, data=b"x")


def test_damage_raises_nothing_but_format_errors():
    rng, refused = random.Random(2), 0
    for _ in range(3000):
        wire = bytearray(rng.choice([worked_frames.REQUEST, worked_frames.ACK]))
        wire[rng.randrange(12, len(wire))] = rng.getrandbits(8)
        try:
            SuetFrame.from_esun(EsunFrame.decode(wire[: rng.randrange(150)]), check_crc=False)
        except FormatError:
            refused += 1
    assert 500 < refused < 2500
