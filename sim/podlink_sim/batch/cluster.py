"""Workers of a Dask cluster. They need this version of podlink, and no shared files."""

import logging
from collections.abc import Iterator, Sequence
from concurrent.futures import Future
from contextlib import contextmanager
from copy import copy
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from distributed import Client
from distributed.comm.addressing import get_address_host

from podlink_flow import __version__, plugins, progress
from podlink_flow.errors import InputError, RunError

from ..pod.result import Result
from ..pod.scenario import Scenario
from .local import local_workers

_CONNECT_SECONDS = 10


class ClusterWorkers:
    """The scheduler runs again what a killed worker had."""

    def __init__(self, client: Any) -> None:
        self._client, self._executor = client, client.get_executor(pure=False)
        self._sent: dict[Path, Any] = {}

    def submit(self, scenario: Scenario) -> Future[Result]:
        trace = scenario.workload.trace and self._content(scenario.workload.trace)
        sources = [self._content(file) for file in plugins.files()]
        return self._executor.submit(_run, __version__, scenario, trace, sources)

    def _content(self, file: Path) -> Any:
        """A task, so that the file crosses the network once and outlives any worker."""
        if file not in self._sent:
            self._sent[file] = self._client.submit(bytes, file.read_bytes())
        return self._sent[file]


@contextmanager
def cluster_workers(address: str) -> Iterator[ClusterWorkers]:
    logging.getLogger("distributed").setLevel(logging.CRITICAL)  # errors reach us as exceptions
    try:
        get_address_host(address)  # a client would take 20 seconds over an unknown scheme
        client = Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError, RuntimeError) as error:
        raise InputError(f"no Dask scheduler answers at {address!r}: {error}") from None
    with client:
        if not client.nthreads():
            progress.step(f"waiting for a worker to join {address}")
        yield ClusterWorkers(client)


def _run(version: str, scenario: Scenario, trace: bytes | None, sources: Sequence[bytes]) -> Result:
    """On a worker. Elaborating is not safe in threads, so the run gets a process."""
    if version != __version__:
        raise RunError(f"a worker has podlink {__version__}, not {version}")
    with TemporaryDirectory(prefix="podlink-") as name:
        files = [Path(name, f"plugin{n}.py") for n in range(len(sources))]
        for file, source in zip(files, sources, strict=True):
            file.write_bytes(source)
        with local_workers(1, files) as workers:
            if trace is None:
                return workers.submit(scenario).result()
            (here := Path(name, "trace.csv")).write_bytes(trace)
            try:
                result = workers.submit(_with_trace(scenario, here)).result()
            except InputError as error:
                raise InputError(
                    str(error).replace(str(here), str(scenario.workload.trace))
                ) from None
            return replace(result, scenario=scenario)


def _with_trace(scenario: Scenario, trace: Path) -> Scenario:
    """Unchecked, since this process has not loaded the plugin that may hold its scheduler."""
    moved = copy(scenario)
    object.__setattr__(moved, "workload", replace(scenario.workload, trace=trace))
    return moved
