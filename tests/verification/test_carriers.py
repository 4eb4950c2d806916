"""The codecs of UFH and UDP, and SUE-T in them."""

import random
from dataclasses import replace

import pytest
from scapy.layers.inet import IP, UDP
from scapy.layers.l2 import Ether

from podlink_sim.codecs import (
    AckPacket,
    CommandResponse,
    FormatError,
    NackPacket,
    UdpFrame,
    UfhFrame,
    packet_in,
    strip_fcs,
    with_packet,
)
from tests.worked_frames import FOLDED_PACKET, FOLDED_REQUEST

FRAMES = [
    UfhFrame(bits=16, destination=0x31, source=0x0C, dscp=18),
    UfhFrame(bits=32, destination=0x10031, source=0x2000C, ecn=2, hop_limit=4, opaque=7, tci=5),
    UdpFrame(destination_mac=1, source_mac=2, destination=0xFFFFFFFE, source=0xFFFFFFFD, ttl=255),
]


def test_the_known_folded_request():
    wire = strip_fcs(FOLDED_REQUEST)
    assert with_packet(FRAMES[0], FOLDED_PACKET).encode() == wire
    assert packet_in(UfhFrame.decode(wire)) == FOLDED_PACKET


def test_a_datagram_is_the_one_that_scapy_makes():
    macs = Ether(dst="00:00:00:00:00:01", src="00:00:00:00:00:02")
    ip = IP(dst="255.255.255.254", src="255.255.255.253", ttl=255, id=0, flags="DF")
    wire = bytes(macs / ip / UDP(sport=0, dport=4793, chksum=0) / b"hello")
    assert replace(FRAMES[2], payload=b"hello").encode() == wire
    assert UdpFrame.decode(wire + bytes(13)).payload == b"hello"


@pytest.mark.parametrize("frame", FRAMES)
def test_each_kind_of_packet_comes_back(frame):
    ids = {"spdcid": 0xABC, "dpdcid": 0xDEF}
    for packet in (
        replace(FOLDED_PACKET, clear_offset=0, psn=0xFFFFFFFF),
        replace(FOLDED_PACKET, clear_offset=0, rev_cack=None, syn=1, psn=0xC0FFEE),
        AckPacket(cack_psn=7, ack_offset=-1, ecn_echo=1, **ids),
        AckPacket(cack_psn=7, responses=(CommandResponse(data=bytes(range(50))),), **ids),
        NackPacket(nack_psn=0, expected_psn=0, retx_echo=1, **ids),
    ):
        sent = with_packet(frame, packet)
        assert len(replace(sent, tci=None).encode()) >= 60
        assert type(frame).decode(sent.encode()) == sent
        assert packet_in(replace(sent, ecn=3, dscp=1, tci=9)) == packet


@pytest.mark.parametrize("frame", FRAMES)
def test_damage_and_short_frames_give_format_errors_only(frame):
    ack = AckPacket(cack_psn=7, spdcid=1, dpdcid=2)
    wire, noise = with_packet(frame, ack).encode(), random.Random(1)
    for at in range(len(wire)):
        with pytest.raises(FormatError):
            packet_in(type(frame).decode(wire[:at]))
        damaged = bytearray(wire)
        damaged[at] ^= 1 << noise.randrange(8)
        try:
            found = packet_in(type(frame).decode(bytes(damaged)))
        except FormatError:
            continue
        assert found == ack  # the bit was one that a network may change
