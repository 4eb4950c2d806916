"""The Wireshark dissector, run by tshark on capture files, against what ``decode`` says."""

import random
import shutil
import subprocess
from collections import defaultdict
from dataclasses import replace
from pathlib import Path
from xml.etree import ElementTree

import pytest

from podlink_cli.main import main
from podlink_sim.capture import write_pcap
from podlink_sim.codecs import ClearPacket, SuetFrame, UdpFrame, append_fcs, with_packet
from podlink_sim.decode import decode
from podlink_sim.wireshark import DISSECTOR
from tests.worked_frames import ACK, FOLDED_REQUEST, REQUEST, TAGGED_NACK

from .random_frames import damaged, every_kind
from .test_decode import packet_block, section

needs_tshark = pytest.mark.skipif(not shutil.which("tshark"), reason="tshark is not on PATH")

WIRESHARKS_OWN = {"number", "time_ns", "length", "destination", "source", "tci", "ethertype", "udp"}
LEFT_OUT_IF_ZERO = {"clear_offset", "vendor"}  # the frame may have no such field
VERDICTS = ("encapsulation", "transport", "fcs")


@pytest.fixture
def path(tmp_path):
    return tmp_path / "frames.pcap"


def tshark(path, *options):
    command = ["tshark", "-n", "-r", path, "-X", f"lua_script:{DISSECTOR}", *options]
    environment = {"PATH": str(Path(shutil.which("tshark")).parent), "HOME": str(path.parent)}
    result = subprocess.run(command, capture_output=True, text=True, env=environment, check=True)
    assert "Lua" not in result.stderr
    assert "Lua Error" not in result.stdout, result.stdout.partition("Lua Error")[2][:300]
    return result.stdout


def dissected(path, *options):
    """For each frame, the values of each of our fields, and of those of PFC."""
    frames = []
    for packet in ElementTree.fromstring(tshark(path, "-T", "pdml", *options)):
        frames.append(found := defaultdict(list))
        for field in packet.iter("field"):
            name, shown = field.get("name"), field.get("show")
            if name.startswith(("podlink.", "macc.cbfc.")) and (shown or name == "podlink.error"):
                if name.endswith((".data", ".control", ".extension")):
                    shown = field.get("value")
                elif shown[:1].isdigit() or shown[:1] == "-":
                    shown = int(shown, 0)
                found[name.removeprefix("podlink.")].append(shown)
    return frames


def flattened(frame):
    """The same for a frame of ``decode``."""
    found = defaultdict(list)

    def add(name, value):
        if isinstance(value, list):
            for each in value:
                add(name.removesuffix("s"), each)
        elif isinstance(value, dict):
            for key, each in value.items():
                if (name, key) != ("command.atomic", "control"):
                    add(f"{name.removesuffix('.atomic')}.{key}", each)
        elif value not in (None, ""):
            found[name].append(value)

    for name in frame.keys() - WIRESHARKS_OWN:
        add(name, frame[name])
    return found


def check(shown, frame):
    if frame.get("type") == "pfc":
        for n, time in enumerate(frame["quanta"]):
            assert shown[f"macc.cbfc.enbv.c{n}"] == [time is not None]
            assert time is None or shown[f"macc.cbfc.pause_time.c{n}"] == [time]
        return
    expected = flattened(frame)
    for name in LEFT_OUT_IF_ZERO:
        if expected.get(name) == [0]:
            shown.setdefault(name, [0])
    assert shown == expected, frame["number"]


@needs_tshark
@pytest.mark.parametrize("keep_fcs", [True, False])
def test_every_field_of_every_kind_of_frame(path, keep_fcs):
    rng = random.Random(keep_fcs)
    frames = [frame[:-4] for frame in (REQUEST, ACK, TAGGED_NACK, FOLDED_REQUEST)]
    frames += [sample.frame for _ in range(4) for sample in every_kind(rng)]
    write_pcap(path, enumerate(map(append_fcs, frames) if keep_fcs else frames))
    for shown, frame in zip(dissected(path), decode(path)["frames"], strict=True):
        check(shown, frame)


@needs_tshark
def test_damaged_frames_get_the_same_verdicts(path):
    rng = random.Random(2)
    originals = [append_fcs(sample.frame) for sample in every_kind(rng)]
    frames = [append_fcs(REQUEST[:-4], poisoned=True)]
    write_pcap(path, enumerate(frames + [damaged(rng, frame) for frame in originals * 10]))
    whole = malformed = 0
    for shown, frame in zip(dissected(path), decode(path)["frames"], strict=True):
        if frame["transport"] is None:
            continue  # the damage is in headers that Wireshark judges by its own rules
        if "error" in frame:
            assert [shown[name] for name in VERDICTS] == [[frame[name]] for name in VERDICTS]
            assert "error" in shown, frame["number"]
            malformed += 1
        else:
            check(shown, frame)
            whole += 1
    assert min(whole, malformed) > 50


@needs_tshark
def test_frames_that_the_capture_cut_short(path):
    samples = every_kind(random.Random(3))
    frames = [append_fcs(sample.frame) for sample in samples if "transport" in sample.fields]
    blocks = [packet_block("<", frame[:50], length=len(frame)) for frame in frames]
    path.write_bytes(section("<", *blocks))
    for shown, frame in zip(dissected(path), decode(path)["frames"], strict=True):
        assert shown["encapsulation"] == [frame["encapsulation"]]
        assert "error" in shown.keys() & frame.keys()
        assert not shown["crc_ok"]


@needs_tshark
def test_the_packet_list_and_a_filter(path):
    write_pcap(path, enumerate([REQUEST, ACK, TAGGED_NACK, FOLDED_REQUEST, REQUEST[:40]]))
    columns = ["-T", "fields", "-e", "_ws.col.Protocol", "-e", "_ws.col.Info"]
    assert tshark(path, *columns, "-Y", 'podlink.type != "nack"').splitlines() == [
        "SUE-T\trequest 0xc0ffee: write, 6 bytes at 0x712345600, and 2 more",
        "SUE-T\tack 0xc0ffee: ok, 0 bytes, and 2 more",
        "SUE-T\trequest 0x1234567: write, 8 bytes at 0x800000100",
        "SUE-T\trequest 0xc0ffee: cannot decode: a command is cut short: "
        "it needs 4 bytes and has 2",
    ]


@needs_tshark
def test_preferences_move_the_ethertype_and_the_port(path):
    datagram = UdpFrame(destination_mac=2, source_mac=1, destination=2, source=1)
    clear = ClearPacket(clear_psn=9, spdcid=1, dpdcid=2)
    frames = [
        replace(SuetFrame.decode(ACK[:-4]), ethertype=0x9000).encode(),
        with_packet(replace(datagram, destination_port=99), clear).encode(),
        ACK,
    ]
    write_pcap(path, enumerate(frames))
    shown = dissected(path, "-o", "podlink.ethertype:9000", "-o", "podlink.udp_port:99")
    assert [frame["type"] for frame in shown] == [["ack"], ["clear"], []]


def test_the_command_prints_where_it_is(capsys):
    assert main(["dissector"]) == 0
    assert 'Proto("podlink"' in Path(capsys.readouterr().out.strip()).read_text()
