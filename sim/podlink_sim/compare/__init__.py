"""Runs every fabric under equal conditions, and shows the results side by side."""

from .result import Comparison
from .runner import PLOTS, compare

__all__ = ["PLOTS", "Comparison", "compare"]
