"""The AXI4 subordinate: loads and stores become transactions."""

from typing import Any, ClassVar

from amaranth.hdl import Module, Mux, Signal
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out

from ...lib.bits import view
from ...lib.counters import count_events, counter_layout, event_flags
from ...lib.merge import merge
from ...lib.ram import Ram
from ...lib.stream import SkidBuffer, Stream, fire, forward
from ...memory.port import Op, Status, request_layout, transaction_port
from ...memory.tickets import TAG, TICKET_BITS
from .config import AxiBridgeConfig
from .decoder import decode, window_layout, window_masks
from .reader import Reader
from .signals import Resp, axi4, resp_of
from .writer import Writer


class Subordinate(wiring.Component):
    """Sends each burst on ``s_axi`` to the peer of its window, in pieces of up to 256 bytes.

    Each direction answers in the order of its commands, whatever their IDs.
    """

    COUNTERS: ClassVar = {
        "write_bursts": "Commands on `s_axi`'s AW, with the atomics",
        "read_bursts": "Commands on `s_axi`'s AR",
        "unmapped_writes": "Write bursts in no window, answered with DECERR",
        "unmapped_reads": "Read bursts in no window, answered with DECERR",
        "illegal_writes": "Write bursts that are illegal or unsupported, answered with SLVERR",
        "illegal_reads": "Read bursts that are illegal, answered with SLVERR",
        "bad_wlast": "Write bursts whose `wlast` disagreed with `awlen`, answered with SLVERR",
        "failed_transactions": "Pieces of bursts that came back with a status other than `OK`",
    }

    s_axi: Any
    req_o: Stream
    rsp_i: Stream
    windows: Any
    counters: Any

    def __init__(self, config: AxiBridgeConfig) -> None:
        self.config = config
        port = transaction_port(config.width)
        axi = axi4(config.width, config.address_bits, config.id_bits, atomics=config.atomics)
        super().__init__(
            {
                "s_axi": In(axi),
                "req_o": port["req_o"],
                "rsp_i": port["rsp_i"],
                "windows": In(data.ArrayLayout(window_layout(config), config.windows)),
                "counters": Out(counter_layout(self.COUNTERS)),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        config, axi = self.config, self.s_axi
        m.submodules.writer = writer = Writer(config)
        m.submodules.reader = reader = Reader(config)
        m.submodules.out = out = SkidBuffer(request_layout(config.width))
        masks = window_masks(m, config, self.windows)
        forward(m, decode(m, config, axi.aw, self.windows, masks), writer.bursts)
        forward(m, decode(m, config, axi.ar, self.windows, masks), reader.bursts)
        forward(m, axi.w, writer.w)
        forward(m, writer.b, axi.b)
        forward(m, reader.r, axi.r)
        wiring.connect(m, writer.claim, reader.claim)
        forward(m, merge(m, [reader.req_o, writer.req_o]), out.i)
        forward(m, out.o, self.req_o)
        self._sort_responses(m, writer, reader)

        events, response = event_flags(self.COUNTERS), self.rsp_i
        for name, bursts in (("write", writer.bursts), ("read", reader.bursts)):
            m.d.comb += [
                events[f"{name}_bursts"].eq(fire(bursts)),
                events[f"unmapped_{name}s"].eq(fire(bursts) & (bursts.p.refusal == Resp.DECERR)),
                events[f"illegal_{name}s"].eq(fire(bursts) & (bursts.p.refusal == Resp.SLVERR)),
            ]
        failed = fire(response) & response.p.last & (response.p.status != Status.OK)
        m.d.comb += [events.bad_wlast.eq(writer.bad_last), events.failed_transactions.eq(failed)]
        count_events(m, self.counters, events)
        return m

    def _sort_responses(self, m: Module, writer: Writer, reader: Reader) -> None:
        """A fetching atomic's goes to the reader, and in the next cycle to the writer as well."""
        response, tag = self.rsp_i, view(TAG)
        resp, fetched, fetched_resp = resp_of(response.p.status), Signal(), Signal(2)
        has_data = (tag.op == Op.READ) | (tag.op == Op.FETCH)
        m.d.comb += [
            tag.eq(response.p.tag),
            response.ready.eq(~fetched),
            reader.rsp_i.valid.eq(fire(response) & has_data),
            reader.rsp_i.p.eq(response.p),
            writer.finish.valid.eq(fetched | response.valid & ~has_data),
            writer.finish.p.ticket.eq(tag.ticket),
            writer.finish.p.resp.eq(Mux(fetched, fetched_resp, resp)),
        ]
        if not self.config.atomics:
            return
        m.submodules.partners = partners = Ram(TICKET_BITS, self.config.slot_count)
        m.d.comb += [
            partners.write.en.eq(fire(reader.claim)),
            partners.write.addr.eq(reader.claim.ticket),
            partners.write.data.eq(reader.claim.partner),
            partners.read[0].addr.eq(tag.ticket),
        ]
        m.d.sync += [fetched.eq(fire(response) & (tag.op == Op.FETCH)), fetched_resp.eq(resp)]
        with m.If(fetched):
            m.d.comb += writer.finish.p.ticket.eq(partners.read[0].data)
