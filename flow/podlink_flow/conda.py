"""Installs a conda-forge package into a folder, with py-rattler."""

import asyncio
import os
import re
import signal
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NoReturn

from . import tools
from .errors import RunError

CHANNEL_VARIABLE = "PODLINK_CONDA_CHANNEL"
"""Names a mirror of conda-forge, by URL."""


def create(prefix: Path, spec: str, downloads: Path, *, unwanted: str) -> None:
    """Installs ``spec`` and what it needs, but for packages that match the pattern ``unwanted``."""
    channel = os.environ.get(CHANNEL_VARIABLE) or "conda-forge"
    command = [sys.executable, "-P", "-m", __name__, prefix, spec, downloads, channel, unwanted]
    try:
        tools.run(command)
    except RunError as error:
        cause = " ".join(str(error).split("\n", 1)[-1].split())[:400]
        advice = (
            f"Check the network and the free space, or name a mirror in {CHANNEL_VARIABLE}, and "
            "run `podlink tools install` again. A copy from elsewhere serves too, if it is on PATH."
        )
        raise RunError(f"cannot get {spec} from {channel}: {cause}\n{advice}") from None


def _main(prefix: str, spec: str, downloads: str, channel: str, unwanted: str) -> NoReturn:
    """Runs in a process of its own: rattler's threads panic if Python shuts down under them."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    try:
        asyncio.run(_create(Path(prefix), spec, Path(downloads), channel, unwanted))
    except Exception as error:  # rattler's errors have no common base class
        print(error, flush=True)
        os._exit(1)
    os._exit(0)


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


if __name__ == "__main__":
    _main(*sys.argv[1:])
