"""Runs a grid of scenarios into one CSV file, on this machine's cores or on a Dask cluster."""

from .runner import Sweep, sweep

__all__ = ["Sweep", "sweep"]
