"""Known frames, from destination address through FCS, that pin the wire formats."""

from podlink_sim.codecs import Command, Opcode, RequestPacket

# An ESUN request with a write, a read with a compressed address, and a fetching atomic.
REQUEST = bytes.fromhex(
    "0a504c000031 0a504c00000c 88b5 2a6d1744 7b88 fffd 00c0ffee 0107 0209"
    "4105c006 0000000712345600 a1a2a3a4a5a6 0000 c205c008 ffffff00"
    "0425c004 000000c000000040 02050000 00000009 931bb36a 83c04e80"
)

# The same after a congested switch: a new ECN mark, TTL and FCS.
CONGESTED_REQUEST = REQUEST[:14] + bytes.fromhex("2b6d1734") + REQUEST[18:-4] + b"\x23\x57\xca\x14"

# Its ACK, with three responses.
ACK = bytes.fromhex(
    "0a504c00000c 0a504c000031 88b5 2c6d1740 3c22 0001 00c0ffed 0209 0107"
    "42010000 42010008 d0d1d2d3d4d5d6d7 02010004 00000064 0000 aef04174 6c88e1ac"
)

# A NACK behind a VLAN tag.
TAGGED_NACK = bytes.fromhex(
    "0a504c00000c 0a504c000031 8100 6064 88b5 2c6d1740 5000 0d00 00c0fff1 0209 0107 00c0ffef"
    "00000000000000000000000000000000000000000000 c68103b2 57bb42b3"
)

# A UFH_16 request, whose PSN 0x01234567 is hidden in its CRC: a write with a 4-byte extension.
FOLDED_REQUEST = bytes.fromhex(
    "42 7ba209 0031 f2 48 f107 000c e790 e9ab 0105c008 1000000800000100 e1e2e3e4 1122334455667788"
    "00000000000000000000000000000000 7d3fc247 68982977"
)
FOLDED_PACKET = RequestPacket(
    psn=0x01234567,
    spdcid=0x107,
    dpdcid=0x209,
    ar=1,
    clear_offset=-2,
    rev_cack=0x9AB,
    commands=(
        Command(
            opcode=Opcode.WRITE,
            address=0x8_0000_0100,
            data=bytes.fromhex("1122334455667788"),
            extension=bytes.fromhex("e1e2e3e4"),
            job=0x5C,
        ),
    ),
)
