"""Packets from XPU 2 to XPU 1 with their commands, worked out from the manual's tables."""

from podlink_sim.codecs.sue import SueCommand
from podlink_sim.codecs.upli import UpliRequest, UpliResponse

_ROUTE = {"src": 2, "dst": 1, "tag": 0x5A3, "vc": 2}


def _command(control, data=""):
    return SueCommand(control=bytes.fromhex(control), data=bytes.fromhex(data))


REQUESTS = [
    (
        UpliRequest.write(0x7_1234_567E, bytes.fromhex("a1a2a3"), meta_data=0x99, asi=1, **_ROUTE),
        [_command("01000003 200000071234567e a205a3009941f000", "a1a2a3")],
    ),
    (
        UpliRequest.read(0x141, 6, **_ROUTE),
        [_command("02000008 2000000000000140 0e05a37e00010000")],
    ),
    (
        UpliRequest.write(0x84, bytes.fromhex("b100b3"), 0b101, poison=1, **_ROUTE),
        [
            _command("31100008 2000000000000080 a28da30000001000", "5000000000000000"),
            _command("01100040 2000000000000080 a28da30000001000", "00000000b100b3" + "00" * 57),
        ],
    ),
]
RESPONSES = [
    (UpliResponse(status=3, **_ROUTE), _command("02304000 3805a300")),
    (
        UpliResponse(data=(0xD1D0,), offset=2, poison=1, **_ROUTE),
        _command("02014040 0a8da300", "d0d1" + "00" * 62),
    ),
]
