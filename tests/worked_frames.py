"""Known frames, from destination address through FCS, that pin the wire formats."""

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
