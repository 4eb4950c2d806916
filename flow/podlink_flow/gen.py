"""``podlink gen`` as a function."""

from collections.abc import Mapping
from os import PathLike
from pathlib import Path
from typing import Any

from . import catalogue, progress
from .errors import InputError
from .identifiers import check_module_name
from .package import write_package


def gen(
    core: str,
    directory: str | PathLike[str],
    settings: Mapping[str, object] | None = None,
    **options: Any,
) -> tuple[Path, Path]:
    """As :func:`gen_files`, but returns only the paths of ``NAME.v`` and ``NAME.vlt``."""
    files = gen_files(core, directory, settings, **options)
    return files["verilog"], files["waiver"]


def gen_files(
    core: str,
    directory: str | PathLike[str],
    settings: Mapping[str, object] | None = None,
    *,
    name: str | None = None,
    reset_low: bool = False,
    registers: bool = False,
    external_rams: bool = False,
) -> dict[str, Path]:
    """Exports a core of the catalogue, and returns the paths of its files by what they are."""
    catalogue.find(core)
    top = f"podlink_{core}" if name is None else name
    check_module_name(top)
    folder = Path(directory)
    existing = next(path for path in (folder, *folder.absolute().parents) if path.exists())
    if not existing.is_dir():
        raise InputError(f"cannot write to {folder}: {existing} is a file, not a folder")
    component = catalogue.build(core, settings, registers=registers)
    progress.step(f"generating {top}")
    return write_package(component, top, folder, reset_low=reset_low, external_rams=external_rams)
