"""The codecs of SUE, SUE Lite, PFC, and the packets that podlink adds to SUE-T."""

import random
from contextlib import suppress
from dataclasses import replace

import pytest
from scapy.contrib.mac_control import MACControlClassBasedFlowControl
from scapy.layers.l2 import Ether

from podlink_sim.codecs import (
    ClearPacket,
    EsunFrame,
    FormatError,
    NackPacket,
    PfcFrame,
    SueCommand,
    SueLiteFrame,
    SueOp,
    SuePacket,
    TaggedRequest,
    TaggedResponse,
    UdpFrame,
    UfhFrame,
    append_fcs,
    crc32c,
    packet_in,
    pad,
    sue_in,
    with_packet,
    with_sue,
)

ENDS = {"destination": 2, "source": 1}
CARRIERS = [
    EsunFrame(**ENDS),
    UfhFrame(bits=16, **ENDS),
    UfhFrame(bits=32, **ENDS),
    UdpFrame(destination_mac=2, source_mac=1, **ENDS),
]
COMMANDS = (SueCommand(control=b"\xc0\xc1", data=b"\xd0\xd1\xd2"), SueCommand(control=b"\xe0" * 4))
CHAIN = "8203 c0c1 d0d1d2 00 0400 e0e0e0e0"


def random_commands(rng):
    return tuple(
        SueCommand(
            control=rng.randbytes(2 * rng.randint(1, 15)),
            data=rng.randbytes(rng.choice([0, 1, 2, 3, 255, 256])),
        )
        for _ in range(rng.choice([0, 1, 2, 20]))
    )


def test_sue_has_the_known_bytes():
    packet = SuePacket(
        op=SueOp.NACK, xpu=0x321, npsn=0xABCD, vc=3, partition=0x155, apsn=0x1234, commands=COMMANDS
    )
    body = bytes.fromhex("2321 abcd c155 1234" + CHAIN).ljust(38, b"\0")
    assert with_sue(CARRIERS[0], packet).payload == body + crc32c(body).to_bytes(4)
    assert SuePacket(xpu=1, op=SueOp.ACK, apsn=7).encode().hex() == "1001" + "00000000" + "00070000"
    assert SuePacket(xpu=1, retx=1).encode().hex().startswith("0401")


def test_sue_lite_has_the_known_bytes():
    frame = SueLiteFrame(destination=0x31, source=0x0C, vc=3, ecn=1, commands=COMMANDS)
    assert frame.encode() == bytes.fromhex("42000000 0031 02 0d 0000 000c 88b6" + CHAIN)


@pytest.mark.parametrize("carrier", CARRIERS, ids=["esun", "ufh16", "ufh32", "udp"])
def test_random_sue_packets_survive_a_round_trip_and_show_any_flipped_bit(carrier):
    rng = random.Random(1)
    for _ in range(40):
        widths = {"xpu": 10, "vc": 2, "retx": 1, "npsn": 16, "apsn": 16, "partition": 10}
        fields = {name: rng.getrandbits(bits) for name, bits in widths.items()}
        packet = SuePacket(**fields, op=rng.choice(list(SueOp)), commands=random_commands(rng))
        frame = with_sue(replace(carrier, tci=rng.choice([None, 5])), packet)
        assert len(replace(frame, tci=None).encode()) >= 60
        assert sue_in(type(carrier).decode(frame.encode())) == packet
        damaged = bytearray(frame.payload)
        damaged[rng.randrange(len(damaged))] ^= 1 << rng.randrange(8)
        with pytest.raises(FormatError, match="R-CRC"):
            sue_in(replace(frame, payload=bytes(damaged)))


def test_random_lite_frames_survive_padding():
    rng = random.Random(2)
    for _ in range(100):
        frame = SueLiteFrame(**ENDS, vc=rng.randrange(4), commands=random_commands(rng))
        assert SueLiteFrame.decode(pad(frame.encode())) == frame


def test_random_bytes_are_decoded_or_refused():
    rng, decoded = random.Random(3), 0
    for _ in range(500):
        with suppress(FormatError):
            packet = SuePacket.decode(rng.randbytes(rng.choice([0, 7, 9, 40, 2000])))
            assert SuePacket.decode(packet.encode()) == packet
            decoded += 1
    assert decoded > 10


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        (SueCommand(control=b"odd"), "pairs"),
        (SueCommand(control=bytes(32)), "control_words"),
        (SueCommand(data=bytes(512)), "data_bytes"),
        (SueCommand(), "control or data"),
    ],
)
def test_a_command_that_does_not_fit_is_refused(command, cause):
    with pytest.raises(FormatError, match=cause):
        SuePacket(xpu=0, commands=(command,)).encode()


def test_tagged_controls_are_little_endian_numbers():
    rng = random.Random(4)
    layouts = {
        TaggedRequest: {"address": 57, "op": 2, "poison": 1, "signed": 1, "more": 1, "": 2}
        | {"tag": 24, "detail": 8, "extra": 64},
        TaggedResponse: {"address": 8, "tag": 24, "status": 4, "more": 1, "": 3, "piece": 8},
    }
    for kind, widths in [*layouts.items()] * 50:
        fields = {name: rng.getrandbits(bits) for name, bits in widths.items() if name}
        number = 0
        for name, bits in reversed(widths.items()):
            number = number << bits | fields.get(name, 0)
        command = (tagged := kind(**fields, data=rng.randbytes(3))).to_command()
        assert command.control == number.to_bytes(sum(widths.values()) // 8, "little")
        assert kind.from_command(command) == tagged
        with pytest.raises(FormatError, match="control bytes"):
            kind.from_command(replace(command, control=command.control[:-2]))


def test_pfc_has_the_known_bytes():
    frame = append_fcs(PfcFrame(source=0x02_00_00_00_00_01, quanta=(*[None] * 3, 0xFFFF)).encode())
    assert frame[:26] == bytes.fromhex("0180c2000001 020000000001 8808 0101 0008 000000000000ffff")
    assert frame[26:] == bytes(34) + bytes.fromhex("b0b229c3")


def test_scapy_reads_random_pfc_frames():
    rng = random.Random(5)
    for _ in range(30):
        quanta = tuple(rng.choice([None, 0, rng.getrandbits(16)]) for _ in range(8))
        frame = PfcFrame(source=rng.getrandbits(48), quanta=quanta)
        assert PfcFrame.decode(frame.encode()) == frame
        read = Ether(frame.encode())[MACControlClassBasedFlowControl]
        for n, time in enumerate(quanta):
            assert getattr(read, f"c{n}_enabled") == (time is not None)
            assert getattr(read, f"c{n}_pause_time") == (time or 0)


@pytest.mark.parametrize("carrier", CARRIERS[1:], ids=["ufh16", "ufh32", "udp"])
def test_a_clear_and_a_closing_nack_survive_a_round_trip(carrier):
    ids = {"spdcid": 0x107, "dpdcid": 0x209}
    clear = ClearPacket(clear_psn=0xC0FFEE, retx=1, **ids)
    assert clear.encode() == bytes.fromhex("5810 0000 00c0ffee 0107 0209")
    for packet in clear, NackPacket(code=0x11, nack_psn=9, expected_psn=9, **ids):
        assert packet_in(with_packet(carrier, packet)) == packet
