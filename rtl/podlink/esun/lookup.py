"""Decides what becomes of a frame, from its header."""

from typing import Any

from amaranth.hdl import Cat, Const, Module, Mux, Signal, Value
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out

from podlink.ethernet.classes import CLASS_MAP, class_of
from podlink.ethernet.format import FCS, MAC_CONTROL_ETHERTYPE
from podlink.lib.bits import encode_one_hot, index_bits, reverse_bytes, view
from podlink.lib.crc_math import data_matrix, extend, multiply
from podlink.lib.ram import Ram
from podlink.lib.stage import stage
from podlink.lib.stream import Stream

from .config import SwitchConfig
from .header import FrameHeader
from .routes import MULTICAST_BIT, default_row, row_layout, update_layout

HASH_BITS = 16

DROPS = {
    "drop_runt": "frames of fewer than 22 bytes before the FCS, too short for any header",
    "drop_control": "MAC control frames",
    "drop_multicast": "broadcast and multicast frames",
    "drop_ethertype": "frames of another EtherType, in a switch that does not forward them",
    "drop_revision": "frames whose Rev field is not 0",
    "drop_ttl": "frames that came with a TTL of 0 or 1",
    "drop_no_route": "frames whose destination is not in the table",
}
"""The causes of a drop. A frame counts under the first that applies."""


def flow_hash(m: Module, header: Any, labelled: Value) -> Value:
    """The low 16 bits of the CRC-32 of both addresses and the flow label, 0 unless ``labelled``."""
    addresses = Cat(reverse_bytes(header.destination), reverse_bytes(header.source))
    label = reverse_bytes(header.esun.flow_label)
    size = (len(addresses) + len(label)) // 8
    columns = data_matrix(FCS, size)
    # A CRC is linear, so the label's share is worked out while ``labelled`` settles.
    share = multiply(m, columns[len(addresses) :], label, 32)
    register = multiply(m, columns[: len(addresses)], addresses, 32) ^ Mux(labelled, share, 0)
    return (register[::-1] ^ extend(FCS, 0, bytes(size)))[:HASH_BITS]


def nth_set_bit(mask: Value, n: Value) -> Value:
    """The index of the set bit that has ``n`` set bits below it."""
    below: Value = Const(0, 1)
    chosen = []
    for index in range(len(mask)):
        chosen.append(mask[index] & (below == n))
        below = (below + mask[index])[: (index + 1).bit_length()]
    return encode_one_hot(Cat(chosen))


class Lookup(wiring.Component):
    """For each header on ``i``, gives on ``o`` the port and class, or the cause of a drop.

    ``drops`` has a bit for each of ``DROPS``, and more than one may be set.

    Latency: ``config.lookup_latency - 1`` cycles, and at most 4.
    Throughput: 1 header per cycle; it never stalls.
    Reset: it follows the default routes at once, while its copy of the table is being loaded.
    """

    i: Stream
    o: Stream
    update: Any
    class_map: Any

    def __init__(self, config: SwitchConfig) -> None:
        self.config = config
        query = data.StructLayout({"header": FrameHeader, "ethertype": 16, "runt": 1})
        verdict = data.StructLayout(
            {
                "dest": index_bits(config.ports),
                "cls": index_bits(config.classes),
                "drops": len(DROPS),
            }
        )
        super().__init__(
            {
                "i": In(stream.Signature(query, always_ready=True)),
                "o": Out(stream.Signature(verdict, always_ready=True)),
                "update": In(update_layout(config)),
                "class_map": In(CLASS_MAP),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        config, cycles = self.config, self.config.lookup_latency
        parsed = stage(m, "parsed", cycles >= 4, self.i.valid, query=self.i.payload)
        header, is_esun = parsed.query.header, parsed.query.ethertype == config.ethertype
        cos = Mux(is_esun, header.esun.cos, 0)

        read = stage(
            m,
            "read",
            True,
            parsed.valid,
            tag=header.destination[config.index_bits :],
            hash=flow_hash(m, header, is_esun & header.esun.flow_valid),
            cls=class_of(cos, self.class_map, config.classes),
            drops=self._objections(parsed.query, is_esun),
        )
        row = self._read_row(m, header.destination[: config.index_bits])
        found = stage(m, "found", cycles >= 3, **vars(read), row=row)
        chosen = stage(
            m,
            "chosen",
            cycles >= 5,
            found.valid,
            ports=found.row.ports,
            member=(found.hash * found.row.members)[HASH_BITS:],
            cls=found.cls,
            drops=Cat(found.drops, (found.row.tag != found.tag) | (found.row.ports == 0)),
        )
        m.d.comb += [
            self.o.valid.eq(chosen.valid),
            self.o.p.dest.eq(nth_set_bit(chosen.ports, chosen.member)),
            self.o.p.cls.eq(chosen.cls),
            self.o.p.drops.eq(chosen.drops),
        ]
        return m

    def _objections(self, query: Any, is_esun: Value) -> Value:
        """A bit for each of ``DROPS`` but the last, which needs the table."""
        return Cat(
            query.runt,
            query.ethertype == MAC_CONTROL_ETHERTYPE,
            query.header.destination[MULTICAST_BIT],
            Const(0, 1) if self.config.FORWARDS_OTHER_ETHERTYPES else ~is_esun,
            is_esun & (query.header.esun.rev != 0),
            is_esun & (query.header.esun.ttl <= 1),
        )

    def _read_row(self, m: Module, index: Value) -> Any:
        """The row that ``index`` named a cycle ago."""
        config, update = self.config, self.update
        m.submodules.table = table = Ram(row_layout(config), config.table_entries, transparent=True)
        asked = Signal(config.index_bits, reset_less=True)
        loaded = Signal()
        row = view(row_layout(config), name="row")
        m.d.sync += [asked.eq(index), loaded.eq(update.loaded)]
        m.d.comb += [
            table.write.en.eq(update.valid),
            table.write.addr.eq(update.index),
            table.write.data.eq(update.row),
            table.read[0].addr.eq(index),
            row.eq(Mux(loaded, table.read[0].data, default_row(m, config, asked))),
        ]
        return row
