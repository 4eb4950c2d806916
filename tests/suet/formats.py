"""The UFH and UDP frames that an endpoint of some configuration sends."""

from podlink_sim.codecs import RequestPacket, UdpFrame, UfhFrame, with_packet
from tests.esun.formats import Frame


def frame_of(config, packet, sender, to, label=0, *, padding=0, **changes):
    """The codecs' frame from XPU ``sender``. ``changes`` are made ahead of the CRC."""
    dscp, ecn = config.response_cos, 0
    if isinstance(packet, RequestPacket):
        dscp, ecn = config.request_cos, 2
    tci = dscp % 8 << 13 | config.vlan if config.tagged else None
    fields = {"dscp": dscp, "ecn": ecn, "tci": tci} | changes
    if config.encapsulation == "udp":
        macs = {"destination_mac": config.mac_base + to, "source_mac": config.mac_base + sender}
        ends = {"destination": config.ip_base + to, "source": config.ip_base + sender}
        frame = UdpFrame(**macs, **ends, ttl=config.ttl, source_port=label, **fields)
    else:
        bits = int(config.encapsulation[-2:])
        frame = UfhFrame(bits=bits, destination=to, source=sender, hop_limit=config.ttl, **fields)
    wire = with_packet(frame, packet, entropy=label, padding=padding).encode()
    return Frame.decode(config, wire)
