"""An XPU's place in the network: the headers that it sends, and those that it takes for its own."""

from dataclasses import dataclass
from typing import Any

from amaranth.hdl import Cat, Const, Module, Value

from podlink.lib.bits import at_most, index_bits, view
from podlink.lib.config import WIDTHS, check_choice, check_range
from podlink.memory.port import PEER_BITS

from .encapsulations import Encapsulation, field, network_of
from .header import IP_BASE, MAC_BASE
from .wire import is_multicast


@dataclass(frozen=True, kw_only=True)
class StationConfig:
    """The parameters that every endpoint behind a header engine has, whatever its transport."""

    width: int = 512  # datapath bits
    peers: int = 16  # XPU ids from 0 to peers - 1 can be reached
    encapsulation: str = "esun"  # or "ufh16", "ufh32", "udp"
    ethertype: int = 0  # 0: the encapsulation's own
    mac_base: int = MAC_BASE  # ESUN and UDP: XPU n has the address mac_base + n
    ip_base: int = IP_BASE  # UDP: and the IP address ip_base + n
    udp_port: int = 4793  # the destination port that is sent, and the only one that is served
    ttl: int = 15  # of the frames that are sent: up to 15, or 255 with UDP; UFH_16 has none
    tagged: bool = False  # send a VLAN tag; frames with and without one are received
    vlan: int = 0  # the tag's VID; its priority is the CoS

    def __post_init__(self) -> None:
        check_choice(self, "width", WIDTHS)
        check_range(self, "peers", 2, 1 << PEER_BITS)
        network = self.network
        check_range(self, "mac_base", 0, (1 << 48) - 1)
        check_range(self, "ip_base", 0, (1 << 32) - 1)
        for name, is_group in (
            ("mac_base", self.mac_base >> 40 & 1),
            ("ip_base", self.ip_base >> 29 == 0b111),
        ):
            if is_group or getattr(self, name) % (1 << PEER_BITS):
                raise ValueError(
                    f"{name} must be a unicast address whose low {PEER_BITS} bits are 0, "
                    f"not {getattr(self, name):#x}"
                )
        check_range(self, "udp_port", 1, 0xFFFF)
        check_range(self, "ttl", 1, 255 if network.is_datagram else 15)
        check_choice(self, "tagged", (False, True))
        check_range(self, "vlan", 0, 4094)

    @property
    def network(self) -> Encapsulation:
        return network_of(self)

    @property
    def peer_bits(self) -> int:
        return index_bits(self.peers)

    @property
    def address_base(self) -> int:
        """XPU 0's address, of the kind that a switch routes by."""
        network = self.network
        if network.is_datagram:
            return self.ip_base
        return self.mac_base if network.routes_by_mac else network.address_base


def header_to(
    m: Module, config: StationConfig, *, peer: Value, xpu: Value, cos: Value, ecn: Value, label: Any
) -> Any:
    """The header from ``xpu`` to ``peer``. Opaque fields and a UDP length are the user's to add."""
    network = config.network
    header = view(network.record)
    values = {
        **network.fixed,
        network.destination: config.address_base | peer,
        network.source: config.address_base | xpu,
        network.cos: cos,
        network.ecn: ecn,
        network.hop_limit: config.ttl,
        network.flow_label or network.entropy: label,
        network.flow_valid: 1,
    }
    if network.is_datagram:
        values |= {
            "destination": config.mac_base | peer,
            "source": config.mac_base | xpu,
            "ip.dont_fragment": 1,
            "udp.destination_port": config.udp_port,
        }
    if config.tagged:
        values |= {"tagged": 1, "tci": Cat(Const(config.vlan, 13), cos)}
    m.d.comb += [field(header, path).eq(value) for path, value in values.items() if path]
    return header


def sender_of(config: StationConfig, header: Any) -> Value:
    """The id of the XPU that sent a header. It may be beyond ``peers``."""
    return field(header, config.network.source) ^ config.address_base


def is_from_peer(config: StationConfig, header: Any, xpu: Value) -> Value:
    """Whether a header is from one of the ``peers`` to ``xpu``."""
    network = config.network
    ours = field(header, network.destination) == config.address_base | xpu
    if not network.routes_by_mac:
        ours &= ~is_multicast(header)
    if network.is_datagram:
        ours &= header.udp.destination_port == config.udp_port
    return ours & at_most(sender_of(config, header), config.peers - 1)


def as_from_peer(m: Module, config: StationConfig, header: Any) -> Any:
    """``header``, with constants for the bits that are such if it :func:`is_from_peer`."""
    network = config.network
    known = view(network.record)
    m.d.comb += known.eq(header)
    for path, bits in (network.destination, PEER_BITS), (network.source, config.peer_bits):
        m.d.comb += field(known, path).eq(config.address_base | field(header, path)[:bits])
    return known
