"""Headers to fields and back: compression and expansion. A field's ``pool`` is left at 0."""

from typing import Any

from amaranth.hdl import Cat, Const, Mux, Value

from ..commands import READ, WRITE, WRITE_FULL
from .format import (
    BEAT_RESPONSE,
    REGION_BIT,
    REQUEST,
    REQUESTS,
    RESPONSE,
    RESPONSES,
    SHORT_REQUEST,
    SHORT_RESPONSE,
    Cargo,
    RequestField,
    ResponseField,
    ShortRequestField,
    ShortResponseField,
    has_enables,
    pack,
)
from .ports import RequestHeader, ResponseHeader, span

_IN_EVERY_REQUEST = ("vc", "asi", "tag", "src", "dst")
_IN_EVERY_RESPONSE = ("vc", "tag", "dst")


def _copy(source: Any, *names: str) -> dict[str, Any]:
    return {name: source[name] for name in names}


def cacheable(header: Any) -> Value:
    """Whether a request's command has a compressed form."""
    return header.command.matches(READ, WRITE, WRITE_FULL)


def compressible(header: Any) -> Value:
    """Whether expanding a cacheable request's compressed form would give the same header."""
    beats = header.length[4:]
    plain = Mux(
        header.command[5],
        (header.attr == 0) & (header.num_beats == beats),
        (header.attr == 0xFF) & (header.num_beats == 0),
    )
    whole_beats = (header.address[2:6] == 0) & header.length[:4].all()
    inside_block = header.address[6:8] <= ~beats
    return plain & whole_beats & inside_block & (header.metadata[2:] == 0)


def request_field(header: Any, compress: Value, load: Value, way: Value) -> Value:
    """A request as a ``REQUESTS.field``."""
    writes = header.command[5]
    wide = pack(
        RequestField,
        type=REQUEST,
        address=header.address[2:],
        load=load,
        way=Mux(load, way, 0),
        **_copy(header, *_IN_EVERY_REQUEST, "command", "attr", "length", "metadata", "num_beats"),
    )
    narrow = pack(
        ShortRequestField,
        type=SHORT_REQUEST,
        command=Cat(0, writes & header.command[0], writes),
        span=header.length[4:],
        address=header.address[6:REGION_BIT],
        way=way,
        **_copy(header, *_IN_EVERY_REQUEST, "metadata"),
    )
    cargo = pack(Cargo, data=writes, span=span(header), enables=has_enables(header.command))
    bits = REQUESTS.choose(~compress, wide, narrow)
    return pack(REQUESTS.field, bits=bits, wide=~compress, cargo=cargo)


def request_header(field: Any, region: Value) -> Value:
    """The header of a ``REQUESTS.field``. ``region`` is the cache's entry for a compressed one."""
    wide, narrow = REQUESTS.views(field)
    whole = pack(
        RequestHeader,
        address=Cat(Const(0, 2), wide.address),
        **_copy(wide, *_IN_EVERY_REQUEST, "command", "attr", "length", "metadata", "num_beats"),
    )
    writes, full = narrow.command[2], narrow.command[1]
    expanded = pack(
        RequestHeader,
        command=Mux(writes, Mux(full, WRITE_FULL, WRITE), READ),
        attr=Mux(writes, 0, 0xFF),
        length=Cat(Const(15, 4), narrow.span),
        address=Cat(Const(0, 6), narrow.address, region),
        num_beats=Mux(writes, narrow.span, 0),
        **_copy(narrow, *_IN_EVERY_REQUEST, "metadata"),
    )
    return Mux(field.wide, whole, expanded)


def response_field(header: Any, compress: Value) -> Value:
    """A response as a ``RESPONSES.field``. It is compressed if it may be, and can be."""
    lone_beat = header.read & (header.num_beats == 0)
    wide = pack(
        ResponseField,
        type=RESPONSE,
        span=span(header),
        offset=Mux(lone_beat, header.offset, 0),
        final=lone_beat & header.final,
        **_copy(header, *_IN_EVERY_RESPONSE, "status", "read", "src"),
    )
    narrow = pack(
        ShortResponseField,
        type=Mux(lone_beat, BEAT_RESPONSE, SHORT_RESPONSE),
        count=Mux(lone_beat, header.offset, span(header)),
        flag=Mux(lone_beat, header.final, header.read),
        **_copy(header, *_IN_EVERY_RESPONSE),
    )
    is_wide = ~compress | (header.status != 0)
    cargo = pack(Cargo, data=header.read, span=span(header))
    bits = RESPONSES.choose(is_wide, wide, narrow)
    return pack(RESPONSES.field, bits=bits, wide=is_wide, cargo=cargo)


def response_header(field: Any) -> Value:
    """The header of a ``RESPONSES.field``."""
    wide, narrow = RESPONSES.views(field)
    read, beats = field.cargo.data, field.cargo.span
    placed = Mux(field.wide, read & (beats == 0), narrow.type == BEAT_RESPONSE)
    return pack(
        ResponseHeader,
        read=read,
        num_beats=beats,
        status=Mux(field.wide, wide.status, 0),
        src=Mux(field.wide, wide.src, 0),
        offset=Mux(placed, Mux(field.wide, wide.offset, narrow.count), 0),
        final=Mux(placed, Mux(field.wide, wide.final, narrow.flag), read),
        **{name: Mux(field.wide, wide[name], narrow[name]) for name in _IN_EVERY_RESPONSE},
    )
