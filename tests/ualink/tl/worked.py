"""Three worked examples, which were computed from the format's rules apart from codec and RTL.

A line is a half: its message flag, and then its sectors from the highest down.
"""

from podlink_sim.codecs.ualink_dl_packing import TlFlit
from podlink_sim.codecs.ualink_tl import Parcel
from podlink_sim.codecs.ualink_tl_fields import FullRequest, FullResponse


def _flits(text):
    rows = [line.split() for line in text.strip().splitlines()]
    halves = [(int("".join(row[1:]), 16).to_bytes(32, "little"), int(row[0])) for row in rows]
    pairs = zip(halves[::2], halves[1::2], strict=True)
    return [TlFlit(lower[0] + upper[0], lower[1] + 2 * upper[1]) for lower, upper in pairs]


# Pool credits, 7 commands and 31 beats of each class, and 1 and 4 for channel 2.
RELEASE = _flits("""
0 00000000 00000000 00000000 00000000 00000000 00000000 0c71c4c4 01c71f1f
1 00000000 00000000 00000000 00000000 00000000 00000000 00000000 00000001
""")

# A Write of 8 bytes over two beats loads way 2, and a compressed Read uses it at once.
REQUEST_FLITS = _flits("""
0 00800800 00000000 30855a89 ac0050aa 1a10aac0 01000091 a2b3c4d5 de028559
0 00000000 00000000 00000000 00000000 00000000 00000000 00000000 00000000
0 44332211 00000000 00000000 00000000 00000000 00000000 00000000 00000000
0 00000000 00000000 00000000 00000000 00000000 00000000 00000000 88776655
0 00000000 00000000 00000000 00000000 00000000 00000000 00000000 00000000
0 00000000 0000000f f0000000 00000000 00000000 00000000 00000000 00000000
""")
_ROUTE = {"vc": 1, "src": 0x005, "dst": 0x02A}
REQUESTS = [
    Parcel(
        FullRequest(
            command=0x28,
            tag=0x155,
            length=1,
            num_beats=1,
            word_address=0x123456789ABBC // 4,
            **_ROUTE,
        ),
        (bytes(60) + bytes.fromhex("11223344"), bytes.fromhex("55667788") + bytes(60)),
        0xFF << 188,
    ),
    Parcel(
        FullRequest(
            command=0x03,
            tag=0x156,
            attr=0xFF,
            length=31,
            word_address=0x123456789AC00 // 4,
            **_ROUTE,
        )
    ),
]

# Three responses. The read's second beat is poisoned, on both sides of a swap.
RESPONSE_FLITS = _flits("""
0 00000000 00000000 00000000 00000000 24abc0c0 a8050000 54ab4056 54aac050
0 1f1e1d1c 1b1a1918 17161514 13121110 0f0e0d0c 0b0a0908 07060504 03020100
0 3f3e3d3c 3b3a3938 37363534 33323130 2f2e2d2c 2b2a2928 27262524 23222120
1 00000000 00000000 00000000 00000000 00000000 00000000 00000000 00000020
0 00000000 00000000 00000000 00000000 00000000 00000000 00000000 00c00300
1 00000000 00000000 00000000 00000000 00000000 00000000 00000000 00000020
""")
RESPONSES = [
    Parcel(FullResponse(vc=1, dst=5, tag=0x155)),
    Parcel(FullResponse(vc=1, dst=5, tag=0x156, read=1, length=1), (bytes(range(64)), None)),
    Parcel(FullResponse(vc=1, dst=5, tag=0x157, status=3, src=0x02A)),
]
