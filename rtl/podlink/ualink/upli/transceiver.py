"""One side of a station: a UPLI originator and a UPLI completer."""

from typing import Any, ClassVar

from amaranth.hdl import Module, Signal
from amaranth.lib import stream, wiring
from amaranth.lib.wiring import In, Out

from ...lib.counters import count, counter_layout
from ...lib.stream import forward
from ..tl.ports import REQUEST_BEAT, RESPONSE_BEAT
from .receivers import RequestReceiver, ResponseReceiver, is_control_error
from .senders import RequestSender, ResponseSender
from .signals import UPLI


def packet_streams(ports: int) -> dict[str, wiring.Member]:
    """A transaction layer's four streams, for each port."""
    requests, responses = stream.Signature(REQUEST_BEAT), stream.Signature(RESPONSE_BEAT)
    return {
        "req_i": In(requests).array(ports),
        "rsp_o": Out(responses).array(ports),
        "req_o": Out(requests).array(ports),
        "rsp_i": In(responses).array(ports),
    }


class Transceiver(wiring.Component):
    """Joins four streams for each port to two UPLI interfaces.

    ``req_i`` and ``rsp_o`` are the ``originator``'s, and ``req_o`` and ``rsp_i`` the
    ``completer``'s. Packets on the inputs must have no gaps, and their ``ready`` depends on them.
    The handshakes begin once ``enable`` is high, and ``connected`` says that both are done.

    A control error raises ``dropping``: whatever arrives is discarded until a pulse on ``resume``.

    Reset: nothing is connected, and no credits are given or held.
    """

    COUNTERS: ClassVar = {
        "bad_data_parity": "cycles with a parity error in data or byte enables, which poisons",
        "bad_credit_parity": "credit returns with a parity error, which are lost",
        "drop_control_parity": "cycles with a parity error elsewhere in a beat",
        "drop_overrun": "beats that had no credit",
        "drop_protocol": "broken bursts, reserved commands, and accesses across a block",
        "drop_in_drop_mode": "cycles in which a request or response arrived in drop mode",
    }

    originator: Any
    completer: Any
    req_i: Any
    rsp_o: Any
    req_o: Any
    rsp_i: Any
    corrupt: Signal
    enable: Signal
    connected: Signal
    resume: Signal
    dropping: Signal
    counters: Any

    def __init__(self, ports: int, credits: int) -> None:
        self.ports, self.credits = ports, credits
        super().__init__(
            {
                "originator": Out(UPLI),
                "completer": In(UPLI),
                **packet_streams(ports),
                "corrupt": Out(ports),
                "enable": In(1, init=1),
                "connected": Out(1),
                "resume": In(1),
                "dropping": Out(1),
                "counters": Out(counter_layout(self.COUNTERS)),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        m.submodules.requests_out = requests_out = RequestSender(self.ports)
        m.submodules.responses_in = responses_in = ResponseReceiver(self.ports, self.credits)
        m.submodules.requests_in = requests_in = RequestReceiver(self.ports, self.credits)
        m.submodules.responses_out = responses_out = ResponseSender(self.ports)
        for n in range(self.ports):
            forward(m, self.req_i[n], requests_out.i[n])
            forward(m, responses_in.o[n], self.rsp_o[n])
            forward(m, requests_in.o[n], self.req_o[n])
            forward(m, self.rsp_i[n], responses_out.i[n])

        self._join(m, self.originator, "orig", "comp", requests_out, responses_in)
        self._join(m, self.completer, "comp", "orig", responses_out, requests_in)
        m.d.comb += [
            self.corrupt.eq(requests_in.corrupt),
            self.connected.eq(requests_out.connected & responses_out.connected),
        ]
        bad_credit = requests_out.bad_credit | responses_out.bad_credit
        self._supervise(m, requests_in.faults, responses_in.faults, bad_credit)
        return m

    def _join(self, m: Module, upli: Any, us: str, them: str, sender: Any, receiver: Any) -> None:
        """Wires one interface to its two parts, and does its handshake."""
        for part in (sender, receiver):
            for name in UPLI.members:
                if name in part.signature.members:
                    inner, outer = getattr(part, name), getattr(upli, name)
                    drives = part.signature.members[name].flow == Out
                    m.d.comb += outer.eq(inner) if drives else inner.eq(outer)

        our_req, our_ack = getattr(upli, f"{us}_clk_req"), getattr(upli, f"{us}_clk_ack")
        their_req, their_ack = getattr(upli, f"{them}_clk_req"), getattr(upli, f"{them}_clk_ack")
        awake = Signal()
        m.d.sync += [
            awake.eq(awake | self.enable),
            our_req.eq(awake),
            our_ack.eq(our_ack | awake & their_req),
            receiver.enable.eq(receiver.enable | our_req & their_ack),
            sender.connected.eq(receiver.enable & our_ack),
        ]
        m.d.comb += receiver.dropping.eq(self.dropping)

    def _supervise(self, m: Module, requests: Any, responses: Any, bad_credit: Any) -> None:
        stops = is_control_error(requests) | is_control_error(responses) | bad_credit
        m.d.sync += self.dropping.eq(stops | self.dropping & ~self.resume)

        # One fault looks like several: wrong fields break a burst, and so does a missing beat.
        # So a protocol error counts only if nothing else explains it.
        faults = Signal.like(requests)
        was_dropping, lost_credit = Signal(), Signal()
        m.d.sync += [
            faults.eq(requests.as_value() | responses.as_value()),
            was_dropping.eq(self.dropping),
            lost_credit.eq(bad_credit),
        ]
        explained = faults.control_parity | faults.overrun | was_dropping
        count(m, self.counters.bad_data_parity, faults.data_parity)
        count(m, self.counters.bad_credit_parity, lost_credit)
        count(m, self.counters.drop_control_parity, faults.control_parity)
        count(m, self.counters.drop_overrun, faults.overrun & ~faults.control_parity)
        count(m, self.counters.drop_protocol, faults.protocol & ~explained)
        count(m, self.counters.drop_in_drop_mode, faults.dropped)


def expose(m: Module, core: Any, transceiver: Transceiver) -> None:
    """Makes the two interfaces of ``transceiver`` those of ``core``."""
    wiring.connect(m, wiring.flipped(core.originator), transceiver.originator)
    wiring.connect(m, wiring.flipped(core.completer), transceiver.completer)
