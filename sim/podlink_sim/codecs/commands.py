"""SUE-T's chains of commands and of responses."""

import enum
from collections.abc import Sequence
from dataclasses import dataclass

from .fields import Fields, FormatError, Reader

MAX_CHAIN = 16
VENDOR_OPCODES = range(0x30, 0x3F)
"""Their commands are framed like writes."""

_EXTENSION_BYTES = (0, 4, 8, 16)  # by ehl
_SHORT_LENGTH = 1 << 12
_COMMAND = Fields("a command", ac=1, mm=1, opcode=6, ver=2, dc=1, ie=1, job=8, length_low=12)
_ADDRESS = Fields("a command's address", length_high=2, ehl=2, address=60)
_OFFSET = Fields("a command's address offset", offset=-32)
_ATOMIC = Fields("an atomic header", operation=8, data_type=8, control=8, _r=8)
_RESPONSE = Fields("a response", _r=1, mm=1, opcode=6, ver=2, code=6, ehl=2, length=14)


class Opcode(enum.IntEnum):
    NO_OP = 0x00
    WRITE = 0x01
    READ = 0x02
    ATOMIC = 0x03
    FETCHING_ATOMIC = 0x04


class ReturnCode(enum.IntEnum):
    OK = 0x01
    UNSUPPORTED_OPERATION = 0x06
    UNSUPPORTED_SIZE = 0x07
    TRANSLATION_PERMISSION = 0x09
    OUT_OF_RANGE = 0x0C
    POISONED = 0x0D
    UNSUPPORTED_ATOMIC_OPERATION = 0x0F
    UNSUPPORTED_ATOMIC_TYPE = 0x10
    UNSUPPORTED_ATOMIC_SIZE = 0x11
    UNALIGNED_ATOMIC = 0x12
    PERMISSION = 0x17
    BAD_JOB = 0x1B
    BAD_ADDRESS = 0x1D
    UNDELIVERABLE = 0x1F
    INITIATOR_ERROR = 0x23


@dataclass(frozen=True, kw_only=True)
class AtomicHeader:
    """What an atomic does, and to which type. Its operands are big-endian."""

    operation: int  # 0 min, 1 max, 2 sum, ... 0x0D compare-and-swap, ... 0x13 masked swap
    data_type: int  # 0 i8, 1 u8, 2 i16, 3 u16, 4 i32, 5 u32, 6 i64, 7 u64, ...
    control: int = 0


@dataclass(frozen=True, kw_only=True)
class Command:
    """One command, with its full address however the chain carries it."""

    opcode: int
    address: int
    length: int = 0  # bytes; left at 0, it becomes the length of ``data``
    data: bytes = b""
    atomic: AtomicHeader | None = None
    extension: bytes = b""  # 0, 4, 8 or 16 bytes
    job: int = 0
    dc: int = 0  # answer only once the result is globally visible
    ie: int = 0  # the initiator flags an error

    def __post_init__(self) -> None:
        object.__setattr__(self, "length", self.length or len(self.data))
        if len(self.data) != (needed := _data_bytes(self.opcode, self.length)):
            raise FormatError(f"the command needs {needed} bytes of data, not {len(self.data)}")
        if (self.atomic is not None) != _is_atomic(self.opcode):
            raise FormatError("atomics, and no other commands, have an atomic header")


@dataclass(frozen=True, kw_only=True)
class CommandResponse:
    """The answer to the command at the same place in the acknowledged packet."""

    code: int = ReturnCode.OK
    data: bytes = b""
    extension: bytes = b""
    opcode: int = 2  # 0 default, 1 response, 2 response with data, 3 no response


def encode_commands(commands: Sequence[Command], *, compress: bool = True) -> bytes:
    """A chain. With ``compress``, each address that can be an offset is sent as one."""
    _check_count(len(commands))
    chain = b""
    for index, command in enumerate(commands):
        previous = commands[index - 1] if compress and index else None
        chain += _encode_command(command, previous, more=index < len(commands) - 1)
    return chain


def read_commands(reader: Reader) -> tuple[Command, ...]:
    """The chain that comes next in ``reader``."""
    commands: list[Command] = []
    more = True
    while more:
        _check_count(len(commands) + 1)
        command, more = _read_command(reader, commands[-1] if commands else None)
        commands.append(command)
    return tuple(commands)


def encode_responses(responses: Sequence[CommandResponse]) -> bytes:
    """A chain of responses."""
    _check_count(len(responses))
    chain = b""
    for number, response in enumerate(responses, 1):
        chain += _RESPONSE.pack(
            mm=number < len(responses),
            opcode=response.opcode,
            ver=0,
            code=response.code,
            ehl=_ehl(response.extension),
            length=len(response.data),
        )
        chain += response.extension + _rounded(response.data)
    return chain


def read_responses(reader: Reader) -> tuple[CommandResponse, ...]:
    """The chain of responses that comes next in ``reader``."""
    responses: list[CommandResponse] = []
    more = True
    while more:
        _check_count(len(responses) + 1)
        head = _RESPONSE.read(reader)
        _check_version(head["ver"])
        if head["opcode"] > 3:
            raise FormatError(f"unknown response opcode {head['opcode']:#04x}")
        extension = reader.take(_EXTENSION_BYTES[head["ehl"]], "a response's extension")
        data = _take_rounded(reader, head["length"], "a response's data")
        responses.append(
            CommandResponse(
                code=head["code"], data=data, extension=extension, opcode=head["opcode"]
            )
        )
        more = head["mm"]
    return tuple(responses)


def _encode_command(command: Command, previous: Command | None, *, more: bool) -> bytes:
    high, low = divmod(command.length, _SHORT_LENGTH)
    where = _ADDRESS.pack(length_high=high, ehl=_ehl(command.extension), address=command.address)
    if previous and not high and len(previous.extension) == len(command.extension):
        offset = command.address - previous.address
        if -(1 << 31) <= offset < 1 << 31:
            where = _OFFSET.pack(offset=offset)
    compressed = len(where) == _OFFSET.size
    head = _COMMAND.pack(ac=compressed, mm=more, ver=0, length_low=low, **vars(command))
    atomic = _ATOMIC.pack(**vars(command.atomic)) if command.atomic else b""
    return head + where + command.extension + atomic + _rounded(command.data)


def _read_command(reader: Reader, previous: Command | None) -> tuple[Command, bool]:
    head = _COMMAND.read(reader)
    _check_version(head["ver"])
    opcode, length = head["opcode"], head["length_low"]
    if not head["ac"]:
        where = _ADDRESS.read(reader)
        address, extension_bytes = where["address"], _EXTENSION_BYTES[where["ehl"]]
        length += where["length_high"] * _SHORT_LENGTH
    elif previous:
        address = (previous.address + _OFFSET.read(reader)["offset"]) % (1 << 60)
        extension_bytes = len(previous.extension)
    else:
        raise FormatError("the first command has a compressed address")
    command = Command(
        opcode=opcode,
        address=address,
        length=length,
        extension=reader.take(extension_bytes, "a command's extension"),
        atomic=AtomicHeader(**_ATOMIC.read(reader)) if _is_atomic(opcode) else None,
        data=_take_rounded(reader, _data_bytes(opcode, length), "a command's data"),
        job=head["job"],
        dc=head["dc"],
        ie=head["ie"],
    )
    return command, bool(head["mm"])


def _is_atomic(opcode: int) -> bool:
    return opcode in (Opcode.ATOMIC, Opcode.FETCHING_ATOMIC)


def _data_bytes(opcode: int, length: int) -> int:
    if opcode in (Opcode.NO_OP, Opcode.READ):
        return 0
    if opcode == Opcode.WRITE or _is_atomic(opcode) or opcode in VENDOR_OPCODES:
        return length
    raise FormatError(f"unknown opcode {opcode:#04x}")


def _ehl(extension: bytes) -> int:
    if len(extension) not in _EXTENSION_BYTES:
        raise FormatError(f"an extension has 0, 4, 8 or 16 bytes, not {len(extension)}")
    return _EXTENSION_BYTES.index(len(extension))


def _rounded(data: bytes) -> bytes:
    return data + bytes(-len(data) % 4)


def _take_rounded(reader: Reader, count: int, what: str) -> bytes:
    return reader.take(count + -count % 4, what)[:count]


def _check_count(count: int) -> None:
    if not 1 <= count <= MAX_CHAIN:
        raise FormatError(f"a chain has 1 to {MAX_CHAIN} entries, not {count}")


def _check_version(version: int) -> None:
    if version:
        raise FormatError(f"unknown command version {version}")
