"""Random UPLI packets of every kind that the mapping carries."""

import random
from dataclasses import replace

from podlink_sim.codecs.upli import VENDOR_COMMANDS, UpliCommand, UpliRequest, UpliResponse
from tests.ualink.upli.traffic import enabled_bytes, on_upli, random_request

_WIDTHS = {"vc": 2, "asi": 2, "meta_data": 8, "tag": 11}


def random_upli_request(**given):
    """Its disabled lanes are 0, as they arrive when they do not travel."""
    fields = {name: random.getrandbits(bits) for name, bits in _WIDTHS.items()} | given
    kind = random.random()
    if kind < 0.15:
        request = _unusual(fields)
    elif kind < 0.35:
        request = _nearly_a_run(fields)
    else:
        request = on_upli(random_request(), **fields)
    poison = random.choice([0, random.getrandbits(len(request.data))])
    return enabled_bytes(replace(request, poison=poison))


def _unusual(fields):
    """A message or a vendor command, whose address and length say nothing of its beats."""
    cmd = random.choice([UpliCommand.MESSAGE, *sorted(VENDOR_COMMANDS)])
    beats = range(random.randint(1, 4) * (cmd >> 5))
    return UpliRequest(
        cmd=cmd,
        addr=random.getrandbits(55) << 2,
        len=random.getrandbits(6),
        attr=random.getrandbits(8),
        data=tuple(random.getrandbits(512) for _ in beats),
        byte_en=tuple(random.choice([0, 2**64 - 1, random.getrandbits(64)]) for _ in beats),
        **fields,
    )


def _nearly_a_run(fields):
    """A write with one hole, or whose enables stop short of an end."""
    start = random.randrange(256)
    size = random.randint(1, 256 - start)
    full, few = (1 << size) - 1, random.randint(1, 5)
    enables = random.choice([full ^ 1 << random.randrange(size), full >> few, full << few & full])
    return UpliRequest.write(start, random.randbytes(size), enables, **fields)


def random_upli_response(**given):
    """A write response, a burst, or a single beat."""
    data = tuple(random.getrandbits(512) for _ in range(random.randint(0, 4)))
    fields = {"vc": random.getrandbits(2), "tag": random.getrandbits(11)}
    if len(data) == 1:
        fields |= {"offset": random.getrandbits(2), "last": random.random() < 0.5}
    status = random.choice([0, random.randrange(15)])
    poison = random.getrandbits(len(data))
    return UpliResponse(data=data, status=status, poison=poison, **fields | given)
