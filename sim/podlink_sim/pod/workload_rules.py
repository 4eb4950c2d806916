"""What a workload's keys may be, given its pattern and its fabric."""

from typing import Any

from podlink_sim.memory import BLOCK_BYTES

from .rules import BadKeyError

MAX_TRANSACTIONS = 20_000_000
MAX_TRANSFER_BYTES = 1 << 24
MAX_COLLECTIVE_BYTES = 1 << 28
"""Of all XPUs together."""

POINTER_BYTES = 8
ELEMENT_BYTES = 4


def check_workload(scenario: Any) -> None:
    """Raises ``BadKeyError`` for a workload that cannot run, or is past a limit."""
    keys = scenario.workload
    if scenario.is_collective:
        _check_collective(scenario)
        return
    if keys.pattern == "trace":
        if keys.trace is None:
            problem = "the pattern 'trace' needs workload.trace, the name of a CSV file"
            raise BadKeyError(problem, "workload.pattern")
        return
    if scenario.fabric.posts:
        _check_only_writes(keys)
        _check_size(keys, 1, MAX_TRANSFER_BYTES, "for a transfer")
    elif keys.pattern == "pointer-chase":
        _check_size(
            keys, POINTER_BYTES, BLOCK_BYTES, "in a pointer chase, so that a read holds a pointer"
        )
    else:
        _check_size(keys, 1, BLOCK_BYTES, "for a transaction")
    senders = len(scenario.senders)
    if keys.count > (most := MAX_TRANSACTIONS // senders // -(-keys.size // BLOCK_BYTES)):
        raise BadKeyError(
            f"workload.count must be at most {most} with {senders} senders, since a run holds "
            f"{MAX_TRANSACTIONS} transactions of up to {BLOCK_BYTES} bytes, not {keys.count}",
            *("workload.count", "workload.size"),
        )
    if keys.count * keys.stride > 2**56:
        problem = "workload.count times workload.stride must be at most 2^56, for addresses"
        raise BadKeyError(f"{problem} to fit their 57 bits", "workload.stride")


def only_writes(what: str) -> str:
    return f"pod.fabric = 'rdma' only writes, and has no reads or atomics; it cannot run {what}"


def _check_only_writes(keys: Any) -> None:
    if keys.pattern == "pointer-chase":
        raise BadKeyError(only_writes("a pointer-chase"), "workload.pattern", "pod.fabric")
    if keys.op != "write":
        raise BadKeyError(only_writes(f"workload.op = {keys.op!r}"), "workload.op", "pod.fabric")
    if keys.holes:
        problem = "workload.holes must be 0 with pod.fabric = 'rdma', which has no byte enables"
        raise BadKeyError(problem, "workload.holes")


def _check_collective(scenario: Any) -> None:
    keys, xpus = scenario.workload, scenario.pod.xpus
    is_uneven = keys.pattern == "all-to-all-uneven"
    unit, least = (BLOCK_BYTES, BLOCK_BYTES) if is_uneven else (ELEMENT_BYTES, ELEMENT_BYTES * xpus)
    _check_size(keys, least, MAX_COLLECTIVE_BYTES // xpus, f"for {keys.pattern} on {xpus} XPUs")
    if keys.size % unit:
        problem = f"workload.size must be a multiple of {unit} for {keys.pattern}, not {keys.size}"
        raise BadKeyError(problem, "workload.size")


def _check_size(keys: Any, least: int, most: int, where: str) -> None:
    if not least <= keys.size <= most:
        problem = f"workload.size must be from {least} to {most} {where}, not {keys.size}"
        raise BadKeyError(problem, "workload.size", "workload.pattern", "pod.fabric")
