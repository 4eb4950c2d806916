"""The accelerator's side of UPLI."""

from typing import Any, ClassVar

from amaranth.hdl import Cat, Module, Signal
from amaranth.lib import stream, wiring
from amaranth.lib.wiring import In, Out

from ...lib.counters import counter_layout, gather
from ...lib.stream import forward
from ...memory.port import PEER_BITS, transaction_port
from ..upli.signals import ID_BITS, UPLI
from ..upli.transceiver import Transceiver, expose
from .config import WIDTH, PortStatus, Resume, UpliAdapterConfig
from .requester import Requester
from .responder import Responder


class UpliAdapter(wiring.Component):
    """A transaction port for each port of a station, and the two UPLI interfaces that they share.

    Every request of ``req_i`` gets one response. If UPLI's has not come after ``timeout`` cycles,
    it is UNDELIVERABLE and the peer is isolated until a beat on ``resume_i``. An ISOLATE response
    isolates its port from every peer, and so does drop mode, which a control error starts.
    ``resumed`` pulses when a resume has ended that.

    Latency, from a last beat to a first: 5 cycles from ``req_i`` to UPLI and 4 from ``rsp_i``, with
    the wait for the port's slot; 4 from UPLI to ``req_o``, and 7 from WrRsp to ``rsp_o``.
    Throughput: 1 beat per cycle on each stream and each channel.
    Reset: transactions and credits are lost. Requests wait while the tables are cleared, for
    ``peers`` or ``request_slots`` cycles. No output depends combinationally on an input.
    """

    COUNTERS: ClassVar = Requester.EVENTS | Responder.EVENTS | Transceiver.COUNTERS

    req_i: Any
    rsp_o: Any
    req_o: Any
    rsp_i: Any
    originator: Any
    completer: Any
    xpu: Signal
    timeout: Signal
    resume_i: Any
    resumed: Signal
    status: Any
    dropping: Signal
    counters: Any

    def __init__(self, config: UpliAdapterConfig) -> None:
        self.config = config
        ports = config.ports
        super().__init__(
            {
                **{name: member.array(ports) for name, member in transaction_port(WIDTH).items()},
                "originator": Out(UPLI),
                "completer": In(UPLI),
                "xpu": In(PEER_BITS),
                "timeout": In(32),
                "resume_i": In(stream.Signature(Resume)).array(ports),
                "resumed": Out(1),
                "status": Out(PortStatus).array(ports),
                "dropping": Out(1),
                "counters": Out(counter_layout(self.COUNTERS)),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        config = self.config
        m.submodules.upli = upli = Transceiver(config.ports, config.buffer_beats)
        expose(m, self, upli)
        xpu = Signal(ID_BITS, reset_less=True)
        m.d.sync += xpu.eq(self.xpu)

        requesters, responders = [], []
        for n in range(config.ports):
            m.submodules[f"requester{n}"] = requester = Requester(config)
            m.submodules[f"responder{n}"] = responder = Responder(config)
            requesters.append(requester)
            responders.append(responder)
            for source, sink in (
                (self.req_i[n], requester.req_i),
                (requester.req_o, upli.req_i[n]),
                (upli.rsp_o[n], requester.rsp_i),
                (requester.rsp_o, self.rsp_o[n]),
                (self.resume_i[n], requester.resume),
                (upli.req_o[n], responder.req_i),
                (responder.req_o, self.req_o[n]),
                (self.rsp_i[n], responder.rsp_i),
                (responder.rsp_o, upli.rsp_i[n]),
            ):
                forward(m, source, sink)
            m.d.comb += [
                requester.xpu.eq(xpu),
                requester.timeout.eq(self.timeout),
                requester.dropping.eq(upli.dropping),
                self.status[n].eq(requester.status),
                responder.xpu.eq(xpu),
                responder.corrupt.eq(upli.corrupt[n]),
            ]

        if config.isolation == "station":
            alarms = Cat(r.events.requests_timed_out | r.events.isolates for r in requesters)
            m.d.comb += [requester.isolate.eq(alarms.any()) for requester in requesters]
        m.d.comb += [
            upli.enable.eq(Cat(requester.ready for requester in requesters).all()),
            self.resumed.eq(Cat(requester.resumed for requester in requesters).any()),
            upli.resume.eq(self.resumed),
            self.dropping.eq(upli.dropping),
        ]

        gather(m, self.counters, upli)
        for parts in (requesters, responders):
            for name in parts[0].EVENTS:
                events = sum(part.events[name] for part in parts)
                m.d.sync += self.counters[name].eq(self.counters[name] + events)
        return m
