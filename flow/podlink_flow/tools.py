"""Finds the external tools."""

import os
from pathlib import Path

from platformdirs import user_cache_path


def cache_dir() -> Path:
    """Where podlink keeps installed tools and compiled models. ``PODLINK_CACHE`` moves it."""
    return Path(os.environ.get("PODLINK_CACHE") or user_cache_path("podlink"))


def activate() -> None:
    """Puts the installed tools on this process's PATH."""
    tools = str(cache_dir() / "tools" / "bin")
    if tools not in os.environ["PATH"].split(os.pathsep):
        os.environ["PATH"] += os.pathsep + tools
