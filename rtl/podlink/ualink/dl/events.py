"""How the parts report what the core counts, since a part is reset whenever the link is down."""

from amaranth.lib import data, wiring
from amaranth.lib.wiring import Out


def events(*counters: str) -> wiring.Member:
    """An output with a bit for each of ``counters``, which is high in each cycle that counts."""
    return Out(data.StructLayout(dict.fromkeys(counters, 1)))
