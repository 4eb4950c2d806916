"""Decides what becomes of a frame, from its header."""

from typing import Any

from amaranth.hdl import Cat, Const, Module, Mux, Signal, Value
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out

from podlink.ethernet.classes import CLASS_MAP, class_of
from podlink.ethernet.format import FCS, MAC_CONTROL_ETHERTYPE
from podlink.lib.bits import encode_one_hot, index_bits, named, reverse_bytes, view
from podlink.lib.crc_math import data_matrix, extend, multiply
from podlink.lib.ram import Ram
from podlink.lib.stage import stage
from podlink.lib.stream import Stream

from .checksum import is_sound, word_sum
from .config import SwitchConfig
from .encapsulations import Encapsulation, field
from .routes import default_row, row_layout, update_layout
from .wire import is_multicast

HASH_BITS = 16

_DROPS = {
    "drop_runt": "frames too short for a header with a tag: 22 bytes before the FCS, for ESUN",
    "drop_control": "MAC control frames",
    "drop_multicast": "broadcast and multicast frames",
    "drop_ethertype": "frames of another EtherType, in a switch that does not forward them",
    "drop_revision": "frames of another version or form, such as a Rev field that is not 0",
    "drop_ttl": "frames that came with a TTL of 0 or 1",
    "drop_checksum": "frames with a wrong IP header checksum",
    "drop_no_route": "frames whose destination is not in the table",
}


def drops_of(network: Encapsulation) -> dict[str, str]:
    """The causes of a drop. A frame counts under the first that applies."""
    absent = () if network.is_datagram else ("drop_checksum",)
    return {name: text for name, text in _DROPS.items() if name not in absent}


def flow_hash(m: Module, network: Encapsulation, header: Any, is_ours: Value) -> Value:
    """The low 16 bits of the CRC-32 of both addresses and the flow label, or 0 in its place."""
    ends = network.destination, network.source
    addresses = Cat(reverse_bytes(field(header, path)) for path in ends)
    label = reverse_bytes(field(header, network.flow_label) if network.flow_label else Const(0, 16))
    labelled = is_ours & field(header, network.flow_valid) if network.flow_valid else Const(1)
    size = (len(addresses) + len(label)) // 8
    columns = data_matrix(FCS, size)
    # A CRC is linear, so the label's share is worked out while ``labelled`` settles.
    share = multiply(m, columns[len(addresses) :], label, 32)
    register = multiply(m, columns[: len(addresses)], addresses, 32) ^ Mux(labelled, share, 0)
    return (register[::-1] ^ extend(FCS, 0, bytes(size)))[:HASH_BITS]


def nth_set_bit(m: Module, mask: Value, n: Value) -> Value:
    """The index of the set bit that has ``n`` set bits below it."""
    below: Value = Const(0, 1)
    chosen = []
    for index in range(len(mask)):
        chosen.append(mask[index] & (below == n))
        below = named(m, (below + mask[index])[: (index + 1).bit_length()], "below")
    return encode_one_hot(named(m, Cat(chosen), "chosen"))


class Lookup(wiring.Component):
    """For each header on ``i``, gives on ``o`` the port and class, or the cause of a drop.

    ``drops`` has a bit for each of :func:`drops_of`, and more than one may be set.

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
        query = data.StructLayout({"header": config.network.record, "ethertype": 16, "runt": 1})
        verdict = data.StructLayout(
            {
                "dest": index_bits(config.ports),
                "cls": index_bits(config.classes),
                "drops": len(drops_of(config.network)),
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
        network, header = config.network, parsed.query.header
        is_ours = parsed.query.ethertype == network.ethertype
        cos = Mux(is_ours, field(header, network.cos)[:3], 0)
        destination = field(header, network.destination)

        read = stage(
            m,
            "read",
            True,
            parsed.valid,
            tag=destination[config.index_bits :],
            hash=flow_hash(m, network, header, is_ours),
            cls=class_of(cos, self.class_map, config.classes),
            drops=self._objections(parsed.query, is_ours),
            **({"total": word_sum(header.ip)} if network.is_datagram else {}),
        )
        row = self._read_row(m, destination[: config.index_bits])
        found = stage(m, "found", cycles >= 3, **vars(read), row=row)
        damaged = [~is_sound(found.total)] if network.is_datagram else []
        unknown = (found.row.tag != found.tag) | (found.row.ports == 0)
        chosen = stage(
            m,
            "chosen",
            cycles >= 5,
            found.valid,
            ports=found.row.ports,
            member=(found.hash * found.row.members)[HASH_BITS:],
            cls=found.cls,
            drops=Cat(found.drops, *damaged, unknown),
        )
        m.d.comb += [
            self.o.valid.eq(chosen.valid),
            self.o.p.dest.eq(nth_set_bit(m, chosen.ports, chosen.member)),
            self.o.p.cls.eq(chosen.cls),
            self.o.p.drops.eq(chosen.drops),
        ]
        return m

    def _objections(self, query: Any, is_ours: Value) -> Value:
        """A bit for each cause of a drop that needs neither a sum nor the table."""
        network, header = self.config.network, query.header
        expired = field(header, network.hop_limit) <= 1 if network.hop_limit else Const(0, 1)
        return Cat(
            query.runt,
            query.ethertype == MAC_CONTROL_ETHERTYPE,
            is_multicast(header),
            Const(0, 1) if self.config.forwards_other_ethertypes else ~is_ours,
            is_ours & network.is_foreign(header),
            is_ours & expired,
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
