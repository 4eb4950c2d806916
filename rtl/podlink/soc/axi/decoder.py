"""Turns a command on AW or AR into a burst: where it goes, how it moves, or why it is refused."""

from typing import Any

from amaranth.hdl import Array, Cat, Const, Module, Mux, Signal, Value
from amaranth.lib import data

from ...lib.bits import at_most, from_lowest_one, low_ones, named, view
from ...lib.merge import one_of
from ...lib.relay import relay
from ...lib.stream import Stream, channel
from ...memory.port import ADDRESS_BITS, PEER_BITS, AtomicOp, Op
from . import atop
from .config import BLOCK_BITS, AxiBridgeConfig
from .signals import MODIFIABLE, PAGE_BITS, Burst, Resp


def window_layout(config: AxiBridgeConfig) -> data.StructLayout:
    """A range of ``s_axi`` that stands for a range of a peer's memory."""
    return data.StructLayout(
        {
            "base": config.address_bits,  # its bits below size_bits are ignored
            "size_bits": 6,  # log2 of the bytes: 12 or more. Less closes the window
            "peer": PEER_BITS,
            "target": ADDRESS_BITS,  # what base is at the peer; the same bits are ignored
            "ordered": 1,  # a transaction waits for all before it in its direction
        }
    )


def path_layout(config: AxiBridgeConfig) -> data.StructLayout:
    """How the beats of a burst move through its page. Each mask is of low address bits."""
    return data.StructLayout(
        {
            "offset": PAGE_BITS,
            "length": 8,  # beats, less one
            "unit": config.lane_bits,  # the bits within a beat
            "wrap": PAGE_BITS,  # the bits that count
            "piece": BLOCK_BITS,  # the bits within one transaction; none if each beat is one
        }
    )


DESTINATION = data.StructLayout({"peer": PEER_BITS, "page": ADDRESS_BITS - PAGE_BITS, "ordered": 1})
ATOMIC = data.StructLayout(
    {
        "op": Op,
        "code": AtomicOp,
        "signed": 1,
        "paired": 1,  # one beat holds both operands of a compare
        "answer_length": 8,  # beats on R, less one
    }
)


def burst_layout(config: AxiBridgeConfig) -> data.StructLayout:
    return data.StructLayout(
        {
            "id": config.id_bits,
            "path": path_layout(config),
            "final": PAGE_BITS,  # the offset of the last beat's last byte
            "refusal": 2,  # a Resp
            "to": DESTINATION,
            "atomic": ATOMIC,
        }
    )


def window_masks(m: Module, config: AxiBridgeConfig, windows: Any) -> list[Signal]:
    """For each window, a register with the bits of a page's number that lie within it."""
    masks = [
        Signal(config.address_bits - PAGE_BITS, name=f"mask{n}", reset_less=True)
        for n in range(config.windows)
    ]
    for n, mask in enumerate(masks):
        size_bits = windows[n].size_bits
        within = (~at_most(size_bits, bit) for bit in range(PAGE_BITS, config.address_bits))
        m.d.sync += mask.eq(Cat(within))
    return masks


def decode(
    m: Module, config: AxiBridgeConfig, commands: Stream, windows: Any, masks: list[Signal]
) -> Stream:
    """The bursts that ``commands`` stand for, a cycle later and at half the rate."""
    found = relay(m, _measure(m, config, commands))
    command, hits = found.p.command, _hits(m, commands, windows, masks)
    bursts = channel(burst_layout(config), "bursts")
    burst, path = bursts.p, bursts.p.path
    m.d.comb += [bursts.valid.eq(found.valid), found.ready.eq(bursts.ready)]

    unit = named(m, low_ones(command.size, config.lane_bits), "unit")
    offset, span = command.addr[:PAGE_BITS], found.p.span
    end = named(m, offset + span, "end")
    wrap = Array([Const(0), Const(-1, PAGE_BITS), span | unit, Const(0)])[command.burst]
    merges = command.cache[MODIFIABLE] | unit.all()
    m.d.comb += [
        burst.id.eq(command.id),
        path.offset.eq(offset),
        path.length.eq(command.len),
        path.unit.eq(unit),
        path.wrap.eq(wrap),
        path.piece.eq(Mux(merges, path.wrap, 0)),
        burst.final.eq(offset & ~path.wrap | end & path.wrap | unit),
    ]

    fits = {
        Burst.FIXED: at_most(command.len, 15),
        Burst.INCR: end[PAGE_BITS:] == 0,
        Burst.WRAP: command.len.matches(1, 3, 7, 15) & (offset & unit == 0),
    }
    legal = Cat((command.burst == kind) & fit for kind, fit in fits.items()).any()
    if "atop" in command.shape().members:
        legal = Mux(command.atop == 0, legal, _atomic(m, config, command, burst))
    legal &= at_most(command.size, config.lane_bits)
    m.d.comb += burst.refusal.eq(Mux(hits.any(), Mux(legal, Resp.OKAY, Resp.SLVERR), Resp.DECERR))

    taken = from_lowest_one(m, hits)
    chosen = named(m, taken & ~(taken << 1), "chosen")
    mask = named(m, one_of(chosen, masks), "mask")
    window = view(window_layout(config))
    m.d.comb += [
        window.eq(one_of(chosen, [windows[n] for n in range(config.windows)])),
        burst.to.peer.eq(window.peer),
        burst.to.ordered.eq(window.ordered),
        burst.to.page.eq(window.target[PAGE_BITS:]),
        burst.to.page[: len(mask)].eq(
            window.target[PAGE_BITS:] & ~mask | command.addr[PAGE_BITS:] & mask
        ),
    ]
    return bursts


def _measure(m: Module, config: AxiBridgeConfig, commands: Stream) -> Stream:
    """``commands``, with the bytes from first beat to last."""
    layout = {"command": commands.p.shape(), "span": 8 + config.lane_bits}
    looked = channel(data.StructLayout(layout), "looked")
    m.d.comb += [
        looked.valid.eq(commands.valid),
        commands.ready.eq(looked.ready),
        looked.p.command.eq(commands.p),
        looked.p.span.eq(commands.p.len << commands.p.size),
    ]
    return looked


def _hits(m: Module, commands: Stream, windows: Any, masks: list[Signal]) -> Signal:
    """The windows that hold the last command taken. One that closes while it waits is lost."""
    hits = Signal(len(masks), reset_less=True)
    for n, mask in enumerate(masks):
        differs = (commands.p.addr ^ windows[n].base)[PAGE_BITS:] & ~mask
        is_open = ~at_most(windows[n].size_bits, PAGE_BITS - 1)
        m.d.sync += hits[n].eq(is_open & Mux(commands.ready, differs == 0, hits[n]))
    return hits


def _atomic(m: Module, config: AxiBridgeConfig, command: Any, burst: Any) -> Value:
    """Fills in ``burst`` if ``command`` is an atomic. Returns whether the port can carry it."""
    form, operation = command.atop[4:], command.atop[:3]
    compare, exchange = command.atop == atop.COMPARE, form == atop.Form.EXCHANGE
    paired = compare & (command.len == 0)
    element = named(m, low_ones(command.size, 5) >> paired, "element")
    codes = Array(Const(code.value, 5) for code, _ in atop.OPERATIONS)
    atomic, path = burst.atomic, burst.path
    with m.If(command.atop != 0):
        m.d.comb += [
            atomic.op.eq(Mux(form[1], Op.FETCH, Op.ATOMIC)),
            atomic.code.eq(
                Mux(exchange, Mux(compare, AtomicOp.CAS_EQ, AtomicOp.SWAP), codes[operation])
            ),
            atomic.signed.eq(Array(signed for _, signed in atop.OPERATIONS)[operation]),
            atomic.paired.eq(paired),
            atomic.answer_length.eq(command.len >> compare),
            path.unit.eq(element),
            path.wrap.eq(0),
        ]

    big_endian = command.atop[atop.BIG_ENDIAN] & ~operation.matches(*atop.BITWISE) & element[0]
    known = Mux(exchange, compare | (command.atop == atop.SWAP), (form != 0) & ~big_endian)
    two_beats = compare & (command.len == 1) & (command.size == config.lane_bits)
    whole = two_beats | (command.len == 0) & ~(compare & (command.size == 0))
    return known & whole & ~element[3] & (command.addr[:3] & element == 0)
