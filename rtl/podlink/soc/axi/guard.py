"""Decides whether a peer's request may reach the memory."""

from typing import Any

from amaranth.hdl import Cat, Module, Mux, Signal
from amaranth.lib import data

from ...lib.bits import less, named
from ...lib.stream import Stream, channel, first_beat, register
from ...memory.port import PEER_BITS, Op, Status, has_two_operands, is_invalid, request_layout
from .config import AxiBridgeConfig
from .signals import PAGE_BITS


def rule_layout(config: AxiBridgeConfig) -> data.StructLayout:
    """Lets a peer use a range of ``m_axi``. An atomic needs one rule with both rights."""
    return data.StructLayout(
        {
            "first": config.address_bits,  # an address in the first page of 4 KB
            "last": config.address_bits,  # and one in the last
            "peer": PEER_BITS,
            "any_peer": 1,
            "read": 1,
            "write": 1,
        }
    )


def guard(m: Module, config: AxiBridgeConfig, requests: Stream, rules: Any) -> Stream:
    """``requests``, a cycle later, each with the ``status`` that refuses it, or ``OK``."""
    facts = {"request": request_layout(config.width), "first": 1, "is_atomic": 1}
    flags = {"allowed": config.rules, "invalid": 1, "miscounted": 1, "beyond": 1}
    looked = channel(data.StructLayout(facts | flags), "looked")
    request, found = requests.p, looked.p
    page = request.address[PAGE_BITS : config.address_bits]
    m.d.comb += [
        looked.valid.eq(requests.valid),
        requests.ready.eq(looked.ready),
        found.request.eq(request),
        found.first.eq(first_beat(m, requests)),
        found.is_atomic.eq((request.op == Op.ATOMIC) | (request.op == Op.FETCH)),
        found.invalid.eq(is_invalid(request)),
        found.miscounted.eq(request.last & (found.first == has_two_operands(request.atomic))),
        found.beyond.eq(request.address[config.address_bits :].any()),
    ]
    for n in range(config.rules):
        rule = rules[n]
        outside = less(page, rule.first[PAGE_BITS:]) | less(rule.last[PAGE_BITS:], page)
        who = rule.any_peer | (rule.peer == request.peer)
        what = (rule.read | (request.op == Op.WRITE)) & (rule.write | (request.op == Op.READ))
        m.d.comb += found.allowed[n].eq(who & what & ~outside)

    held = register(m, looked)
    judged = channel(data.StructLayout(facts | {"status": Status}), "judged")
    found, status = held.p, judged.p.status
    m.d.comb += [judged.valid.eq(held.valid), held.ready.eq(judged.ready)]
    m.d.comb += [judged.p[name].eq(found[name]) for name in facts]
    # A rule may change between two beats, and a request's verdict must not.
    was_allowed = Signal(reset_less=True)
    allowed = named(m, Mux(found.first, found.allowed.any(), was_allowed), "allowed")
    with m.If(held.valid):
        m.d.sync += was_allowed.eq(allowed)
    with m.If(Cat(found.invalid, found.is_atomic & found.miscounted).any()):
        m.d.comb += status.eq(Status.INVALID)
    with m.Elif(Cat(found.beyond, ~allowed).any()):
        m.d.comb += status.eq(Status.DENIED)
    with m.Elif(found.request.poison):
        m.d.comb += status.eq(Status.POISONED)
    return judged
