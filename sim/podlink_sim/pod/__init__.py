"""The pod simulator: XPUs that load and store on each other's memory through the exported RTL."""

from .result import Latency, Result
from .runner import demo, run
from .scenario import Scenario
from .scenario_file import load_scenario

__all__ = ["Latency", "Result", "Scenario", "demo", "load_scenario", "run"]
