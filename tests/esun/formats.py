"""UFH and UDP frames as lists of fields, named as the engine's ports are, so any can be wrong."""

import random
from dataclasses import dataclass, replace

from scapy.utils import checksum

_FORMAT = "form_version:1 form_narrow:1 form_reserved:2 form_kind:3 form_multicast:1"
_FIELDS = {  # in wire order: ahead of the EtherType, and behind it
    "ufh16": (
        f"{_FORMAT} opaque1:24 destination:16 opaque6:4 marker:4 dscp:6 ecn:2 opaque8:16 source:16",
        "shim:16",
    ),
    "ufh32": (
        f"{_FORMAT} opaque1:8 destination:32 hop_limit:4 marker:4 dscp:6 ecn:2 source:32",
        "shim:16",
    ),
    "udp": (
        "destination:48 source:48",
        "ip_version:4 ip_words:4 ip_dscp:6 ip_ecn:2 ip_length:16 ip_identification:16"
        " ip_reserved:1 ip_dont_fragment:1 ip_more_fragments:1 ip_fragment_offset:13"
        " ip_ttl:8 ip_protocol:8 ip_checksum:16 ip_source:32 ip_destination:32"
        " udp_source_port:16 udp_destination_port:16 udp_length:16 udp_checksum:16",
    ),
}
_UFH = {"form_version": 0, "form_kind": 1, "marker": 2}
FIXED = {
    "ufh16": _UFH | {"form_narrow": 1},
    "ufh32": _UFH | {"form_narrow": 0},
    "udp": {
        "ip_version": 4,
        "ip_words": 5,
        "ip_more_fragments": 0,
        "ip_fragment_offset": 0,
        "ip_protocol": 17,
    },
}
ETHERTYPES = {"ufh16": 0xE790, "ufh32": 0xE790, "udp": 0x0800}


def _widths(config):
    """The bits of each field, for the two parts of the header."""
    front, rest = _FIELDS[config.encapsulation]
    parts = front, rest * getattr(config, "shim", True)
    pairs = ([field.split(":") for field in part.split()] for part in parts)
    return [{name: int(bits) for name, bits in part} for part in pairs]


def _pack(widths, fields):
    value = 0
    for name, bits in widths.items():
        value = value << bits | fields[name]
    return value.to_bytes(sum(widths.values()) // 8)


@dataclass(frozen=True)
class Frame:
    config: object
    fields: dict
    payload: bytes
    tci: int | None
    ethertype: int

    @classmethod
    def random(cls, config, size, *, tagged=None, **fixed):
        """A sound unicast frame with ``size`` bytes of payload, and noise in every free field."""
        front, rest = _widths(config)
        fields = {name: random.getrandbits(bits) for name, bits in (front | rest).items()}
        if config.encapsulation == "udp":
            fields |= {"udp_length": size + 8, "ip_length": size + 28}
            fields["destination"] &= ~(1 << 40)
        else:
            fields["form_multicast"] = 0
        tagged = random.getrandbits(1) if tagged is None else tagged
        frame = cls(
            config,
            fields | FIXED[config.encapsulation],
            random.randbytes(size),
            random.getrandbits(16) if tagged else None,
            config.ethertype or ETHERTYPES[config.encapsulation],
        )
        return frame.changed(**fixed)

    @classmethod
    def decode(cls, config, wire):
        tci = int.from_bytes(wire[14:16]) if wire[12:14] == b"\x81\x00" else None
        wire = wire if tci is None else wire[:12] + wire[16:]
        front, rest = _widths(config)
        widths, fields = front | {"ethertype": 16} | rest, {}
        size = sum(widths.values()) // 8
        value = int.from_bytes(wire[:size])
        for name, bits in reversed(widths.items()):
            value, fields[name] = divmod(value, 1 << bits)
        return cls(config, fields, wire[size:], tci, fields.pop("ethertype"))

    def changed(self, **changes):
        """The frame with other fields and, unless that is one of them, a fresh IP checksum."""
        assert changes.keys() <= self.fields.keys()
        fields = self.fields | changes
        if "ip_checksum" in fields and "ip_checksum" not in changes:
            blank = _pack(_widths(self.config)[1], fields | {"ip_checksum": 0})
            fields["ip_checksum"] = checksum(blank[:20])
        return replace(self, fields=fields)

    def with_checksum(self, wanted):
        """The frame with the IP identification that gives it this checksum."""
        without = self.changed(ip_identification=0).fields["ip_checksum"]
        frame = self.changed(ip_identification=(without - wanted) % 0xFFFF)
        assert frame.fields["ip_checksum"] == wanted
        return frame

    def encode(self):
        front, rest = (_pack(widths, self.fields) for widths in _widths(self.config))
        tag = b"" if self.tci is None else b"\x81\x00" + self.tci.to_bytes(2)
        return front + tag + self.ethertype.to_bytes(2) + rest + self.payload

    def sideband(self):
        tag = {"tagged": int(self.tci is not None), "tci": self.tci or 0}
        return {f"header_{name}": value for name, value in (self.fields | tag).items()}


def carry_cases(config, size, **fixed):
    """UDP frames whose sums carry many times, and those with the checksums at the edges."""
    ones = {"ip_source": 0xFFFFFFFE, "ip_identification": 0xFFFF, "ip_ttl": 255, "ip_reserved": 1}
    fixed = {"ip_destination": 0xFFFFFFFF} | ones | fixed
    frame = Frame.random(config, size, **fixed)
    edges = [0x0000, 0x0001, 0x0002, 0xFEFE, 0xFEFF, 0xFF00, 0xFF01, 0xFFFB, 0xFFFD, 0xFFFE]
    return [frame, *(Frame.random(config, size, **fixed).with_checksum(edge) for edge in edges)]
