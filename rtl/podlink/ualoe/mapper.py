"""The part between a UPLI station and the transport."""

from dataclasses import dataclass
from typing import Any, ClassVar

from amaranth.hdl import Module, Signal
from amaranth.lib import stream, wiring
from amaranth.lib.wiring import In, Out

from ..lib.counters import counter_layout, gather
from ..lib.stream import Stream, forward
from ..memory.port import PEER_BITS
from ..ualink.tl.ports import REQUEST_BEAT, RESPONSE_BEAT
from .decoders import RequestDecoder, ResponseDecoder
from .encoders import RequestEncoder, ResponseEncoder
from .wire import COMMANDS, REQUESTS, RESPONSES


@dataclass(frozen=True, kw_only=True)
class MapperConfig:
    peers: int  # XPU ids from 0 to peers - 1 may send


class Mapper(wiring.Component):
    """Stands where a transaction layer would, with a channel of commands in place of flits.

    Its four paths share nothing, so a stalled request holds up no response.
    No output depends combinationally on an input.
    """

    COUNTERS: ClassVar = (
        RequestEncoder.COUNTERS | RequestDecoder.COUNTERS | ResponseDecoder.COUNTERS
    )

    xpu: Signal
    req_i: Stream
    rsp_i: Stream
    req_o: Stream
    rsp_o: Stream
    cmd_o: Any
    cmd_i: Any
    counters: Any

    def __init__(self, config: MapperConfig) -> None:
        self.config = config
        requests, responses = stream.Signature(REQUEST_BEAT), stream.Signature(RESPONSE_BEAT)
        super().__init__(
            {
                "xpu": In(PEER_BITS),
                "req_i": In(requests),
                "rsp_i": In(responses),
                "req_o": Out(requests),
                "rsp_o": Out(responses),
                "cmd_o": Out(COMMANDS).array(2),
                "cmd_i": In(COMMANDS).array(2),
                "counters": Out(counter_layout(self.COUNTERS)),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        m.submodules.request_encoder = request_encoder = RequestEncoder()
        m.submodules.response_encoder = response_encoder = ResponseEncoder()
        m.submodules.request_decoder = request_decoder = RequestDecoder(self.config.peers)
        m.submodules.response_decoder = response_decoder = ResponseDecoder()
        for source, part, sink in (
            (self.req_i, request_encoder, self.cmd_o[REQUESTS]),
            (self.rsp_i, response_encoder, self.cmd_o[RESPONSES]),
            (self.cmd_i[REQUESTS], request_decoder, self.req_o),
            (self.cmd_i[RESPONSES], response_decoder, self.rsp_o),
        ):
            forward(m, source, part.i)
            forward(m, part.o, sink)
        m.d.comb += [request_decoder.xpu.eq(self.xpu), response_decoder.xpu.eq(self.xpu)]
        gather(m, self.counters, request_encoder, request_decoder, response_decoder)
        return m
