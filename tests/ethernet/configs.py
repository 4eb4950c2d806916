"""The pairs of links that the benches build. End a sends whole frames, and end b cuts through."""

from dataclasses import replace

from podlink.ethernet import CUT_THROUGH_BEATS, EthernetLinkConfig


def pair(**settings):
    a = EthernetLinkConfig(gap_cycles=100, **settings)
    buffers = {"buffer_bytes": a.peer_buffer_bytes, "peer_buffer_bytes": a.buffer_bytes}
    return a, replace(a, start_beats=CUT_THROUGH_BEATS, **buffers)


_QUICK = {"cf_min_bytes": 800, "cc_update_cycles": 700, "source_address": 0x02_00_00_00_00_01}

WIDE = pair(buffer_bytes=8192, cf_max_bytes=16384, **_QUICK)
NARROW = pair(
    width=64,
    classes=3,
    max_frame_bytes=516,
    buffer_bytes=3072,
    peer_buffer_bytes=4096,
    cf_max_bytes=4096,
    **_QUICK,
)
PLAIN = pair(width=128, classes=1, flow_control="none", max_frame_bytes=1522, fcs_stages=4)


def retry_pair(**settings):
    """End a makes a CC_Update only after an INIT, so its frames have predictable numbers."""
    a, b = pair(retry=True, max_frame_bytes=516, **_QUICK, **settings)
    return replace(a, cc_update_cycles=1 << 20), b


def _buffers(size):
    return {"buffer_bytes": size, "peer_buffer_bytes": size, "cf_max_bytes": size // 2}


RETRY_NARROW = retry_pair(width=64, replay_bytes=2000, ack_spacing_bytes=400, **_buffers(4096))
RETRY_WIDE = retry_pair(replay_bytes=4096, ack_spacing_bytes=800, **_buffers(8192))
