"""``podlink gen`` as a function."""

from collections.abc import Mapping
from os import PathLike
from pathlib import Path

from . import catalogue, progress
from .errors import InputError
from .export import write_verilog
from .identifiers import check_module_name


def gen(
    core: str,
    directory: str | PathLike[str],
    settings: Mapping[str, object] | None = None,
    *,
    name: str | None = None,
    reset_low: bool = False,
) -> tuple[Path, Path]:
    """Writes a core of the catalogue as ``NAME.v`` and ``NAME.vlt``, and returns both paths."""
    catalogue.find(core)
    top = f"podlink_{core}" if name is None else name
    check_module_name(top)
    folder = Path(directory)
    existing = next(path for path in (folder, *folder.absolute().parents) if path.exists())
    if not existing.is_dir():
        raise InputError(f"cannot write to {folder}: {existing} is a file, not a folder")
    component = catalogue.build(core, settings)
    progress.step(f"generating {top}")
    return write_verilog(component, top, folder, reset_low=reset_low)
