"""The half of one port that sends this XPU's requests."""

from typing import Any, ClassVar

from amaranth.hdl import Module, Signal
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out

from ...lib.slot_pool import SlotPool
from ...lib.stream import Stream, forward
from ...lib.table import share
from ...memory.port import Status, request_layout, response_layout
from ..tl.ports import REQUEST_BEAT, RESPONSE_BEAT
from ..upli.signals import ID_BITS
from .config import WIDTH, PortStatus, Resume, UpliAdapterConfig
from .delivery import Delivery
from .intake import Intake
from .isolation import Isolation
from .ledger import Ledger
from .watchdog import Watchdog


class Requester(wiring.Component):
    """Sends the requests of ``req_i`` on ``req_o``, and answers each exactly once on ``rsp_o``.

    The answer is the one from ``rsp_i``, or else a refusal, a time-out or isolation. A pulse on
    ``isolate`` acts as an ISOLATE response. ``events`` pulses for each of ``EVENTS``.
    """

    EVENTS: ClassVar = {
        "requests_refused": "requests that were invalid, poisoned, or for a peer out of reach",
        "requests_timed_out": "requests that the watchdog ended",
        "requests_isolated": "open requests that an isolation ended",
        "isolates": "ISOLATE responses",
        "drop_stray_response": "responses that came late, or that nothing had asked for",
    }

    req_i: Stream
    rsp_o: Stream
    req_o: Stream
    rsp_i: Stream
    resume: Stream
    resumed: Signal
    xpu: Signal
    timeout: Signal
    isolate: Signal
    dropping: Signal
    ready: Signal
    status: Any
    events: Any

    def __init__(self, config: UpliAdapterConfig) -> None:
        self.config = config
        super().__init__(
            {
                "req_i": In(stream.Signature(request_layout(WIDTH))),
                "rsp_o": Out(stream.Signature(response_layout(WIDTH))),
                "req_o": Out(stream.Signature(REQUEST_BEAT)),
                "rsp_i": In(stream.Signature(RESPONSE_BEAT)),
                "resume": In(stream.Signature(Resume)),
                "resumed": Out(1),
                "xpu": In(ID_BITS),
                "timeout": In(32),
                "isolate": In(1),
                "dropping": In(1),
                "ready": Out(1),
                "status": Out(PortStatus),
                "events": Out(data.StructLayout(dict.fromkeys(self.EVENTS, 1))),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        m.submodules.slots = slots = SlotPool(self.config.request_slots)
        m.submodules.intake = intake = Intake(self.config)
        m.submodules.ledger = ledger = Ledger(self.config)
        m.submodules.watchdog = watchdog = Watchdog(self.config)
        m.submodules.isolation = isolation = Isolation(self.config)
        m.submodules.delivery = delivery = Delivery(self.config)
        for source, sink in (
            (self.req_i, intake.i),
            (slots.take, intake.slot),
            (intake.o, self.req_o),
            (self.rsp_i, ledger.i),
            (watchdog.expired, ledger.expired),
            (ledger.lost, isolation.lost),
            (self.resume, isolation.resume),
            (ledger.closed, delivery.closed),
            (delivery.free, slots.give),
            (delivery.o, self.rsp_o),
        ):
            forward(m, source, sink)
        wiring.connect(m, ledger.store, delivery.store)
        share(m, isolation.isolated[0], intake.isolated)
        share(m, isolation.isolated[1], watchdog.isolated)
        share(m, isolation.generations, intake.generations)

        issued, lost = intake.issued, ledger.lost
        sent = issued.p.status == Status.OK
        for sink, chosen in (
            (ledger.opened, sent),
            (watchdog.opened, sent),
            (delivery.refused, ~sent),
        ):
            m.d.comb += [sink.valid.eq(issued.valid & chosen), sink.payload.eq(issued.payload)]

        m.d.sync += [
            self.ready.eq(ledger.ready & isolation.ready),
            self.events.requests_refused.eq(delivery.refused.valid),
            self.events.requests_timed_out.eq(lost.valid & lost.p.timed_out),
            self.events.requests_isolated.eq(lost.valid & ~lost.p.timed_out),
            self.events.isolates.eq(ledger.isolate),
            self.events.drop_stray_response.eq(ledger.stray),
        ]
        m.d.comb += [
            intake.xpu.eq(self.xpu),
            intake.enable.eq(self.ready & delivery.room),
            intake.closed.eq(isolation.status.isolated | watchdog.stuck),
            ledger.xpu.eq(self.xpu),
            ledger.generation.eq(intake.issued_generation),
            watchdog.open_slots.eq(ledger.open_slots),
            watchdog.timeout.eq(self.timeout),
            watchdog.all_isolated.eq(isolation.status.isolated),
            watchdog.blocked.eq(~intake.room),
            isolation.isolate.eq(ledger.isolate | self.isolate),
            isolation.dropping.eq(self.dropping),
            self.resumed.eq(isolation.resumed),
            self.status.eq(isolation.status),
        ]
        return m
