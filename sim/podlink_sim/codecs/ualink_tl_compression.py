"""Compression of UALink TL fields, and the address cache behind it."""

from dataclasses import replace
from typing import Any

from .fields import FormatError
from .ualink_tl_fields import (
    READ,
    SHORT_COMMANDS,
    BeatResponse,
    Field,
    FullRequest,
    FullResponse,
    ShortRequest,
    ShortResponse,
)

_REGION = 1 << 20


def _same(field: Field, names: str) -> dict[str, Any]:
    return {name: getattr(field, name) for name in names.split()}


class AddressCache:
    """One direction's cache, as either end has it. ``row`` is ``"dst"`` or ``"src"``."""

    def __init__(self, row: str = "dst") -> None:
        self.row = row
        self.regions: dict[tuple[int, int], int] = {}  # by row and way

    def expand(self, field: FullRequest | ShortRequest) -> FullRequest:
        """The request that ``field`` stands for, with no order to load. Call it in wire order."""
        entry = getattr(field, self.row), field.way
        if isinstance(field, FullRequest):
            if field.load:
                self.regions[entry] = field.address // _REGION
            return replace(field, load=0, way=0)
        if entry not in self.regions:
            raise FormatError(f"way {entry[1]} of row {entry[0]} is used before it is loaded")
        return _expanded(field, self.regions[entry])

    def compress(self, request: FullRequest) -> ShortRequest | None:
        """The compressed form of ``request``, if the rules and the cache allow one."""
        codes = [code for code, command in SHORT_COMMANDS.items() if command == request.command]
        row, (region, offset) = getattr(request, self.row), divmod(request.address, _REGION)
        ways = [way for way in range(4) if self.regions.get((row, way)) == region]
        in_block = offset % 256 + 4 * (request.length + 1) <= 256
        if not (codes and ways and in_block and request.metadata < 4):
            return None
        short = ShortRequest(
            code=codes[0],
            length=request.length // 16,
            beat_address=offset // 64,
            way=ways[0],
            **_same(request, "vc asi tag pool metadata src dst"),
        )
        return short if _expanded(short, region) == replace(request, load=0, way=0) else None


def _expanded(field: ShortRequest, region: int) -> FullRequest:
    reads = field.command == READ
    return FullRequest(
        attr=0xFF if reads else 0,
        length=16 * field.length + 15,
        word_address=(region * _REGION + 64 * field.beat_address) // 4,
        num_beats=0 if reads else field.length,
        **_same(field, "command vc asi tag pool metadata src dst"),
    )


def compress_response(response: FullResponse) -> BeatResponse | ShortResponse | None:
    """The compressed form of ``response``, which loses ``src``. None unless its status is 0."""
    if response.status:
        return None
    if response.beats == 1:
        return BeatResponse(**_same(response, "vc tag pool dst offset last"))
    return ShortResponse(**_same(response, "vc tag pool dst length read"))


def expand_response(field: FullResponse | BeatResponse | ShortResponse) -> FullResponse:
    """The response that ``field`` stands for, with 0 in whatever its kind does not use."""
    if isinstance(field, BeatResponse):
        return FullResponse(read=1, **_same(field, "vc tag pool dst offset last"))
    if isinstance(field, ShortResponse):
        field = FullResponse(last=1, **_same(field, "vc tag pool dst length read"))
    if field.beats == 1:
        return field
    return replace(field, offset=0, last=0, length=field.length * field.read)
