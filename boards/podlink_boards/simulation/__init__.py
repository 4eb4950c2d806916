"""A board's top as a component that a simulator can run, with its pins as ports."""

from .board import Fault, Pinout, SimulatedBoard

__all__ = ["Fault", "Pinout", "SimulatedBoard"]
