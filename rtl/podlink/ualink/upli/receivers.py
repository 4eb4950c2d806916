"""From UPLI's channels to a stream of packets for each port."""

from typing import Any

from amaranth.hdl import Cat, Module, Mux, Signal, Value, unsigned
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out

from ...lib.fifo import Fifo
from ...lib.stream import Stream, fire, forward, stalled
from ..tl.ports import REQUEST_BEAT, RESPONSE_BEAT, ResponseHeader
from .bursts import BurstWatch, lacks_enables
from .channel import Receiver
from .queue import BurstQueue
from .senders import REQUEST_FIELDS, RESPONSE_FIELDS
from .signals import Credit, OrigData, RdRsp, Req, WrRsp, is_malformed


class Faults(data.Struct):
    """What a receiver found in one cycle. The first three are control errors."""

    control_parity: unsigned(1)
    overrun: unsigned(1)
    protocol: unsigned(1)
    data_parity: unsigned(1)
    dropped: unsigned(1)  # a request or a response began to arrive in drop mode


def is_control_error(faults: Any) -> Value:
    return faults.control_parity | faults.overrun | faults.protocol


def _report(faults: Any, channels: list[Receiver], broken: Value, dropped: Value) -> list[Any]:
    return [
        faults.control_parity.eq(Cat(channel.bad_control for channel in channels).any()),
        faults.overrun.eq(Cat(channel.overrun for channel in channels).any()),
        faults.data_parity.eq(Cat(channel.bad_data for channel in channels).any()),
        faults.protocol.eq(broken),
        faults.dropped.eq(dropped),
    ]


class RequestReceiver(wiring.Component):
    """Takes Req and OrigData, and offers each request on its port's ``o`` once it is whole.

    Bit n of ``corrupt`` says that some beat of the packet on ``o[n]`` has ``poison``. The owner
    must raise ``dropping`` in the cycle after a control error in ``faults``. That discards what is
    not yet whole, and all that arrives; its credits still go back.

    Latency: 3 cycles from the last beat. Throughput: 1 beat per cycle and port.
    """

    req: Any
    req_credit: Any
    orig_data: Any
    orig_data_credit: Any
    enable: Signal
    dropping: Signal
    o: Any
    corrupt: Signal
    faults: Any

    def __init__(self, ports: int, credits: int) -> None:
        self.ports, self.credits = ports, credits
        super().__init__(
            {
                "req": In(Req),
                "req_credit": Out(Credit),
                "orig_data": In(OrigData),
                "orig_data_credit": Out(Credit),
                "enable": In(1),
                "dropping": In(1),
                "o": Out(stream.Signature(REQUEST_BEAT)).array(ports),
                "corrupt": Out(ports),
                "faults": Out(Faults),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        m.submodules.req = req = Receiver(Req, self.ports, self.credits)
        m.submodules.orig_data = data = Receiver(OrigData, self.ports, self.credits)
        malformed = Signal()
        holed = lacks_enables(m, self.req, self.orig_data)
        m.d.sync += malformed.eq(self.req.vld & is_malformed(self.req) | holed)
        watches = [self._port(m, n, req, data) for n in range(self.ports)]
        broken = malformed | Cat(watch.broken for watch in watches).any()
        dropped = (req.arrived & Cat(watch.discard for watch in watches)).any()
        m.d.comb += [
            req.i.eq(self.req),
            data.i.eq(self.orig_data),
            req.enable.eq(self.enable),
            data.enable.eq(self.enable),
            self.req_credit.eq(req.credit),
            self.orig_data_credit.eq(data.credit),
            *_report(self.faults, [req, data], broken, dropped),
        ]
        return m

    def _port(self, m: Module, n: int, req: Receiver, data: Receiver) -> BurstWatch:
        m.submodules[f"watch{n}"] = watch = BurstWatch(self.ports, 2)
        m.submodules[f"queue{n}"] = queue = BurstQueue(REQUEST_BEAT, self.credits)
        forward(m, queue.o, self.o[n])
        m.d.comb += [
            watch.starts.eq(req.arrived[n] & req.beat.cmd[5]),
            watch.span.eq(req.beat.num_beats),
            watch.announced.eq(req.beat.vc),
            watch.arrived.eq(data.arrived[n]),
            watch.identity.eq(data.beat.vc),
            watch.offset.eq(data.beat.offset),
            watch.last.eq(data.beat.last),
            watch.dropping.eq(self.dropping),
            *(queue.beat.header[field].eq(req.beat[pin]) for field, pin in REQUEST_FIELDS.items()),
            queue.beat.data.eq(data.beat.data),
            queue.beat.strobe.eq(data.beat.byte_en),
            queue.beat.poison.eq(data.beat.error | data.bad_data),
            queue.push_header.eq(req.arrived[n]),
            queue.push_body.eq(data.arrived[n]),
            queue.commit.eq(~watch.goes_on & ~is_control_error(self.faults)),
            queue.discard.eq(watch.discard),
            req.held[n].eq(queue.headers),
            data.held[n].eq(queue.bodies),
        ]

        # The queue holds one packet more than it has credits for, in its output register.
        m.submodules[f"verdicts{n}"] = verdicts = Fifo(1, self.credits + 1)
        poisoned = Signal(reset_less=True)
        with m.If(data.arrived[n]):
            m.d.sync += poisoned.eq(verdicts.i.payload)
        has_data = queue.o.p.header.command[5]
        m.d.comb += [
            verdicts.i.valid.eq(data.arrived[n] & queue.commit & ~queue.discard),
            verdicts.i.payload.eq(queue.beat.poison | poisoned & watch.active),
            verdicts.o.ready.eq(fire(queue.o) & queue.o.p.last & has_data),
            self.corrupt[n].eq(verdicts.o.payload & has_data),
        ]
        return watch


class ResponseReceiver(wiring.Component):
    """Takes RdRsp and WrRsp, as :class:`RequestReceiver` takes its channels.

    Each kind of response keeps its order, and the two take turns on ``o``.

    Latency: 3 cycles from a read response's last beat, and 2 from a write response.
    """

    rd_rsp: Any
    rd_rsp_credit: Any
    wr_rsp: Any
    wr_rsp_credit: Any
    enable: Signal
    dropping: Signal
    o: Any
    faults: Any

    def __init__(self, ports: int, credits: int) -> None:
        self.ports, self.credits = ports, credits
        super().__init__(
            {
                "rd_rsp": In(RdRsp),
                "rd_rsp_credit": Out(Credit),
                "wr_rsp": In(WrRsp),
                "wr_rsp_credit": Out(Credit),
                "enable": In(1),
                "dropping": In(1),
                "o": Out(stream.Signature(RESPONSE_BEAT)).array(ports),
                "faults": Out(Faults),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        m.submodules.rd_rsp = read = Receiver(RdRsp, self.ports, self.credits)
        m.submodules.wr_rsp = write = Receiver(WrRsp, self.ports, self.credits)
        broken, dropped = [], [write.arrived.any() & self.dropping]
        for n in range(self.ports):
            watch, reads = self._reads(m, n, read)
            self._merge(m, reads, self._writes(m, n, write), self.o[n])
            broken.append(watch.broken)
            dropped.append(watch.starts & watch.discard)
        m.d.comb += [
            read.i.eq(self.rd_rsp),
            write.i.eq(self.wr_rsp),
            read.enable.eq(self.enable),
            write.enable.eq(self.enable),
            self.rd_rsp_credit.eq(read.credit),
            self.wr_rsp_credit.eq(write.credit),
            *_report(self.faults, [read, write], Cat(broken).any(), Cat(dropped).any()),
        ]
        return m

    def _reads(self, m: Module, n: int, read: Receiver) -> tuple[BurstWatch, BurstQueue]:
        beat = read.beat
        identity = Cat(beat.vc, beat.dst_phys_acc_id, beat.tag, beat.status, beat.num_beats)
        single = beat.num_beats == 0
        m.submodules[f"watch{n}"] = watch = BurstWatch(self.ports, len(identity))
        m.submodules[f"reads{n}"] = queue = BurstQueue(RESPONSE_BEAT, self.credits)
        header = queue.beat.header
        m.d.comb += [
            watch.starts.eq(read.arrived[n] & ~watch.active),
            watch.span.eq(beat.num_beats),
            watch.announced.eq(identity),
            watch.arrived.eq(read.arrived[n]),
            watch.identity.eq(identity),
            watch.offset.eq(Mux(single, 0, beat.offset)),
            watch.last.eq(single | beat.last),
            watch.dropping.eq(self.dropping),
            *(header[field].eq(beat[pin]) for field, pin in RESPONSE_FIELDS.items()),
            header.read.eq(1),
            header.num_beats.eq(beat.num_beats),
            header.offset.eq(beat.offset),
            header.final.eq(~single | beat.last),
            queue.beat.data.eq(beat.data),
            queue.beat.poison.eq(beat.data_error | read.bad_data),
            queue.push_header.eq(watch.starts),
            queue.push_body.eq(read.arrived[n]),
            queue.commit.eq(~watch.goes_on & ~is_control_error(self.faults)),
            queue.discard.eq(watch.discard),
            read.held[n].eq(queue.bodies),
        ]
        return watch, queue

    def _writes(self, m: Module, n: int, write: Receiver) -> Stream:
        m.submodules[f"writes{n}"] = queue = Fifo(ResponseHeader, self.credits)
        m.d.comb += [
            queue.i.valid.eq(write.arrived[n] & ~write.bad_control & ~self.dropping),
            *(queue.i.p[field].eq(write.beat[pin]) for field, pin in RESPONSE_FIELDS.items()),
            write.held[n].eq(queue.level),
        ]
        return queue.o

    def _merge(self, m: Module, reads: BurstQueue, writes: Stream, o: Stream) -> None:
        prefers_write = Signal()
        is_write = Signal()
        m.d.comb += [
            is_write.eq(writes.valid & (prefers_write | ~reads.o.valid)),
            o.valid.eq(writes.valid | reads.o.valid),
            o.payload.eq(reads.o.payload),
            reads.o.ready.eq(o.ready & ~is_write),
            writes.ready.eq(o.ready & is_write),
        ]
        with m.If(is_write):
            m.d.comb += [o.payload.eq(0), o.p.header.eq(writes.payload), o.p.last.eq(1)]
        with m.If(o.valid):
            ended = ~stalled(o) & o.p.last
            m.d.sync += prefers_write.eq(is_write ^ ended)
