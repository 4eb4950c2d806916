"""Requests and responses for the benches: parcels with an uncompressed field, and no ``pool``."""

import random

from podlink_sim.codecs.ualink_tl import Parcel
from podlink_sim.codecs.ualink_tl_fields import READ, WRITE, WRITE_FULL, FullRequest, FullResponse

IDS = (0, 1, 2, 3, 15, 16, 42, 1023)
REGIONS = (0, 1, 2, 1 << 36, (1 << 37) - 1, 0x12345678)


def filled(field, *, poison=0.0):
    """A parcel of ``field``, with random data and byte enables."""
    beats = [None if random.random() < poison else random.randbytes(64) for _ in range(field.beats)]
    enables = None
    if field.has_enables:
        quarters = [(field.address // 64 + beat) % 4 for beat in range(field.beats)]
        enables = sum(random.getrandbits(64) << 64 * quarter for quarter in quarters)
    return Parcel(field, tuple(beats), enables)


def request(command, beats=4, *, address=0, poison=0.0, **members):
    """A request of whole beats, which can be compressed unless ``members`` say otherwise."""
    plain = {"attr": 0xFF} if command == READ else {"num_beats": beats - 1}
    plain |= {"command": command, "length": 16 * beats - 1, "word_address": address // 4}
    return filled(FullRequest(**plain | members), poison=poison)


def response(beats=0, *, poison=0.0, **members):
    """A write response, or a read response of so many ``beats``."""
    field = FullResponse(read=int(beats > 0), length=max(0, beats - 1), **members)
    return filled(field, poison=poison)


def _bits(**widths):
    return {name: random.getrandbits(width) for name, width in widths.items()}


def random_request():
    """Most can be compressed, or just miss that by one member."""
    beats = random.randint(1, 4)
    address = random.choice(REGIONS[: random.choice((2, 6))]) << 20 | random.getrandbits(12) << 8
    address += 64 * random.randint(0, 4 - beats)
    members = _bits(vc=2, asi=2, tag=11, metadata=2)
    members |= {"src": random.choice(IDS), "dst": random.choice(IDS)}
    odd = _bits(attr=8, length=6, metadata=random.choice((3, 8)), num_beats=2, word_address=55)
    command = random.choice((READ, WRITE, WRITE_FULL))
    match random.randrange(8):
        case 0:
            command = random.getrandbits(6)
            members |= odd
        case 1:
            members |= [random.choice(list(odd.items()))]
        case 2:
            address ^= 4 << random.randrange(6)
    return request(command, beats, address=address, poison=0.1, **members)


def random_response():
    beats = random.choice((0, 0, 0, 1, 1, 2, 3, 4))
    members = _bits(vc=2, tag=11, dst=10, src=10, status=random.choice((0, 0, 0, 4)))
    return response(beats, poison=0.1, **members, **_bits(offset=2, last=1) if beats == 1 else {})
