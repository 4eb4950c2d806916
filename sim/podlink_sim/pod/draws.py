"""Seeded numbers."""

from typing import Any

import numpy as np


class Draws:
    """numpy promises the same raw bits in every release, but not distributions."""

    def __init__(self, seed: int) -> None:
        self.bits = np.random.PCG64(seed)

    def below(self, limit: Any, count: int) -> Any:
        return (self.bits.random_raw(count) >> np.uint64(1)).astype(np.int64) % limit

    def noise(self, size: int) -> bytes:
        return self.bits.random_raw(-(-size // 8)).astype("<u8").tobytes()
