"""UALink over Ethernet, in podlink's own mapping: UPLI's packets as SUE's opaque commands.

Requests travel on SUE's channel 0 and responses on channel 1. ``src`` and ``dst`` are not in the
commands: they are the XPUs at the two ends of the frame.
"""

from collections.abc import Iterable, Iterator

from .commands import Opcode, ReturnCode
from .fields import Fields, FormatError, Reader
from .sue import SueCommand
from .upli import ALL_LANES, UpliCommand, UpliRequest, UpliResponse

ENABLES, OTHER = 0x31, 0x32
"""The opcodes of a masked request's byte enables, and of messages and vendor commands."""

REQUEST_CONTROL = Fields(
    "a UALoE request",
    **{"ac": 1, "_mm": 1, "opcode": 6, "version": 2, "_dc": 1, "ie": 1, "_job": 8, "length": 12},
    **{"length_high": 2, "ehl": 2, "address": 60},
    **{"cmd": 6, "vc": 2, "masked": 1, "poison": 4, "tag": 11, "attr": 8, "meta_data": 8},
    **{"asi": 2, "len": 6, "word": 4, "_r": 12},
)
RESPONSE_CONTROL = Fields(
    "a UALoE response",
    **{"_r": 1, "_mm": 1, "opcode": 6, "version": 2, "code": 6, "ehl": 2, "length": 14},
    **{"status": 4, "vc": 2, "offset": 2, "last": 1, "poison": 4, "tag": 11, "_s": 8},
)

_REQUEST_FIXED = {"ac": 0, "version": 0, "ehl": 2, "length_high": 0}
_RESPONSE_FIXED = {"opcode": 2, "version": 0, "ehl": 1}
_REQUEST_OWN = ("cmd", "vc", "tag", "attr", "meta_data", "asi", "len")
_RESPONSE_OWN = ("status", "vc", "offset", "last", "tag", "poison")
_OPCODES: dict[int, int] = {
    UpliCommand.WRITE: Opcode.WRITE,
    UpliCommand.WRITE_FULL: Opcode.WRITE,
    UpliCommand.ATOMIC_NR: Opcode.ATOMIC,
    UpliCommand.ATOMIC_R: Opcode.FETCHING_ATOMIC,
}
_FAILED = 0x30


def encode_request(request: UpliRequest) -> tuple[SueCommand, ...]:
    """One command, behind one of byte enables unless they are a run from first word to last."""
    fields = {name: getattr(request, name) for name in _REQUEST_OWN} | _REQUEST_FIXED
    fields |= {"poison": request.poison, "ie": request.poison != 0, "word": request.addr // 4 % 16}
    base, opcode = request.addr & ~63, _opcode(request.cmd)

    def command(opcode: int, address: int, data: bytes, length: int = 0, masked: int = 0):
        place = {"address": address, "length": length or len(data), "masked": masked}
        return SueCommand(control=REQUEST_CONTROL.pack(opcode=opcode, **place, **fields), data=data)

    if not request.data:
        return (command(opcode, request.addr & ~3, b"", 4 * (request.len + 1)),)
    image = b"".join(word.to_bytes(64, "little") for word in request.data)
    enables = sum(lanes << 64 * n for n, lanes in enumerate(request.byte_en))
    start, end = (enables & -enables).bit_length() - 1, enables.bit_length()
    spans = (start // 4, (end - 1) // 4) == (fields["word"], fields["word"] + request.len)
    if spans and enables == (1 << end) - (1 << start) and len(request.data) == request.span:
        return (command(opcode, base + start, image[start:end]),)
    mask = enables.to_bytes(8 * len(request.data), "little")
    return command(ENABLES, base, mask, masked=1), command(opcode, base, image, masked=1)


def request_fields(command: SueCommand) -> dict[str, int]:
    """The fields of a request's control, or of its enables'. Raises if it is neither."""
    fields = _read(REQUEST_CONTROL, _REQUEST_FIXED, command)
    if fields["opcode"] not in (ENABLES, _opcode(fields["cmd"])):
        raise FormatError(
            f"opcode {fields['opcode']:#04x} is not that of UPLI's {fields['cmd']:#x}"
        )
    _check_data(command, 0 if fields["opcode"] == Opcode.READ else fields["length"])
    return fields


def decode_requests(commands: Iterable[SueCommand], *, src: int, dst: int) -> Iterator[UpliRequest]:
    """The requests in the commands that one XPU sent to another. Bytes not sent are 0."""
    announced = None
    for command in commands:
        fields, size = request_fields(command), len(command.data)
        if fields["opcode"] == ENABLES:
            announced = fields["tag"], command.data
            continue
        base, lane = fields["address"] & ~63, fields["address"] % 64
        enables = (1 << size) - 1 << lane
        if fields["masked"]:
            if not announced or (announced[0], 8 * len(announced[1])) != (fields["tag"], size):
                raise FormatError("a masked request does not follow its byte enables")
            enables = int.from_bytes(announced[1], "little")
        data, announced = _words(bytes(lane) + command.data) if size else (), None
        yield UpliRequest(
            **{name: fields[name] for name in _REQUEST_OWN},
            src=src,
            dst=dst,
            addr=base + 4 * fields["word"],
            data=data,
            byte_en=tuple(enables >> 64 * n & ALL_LANES for n in range(len(data))),
            poison=fields["poison"],
        )


def encode_response(response: UpliResponse) -> SueCommand:
    """The command of a write response, or of one burst of a read response."""
    data = b"".join(word.to_bytes(64, "little") for word in response.data)
    fields = {name: getattr(response, name) for name in _RESPONSE_OWN} | _RESPONSE_FIXED
    fields |= {"code": _FAILED if response.status else ReturnCode.OK, "length": len(data)}
    fields["last"] = bool(data) and response.last
    return SueCommand(control=RESPONSE_CONTROL.pack(**fields), data=data)


def response_fields(command: SueCommand) -> dict[str, int]:
    """The fields of a response's control. Raises ``FormatError`` if it is none."""
    fields = _read(RESPONSE_CONTROL, _RESPONSE_FIXED, command)
    _check_data(command, fields["length"])
    if fields["length"] % 64:
        raise FormatError(f"a response has whole beats of 64 bytes, not {fields['length']} bytes")
    return fields


def decode_response(command: SueCommand, *, src: int, dst: int) -> UpliResponse:
    """The inverse of :func:`encode_response`."""
    fields = response_fields(command)
    own = {name: fields[name] for name in _RESPONSE_OWN if name != "last"}
    last = bool(fields["last"]) or not command.data
    return UpliResponse(**own, last=last, src=src, dst=dst, data=_words(command.data))


def _opcode(cmd: int) -> int:
    return _OPCODES.get(cmd, OTHER) if cmd & 0x20 else Opcode.READ


def _read(layout: Fields, fixed: dict[str, int], command: SueCommand) -> dict[str, int]:
    if (size := len(command.control)) != layout.size:
        raise FormatError(f"{layout.title} has {layout.size} bytes of control, not {size}")
    fields = layout.read(Reader(command.control))
    for name, value in fixed.items():
        if (found := fields.pop(name)) != value:
            raise FormatError(f"{name} in {layout.title} must be {value}, not {found}")
    return fields


def _check_data(command: SueCommand, size: int) -> None:
    if len(command.data) != size:
        raise FormatError(f"the command needs {size} bytes of data, not {len(command.data)}")


def _words(image: bytes) -> tuple[int, ...]:
    return tuple(int.from_bytes(image[at : at + 64], "little") for at in range(0, len(image), 64))
