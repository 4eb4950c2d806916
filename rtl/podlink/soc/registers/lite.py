"""AXI4-Lite in front of banks of registers."""

from typing import Any

from amaranth.hdl import Cat, DomainRenamer, Module, Mux, Signal, Value

from ...lib.bits import view
from ...lib.crossing import Crossing
from ...lib.relay import relay
from ...lib.stream import Stream, channel, fire
from ..axi.signals import Resp
from .bank import ACCESS, REPLY, Bank


def serve(m: Module, axil: Any) -> tuple[Stream, Stream]:
    """The accesses that ``axil`` asks for, one at a time, and the stream that takes their replies.

    An address without a register gives DECERR, and a refused write SLVERR.
    """
    aw, w, ar = (relay(m, port) for port in (axil.aw, axil.w, axil.ar))
    accesses, replies = channel(ACCESS, "accesses"), channel(REPLY, "replies")
    access, writes, reply = accesses.p, Signal(), view(REPLY, reset_less=True)
    resp = Mux(reply.refused, Resp.SLVERR, Mux(reply.found, Resp.OKAY, Resp.DECERR))
    m.d.comb += [
        Cat(access.word, access.page).eq(Mux(writes, aw.p.addr, ar.p.addr)[2:]),
        access.write.eq(writes),
        access.data.eq(w.p.data),
        access.strobe.eq(w.p.strb),
        aw.ready.eq(fire(accesses) & writes),
        w.ready.eq(aw.ready),
        ar.ready.eq(fire(accesses) & ~writes),
        axil.b.p.resp.eq(resp),
        axil.r.p.resp.eq(resp),
        axil.r.p.data.eq(reply.data),
    ]
    with m.FSM():
        with m.State("idle"):  # reads and writes take turns
            with m.If(Mux(writes, aw.valid & w.valid, ar.valid)):
                m.next = "asking"
            with m.Else():
                m.d.sync += writes.eq(~writes)
        with m.State("asking"):
            m.d.comb += accesses.valid.eq(1)
            with m.If(accesses.ready):
                m.next = "waiting"
        with m.State("waiting"):
            m.d.comb += replies.ready.eq(1)
            m.d.sync += reply.eq(replies.p)
            with m.If(replies.valid):
                m.next = "answering"
        with m.State("answering"):
            m.d.comb += [axil.b.valid.eq(writes), axil.r.valid.eq(~writes)]
            with m.If(Mux(writes, axil.b.ready, axil.r.ready)):
                m.d.sync += writes.eq(~writes)
                m.next = "idle"
    return accesses, replies


def across(m: Module, bank: Bank, domain: str, held: Value) -> tuple[Stream, Stream]:
    """The ``i`` and ``o`` of a ``bank`` in ``domain``, in the ``sync`` domain.

    While that domain is in reset, or ``held`` says so, every access is refused.
    """
    m.submodules.asking = asking = Crossing(ACCESS, i_domain="sync", o_domain=domain, depth=4)
    m.submodules.telling = telling = Crossing(REPLY, i_domain=domain, o_domain="sync", depth=4)
    accesses, replies = channel(ACCESS, "far_accesses"), channel(REPLY, "far_replies")
    up, waiting, lost = asking.i_up & telling.o_up & ~held, Signal(), Signal()
    m.d.comb += [
        asking.i.valid.eq(accesses.valid & up),
        asking.i.p.eq(accesses.p),
        accesses.ready.eq(asking.i.ready | ~up),
        telling.o.ready.eq(replies.ready | ~waiting | lost),
        replies.valid.eq(waiting & (lost | telling.o.valid)),
        replies.p.eq(Mux(lost, REPLY.const({"refused": 1}), telling.o.p)),
    ]
    m.d.sync += [
        waiting.eq(fire(accesses) | waiting & ~fire(replies)),
        lost.eq(~up | lost & waiting & ~fire(replies)),
    ]

    # A reply to an access from before a reset must not be taken for a later one's.
    far, stale = Module(), Signal()
    m.submodules.far_accesses = DomainRenamer(domain)(far)
    far.d.sync += stale.eq(~(asking.o_up & telling.i_up) | stale & ~fire(bank.i))
    far.d.comb += [
        bank.i.valid.eq(asking.o.valid),
        bank.i.p.eq(asking.o.p),
        asking.o.ready.eq(bank.i.ready | ~asking.o_up),
        telling.i.valid.eq(bank.o.valid & ~stale),
        telling.i.p.eq(bank.o.p),
        bank.o.ready.eq(telling.i.ready | stale),
    ]
    return accesses, replies
