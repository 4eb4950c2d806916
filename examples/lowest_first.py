"""A scheduler plugin: within a class, the peer with the lowest id always goes first.

podlink run examples/all_to_all.toml --plugin examples/lowest_first.py \
    --set transport.scheduler=lowest-first
"""

from typing import Any

from podlink.transport import RoundRobin, SortedQueue, register_scheduler


@register_scheduler("lowest-first")
class LowestFirst(RoundRobin):
    def waiting_line(self, cls: int) -> Any:
        capacity = self.config.capacity(cls)
        return SortedQueue(self.config.offer, capacity, lambda a, b: a.peer < b.peer)
