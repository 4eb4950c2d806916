"""The five channels of AXI4 and AXI4-Lite, each a stream."""

from typing import Any

from amaranth.hdl import Cat, Module, Mux, Signal, Value
from amaranth.lib import data, enum, stream, wiring
from amaranth.lib.wiring import In, Out

from ...memory.port import Status

PAGE_BITS = 12
"""A burst stays within 4 KB, which is also the grain of windows and rules."""

MODIFIABLE = 1
"""The bit of ``AxCACHE`` that lets beats be merged."""


class Burst(enum.IntEnum):
    FIXED = 0
    INCR = 1
    WRAP = 2


class Resp(enum.IntEnum):
    """Without ``EXOKAY``, the OR of several responses is the worst of them."""

    OKAY = 0
    SLVERR = 2
    DECERR = 3


def resp_of(status: Any) -> Value:
    """The AXI response for a :class:`Status`."""
    return Cat(status.as_value().matches(Status.BAD_ADDRESS, Status.DENIED), status != Status.OK)


def status_of(resp: Value) -> Value:
    """The :class:`Status` for an AXI response."""
    return Mux(resp[1], Mux(resp[0], Status.BAD_ADDRESS, Status.TARGET_ERROR), Status.OK)


def _channels(**fields: dict[str, int]) -> wiring.Signature:
    return wiring.Signature(
        {
            name: (In if name in ("b", "r") else Out)(stream.Signature(data.StructLayout(layout)))
            for name, layout in fields.items()
        }
    )


def axi4(width: int, address_bits: int, id_bits: int, *, atomics: bool) -> wiring.Signature:
    """AXI4 from the manager's side. ``atomics`` adds AXI5's ``AWATOP``."""
    command = {"id": id_bits, "addr": address_bits, "len": 8, "size": 3, "burst": 2}
    command |= {"lock": 1, "cache": 4, "prot": 3}
    return _channels(
        aw=command | ({"atop": 6} if atomics else {}),
        w={"data": width, "strb": width // 8, "last": 1},
        b={"id": id_bits, "resp": 2},
        ar=command,
        r={"id": id_bits, "data": width, "resp": 2, "last": 1},
    )


def axi4_lite(address_bits: int) -> wiring.Signature:
    """AXI4-Lite with 32-bit data, from the manager's side."""
    command = {"addr": address_bits, "prot": 3}
    return _channels(
        aw=command, w={"data": 32, "strb": 4}, b={"resp": 2}, ar=command, r={"data": 32, "resp": 2}
    )


def post(m: Module, port: Any, when: Any) -> Any:
    """Makes ``port`` a register of one entry, filled ``when`` that is high and it is empty.

    Returns the payload to assign, in the ``comb`` domain.
    """
    shape = port.payload.shape()
    entry, held = Signal(shape), Signal(shape, reset_less=True)
    m.d.comb += port.payload.eq(held)
    m.d.sync += port.valid.eq(Mux(port.valid, ~port.ready, when))
    with m.If(~port.valid):
        m.d.sync += held.eq(entry)
    return entry
