"""Two UALink data link layers, as exported RTL, joined by a wire that delays and damages flits."""

from .result import Direction, LinkResult
from .runner import run_link
from .settings import LinkSettings
from .sizing import replay_flits_needed

__all__ = ["Direction", "LinkResult", "LinkSettings", "replay_flits_needed", "run_link"]
