"""``podlink decode`` on every encapsulation and transport."""

import json
import random
from dataclasses import replace

import pytest

from podlink_cli.main import main
from podlink_sim.capture import write_pcap
from podlink_sim.codecs import (
    ClearPacket,
    Command,
    EsunFrame,
    PfcFrame,
    RequestPacket,
    SueCommand,
    SueLiteFrame,
    SuePacket,
    TaggedRequest,
    TaggedResponse,
    UdpFrame,
    UfhFrame,
    append_fcs,
    pad,
    with_packet,
    with_sue,
)
from podlink_sim.decode import decode
from podlink_sim.decode_text import describe
from tests.ualoe.worked import REQUESTS, RESPONSES
from tests.worked_frames import FOLDED_REQUEST

from .random_frames import damaged, every_kind

CLEAR = ClearPacket(clear_psn=9, spdcid=1, dpdcid=2, retx=1)
DATAGRAM = UdpFrame(destination_mac=2, source_mac=1, destination=0x0A000002, source=0x0A000001)


@pytest.fixture
def decoded(tmp_path):
    def read(frames, **numbers):
        write_pcap(tmp_path / "frames.pcap", enumerate(frames))
        return json.loads(json.dumps(decode(tmp_path / "frames.pcap", **numbers)))["frames"]

    return read


@pytest.mark.parametrize("keep_fcs", [True, False])
def test_every_kind_of_frame(decoded, keep_fcs):
    rng = random.Random(keep_fcs)
    samples = [sample for _ in range(3) for sample in every_kind(rng)]
    frames = decoded(append_fcs(s.frame) if keep_fcs else s.frame for s in samples)
    for sample, frame in zip(samples, frames, strict=True):
        assert {name: frame.get(name) for name in sample.fields} == sample.fields
        assert frame["fcs"] == ("good" if keep_fcs else None)
        found = [
            (c["opcode"], c["address"], c["length"], c["data"]) for c in frame.get("commands", ())
        ]
        assert found == list(sample.commands)
    assert list(describe(frames))[-1].endswith(", 0 damaged or malformed")


@pytest.mark.parametrize("keep_fcs", [True, False])
def test_damage_behind_the_headers_fails_the_crc_and_keeps_the_transport(decoded, keep_fcs):
    samples = [s for s in every_kind(random.Random(2)) if s.fields.get("crc_ok")]
    hit = [s.frame[:-1] + bytes([s.frame[-1] ^ 1]) for s in samples]
    good = samples[0].frame
    frames = decoded([append_fcs(good), *(f + bytes(4) for f in hit)] if keep_fcs else [good, *hit])
    for sample, frame in zip(samples, frames[1:], strict=True):
        expected = sample.fields | {"crc_ok": False, "fcs": "bad" if keep_fcs else None}
        assert {name: frame[name] for name in expected} == expected


def test_any_damage_is_survived(decoded):
    rng = random.Random(3)
    originals = [append_fcs(sample.frame) for sample in every_kind(rng)]
    frames = decoded([*originals, *(damaged(rng, frame) for frame in originals * 12)])
    assert len(list(describe(frames))) > len(frames) == 13 * len(originals)
    assert len({frame.get("error", "")[:12] for frame in frames}) > 10


def test_text(decoded):
    ends = {"destination": 1, "source": 0}
    add = TaggedRequest(op=3, address=0x40, tag=5, detail=2, data=b"\7\0\0\0", signed=1)
    request = SuePacket(
        xpu=0, npsn=3, retx=1, op=1, apsn=2, partition=7, commands=(add.to_command(),)
    )
    answer = TaggedResponse(tag=5, status=3).to_command()
    frames = [
        FOLDED_REQUEST[:-4],
        with_packet(DATAGRAM, CLEAR).encode(),
        with_sue(UfhFrame(bits=32, **ends), request).encode(),
        with_sue(EsunFrame(**ends), SuePacket(xpu=1, vc=1, commands=(answer,))).encode(),
        pad(SueLiteFrame(**ends, vc=2, commands=(SueCommand(control=b"ab", data=b"c"),)).encode()),
        PfcFrame(source=1, quanta=(0xFFFF, 0)).encode(),
    ]
    assert list(describe(decoded(frames))) == [
        "#1  0 ns  60 bytes  FCS absent  CRC unknown: it gives the PSN",
        "    UFH_16 0xc > 0x31 dscp=18 ecn=0",
        "    request spdcid=0x107 dpdcid=0x209 psn=0x1234567 rev_cack=0x9ab clear_offset=-2 ar",
        "      write 8 bytes at 0x800000100 job=92 extension=e1e2e3e4 data=1122334455667788",
        "#2  1 ns  00:00:00:00:00:01 > 00:00:00:00:00:02  60 bytes  FCS absent  CRC good",
        "    UDP 10.0.0.1:0 > 10.0.0.2:4793 dscp=0 ecn=0 ttl=15",
        "    clear spdcid=0x1 dpdcid=0x2 clear_psn=0x9 retx",
        "#3  2 ns  60 bytes  FCS absent  CRC good",
        "    UFH_32 0x0 > 0x1 dscp=0 ecn=0 hop_limit=15",
        "    SUE request vc=0 xpu=0 partition=7 npsn=0x3 retx ack=0x2",
        "      fetching_atomic add 4 bytes at 0x40 tag=0x5 signed data=07000000",
        "#4  3 ns  00:00:00:00:00:00 > 00:00:00:00:00:01  60 bytes  FCS absent  CRC good",
        "    ESUN cos=0 ecn=0 ttl=15 user=0 label=0x0000",
        "    SUE response vc=1 xpu=1 partition=0 npsn=0x0",
        "      bad_address tag=0x5",
        "#5  4 ns  60 bytes  FCS absent",
        "    UFH_16 0x0 > 0x1 dscp=2 ecn=0",
        "    SUE Lite opaque vc=2",
        "      control=6162 1 bytes data=63",
        "#6  5 ns  00:00:00:00:00:01 > 01:80:c2:00:00:01  60 bytes  FCS absent",
        "    PFC priority0=65535 priority1=resume",
        "6 frames, 0 damaged or malformed",
    ]


def test_text_of_an_answer_and_of_ualink_over_ethernet(decoded):
    answer = Command(opcode=0x30, address=0x72, extension=b"\1\0\0\0", data=b"\xd0")
    packet = RequestPacket(psn=0, spdcid=1, dpdcid=2, commands=(answer,))
    frames = [with_packet(DATAGRAM, packet).encode()]
    for vc, command in enumerate([REQUESTS[0][1][0], RESPONSES[0][1]]):
        frames.append(with_sue(DATAGRAM, SuePacket(xpu=2, vc=vc, commands=(command,))).encode())
    assert [line.strip() for line in describe(decoded(frames)) if line.startswith(" " * 6)] == [
        "answer to command 2 of psn=0x7: ok data=d0",
        "UALoE write 3 bytes at 0x71234567e attr=0x0 vc=2 tag=0x5a3 data=a1a2a3",
        "UALoE decode_error offset=0 vc=2 tag=0x5a3",
    ]


def test_other_ethertypes_and_ports(decoded, tmp_path, capsys):
    ends = {"destination": 1, "source": 0}
    frames = [
        with_packet(UfhFrame(bits=16, ethertype=0x9000, **ends), CLEAR).encode(),
        pad(SueLiteFrame(ethertype=0x9001, **ends).encode()),
        with_packet(replace(DATAGRAM, destination_port=99), CLEAR).encode(),
    ]
    assert [frame["encapsulation"] for frame in decoded(frames)] == ["other"] * 3
    command = ["decode", str(tmp_path / "frames.pcap"), "--json"]
    options = ["--ufh-ethertype", "9000", "--lite-ethertype", "9001", "--udp-port", "99"]
    assert main(command + options) == 0
    frames = json.loads(capsys.readouterr().out)["frames"]
    assert [frame["transport"] for frame in frames] == ["sue-t", "sue-lite", "sue-t"]
    for refused in ["--udp-port", "65536"], ["--lite-ethertype", "5"]:
        assert main(command + refused) == 2
