"""Replays what each memory ran on the reference memory, and compares.

Nothing orders two blocks, so each is replayed by itself, and only one is held at a time.
"""

import heapq
from collections import defaultdict, deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from itertools import groupby, islice
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np

from podlink_flow import progress
from podlink_sim.memory import BLOCK_BYTES, Memory

from .operations import NAMES, Operation
from .pieces import in_blocks
from .records import ATOMIC, FETCH, OK, READ, WRITE, Table, rows
from .simulate import Observed
from .workload import Workload

MAX_MESSAGES = 10
_LOOKAHEAD = 8192  # more pieces than one XPU can have in flight


@dataclass
class Findings:
    """How many mismatches there were, and the first few in words."""

    count: int = 0
    messages: list[str] = field(default_factory=list)

    def add(self, message: str) -> None:
        self.count += 1
        if self.count <= MAX_MESSAGES:
            self.messages.append(message)


class _Access(NamedTuple):
    operation: Operation
    address: int
    size: int
    data: bytes

    def __str__(self) -> str:
        name = NAMES.get(self.operation, "atomic")
        return f"{name} of {self.size} bytes at {self.address:#x}"


class _Piece(NamedTuple):
    """What a memory should run for a request: all of it, or one run of a write's strobes."""

    row: int
    operation: Operation
    address: int
    size: int
    data: int
    succeeded: bool  # so it must have run; otherwise it may have
    returned: int
    divisible: bool  # it is of a write with a hole, which a fabric may cut further

    def part(self, start: int, end: int) -> "_Piece":
        return self._replace(address=self.address + start, size=end - start, data=self.data + start)


def check(workload: Workload, observed: Observed) -> Findings:
    """Checks issue order, that nothing was lost or ran twice, returned data and final memory."""
    findings = Findings()
    if (observed.outcomes["done"] >= 0).all() and (observed.outcomes["status"] == OK).all():
        _check_outputs(workload, observed, findings)
    if workload.outputs or not workload.ordered:
        workload, observed = in_blocks(workload, observed)
    requests, outcomes = workload.requests, observed.outcomes
    order = _by_block(requests)
    order = order[outcomes["issued"][order] >= 0]
    numbers = order if workload.rows is None else workload.rows[order]
    issued = zip(rows(requests, order), rows(outcomes, order), rows(numbers), strict=True)
    steps = heapq.merge(  # among steps of one block it keeps this order
        _steps(workload.preloads, _Block.preload),
        (((item[0][3], item[0][0] // BLOCK_BYTES), _Block.expect, item) for item in issued),
        _steps(observed.executions, _Block.execute),
        _steps(observed.blocks, _Block.keep),
        key=itemgetter(0),
    )
    for count, ((target, number), own) in enumerate(groupby(steps, itemgetter(0)), 1):
        block = _Block(workload, observed, findings, target, number * BLOCK_BYTES)
        for _, method, record in own:
            method(block, record)
        block.finish()
        if count % 16384 == 0:
            progress.update(f"checking: {count:,} blocks")
    return findings


def _check_outputs(workload: Workload, observed: Observed, findings: Findings) -> None:
    """Compares what a collective has left in the memories with its definition."""
    if not workload.outputs:
        return
    written = {(xpu, address): data for address, data, xpu, _ in rows(observed.blocks)}

    def block(xpu: int, address: int) -> bytes:
        if (data := written.get((xpu, address))) is None:
            return workload.first_contents(xpu, address)
        return observed.seen(data, BLOCK_BYTES)

    for xpu, address, wanted in workload.outputs:
        blocks = range(address, address + len(wanted), BLOCK_BYTES)
        if (found := b"".join(block(xpu, at) for at in blocks)[: len(wanted)]) != wanted:
            findings.add(f"the result in XPU {xpu} has {_difference(found, wanted, address)}")


def _by_block(table: Table) -> Any:
    return np.lexsort((table["address"] // BLOCK_BYTES, table["target"]))  # a stable sort


def _steps(table: Table, method: Callable[..., None]) -> Iterator[tuple[Any, Any, Any]]:
    target = table.dtype.names.index("target")
    for record in rows(table, _by_block(table)):
        yield (record[target], record[0] // BLOCK_BYTES), method, record


class _Block:
    """The replay of one block of one memory."""

    def __init__(
        self, workload: Workload, observed: Observed, findings: Findings, target: int, base: int
    ) -> None:
        self.given, self.seen, self.findings = workload.given, observed.seen, findings
        self.target, self.base, self.ordered = target, base, workload.ordered
        self.first = self.final = workload.first_contents(target, base)
        self.memory = Memory(lambda _: self.first)
        self.waiting: dict[int, deque[_Piece]] = defaultdict(deque)  # by XPU, in issue order
        self.overtaken: dict[tuple[int, _Access], tuple[_Piece, int]] = {}  # and by which row
        self.recent: deque[tuple[int, _Piece]] = deque(maxlen=_LOOKAHEAD)  # what ran, and whose

    def preload(self, extent: Any) -> None:
        address, data, _, size = extent
        self.memory.write(address, bytes(self.given[data : data + size]))

    def expect(self, item: Any) -> None:
        request, (_, done, returned, status), row = item
        address, data, xpu, _, size, op, atomic, signed, _, hole, hole_size, *_ = request
        operation, succeeded = _operation(op, atomic, signed), done >= 0 and status == OK
        whole = _Piece(row, operation, address, size, data, succeeded, returned, hole_size > 0)
        if hole_size:
            self.waiting[xpu] += whole.part(0, hole), whole.part(hole + hole_size, size)
        else:
            self.waiting[xpu].append(whole)

    def execute(self, execution: Any) -> None:
        address, data, xpu, _, size, op, atomic, signed = execution
        operation = _operation(op, atomic, signed)
        access = _Access(operation, address, size, self.seen(data, operation.data_bytes(size)))
        result = self._apply(access)
        piece = self._claim(xpu, access)
        if piece and piece.succeeded and op in (READ, FETCH):
            if (returned := self.seen(piece.returned, size)) != result:
                self._fault(piece, xpu, f"returned {_difference(returned, result, address)}")

    def keep(self, extent: Any) -> None:
        self.final = self.seen(extent[1], BLOCK_BYTES)

    def finish(self) -> None:
        left = [(xpu, piece) for (xpu, _), (piece, _) in self.overtaken.items()]
        left += [(xpu, piece) for xpu, queue in self.waiting.items() for piece in queue]
        for xpu, piece in left:
            if piece.succeeded:
                self._fault(piece, xpu, "was answered as done, but never ran")
        if self.final != (expected := self.memory.read(self.base, BLOCK_BYTES)):
            difference = _difference(self.final, expected, self.base)
            self.findings.add(f"the memory of XPU {self.target} ends with {difference}")

    def _apply(self, access: _Access) -> bytes:
        (op, atomic, signed), address, size, data = access
        if op == READ:
            return self.memory.read(address, size)
        if op == WRITE:
            self.memory.write(address, data)
            return b""
        return self.memory.atomic(atomic, address, data[-size:], data[:-size], signed=bool(signed))

    def _claim(self, xpu: int, access: _Access) -> _Piece | None:
        """The piece that ``access`` is. It should be the oldest, but for some that failed."""
        queue = self.waiting[xpu]
        for position, whole in enumerate(islice(queue, _LOOKAHEAD)):
            is_cut = whole.divisible and access.size < whole.size
            piece = whole.part(0, access.size) if is_cut else whole
            if self._access(piece) == access:
                if not self.ordered:
                    del queue[position]
                    self.recent.append((xpu, piece))
                    return piece
                for _ in range(position):
                    self._pass_over(xpu, queue.popleft(), piece.row)
                queue.popleft()
                if is_cut:
                    queue.appendleft(whole.part(access.size, whole.size))
                self.recent.append((xpu, piece))
                return piece
        if late := self.overtaken.pop((xpu, access), None):
            self._fault(late[0], xpu, f"ran after row {late[1]}, which was issued later")
            return late[0]
        self._explain_stranger(xpu, access)
        return None

    def _pass_over(self, xpu: int, piece: _Piece, by: int) -> None:
        if (twin := self.overtaken.get(key := (xpu, self._access(piece)))) and twin[0].succeeded:
            self._fault(twin[0], xpu, "was answered as done, but never ran")
        self.overtaken[key] = (piece, by)

    def _explain_stranger(self, xpu: int, access: _Access) -> None:
        queue = self.waiting[xpu]
        earlier = (piece for whose, piece in reversed(self.recent) if whose == xpu)
        if twin := next((piece for piece in earlier if self._access(piece) == access), None):
            self._fault(twin, xpu, "ran twice")
        elif queue and (expected := self._access(queue[0]))[:3] == access[:3]:
            difference = _difference(access.data, expected.data, access.address)
            self._fault(queue.popleft(), xpu, f"arrived with {difference}")
        else:
            self.findings.add(f"XPU {self.target} ran a {access} that XPU {xpu} had not asked for")

    def _access(self, piece: _Piece) -> _Access:
        data = self.given[piece.data : piece.data + piece.operation.data_bytes(piece.size)]
        return _Access(piece.operation, piece.address, piece.size, bytes(data))

    def _fault(self, piece: _Piece, xpu: int, what: str) -> None:
        path = f"from XPU {xpu} to XPU {self.target}"
        self.findings.add(f"row {piece.row}, a {self._access(piece)} {path}, {what}")


_PLAIN = {READ: Operation(READ), WRITE: Operation(WRITE)}


def _operation(op: int, atomic: int, signed: int) -> Operation:
    return Operation(op, atomic, signed) if op in (ATOMIC, FETCH) else _PLAIN[op]


def _difference(found: bytes, expected: bytes, address: int) -> str:
    at = next(n for n, (a, b) in enumerate(zip(found, expected, strict=True)) if a != b)
    return f"{found[at]:#04x} in place of {expected[at]:#04x} at {address + at:#x}"
