"""The transaction port over SUE or SUE Lite."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any

from amaranth.hdl import Const, Module, Mux, Signal
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out
from amaranth.utils import exact_log2

from ..esun.port import merged, ports_but
from ..lib.config import check_power_of_two
from ..lib.counters import counter_layout, gather
from ..lib.stream import Stream, forward
from ..memory.port import transaction_port
from ..transport.rounds import DEFAULT_TIMEOUT
from .completer import Completer
from .config import SueConfig, SueEndpointConfig
from .endpoint import SueEndpoint
from .issuer import Issuer
from .responder import Responder
from .tagged import CONTROL_BYTES, REQUESTS, RESPONSES, SLOT_BITS

DEADLINE_TIMEOUTS = 16
"""The default deadline, in time-outs. It outlasts a packet's first four retries."""


@dataclass(frozen=True, kw_only=True)
class SueTransactorConfig(SueConfig):
    request_slots: int = 256  # transactions in flight, to all peers together
    response_slots: int = 128  # requests that the memory has yet to answer, from all peers together

    def __post_init__(self) -> None:
        super().__post_init__()
        check_power_of_two(self, "request_slots", 4, 1 << SLOT_BITS)
        check_power_of_two(self, "response_slots", 4, 1024)

    def endpoint(self) -> SueEndpointConfig:
        shared = {field.name: getattr(self, field.name) for field in fields(SueConfig)}
        return SueEndpointConfig(**shared, channels=2, control_bytes=CONTROL_BYTES, aligned=True)


class SueTransactor(wiring.Component):
    """A :class:`SueEndpoint` that has requests on channel 0 and responses on channel 1.

    The transaction port takes the place of the command streams, and the other ports are the
    endpoint's. A transaction ends as undeliverable if it has no answer within ``deadline`` cycles,
    or for 0 within 16 times ``timeout``. SUE Lite uses ``timeout`` for nothing else.

    Reset: ``ready`` rises once the tables are clear, a cycle for each peer or slot.
    No output depends combinationally on an input.
    """

    COUNTERS: Mapping[str, str]

    req_i: Stream
    rsp_o: Stream
    req_o: Stream
    rsp_i: Stream
    timeout: Signal
    deadline: Signal
    ready: Signal
    counters: Any

    def __init__(self, config: SueTransactorConfig) -> None:
        self.config = config
        self._endpoint = SueEndpoint(config.endpoint())
        self._passed = ports_but(self._endpoint, ("cmd_i", "cmd_o", "ready"))
        parts = (Issuer, Completer, Responder, self._endpoint)
        self.COUNTERS = merged(*(part.COUNTERS for part in parts))
        super().__init__(
            {
                **transaction_port(config.width),
                "timeout": In(32),
                "deadline": In(32),
                **self._passed,
                "ready": Out(1),
                "counters": Out(counter_layout(self.COUNTERS)),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        config = self.config
        m.submodules.endpoint = endpoint = self._endpoint
        m.submodules.issuer = issuer = Issuer(config.width, config.peers)
        m.submodules.completer = completer = Completer(config.width, config.request_slots)
        m.submodules.responder = responder = Responder(config.width, config.response_slots)
        for source, sink in (
            (self.req_i, issuer.i),
            (issuer.opening, completer.opening),
            (issuer.refused, completer.refused),
            (issuer.o, endpoint.cmd_i[REQUESTS]),
            (endpoint.cmd_o[REQUESTS], responder.i),
            (responder.req_o, self.req_o),
            (self.rsp_i, responder.rsp_i),
            (responder.o, endpoint.cmd_i[RESPONSES]),
            (endpoint.cmd_o[RESPONSES], completer.i),
            (completer.o, self.rsp_o),
        ):
            forward(m, source, sink)
        m.d.comb += [issuer.tag.eq(completer.tag), issuer.round.eq(completer.round)]
        gather(m, self.counters, issuer, completer, responder, endpoint)
        self._pass_ports(m)

        timeout = Mux(self.timeout == 0, DEFAULT_TIMEOUT, self.timeout)
        usual = timeout.shift_left(exact_log2(DEADLINE_TIMEOUTS))
        m.d.sync += [
            completer.deadline.eq(
                Mux(self.deadline != 0, self.deadline, Mux(usual[32:].any(), -1, usual))
            ),
            self.ready.eq(endpoint.ready & completer.ready & responder.ready),
        ]
        return m

    def _pass_ports(self, m: Module) -> None:
        passed: Any = wiring.Signature(self._passed)
        pairs = zip(passed.flatten(self._endpoint), passed.flatten(self), strict=True)
        for (_, member, inner), (_, _, outer) in pairs:
            if not isinstance(inner, Const):  # a stream that is always ready has no such wire
                m.d.comb += inner.eq(outer) if member.flow == In else outer.eq(inner)
