"""Shows transfers and collectives to the checker as plain transactions."""

from dataclasses import replace

import numpy as np

from podlink_sim.memory import BLOCK_BYTES

from .simulate import Observed
from .workload import LOCAL, Workload


def in_blocks(workload: Workload, observed: Observed) -> tuple[Workload, Observed]:
    """Cuts each request at the ends of blocks, and leaves out what an XPU does in its own memory.

    A piece keeps the number of its request in ``rows``.
    """
    requests = workload.requests
    start = requests["address"].astype(np.int64)
    end = start + requests["size"]
    counts = (end - 1) // BLOCK_BYTES - start // BLOCK_BYTES + 1
    rows = np.repeat(np.arange(len(requests)), counts)
    within = np.arange(len(rows)) - (np.cumsum(counts) - counts)[rows]
    block = (start[rows] // BLOCK_BYTES + within) * BLOCK_BYTES
    pieces, first = requests[rows], np.maximum(block, start[rows])
    pieces["address"], pieces["size"] = first, np.minimum(block + BLOCK_BYTES, end[rows]) - first
    pieces["data"] += (first - start[rows]).astype(np.uint64)

    ran, blocks = observed.executions, observed.blocks
    return replace(workload, requests=pieces, rows=rows), replace(
        observed,
        outcomes=observed.outcomes[rows],
        executions=ran[ran["xpu"] != ran["target"]],
        blocks=blocks[blocks["address"] < LOCAL],
    )
