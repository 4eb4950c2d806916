"""The RoCE codec and ``podlink decode``, against fixed bytes and Scapy."""

import random

import pytest

from podlink_sim.capture import write_pcap
from podlink_sim.codecs import FormatError, RocePacket, UdpFrame, append_fcs, icrc_ok
from podlink_sim.decode import decode
from podlink_sim.decode_text import describe
from tests.rdma import bench

WRITE = bytes.fromhex(
    "020000000002 020000000001 0800 456a0048 00004000 40112639 0a000001 0a000002 c00112b7 00340000"
    "0b20ffff 00000011 80000100 0000000000010000 00001234 00000006 deadbeef 0102030405060000"
    "a96d57fc"
)


def test_a_worked_write(tmp_path):
    write_pcap(tmp_path / "a.pcap", [(0, append_fcs(WRITE)), (1, append_fcs(WRITE[:-1] + b"\0"))])
    good, bad = frames = decode(tmp_path / "a.pcap")["frames"]
    assert (good["transport"], good["crc_ok"], bad["crc_ok"]) == ("rdma", True, False)
    assert list(describe(frames))[2:4] == [
        "    RDMA request qp=0x11 psn=0x100 ack_request",
        "      write 6 bytes at 0x10000 key=0x1234 immediate=0xdeadbeef data=010203040506",
    ]


def test_packets_of_scapy_come_back_the_same():
    draw = random.Random(1)
    for size in range(40):
        data, psn, immediate = draw.randbytes(size), draw.getrandbits(24), draw.choice([None, 7])
        write = bench.write(3, psn, draw.getrandbits(64), data, immediate, ecn=draw.getrandbits(2))
        for raw, inside in (write, data), (bench.sack(3, psn, draw.getrandbits(64)), b""):
            packet = RocePacket.decode(frame := UdpFrame.decode(raw))
            assert icrc_ok(frame)
            assert (packet.psn, packet.data, packet.encode(frame).encode()) == (psn, inside, raw)


def test_a_packet_that_is_cut_short_is_refused():
    frame = UdpFrame.decode(WRITE)
    for size in range(len(frame.payload)):
        cut = UdpFrame(**vars(frame) | {"payload": frame.payload[:size]})
        assert not icrc_ok(cut)
        with pytest.raises(FormatError):
            RocePacket.decode(cut)
