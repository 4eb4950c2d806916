"""Generates the workload of a traffic pattern from the seed."""

from typing import Any

import numpy as np

from podlink_sim.memory import ATOMIC_SIZES, BLOCK_BYTES

from .draws import Draws
from .operations import ATOMICS
from .records import ADDRESS_BITS, EXTENT, READ, REQUEST, WRITE, Table
from .scenario import Scenario, WorkloadKeys
from .workload import NOISE_BITS, Workload
from .workload_rules import POINTER_BYTES

REGION_BYTES = 1 << 40
"""Sender n's addresses start at n times this, where senders do not contend."""

SHARED_ADDRESSES = 16
"""Senders that contend all start at address 0, and start again after this many."""

CHAIN_NODES = 4096
"""A pointer chase goes round a ring of at most this many nodes for each XPU."""


def generate(scenario: Scenario) -> Workload:
    """The workload of any pattern but ``trace`` and the collectives."""
    keys, draws = scenario.workload, Draws(scenario.seed)
    posts = scenario.fabric.posts
    noise = draws.noise((1 << NOISE_BITS) + max(BLOCK_BYTES, keys.size))
    requests = np.zeros((len(scenario.senders), keys.count), REQUEST)
    requests["size"] = keys.size
    for xpu, own in zip(scenario.senders, requests, strict=True):
        own["xpu"] = xpu
        own["target"] = _targets(scenario, xpu, draws)
        _place(own, xpu, keys, posts)
    if keys.pattern == "pointer-chase":
        preloads, pointers = _chain(requests, at=len(noise))
        return Workload(
            requests=requests.ravel(),
            given=noise + pointers,
            background=True,
            preloads=preloads,
            notes=_notes(keys),
        )
    requests = requests.ravel()
    requests["data"] = np.arange(len(requests)) * 648_055 % (1 << NOISE_BITS)  # odd, so all differ
    _choose_operations(requests, keys, draws)
    if posts:
        notes = ("Transfers are `size` apart, since RDMA does not order writes that overlap.",)
        notes *= keys.stride < keys.size and keys.count > 1
        return Workload(requests=requests, given=noise, background=True, notes=notes)
    _punch_holes(requests, keys.holes, draws)
    return Workload(requests=requests, given=noise, background=True, notes=_notes(keys))


def _targets(scenario: Scenario, xpu: int, draws: Draws) -> Any:
    xpus, count = scenario.pod.xpus, scenario.workload.count
    match scenario.workload.pattern:
        case "pair" | "exchange":
            return 1 - xpu
        case "incast":
            return 0
        case "all-to-all":
            return (xpu + 1 + np.arange(count) % (xpus - 1)) % xpus
        case _:
            return (xpu + 1 + draws.below(xpus - 1, count)) % xpus


def _place(own: Table, xpu: int, keys: WorkloadKeys, posts: bool) -> None:
    """Gives one sender's requests their addresses, which rise for each target."""
    contends = keys.op in ("atomic", "mixed") and keys.pattern != "pointer-chase"
    offsets, period = ([0], max(keys.stride, keys.size)) if posts else _walk(keys)
    for target in np.unique(own["target"]):
        (chosen,) = np.nonzero(own["target"] == target)
        steps = np.arange(len(chosen))
        laps, within = np.divmod(steps % SHARED_ADDRESSES if contends else steps, len(offsets))
        base = 0 if contends else xpu * REGION_BYTES
        own["address"][chosen] = base + laps * period + np.array(offsets)[within]


def _size(keys: WorkloadKeys) -> int:
    only_atomics = keys.op == "atomic" and keys.pattern != "pointer-chase"
    return _atomic_size(keys) if only_atomics else keys.size


def _atomic_size(keys: WorkloadKeys) -> int:
    return max(size for size in ATOMIC_SIZES if size <= keys.size)


def _walk(keys: WorkloadKeys) -> tuple[list[int], int]:
    """The addresses from 0 until one starts a block again, and that one, from which they repeat.

    A transaction that would cross into the next block starts at that block instead.
    """
    offsets, address = [0], keys.stride
    while 0 < address % BLOCK_BYTES <= BLOCK_BYTES - _size(keys):
        offsets.append(address)
        address += keys.stride
    return offsets, address + -address % BLOCK_BYTES


def _choose_operations(requests: Table, keys: WorkloadKeys, draws: Draws) -> None:
    kinds = {"read": [0], "write": [1], "atomic": [2], "mixed": [0, 1, 2]}[keys.op]
    kind = np.array(kinds)[draws.below(len(kinds), len(requests))]
    requests["op"] = np.where(kind == 0, READ, WRITE)
    (atomics,) = np.nonzero(kind == 2)
    # Half are fetch_add: many of the others leave a value that later results hardly depend on.
    menu = np.array([*ATOMICS.values(), *[ATOMICS["fetch_add"]] * len(ATOMICS)], np.uint8)
    chosen = menu[draws.below(len(menu), len(atomics))]
    for column, name in enumerate(("op", "atomic", "signed")):
        requests[name][atomics] = chosen[:, column]
    requests["size"][atomics] = size = _atomic_size(keys)
    requests["address"][atomics] &= ~np.uint64(size - 1)


def _punch_holes(requests: Table, share: float, draws: Draws) -> None:
    """Leaves a run of bytes, other than the first and the last, out of some writes."""
    picked = draws.below(1 << 32, len(requests)) < share * (1 << 32)
    (writes,) = np.nonzero(picked & (requests["op"] == WRITE) & (requests["size"] > 2))
    inner = requests["size"][writes].astype(np.int64) - 2
    start = draws.below(inner, len(writes))
    requests["hole_start"][writes] = 1 + start
    requests["hole_size"][writes] = 1 + draws.below(inner - start, len(writes))


def _chain(requests: Table, at: int) -> tuple[Table, bytes]:
    """Links each sender's reads into a ring. Returns the nodes, and their bytes to go ``at``."""
    count = requests.shape[1]
    nodes = requests[:, :CHAIN_NODES].copy()
    requests[:] = nodes[:, np.arange(count) % CHAIN_NODES]
    requests["chase"] = 1
    pointers = nodes["target"].astype(np.uint64) << np.uint64(ADDRESS_BITS) | nodes["address"]
    preloads = np.zeros(nodes.size, EXTENT)
    preloads["address"], preloads["target"] = nodes["address"].ravel(), nodes["target"].ravel()
    preloads["size"] = POINTER_BYTES
    preloads["data"] = at + POINTER_BYTES * np.arange(nodes.size)
    return preloads, np.roll(pointers, -1, axis=1).astype("<u8").tobytes()


def _notes(keys: WorkloadKeys) -> tuple[str, ...]:
    notes = []
    offsets, period = _walk(keys)
    if period != len(offsets) * keys.stride and keys.count > len(offsets):
        notes.append(
            f"With size {_size(keys)} and stride {keys.stride}, a transaction that would cross a "
            f"{BLOCK_BYTES}-byte block starts at the next block instead."
        )
    has_atomics = keys.op in ("atomic", "mixed") and keys.pattern != "pointer-chase"
    if has_atomics and keys.size not in ATOMIC_SIZES:
        notes.append(f"An atomic covers one aligned element, here of {_atomic_size(keys)} bytes.")
    return tuple(notes)
