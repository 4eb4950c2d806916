"""Installs a conda-forge package into a folder, with py-rattler."""

import asyncio
import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from .errors import RunError

CHANNEL_VARIABLE = "PODLINK_CONDA_CHANNEL"
"""Names a mirror of conda-forge, by URL."""


def create(prefix: Path, spec: str, downloads: Path, *, unwanted: str) -> None:
    """Installs ``spec`` and what it needs, but for packages that match the pattern ``unwanted``."""
    channel = os.environ.get(CHANNEL_VARIABLE) or "conda-forge"
    try:
        asyncio.run(_create(prefix, spec, downloads, channel, unwanted))
    except Exception as error:
        # rattler's errors have no common base class.
        cause = " ".join(str(error).split())[:400]
        if type(error).__name__ == "SolverError":
            advice = "Install it in another way and put it on PATH."
        else:
            advice = (
                "Check the network, HTTPS_PROXY and the free space, "
                f"or name a mirror in {CHANNEL_VARIABLE}; then run `podlink tools install` again."
            )
        raise RunError(f"cannot get {spec} from {channel}: {cause}\n{advice}") from error


async def _create(prefix: Path, spec: str, downloads: Path, channel: str, unwanted: str) -> None:
    from rattler import Gateway, VirtualPackage, install, solve

    gateway = Gateway(cache_dir=downloads / "index")
    system = VirtualPackage.detect()
    records = await solve([channel], [spec], gateway=gateway, virtual_packages=system)
    needed = _needed(records, _name(spec), unwanted)
    await install(needed, prefix, cache_dir=downloads / "packages", show_progress=False)


def _needed(records: Sequence[Any], root: str, unwanted: str) -> list[Any]:
    """The records that ``root`` reaches without passing through an unwanted one."""
    left = {record.name.normalized: record for record in records}
    needed = [left.pop(root)]
    for record in needed:
        for name in map(_name, record.depends):
            if name in left and not re.fullmatch(unwanted, name):
                needed.append(left.pop(name))
    return needed


def _name(spec: str) -> str:
    return re.split(r"[\s<>=!~\[]", spec)[0]
