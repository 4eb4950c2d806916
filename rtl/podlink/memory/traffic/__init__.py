"""A seeded traffic generator for the transaction port, which checks and measures itself."""

from .generator import TrafficGenerator
from .records import (
    ATOMIC_BYTES,
    LIMITS,
    Mix,
    Pattern,
    Results,
    Settings,
    TrafficGeneratorConfig,
    control_signature,
)

__all__ = [
    "ATOMIC_BYTES",
    "LIMITS",
    "Mix",
    "Pattern",
    "Results",
    "Settings",
    "TrafficGenerator",
    "TrafficGeneratorConfig",
    "control_signature",
]
