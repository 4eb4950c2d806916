"""Fills the next control half, while the data of the last one is sent."""

from typing import Any

from amaranth.hdl import Cat, Const, Module, Mux, Signal, Value, unsigned
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out

from ...lib.bits import view
from ...lib.stream import Stream, fire
from .credits import Credits, allowance
from .format import FLOW_FIELD, HALF_BITS, REQUESTS, RESPONSES, SECTOR_BITS, SECTORS, Kind, pack


class Manifest(data.Struct):
    """The data that a control half calls for. That of its requests comes first."""

    request_beats: unsigned(5)
    response_beats: unsigned(6)
    enables: unsigned(16)  # bit n: byte enables follow request beat n


class Packer(wiring.Component):
    """Adds up to one request and one response to ``half`` in each cycle, within the rate limits.

    Requests stack up from sector 0. Responses enter at sector 7 and push the older ones down, so
    both rise in their order. ``returns`` says that a sector is left between the two for the
    offered credits. If they are ``due`` when a half is begun, a sector is kept for them.

    ``seal`` takes the half, and begins the next with the fields of the same cycle. It has room for
    one of each, so neither can starve the other. ``flit`` is high for every flit that is sent.

    Latency: 1 cycle. ``seal`` passes through to each ``ready``.
    """

    requests: Stream
    responses: Stream
    request_credits: Any
    response_credits: Any
    due: Signal
    seal: Signal
    flit: Signal
    half: Signal
    manifest: Any
    returns: Signal
    filled: Signal

    def __init__(self) -> None:
        super().__init__(
            {
                "requests": In(stream.Signature(REQUESTS.field)),
                "responses": In(stream.Signature(RESPONSES.field)),
                **dict.fromkeys(("request_credits", "response_credits"), In(Credits)),
                **dict.fromkeys(("due", "seal", "flit"), In(1)),
                "half": Out(HALF_BITS),
                "manifest": Out(Manifest),
                **dict.fromkeys(("returns", "filled"), Out(1)),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        request, response = self.requests, self.responses
        pairs = Signal(range(REQUESTS.slots + 1))  # of sectors, up to the last request's top
        even = Signal()  # a wide response is in, so the others must move by two sectors
        reserved = Signal()
        free = Signal(SECTORS, init=-1)  # bit n: more than n sectors are free
        pairs_now, even_now = Mux(self.seal, 0, pairs), ~self.seal & even

        def after_request(sectors: Value, base: Value) -> Value:
            return Mux(request.p.wide, Mux(base[0], sectors[6:], sectors[4:]), sectors[2:])

        def after_response(sectors: Value, by_two: Value) -> Value:
            return Mux(by_two | response.p.wide, sectors[2:], sectors[1:])

        # Bit 0 of these says that the field fits. Neither ``ready`` waits for the other.
        spare = Cat(1, free)
        request_allowed, has_requests = self._limit(m, REQUESTS, request)
        response_allowed, has_responses = self._limit(m, RESPONSES, response)
        fits_alone = request_allowed & after_request(spare, pairs)[0]
        fits_beside = request_allowed & after_request(after_response(spare, even), pairs)[0]
        response_fits = response_allowed & after_response(spare, even)[0]
        # A response has the first claim, but one with data gives way to a request without.
        # If reads queued behind read data, the partner would run out of data to send.
        outranked = response.p.cargo.data & ~request.p.cargo.data
        gives_way = outranked & request.valid & fits_alone
        rival = ~outranked & response.valid & response_fits
        m.d.comb += [
            response.ready.eq(self.seal | response_fits & ~gives_way),
            request.ready.eq(self.seal | Mux(rival, fits_beside, fits_alone)),
        ]

        left = Mux(self.seal, Cat(Const(-1, SECTORS - 1), ~self.due), free)
        left = Mux(fire(response), after_response(left, even_now), left)
        m.d.sync += [
            free.eq(Mux(fire(request), after_request(left, pairs_now), left)),
            even.eq(even_now | fire(response) & response.p.wide),
        ]
        with m.If(self.seal):
            m.d.sync += reserved.eq(self.due)

        requests = self._stack_requests(m, pairs, pairs_now)
        responses = self._push_responses(m, even | response.p.wide)
        flow = self._flow_field()
        m.d.comb += self.returns.eq(reserved | free[0])
        flows = Cat(
            Cat(Mux(self.returns & (pairs == n), flow, 0), Const(0, SECTOR_BITS))
            for n in range(REQUESTS.slots)
        )
        m.d.comb += [
            self.half.eq(requests | responses | flows),
            self.filled.eq(has_requests | has_responses | flow.any()),
        ]
        self._list_cargo(m)
        return m

    def _limit(self, m: Module, kind: Kind, port: Stream) -> tuple[Value, Value]:
        """Whether the rate limit admits another field to this half, and whether it has one."""
        count = Signal(range(kind.allowance + 1), name=f"{kind.name}s")
        kept = Mux(self.seal, 0, count)
        m.d.sync += count.eq(Mux(fire(port), kept + 1, kept))
        left = allowance(m, kind.allowance, used=Mux(self.seal, count, 0), flit=self.flit)
        return count != left, count != 0

    def _stack_requests(self, m: Module, pairs: Signal, base: Value) -> Value:
        """Every free slot copies the field, so that only a bit for each awaits the decision."""
        field, added = self.requests.p, fire(self.requests)
        size = REQUESTS.narrow_bits
        top = Mux(field.wide, Mux(base == 0, 1, 3), base)
        m.d.sync += pairs.eq(Mux(added, top + 1, base))
        taken = Signal(REQUESTS.slots)
        slots = [Signal(size, name=f"pair{n}", reset_less=True) for n in range(REQUESTS.slots)]
        for n, slot in enumerate(slots):
            is_bottom = field.wide & (n % 2 == 0)
            with m.If(self.seal | ~taken[n]):
                m.d.sync += [
                    slot.eq(Mux(is_bottom, field.bits[:size], field.bits[size:])),
                    taken[n].eq(added & Mux(is_bottom, top == n + 1, top == n)),
                ]
        return Cat(Mux(taken[n], slot, 0) for n, slot in enumerate(slots))

    def _push_responses(self, m: Module, by_two: Value) -> Value:
        field, added, size = self.responses.p, fire(self.responses), SECTOR_BITS
        sectors = Signal(HALF_BITS)
        new = Cat(Mux(field.wide, field.bits[:size], 0), field.bits[size:])
        pushed = Mux(by_two, Cat(sectors[2 * size :], new), Cat(sectors[size:], new[size:]))
        with m.If(added):
            m.d.sync += sectors.eq(pushed)
        with m.If(self.seal):
            m.d.sync += sectors.eq(Cat(Const(0, HALF_BITS - len(new)), Mux(added, new, 0)))
        return sectors

    def _flow_field(self) -> Value:
        requests, responses = self.request_credits, self.response_credits
        return pack(
            FLOW_FIELD,
            request_commands=requests.commands,
            response_commands=responses.commands,
            request_data=requests.data,
            response_data=responses.data,
        )

    def _list_cargo(self, m: Module) -> None:
        manifest, kept = self.manifest, view(Manifest)
        m.d.comb += kept.eq(Mux(self.seal, 0, manifest))
        m.d.sync += manifest.eq(kept)
        cargo = self.requests.p.cargo
        last = (kept.request_beats + cargo.span)[:4]
        with m.If(fire(self.requests) & cargo.data):
            m.d.sync += [
                manifest.request_beats.eq(last + 1),
                manifest.enables.eq(kept.enables | cargo.enables << last),
            ]
        cargo = self.responses.p.cargo
        with m.If(fire(self.responses) & cargo.data):
            m.d.sync += manifest.response_beats.eq(kept.response_beats + cargo.span + 1)
