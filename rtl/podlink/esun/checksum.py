"""The IPv4 header checksum: ones' complement sums of 16-bit words (RFC 1071 and RFC 1624)."""

from typing import Any

from amaranth.hdl import Mux, Value

SUM_BITS = 20
"""A header's ten words, added with all their carries kept."""


def word_sum(header: Any) -> Value:
    """The plain sum of a header's words."""
    bits = Value.cast(header)
    terms = [bits[at : at + 16] for at in range(0, len(bits), 16)]
    while len(terms) > 1:
        terms = [*terms[2:], terms[0] + terms[1]]
    return terms[0][:SUM_BITS]


def ones_add(a: Value, b: Value) -> Value:
    """``a + b``, with the carry brought round. The two sums are made side by side."""
    return Mux((a + b)[16], a + b + 1, a + b)[:16]


def checksum_for(total: Value) -> Value:
    """The checksum of a header whose other words have the :func:`word_sum` ``total``."""
    return ~ones_add(total[:16], total[16:])


def is_sound(total: Value) -> Value:
    """Whether a :func:`word_sum` folds to all ones. Its halves then complement each other."""
    return (total[:16] ^ total[16:]).all()


def adjusted(checksum: Value, change: Value) -> Value:
    """The checksum after the words' ones' complement sum has grown by ``change``.

    It is the one that would be worked out afresh: 0x0000, and never 0xFFFF.
    """
    return ~ones_add(~checksum, change)
