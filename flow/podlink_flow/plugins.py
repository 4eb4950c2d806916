"""Loads the user's Python files that register schedulers."""

import sys
import traceback
from os import PathLike
from pathlib import Path
from types import ModuleType

from .cache import digest
from .errors import InputError

_loaded: dict[str, str] = {}  # the hash of each plugin's content, by file name


def load(path: str | PathLike[str]) -> None:
    """Runs the plugin at ``path``, unless this process has run the same text before.

    Raises ``InputError``, with the file and the line, if it is missing or fails.
    """
    try:
        source = Path(path).read_bytes()
    except OSError as error:
        raise InputError(f"cannot read the plugin {path}: {error.strerror}") from None
    if (key := digest(source)) in _loaded.values():
        return
    module = ModuleType(f"podlink_plugin_{key}")
    module.__file__ = file = str(path)
    sys.modules[module.__name__] = module
    _loaded[file] = key
    try:
        exec(compile(source, file, "exec"), module.__dict__)
    except (Exception, SystemExit) as error:
        failure = blame(error) or InputError(f"{path}: {_describe(error)}")
        del _loaded[file], sys.modules[module.__name__]
        raise failure from error


def fingerprint() -> str:
    """A hash of the plugins that are loaded, for cache keys. It is empty if there are none."""
    return digest(*sorted(_loaded.values())) if _loaded else ""


def blame(error: BaseException) -> InputError | None:
    """If ``error`` arose in a plugin's code, an error that names the file and the line."""
    places = [(at.filename, at.lineno) for at in traceback.extract_tb(error.__traceback__)]
    if isinstance(error, SyntaxError) and error.lineno:
        places.append((error.filename or "", error.lineno))
    for file, line in reversed(places):
        if file in _loaded:
            return InputError(f"{file}, line {line}: {_describe(error)}")
    return None


def _describe(error: BaseException) -> str:
    return f"{type(error).__name__}: {error.msg if isinstance(error, SyntaxError) else error}"
