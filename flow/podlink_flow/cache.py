"""The user's cache, and builds that are kept there by their content."""

import fcntl
import hashlib
import os
import shutil
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from platformdirs import user_cache_path

from .errors import RunError

KEEP_SECONDS = 14 * 24 * 3600
"""A build that has not been used for this long is removed when another of its kind is made."""

_COMPLETE = ".complete"


def cache_dir() -> Path:
    """Where podlink keeps installed tools and compiled models. ``PODLINK_CACHE`` moves it."""
    return Path(os.environ.get("PODLINK_CACHE") or user_cache_path("podlink")).absolute()


def digest(*parts: str | bytes) -> str:
    """A short hash of ``parts``, for a cache key."""
    state = hashlib.sha256()
    for part in parts:
        content = part.encode() if isinstance(part, str) else part
        state.update(len(content).to_bytes(8, "little") + content)
    return state.hexdigest()[:20]


@contextmanager
def locked(path: Path) -> Iterator[None]:
    """Holds the lock file ``path``, after waiting for any other process that holds it."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        file = path.open("w")
    except OSError as error:
        raise RunError(
            f"cannot write to {path.parent}: {error.strerror}; set PODLINK_CACHE to another folder"
        ) from None
    with file:
        fcntl.flock(file, fcntl.LOCK_EX)
        yield


def cached(kind: str, key: str, build: Callable[[Path], object]) -> Path:
    """The folder of the build named ``key``, which ``build(folder)`` fills if there is none yet.

    Processes that want the same build wait for the first. One that was interrupted is redone.
    """
    folder = cache_dir() / kind / key
    if not (folder / _COMPLETE).exists():
        with locked(folder.with_name(f"{key}.lock")):
            if not (folder / _COMPLETE).exists():
                shutil.rmtree(folder, ignore_errors=True)
                folder.mkdir()
                build(folder)
                (folder / _COMPLETE).touch()
                _remove_unused(folder.parent)
    with suppress(OSError):  # a read-only cache still serves what it has
        os.utime(folder)
    return folder


def _remove_unused(parent: Path) -> None:
    for folder in parent.iterdir():
        with suppress(OSError):
            if folder.is_dir() and time.time() - folder.stat().st_mtime > KEEP_SECONDS:
                (folder / _COMPLETE).unlink(missing_ok=True)
                shutil.rmtree(folder)
                folder.with_name(f"{folder.name}.lock").unlink()
