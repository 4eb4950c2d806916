import gzip
import json
import random
import struct
from dataclasses import replace

import pytest
from scapy.utils import RawPcapNgWriter, RawPcapReader, RawPcapWriter

from podlink_cli.main import main
from podlink_flow.errors import InputError
from podlink_sim.capture import read_capture, write_pcap
from podlink_sim.codecs import (
    AtomicHeader,
    CcUpdate,
    Command,
    EsunFrame,
    RequestPacket,
    SuetFrame,
    append_fcs,
    seal,
)
from podlink_sim.decode import decode
from podlink_sim.decode_text import describe
from tests.worked_frames import ACK, REQUEST, TAGGED_NACK

FRAMES = [REQUEST, ACK, TAGGED_NACK]


@pytest.fixture
def path(tmp_path):
    return tmp_path / "frames.pcap"


def decoded(path, *frames, **options):
    write_pcap(path, enumerate(frames))
    return decode(path, **options)["frames"]


def block(order, kind, body):
    body += bytes(-len(body) % 4)
    size = struct.pack(order + "I", len(body) + 12)
    return struct.pack(order + "I", kind) + size + body + size


def section(order, *blocks, link_type=1, options=b""):
    head = block(order, 0x0A0D0D0A, struct.pack(order + "IHHq", 0x1A2B3C4D, 1, 0, -1))
    interface = block(order, 1, struct.pack(order + "HHI", link_type, 0, 0) + options)
    return head + interface + b"".join(blocks)


def packet_block(order, frame, ticks=0, interface=0, length=None):
    fields = interface, *divmod(ticks, 1 << 32), len(frame), length or len(frame)
    return block(order, 6, struct.pack(order + "5I", *fields) + frame)


def flipped(frame, offset):
    damaged = bytearray(frame)
    damaged[offset] ^= 1
    return bytes(damaged)


@pytest.mark.parametrize("keep_fcs", [True, False])
def test_worked_frames_as_json(path, capsys, keep_fcs):
    write_pcap(path, ((7, frame if keep_fcs else frame[:-4]) for frame in FRAMES))
    assert main(["decode", str(path), "--json"]) == 0
    printed = json.loads(capsys.readouterr().out)
    assert printed == decode(path)
    request, ack, nack = printed["frames"]
    for frame in request, ack, nack:
        assert (frame["encapsulation"], frame["crc_ok"], frame["time_ns"]) == ("esun", True, 7)
        assert frame["fcs"] == ("good" if keep_fcs else None)
    assert [(c["opcode"], c["address"], c["length"], c["data"]) for c in request["commands"]] == [
        (1, 0x712345600, 6, "a1a2a3a4a5a6"),
        (2, 0x712345500, 8, ""),
        (4, 0xC000000040, 4, "00000009"),
    ]
    assert [r["data"] for r in ack["responses"]] == ["", "d0d1d2d3d4d5d6d7", "00000064"]
    assert (ack["ack_psn"], nack["expected_psn"], nack["tci"]) == (0xC0FFEE, 0xC0FFEF, 0x6064)


def test_text(path, capsys):
    write_pcap(path, [(1500, REQUEST), (2000, ACK), (2500, b"short")])
    assert main(["decode", str(path)]) == 0
    assert capsys.readouterr().out.splitlines() == [
        "#1  1,500 ns  0a:50:4c:00:00:0c > 0a:50:4c:00:00:31  86 bytes  FCS good  CRC good",
        "    ESUN cos=2 ecn=2 ttl=4 user=1 label=0x6d17",
        "    request spdcid=0x107 dpdcid=0x209 psn=0xc0ffee clear_offset=-3 ar",
        "      write 6 bytes at 0x712345600 job=92 data=a1a2a3a4a5a6",
        "      read 8 bytes at 0x712345500 job=92",
        "      fetching_atomic add u32 4 bytes at 0xc000000040 job=92 dc=1 data=00000009",
        "#2  2,000 ns  0a:50:4c:00:00:31 > 0a:50:4c:00:00:0c  64 bytes  FCS good  CRC good",
        "    ESUN cos=3 ecn=0 ttl=4 user=0 label=0x6d17",
        "    ack spdcid=0x209 dpdcid=0x107 ack_psn=0xc0ffee cack_psn=0xc0ffed"
        " ecn_echo please_clear",
        "      ok",
        "      ok data=d0d1d2d3d4d5d6d7",
        "      ok data=00000064",
        "#3  2,500 ns  5 bytes  FCS bad",
        "    cannot decode: the Ethernet header is cut short: it needs 14 bytes and has 1",
        "3 frames, 1 damaged or malformed",
    ]


def test_text_shows_both_operands(path, capsys):
    header = AtomicHeader(operation=0x0D, data_type=5)
    swap = Command(opcode=4, address=0x20, atomic=header, data=(7).to_bytes(16) + (42).to_bytes(16))
    packet = RequestPacket(psn=0, spdcid=1, dpdcid=2, commands=(swap,))
    write_pcap(path, [(0, SuetFrame(destination=1, source=0, packet=packet).encode())])
    assert main(["decode", str(path)]) == 0
    assert "cas_eq u32 32 bytes at 0x20 c=0x7 x=0x2a" in capsys.readouterr().out


def test_damaged_and_foreign_frames_do_not_stop_the_rest(path):
    bad_chain = seal(replace(EsunFrame.decode(REQUEST), payload=REQUEST[18:50]))
    frames = decoded(
        path,
        flipped(REQUEST, 43),
        flipped(REQUEST, -1),
        append_fcs(flipped(REQUEST, 43)[:-4]),
        append_fcs(REQUEST[:-4], poisoned=True),
        append_fcs(bad_chain.encode()),
        append_fcs(bytes(12) + b"\x08\x00" + bytes(46)),
        append_fcs(CcUpdate(source=1, consumed=(5,)).encode()),
        ACK,
    )
    assert [(f["encapsulation"], f["fcs"], f["crc_ok"], f.get("type")) for f in frames] == [
        ("esun", "bad", False, "request"),
        ("esun", "bad", True, "request"),
        ("esun", "good", False, "request"),
        ("esun", "poisoned", True, "request"),
        ("esun", "good", True, None),
        ("other", "good", None, None),
        ("mac-control", "good", None, "cc_update"),
        ("esun", "good", True, "ack"),
    ]
    assert [f["number"] for f in frames if "error" in f] == [5]


def test_a_damaged_frame_in_a_capture_without_fcs(path):
    damaged, _ = decoded(path, flipped(REQUEST[:-4], 43), ACK[:-4])
    assert (damaged["fcs"], damaged["crc_ok"], len(damaged["commands"])) == (None, False, 3)


def test_another_ethertype(path, capsys):
    frame = replace(SuetFrame.decode(ACK[:-4]), ethertype=0x9000).encode()
    assert decoded(path, frame)[0]["encapsulation"] == "other"
    assert main(["decode", str(path), "--ethertype", "0x9000"]) == 0
    assert "CRC good" in capsys.readouterr().out
    assert main(["decode", str(path), "--ethertype", "5"]) == 2


def test_scapy_reads_what_we_write(path):
    write_pcap(path, [(3_000_000_007, REQUEST)])
    with RawPcapReader(str(path)) as reader:
        [(data, stamp)] = list(reader)
        assert (data, stamp.sec, stamp.usec, reader.nano, reader.linktype) == (
            REQUEST,
            3,
            7,
            True,
            1,
        )


@pytest.mark.parametrize("order", "<>")
@pytest.mark.parametrize("nano", [False, True])
def test_pcap_from_scapy(path, order, nano):
    with RawPcapWriter(str(path), linktype=1, endianness=order, nano=nano) as writer:
        writer.write_header(None)
        writer.write_packet(REQUEST, sec=3, usec=7)
    [frame] = read_capture(path)
    assert (frame.data, frame.time_ns) == (REQUEST, 3 * 10**9 + (7 if nano else 7000))


def test_gzipped_pcapng_from_scapy(path):
    with RawPcapNgWriter(str(path)) as writer:
        writer.linktype = 1
        for frame in FRAMES:
            writer.write(frame)
    path.write_bytes(gzip.compress(path.read_bytes()))
    assert [frame.data for frame in read_capture(path)] == FRAMES


def test_pcapng_sections_resolutions_and_block_kinds(path):
    path.write_bytes(
        section("<", block("<", 5, bytes(12)), packet_block("<", REQUEST, 1 << 33))
        + section(">", packet_block(">", ACK, 5), options=struct.pack(">HHB3x", 9, 1, 9))
        + section("<", packet_block("<", ACK, 3), options=struct.pack("<HHB3x", 9, 1, 0x81))
        + section(">", block(">", 3, struct.pack(">I", len(REQUEST)) + REQUEST))
        + section("<", packet_block("<", REQUEST[:40], length=len(REQUEST)))
        + section("<", packet_block("<", ACK), link_type=101)
    )
    frames = decode(path)["frames"]
    assert [f["time_ns"] for f in frames] == [1000 << 33, 5, 1_500_000_000, None, 0, 0]
    assert [f["crc_ok"] for f in frames] == [True] * 4 + [None] * 2
    assert "only 40 of its 86 bytes" in frames[4]["error"]
    assert "link type is 101" in frames[5]["error"]


PCAP = struct.pack("<IHHiIII", 0xA1B2C3D4, 2, 4, 0, 0, 65535, 1)
BAD_FILES = {
    "it is empty": b"",
    "not a pcap or pcapng file": b"xpu,op,target",
    "truncated in the file header": PCAP[:20],
    "link type is 113": PCAP[:20] + struct.pack("<I", 113),
    "truncated in the header of frame 1": PCAP + bytes(7),
    "truncated in frame 1": PCAP + struct.pack("<4I", 0, 0, 64, 64) + ACK[:30],
    "frame 1 claims 4,294,967,295 bytes": PCAP + b"\xff" * 16,
    "no byte-order mark": b"\n\r\r\n" * 8,
    "truncated in block 3": section("<", packet_block("<", ACK))[:-9],
    "its two lengths differ": flipped(section("<"), -4),
    "impossible length 0": section("<", bytes(12)),
    "undeclared interface": section("<", packet_block("<", ACK, interface=1)),
    "too short for its contents": section("<", block("<", 6, bytes(8))),
    "gzip data is truncated": gzip.compress(PCAP)[:-6],
}


@pytest.mark.parametrize("cause", BAD_FILES)
def test_a_bad_file_is_refused_by_name(path, capsys, cause):
    path.write_bytes(BAD_FILES[cause])
    assert main(["decode", str(path)]) == 2
    message = capsys.readouterr().err
    assert message.startswith(f"podlink: {path}: ")
    assert cause in message


def test_a_missing_file_and_a_folder(path):
    with pytest.raises(InputError, match="No such file"):
        decode(path)
    with pytest.raises(InputError, match="directory"):
        decode(path.parent)


def test_random_damage_is_decoded_or_refused(path):
    write_pcap(path, enumerate(FRAMES))
    originals = [path.read_bytes(), section(">", *(packet_block(">", f) for f in FRAMES))]
    rng, refused = random.Random(3), 0
    for _ in range(500):
        data = bytearray(rng.choice(originals))
        for _ in range(3):
            data[rng.randrange(len(data))] = rng.getrandbits(8)
        path.write_bytes(data)
        try:
            frames = json.loads(json.dumps(decode(path)))["frames"]
        except InputError:
            refused += 1
        else:
            assert list(describe(frames))[-1].startswith(f"{len(frames)} frame")
    assert 50 < refused < 400
