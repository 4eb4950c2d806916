"""UPLI's signals, their parity groups, and its status codes."""

from typing import Any

from amaranth.hdl import Cat, Value, unsigned
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out

from .. import commands

PORTS = (1, 2, 4)
"""The ways to split a station."""

ID_BITS = 10
TAG_BITS = 11
MAX_BEATS = 4

OKAY, TARGET_ABORT, DECODE_ERROR, PROTECTION_VIOLATION, CMPTO, ISOLATE = 0, 2, 3, 6, 8, 15


class Req(data.Struct):
    vld: unsigned(1)
    port_id: unsigned(2)
    vc: unsigned(2)
    pool: unsigned(1)
    src_phys_acc_id: unsigned(ID_BITS)
    dst_phys_acc_id: unsigned(ID_BITS)
    tag: unsigned(TAG_BITS)
    auth_tag: unsigned(64)
    num_beats: unsigned(2)
    cmd: unsigned(6)
    addr: unsigned(57)
    len: unsigned(6)
    attr: unsigned(8)
    meta_data: unsigned(8)
    asi: unsigned(2)
    vld_parity: unsigned(1)
    addr_parity: unsigned(1)
    parity: unsigned(1)


class OrigData(data.Struct):
    vld: unsigned(1)
    port_id: unsigned(2)
    vc: unsigned(2)
    pool: unsigned(1)
    data: unsigned(512)
    byte_en: unsigned(64)
    offset: unsigned(2)
    last: unsigned(1)
    error: unsigned(1)
    vld_parity: unsigned(1)
    fields_parity: unsigned(1)
    byte_en_parity: unsigned(1)
    data_parity: unsigned(8)


class RdRsp(data.Struct):
    vld: unsigned(1)
    port_id: unsigned(2)
    vc: unsigned(2)
    pool: unsigned(1)
    src_phys_acc_id: unsigned(ID_BITS)
    dst_phys_acc_id: unsigned(ID_BITS)
    tag: unsigned(TAG_BITS)
    auth_tag: unsigned(64)
    num_beats: unsigned(2)
    status: unsigned(4)
    data: unsigned(512)
    offset: unsigned(2)
    last: unsigned(1)
    data_error: unsigned(1)
    vld_parity: unsigned(1)
    parity: unsigned(1)
    data_parity: unsigned(8)


class WrRsp(data.Struct):
    vld: unsigned(1)
    port_id: unsigned(2)
    vc: unsigned(2)
    pool: unsigned(1)
    src_phys_acc_id: unsigned(ID_BITS)
    dst_phys_acc_id: unsigned(ID_BITS)
    tag: unsigned(TAG_BITS)
    auth_tag: unsigned(64)
    status: unsigned(4)
    vld_parity: unsigned(1)
    parity: unsigned(1)


class Credit(data.Struct):
    """A channel's credit return. Bit or element n is for port n."""

    vld: unsigned(4)
    pool: unsigned(4)
    vc: data.ArrayLayout(2, 4)
    num: data.ArrayLayout(2, 4)  # credits, less one
    init_done: unsigned(4)
    vld_parity: unsigned(1)
    parity: unsigned(1)


UPLI = wiring.Signature(
    {
        "orig_clk_req": Out(1),
        "comp_clk_ack": In(1),
        "comp_clk_req": In(1),
        "orig_clk_ack": Out(1),
        "req": Out(Req),
        "req_credit": In(Credit),
        "orig_data": Out(OrigData),
        "orig_data_credit": In(Credit),
        "rd_rsp": In(RdRsp),
        "rd_rsp_credit": Out(Credit),
        "wr_rsp": In(WrRsp),
        "wr_rsp_credit": Out(Credit),
    }
)
"""One interface, as its originator sees it."""

_ROUTE = ("port_id", "vc", "src_phys_acc_id", "dst_phys_acc_id", "tag")
_CONTROL_GROUPS: dict[Any, dict[str, tuple[str, ...]]] = {
    Req: {
        "addr_parity": ("addr",),
        "parity": (*_ROUTE, "num_beats", "cmd", "len", "attr", "meta_data"),
    },
    OrigData: {"fields_parity": ("port_id", "vc", "offset", "last", "error")},
    RdRsp: {"parity": (*_ROUTE, "num_beats", "status", "offset", "last", "data_error")},
    WrRsp: {"parity": (*_ROUTE, "status")},
    Credit: {"parity": ("vc", "num", "pool")},
}


def control_parity(beat: Any) -> dict[str, Value]:
    """What each parity field should hold, of those whose failure is a control error."""
    groups = _CONTROL_GROUPS[beat.shape()]
    return {name: Cat(beat[field] for field in fields).xor() for name, fields in groups.items()}


def data_parity(beat: Any) -> dict[str, Value]:
    """The same of those whose failure only poisons the beat."""
    if beat.shape() not in (OrigData, RdRsp):
        return {}
    words: dict[str, Value] = {
        "data_parity": Cat(beat.data.word_select(n, 64).xor() for n in range(8))
    }
    return words | ({"byte_en_parity": beat.byte_en.xor()} if beat.shape() is OrigData else {})


def syndrome(beat: Any, parity: dict[str, Value]) -> Value:
    """A bit for each parity bit of ``beat``, set where it differs from ``parity``."""
    return Cat(beat[name] ^ value for name, value in parity.items())


def is_malformed(request: Any) -> Value:
    """Whether a ``Req`` beat has a reserved command, leaves its block or miscounts its beats."""
    cmd, addr = request.cmd, request.addr
    crosses = (addr[2:8] + request.len)[6]
    miscounts = request.num_beats != (addr[2:6] + request.len)[4:6]
    partial = addr[:6].any() | ~request.len[:4].all()
    well_formed = (
        cmd.matches(commands.MESSAGE, *commands.VENDOR)
        | cmd.matches(commands.ATOMIC_R, commands.ATOMIC_NR) & (request.num_beats == 0)
        | ~crosses & ((cmd == commands.READ) | ~miscounts & (cmd == commands.WRITE))
        | ~crosses & ~miscounts & ~partial & (cmd == commands.WRITE_FULL)
    )
    return ~well_formed
