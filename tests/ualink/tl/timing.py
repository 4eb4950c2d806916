"""Latency and rate of a core that talks to itself, so that both directions carry the same."""

from itertools import cycle, islice

from podlink_sim.codecs.ualink_tl import TlDecoder
from podlink_sim.codecs.ualink_tl_fields import READ, WRITE_FULL

from .traffic import request, response

WARM_UP = 300
OUTSTANDING = 48


async def latency(bench, kind, parcel):
    """Cycles from a first beat in to the first beat out, on an idle link."""
    await bench.cycles(60)
    bench.sources[kind].send(parcel)
    await bench.cycles(30)
    return bench.sinks[kind].times[-1] - bench.sources[kind].times[-1] - 1  # the wire takes one


async def data_halves(bench, commands, flits):
    """How many halves are data in so many flits, which must follow each other without a gap.

    The client repeats ``commands`` at 256 bytes, and answers each request at once.
    """
    requests, responses = bench.sources.values()
    pattern = cycle(map(request, commands))
    answers = {READ: response(4), WRITE_FULL: response()}
    bench.sinks["request"].serve = lambda parcel: responses.send(answers[parcel.field.command])
    bench.sinks["response"].serve = lambda parcel: requests.send(next(pattern))
    requests.send(*islice(pattern, OUTSTANDING))
    await bench.cycles(WARM_UP + flits + 1)
    decoder = TlDecoder()
    roles = [[half.role for half in decoder.feed(flit)] for flit in bench.flits][-flits:]
    assert bench.flits[-1].time - bench.flits[-flits].time == flits - 1
    assert not bench.troubles()
    return sum(pair.count("data") for pair in roles)
