"""Loads the user's Python files that register schedulers."""

import ast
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
        _execute(source, file, module)
    except InputError:
        del _loaded[file], sys.modules[module.__name__]
        raise


def files() -> list[Path]:
    """The plugins that are loaded, for another process to load too."""
    return [Path(file).absolute() for file in _loaded]


def fingerprint() -> str:
    """A hash of the plugins that are loaded, for cache keys. It is empty if there are none."""
    return digest(*sorted(_loaded.values())) if _loaded else ""


def blame(error: BaseException) -> InputError | None:
    """If ``error`` arose in a plugin's code, an error that names the file and the line."""
    places = [(at.filename, at.lineno) for at in traceback.extract_tb(error.__traceback__)]
    if isinstance(error, SyntaxError) and error.lineno:
        places.append((error.filename or "", error.lineno))
    for file, line in reversed(places):
        if file in _loaded and not isinstance(error, InputError):
            return InputError(f"{file}, line {line}: {_describe(error)}")
    return None


def _execute(source: bytes, file: str, module: ModuleType) -> None:
    """Runs a plugin and builds each scheduler that it registers. A failure registers none."""
    from podlink.transport import SCHEDULERS

    before, place = dict(SCHEDULERS), file
    try:
        exec(compile(source, file, "exec"), module.__dict__)
        for name, policy in list(SCHEDULERS.items()):
            if policy is not before.get(name):
                place = f"{file}{_line_of(policy.__name__, source)}: scheduler {name!r}"
                _elaborate(policy)
    except (Exception, SystemExit) as error:
        SCHEDULERS.clear()
        SCHEDULERS.update(before)
        raise blame(error) or InputError(f"{place}: {_describe(error)}") from error
    if before == SCHEDULERS:
        raise InputError(f'{file}: it registers no scheduler; write @register_scheduler("name")')


def _elaborate(policy: type) -> None:
    """Finds now, in a moment, what would otherwise fail deep inside a long build."""
    from podlink.transport import SchedulerConfig

    from .export import wrap
    from .netlist import to_rtlil

    config = SchedulerConfig(peers=4, slots=(16, 16), weights=(1, 1))
    to_rtlil(*wrap(policy(config)), "scheduler")


def _line_of(class_name: str, source: bytes) -> str:
    classes = (node for node in ast.walk(ast.parse(source)) if isinstance(node, ast.ClassDef))
    return next((f", line {node.lineno}" for node in classes if node.name == class_name), "")


def _describe(error: BaseException) -> str:
    return f"{type(error).__name__}: {error.msg if isinstance(error, SyntaxError) else error}"
