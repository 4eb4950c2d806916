"""One description of each encapsulation, from which the engine, endpoint and switch are built."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import reduce
from operator import getitem
from typing import Any

from amaranth.hdl import Cat, Const, Value
from amaranth.lib import data

from podlink.ethernet.format import (
    ETHERTYPE_OFFSET,
    MAC_CONTROL_ETHERTYPE,
    VLAN_ETHERTYPE,
    VLAN_TAG_BYTES,
)
from podlink.lib.config import check_choice, check_range

from .header import (
    ETHERTYPE,
    IP_BASE,
    MAC_BASE,
    DatagramHeader,
    FrameHeader,
    Ufh16Header,
    Ufh32Header,
)

ETHERNET_BYTES = ETHERTYPE_OFFSET + 2
"""The address bytes and the EtherType."""


def field(header: Any, path: str) -> Any:
    """The field of a header record that has a dotted ``path``, such as ``ip.ttl``."""
    return reduce(getitem, path.split("."), header)


@dataclass(frozen=True, kw_only=True)
class Encapsulation:
    """A network header, and the part that each of its fields plays. Fields go by their paths."""

    name: str
    ethertype: int
    record: Any  # the layout, from `header.py`
    fixed: Mapping[str, int]  # a frame with any other value in these is dropped
    destination: str
    source: str
    address_base: int  # XPU n has the address address_base + n, by default
    group_bits: int = 0  # an address that has all these bits names no single station
    cos: str  # its low three bits pick the class
    ecn: str
    hop_limit: str = ""
    flow_label: str = ""  # a switch hashes it with the addresses,
    flow_valid: str = ""  # if this is set or does not exist
    entropy: str = ""  # takes the flow label, though no switch reads it
    opaque: tuple[str, ...] = ()  # room for a transport header, in wire order
    is_datagram: bool = False  # it has lengths and a checksum
    crc_start: int = 0  # a transport CRC covers the header from this byte on, but for a tag,
    crc_zeros: tuple[str, ...]  # and takes these as zero
    padded_bytes: int = 56  # the least frame ahead of that CRC, without a tag

    @property
    def layout(self) -> data.Layout:
        return data.Layout.cast(self.record)

    @property
    def rest_bits(self) -> int:
        """The size of what follows the EtherType, which is the record's lowest bits."""
        return self.layout["tci"].offset

    def header_bytes(self, tagged: bool = False) -> int:
        """Where the payload begins."""
        return ETHERNET_BYTES + VLAN_TAG_BYTES * tagged + self.rest_bits // 8

    def bits(self, path: str) -> int:
        """The width of a field."""
        return self._find(path)[1]

    def place(self, path: str, tagged: bool = False) -> tuple[int, int]:
        """The byte of a frame that holds a field's lowest bit, and that bit's number in it."""
        offset, _ = self._find(path)
        if offset < self.rest_bits:
            return self.header_bytes(tagged) - 1 - offset // 8, offset % 8
        offset -= self.layout.size - 8 * ETHERTYPE_OFFSET
        return ETHERTYPE_OFFSET - 1 - offset // 8, offset % 8

    @property
    def cos_offset(self) -> int:
        """For a link, which finds the class in the same bits of that byte in every format."""
        return self.place(self.cos)[0]

    @property
    def address_bits(self) -> int:
        return self.bits(self.destination)

    @property
    def routes_by_mac(self) -> bool:
        """Whether a switch's table could serve frames of other EtherTypes too."""
        return self.address_bits == 48

    def is_foreign(self, header: Any) -> Value:
        """Whether a ``fixed`` field has another value."""
        return Cat(field(header, path) != value for path, value in self.fixed.items()).any()

    def is_group(self, address: Value) -> Value:
        """Whether an address names no single station."""
        marks = [address[n] for n in range(len(address)) if self.group_bits >> n & 1]
        return Cat(marks).all() if marks else Const(0, 1)

    def opaque_bits(self, header: Any) -> Value:
        """The ``opaque`` fields as one big-endian number, which can be assigned to."""
        return Cat(field(header, path) for path in reversed(self.opaque))

    def without_shim(self) -> "Encapsulation":
        """UFH alone, for a transport that puts none of its own bytes into the header."""
        fields = {str(name): each.shape for name, each in self.layout if name != "shim"}
        opaque = tuple(path for path in self.opaque if path != "shim")
        return replace(self, record=data.StructLayout(fields), opaque=opaque, entropy="")

    def _find(self, path: str) -> tuple[int, int]:
        """A field's offset in the record, and its width."""
        offset, width = 0, 0
        shape: Any = self.record
        for name in path.split("."):
            found = data.Layout.cast(shape)[name]
            offset, width, shape = offset + found.offset, found.width, found.shape
        return offset, width


ESUN = Encapsulation(
    name="esun",
    ethertype=ETHERTYPE,
    record=FrameHeader,
    fixed={"esun.rev": 0},
    destination="destination",
    source="source",
    address_base=MAC_BASE,
    group_bits=1 << 40,
    cos="esun.cos",
    ecn="esun.ecn",
    hop_limit="esun.ttl",
    flow_label="esun.flow_label",
    flow_valid="esun.flow_valid",
    crc_zeros=("esun.cos", "esun.ecn", "esun.ttl"),
)
UFH_16 = Encapsulation(
    name="ufh16",
    ethertype=0xE790,
    record=Ufh16Header,
    fixed={"form.version": 0, "form.narrow": 1, "form.kind": 1, "marker": 2},
    destination="destination",
    source="source",
    address_base=0,
    cos="dscp",
    ecn="ecn",
    opaque=("opaque1", "opaque6", "opaque8", "shim"),
    crc_zeros=("dscp", "ecn"),
)
UFH_32 = replace(
    UFH_16,
    name="ufh32",
    record=Ufh32Header,
    fixed={**UFH_16.fixed, "form.narrow": 0},
    hop_limit="hop_limit",
    entropy="shim",
    opaque=(),
    crc_zeros=("hop_limit", "dscp", "ecn"),
)
UDP = Encapsulation(
    name="udp",
    ethertype=0x0800,
    record=DatagramHeader,
    fixed={
        "ip.version": 4,
        "ip.words": 5,
        "ip.more_fragments": 0,
        "ip.fragment_offset": 0,
        "ip.protocol": 17,
    },
    destination="ip.destination",
    source="ip.source",
    address_base=IP_BASE,
    group_bits=0xE0_00_00_00,
    cos="ip.dscp",
    ecn="ip.ecn",
    hop_limit="ip.ttl",
    flow_label="udp.source_port",
    is_datagram=True,
    crc_start=26,
    crc_zeros=("udp.checksum",),
)

ENCAPSULATIONS = {each.name: each for each in (ESUN, UFH_16, UFH_32, UDP)}


def network_of(config: Any) -> Encapsulation:
    """What a ``config.encapsulation`` and a ``config.ethertype`` ask for, once they are checked."""
    check_choice(config, "encapsulation", ENCAPSULATIONS)
    network = ENCAPSULATIONS[config.encapsulation]
    if type(config.ethertype) is int and config.ethertype == 0:
        return network
    check_range(config, "ethertype", 0x0600, 0xFFFF)
    if config.ethertype in (VLAN_ETHERTYPE, MAC_CONTROL_ETHERTYPE):
        raise ValueError(
            f"ethertype must not be that of VLAN tags or MAC control, as {config.ethertype:#x} is"
        )
    return replace(network, ethertype=config.ethertype)
