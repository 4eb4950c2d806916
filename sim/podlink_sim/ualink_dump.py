"""UALink TL flits as text."""

from collections.abc import Iterable, Iterator

from .codecs.fields import FormatError
from .codecs.ualink_dl_packing import TlFlit
from .codecs.ualink_tl import RELEASED, SHARED, Half, TlDecoder
from .codecs.ualink_tl_compression import AddressCache, expand_response
from .codecs.ualink_tl_fields import (
    REQUEST_FIELDS,
    RESPONSE_FIELDS,
    Field,
    Flow,
    FullRequest,
    FullResponse,
    ShortRequest,
)

_COMMANDS = {
    0x03: "Read",
    0x28: "Write",
    0x29: "WriteFull",
    0x2A: "WriteMessage",
    0x30: "AtomicR",
    0x32: "AtomicNR",
}


def dump_lines(
    flits: Iterable[tuple[int, bytes | None, int]], *, row: str = "dst"
) -> Iterator[str]:
    """Describes one direction of a link from its start: a line for each half, or each field.

    A flit is its cycle, its 64 bytes and its two message bits. None for the bytes marks a link
    down. ``row`` is the id that picks the address cache's row: ``"src"`` for what a switch sends.
    After an illegal flit, the rest of that connection is shown in hex.
    """
    decoder, cache = TlDecoder(), AddressCache(row)
    for cycle, data, message in flits:
        if data is None:
            decoder, cache = TlDecoder(), AddressCache(row)
            yield f"{cycle:>8}    link down"
            continue
        if decoder:
            try:
                halves = decoder.feed(TlFlit(data, message))
            except FormatError as error:
                decoder = None
                yield f"{cycle:>8}    illegal: {error}"
            else:
                decoder.parcels.clear()
                for start, half in zip((f"{cycle:>8} L", f"{'':8} U"), halves, strict=True):
                    for n, line in enumerate(_half_lines(half, cache)):
                        yield f"{'' if n else start:10}  {line}"
                continue
        yield f"{cycle:>8}    message bits {message:02b}, bytes {data.hex()}"


def _half_lines(half: Half, cache: AddressCache) -> list[str]:
    if half.role == "control":
        return [f"[{n}] {_field_text(field, cache)}" for n, field in half.fields.items()]
    if half.role == "message":
        if half.bits % 256 != RELEASED:
            return ["message: NOP"]
        return ["message: credits released" + ", data buffers shared" * bool(half.bits & SHARED)]
    if not isinstance(half.owner, REQUEST_FIELDS + RESPONSE_FIELDS):
        return ["NOP"]
    kind = "request" if isinstance(half.owner, REQUEST_FIELDS) else "response"
    owner = f"{kind} {half.owner.tag:#x}"
    if half.role == "enables":
        return [f"{owner} enables {half.bits:064x}"]
    content = "poisoned" if half.role == "poison" else half.bits.to_bytes(32, "little").hex()
    return [f"{owner} +{32 * half.number:<3} {content}"]


def _field_text(field: Field, cache: AddressCache) -> str:
    if isinstance(field, Flow):
        grants = [
            f"{count} {name.replace('_', ' ')}" + ("" if vc is None else f" for vc {vc}")
            for (name, vc), count in field.grants().items()
        ]
        return "credits: " + (", ".join(grants) or "none")
    if isinstance(field, REQUEST_FIELDS):
        text = _request_text(field, cache)
    else:
        assert isinstance(field, RESPONSE_FIELDS)
        text = _response_text(expand_response(field), compressed=field.SECTORS == 1)
    return f"{text} vc={field.vc}" + " pool" * field.pool


def _request_text(field: FullRequest | ShortRequest, cache: AddressCache) -> str:
    name = _COMMANDS.get(field.command, f"command {field.command:#04x}")
    route = f"{field.src}>{field.dst} tag={field.tag:#x}"
    try:
        request = cache.expand(field)
    except FormatError as error:
        return f"{name} {route} compressed, but {error}"
    text = f"{name} {route} {4 * request.length + 4} bytes at {request.address:#x}"
    for key in ("attr", "asi", "metadata"):
        text += f" {key}={value:#x}" if (value := getattr(request, key)) else ""
    if isinstance(field, ShortRequest):
        return f"{text} compressed way={field.way}"
    return text + f" load way={field.way}" * field.load


def _response_text(response: FullResponse, *, compressed: bool) -> str:
    source = "" if compressed else response.src
    text = f"{'read' if response.read else 'write'} response {source}>{response.dst}"
    text += f" tag={response.tag:#x} status={response.status}"
    if response.beats == 1:
        text += f" offset={response.offset}" + " last" * response.last
    elif response.beats:
        text += f" {response.beats} beats"
    return text + " compressed" * compressed
