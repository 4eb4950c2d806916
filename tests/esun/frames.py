"""Random ESUN frames, and their headers as sideband ports."""

import random

from podlink_sim.codecs import EsunFrame, EsunHeader

FIELD_BITS = {"flow_valid": 1, "cos": 3, "ecn": 2, "flow_label": 16, "user": 2, "reserved": 2}


def random_header(**fixed):
    fields = {name: random.getrandbits(bits) for name, bits in FIELD_BITS.items()}
    return EsunHeader(**fields | {"ttl": random.randint(2, 15)} | fixed)


def random_frame(payload_bytes, *, tagged=None, destination=None, **header):
    tagged = random.getrandbits(1) if tagged is None else tagged
    return EsunFrame(
        destination=random.getrandbits(48) if destination is None else destination,
        source=random.getrandbits(48),
        tci=random.getrandbits(16) if tagged else None,
        header=random_header(**header),
        payload=random.randbytes(payload_bytes),
    )


def sideband(frame):
    return {f"header_esun_{name}": value for name, value in vars(frame.header).items()} | {
        "header_destination": frame.destination,
        "header_source": frame.source,
        "header_tagged": int(frame.tci is not None),
        "header_tci": frame.tci or 0,
    }
