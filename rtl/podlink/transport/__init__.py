"""Queues, schedulers and the packer, over opaque commands."""

from ..lib.sorted_queue import SortedQueue
from .policies import OldestFirst, RoundRobin, Weighted
from .scheduler import SCHEDULERS, Scheduler, SchedulerConfig, register_scheduler

__all__ = [
    "SCHEDULERS",
    "OldestFirst",
    "RoundRobin",
    "Scheduler",
    "SchedulerConfig",
    "SortedQueue",
    "Weighted",
    "register_scheduler",
]
