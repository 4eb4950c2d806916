"""From a stream of packets for each port to UPLI's channels, in time slots."""

from typing import Any

from amaranth.hdl import Array, Cat, Module, Mux, Signal
from amaranth.lib import stream, wiring
from amaranth.lib.wiring import In, Out

from ...lib.stream import Stream, fire
from ..tl.ports import REQUEST_BEAT, RESPONSE_BEAT
from .channel import Sender
from .signals import MAX_BEATS, Credit, OrigData, RdRsp, Req, WrRsp

REQUEST_FIELDS = {
    **{"command": "cmd", "address": "addr", "length": "len", "metadata": "meta_data"},
    **{"src": "src_phys_acc_id", "dst": "dst_phys_acc_id"},
    **{name: name for name in ("vc", "asi", "tag", "attr", "num_beats")},
}
RESPONSE_FIELDS = {
    **{"src": "src_phys_acc_id", "dst": "dst_phys_acc_id"},
    **{name: name for name in ("vc", "tag", "status")},
}
"""The fields of a stream's header, and their names on UPLI."""


def take_turns(m: Module, sources: list[Stream]) -> tuple[Stream, Signal, Signal]:
    """The source whose time slot it is, its number, and the index of its beat in its packet."""
    layout = sources[0].payload.shape()
    head: Stream = stream.Signature(layout).create(path=("head",))
    turn, index = Signal(2), Signal(range(MAX_BEATS))
    indexes = [Signal.like(index, name=f"index{n}") for n in range(len(sources))]
    for n, source in enumerate(sources):
        m.d.comb += source.ready.eq(head.ready & (turn == n))
        with m.If(fire(source)):
            m.d.sync += indexes[n].eq(Mux(source.p.last, 0, indexes[n] + 1))

    offers = [Cat(s.valid, s.payload, i) for s, i in zip(sources, indexes, strict=True)]
    offer = offers[0]
    if len(sources) > 1:
        m.d.sync += turn.eq((turn + 1) % len(sources))
        offer = Array(offers)[turn[: len(sources) // 2]]
    m.d.comb += Cat(head.valid, head.payload, index).eq(offer)
    return head, turn, index


class RequestSender(wiring.Component):
    """Drives Req and OrigData. The packets of ``i`` must have no gaps, as a ``BurstQueue``'s.

    A request waits until ``connected``, and until it has credits for all its beats.

    Latency: 1 cycle. Throughput: 1 beat per cycle, over all ports. ``ready`` depends on ``i``.
    """

    i: Any
    connected: Signal
    req: Any
    req_credit: Any
    orig_data: Any
    orig_data_credit: Any
    bad_credit: Signal

    def __init__(self, ports: int) -> None:
        self.ports = ports
        super().__init__(
            {
                "i": In(stream.Signature(REQUEST_BEAT)).array(ports),
                "connected": In(1),
                "req": Out(Req),
                "req_credit": In(Credit),
                "orig_data": Out(OrigData),
                "orig_data_credit": In(Credit),
                "bad_credit": Out(1),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        m.submodules.req = req = Sender(Req, self.ports, 1)
        m.submodules.orig_data = data = Sender(OrigData, self.ports, MAX_BEATS)
        head, turn, index = take_turns(m, self.i)
        header, first = head.p.header, index == 0
        has_data = header.command[5]
        may_start = self.connected & req.affordable & (~has_data | data.affordable)
        m.d.comb += [
            head.ready.eq(~first | may_start),
            req.send.eq(fire(head) & first),
            req.first.eq(1),
            req.beat.port_id.eq(turn),
            *(req.beat[pin].eq(header[field]) for field, pin in REQUEST_FIELDS.items()),
            data.send.eq(fire(head) & has_data),
            data.first.eq(first),
            data.span.eq(header.num_beats),
            data.beat.port_id.eq(turn),
            data.beat.vc.eq(header.vc),
            data.beat.data.eq(head.p.data),
            data.beat.byte_en.eq(head.p.strobe),
            data.beat.offset.eq(index),
            data.beat.last.eq(head.p.last),
            data.beat.error.eq(head.p.poison),
            self.req.eq(req.o),
            self.orig_data.eq(data.o),
            req.credit.eq(self.req_credit),
            data.credit.eq(self.orig_data_credit),
            self.bad_credit.eq(req.bad_credit | data.bad_credit),
        ]
        return m


class ResponseSender(wiring.Component):
    """Drives RdRsp and WrRsp, as :class:`RequestSender` drives its channels."""

    i: Any
    connected: Signal
    rd_rsp: Any
    rd_rsp_credit: Any
    wr_rsp: Any
    wr_rsp_credit: Any
    bad_credit: Signal

    def __init__(self, ports: int) -> None:
        self.ports = ports
        super().__init__(
            {
                "i": In(stream.Signature(RESPONSE_BEAT)).array(ports),
                "connected": In(1),
                "rd_rsp": Out(RdRsp),
                "rd_rsp_credit": In(Credit),
                "wr_rsp": Out(WrRsp),
                "wr_rsp_credit": In(Credit),
                "bad_credit": Out(1),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        m.submodules.rd_rsp = read = Sender(RdRsp, self.ports, MAX_BEATS)
        m.submodules.wr_rsp = write = Sender(WrRsp, self.ports, 1)
        head, turn, index = take_turns(m, self.i)
        header, first = head.p.header, index == 0
        single = header.num_beats == 0
        for channel in (read, write):
            m.d.comb += channel.beat.port_id.eq(turn)
            m.d.comb += [channel.beat[pin].eq(header[f]) for f, pin in RESPONSE_FIELDS.items()]
        may_start = self.connected & Mux(header.read, read.affordable, write.affordable)
        m.d.comb += [
            head.ready.eq(~first | may_start),
            read.send.eq(fire(head) & header.read),
            read.first.eq(first),
            read.span.eq(header.num_beats),
            read.beat.num_beats.eq(header.num_beats),
            read.beat.data.eq(head.p.data),
            read.beat.offset.eq(Mux(single, header.offset, index)),
            read.beat.last.eq(Mux(single, header.final, head.p.last)),
            read.beat.data_error.eq(head.p.poison),
            write.send.eq(fire(head) & ~header.read),
            write.first.eq(1),
            self.rd_rsp.eq(read.o),
            self.wr_rsp.eq(write.o),
            read.credit.eq(self.rd_rsp_credit),
            write.credit.eq(self.wr_rsp_credit),
            self.bad_credit.eq(read.bad_credit | write.bad_credit),
        ]
        return m
