"""Workers on this machine.

They are plain subprocesses. The standard library's pool fails all of its work if one process is
killed, and imports the caller's script again.
"""

import os
import pickle
import signal
import subprocess
import sys
import threading
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path
from queue import Empty, SimpleQueue
from tempfile import TemporaryDirectory

from podlink_flow import plugins, progress
from podlink_flow.errors import RunError

from ..pod.result import Result
from ..pod.scenario import Scenario

TRIES = 3
"""A scenario whose worker dies so many times has failed."""


class _Worker:
    """It leads a process group, so that Ctrl-C misses it and its compilers end with it."""

    def __init__(self, plugin_files: Sequence[Path], scratch: str) -> None:
        self.process = subprocess.Popen(
            [sys.executable, "-P", "-m", f"{__package__}.worker", *plugin_files],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=os.environ | {"TMPDIR": scratch},
            start_new_session=True,
        )

    def run(self, scenario: Scenario) -> Result | Exception | None:
        """None if the process has died."""
        asks, replies = self.process.stdin, self.process.stdout
        assert asks
        assert replies
        with suppress(OSError, EOFError, pickle.UnpicklingError):
            asks.write(pickle.dumps(scenario))
            asks.flush()
            while isinstance(reply := pickle.load(replies), str):
                progress.step(reply)
            return reply
        return None

    def kill(self) -> None:
        with suppress(OSError):
            os.killpg(self.process.pid, signal.SIGKILL)

    def close(self) -> None:
        self.kill()
        with suppress(OSError), self.process:  # closes the pipes, and waits
            pass


class LocalWorkers:
    """A thread for each job, which starts a process when it finds none idle."""

    def __init__(self, jobs: int, plugin_files: Sequence[Path], scratch: str) -> None:
        self._threads = ThreadPoolExecutor(jobs)
        self._arguments = plugin_files, scratch
        self._idle: SimpleQueue[_Worker] = SimpleQueue()
        self._alive: set[_Worker] = set()
        self._lock = threading.Lock()
        self._is_closed = False

    def submit(self, scenario: Scenario) -> Future[Result]:
        return self._threads.submit(self._run, scenario)

    def close(self) -> None:
        with self._lock:
            self._is_closed = True
            for worker in self._alive:
                worker.kill()
        self._threads.shutdown(cancel_futures=True)
        for worker in self._alive:
            worker.close()

    def _run(self, scenario: Scenario) -> Result:
        for _ in range(TRIES):
            worker = self._take()
            if (reply := worker.run(scenario)) is not None:
                self._idle.put(worker)
                if isinstance(reply, Exception):
                    raise reply
                return reply
            with self._lock:
                self._alive.remove(worker)
            worker.close()
        raise RunError(f"its worker died {TRIES} times; if memory ran out, use fewer --jobs")

    def _take(self) -> _Worker:
        with self._lock:
            if self._is_closed:
                raise RunError("interrupted")
            with suppress(Empty):
                return self._idle.get_nowait()
            self._alive.add(worker := _Worker(*self._arguments))
            return worker


@contextmanager
def local_workers(jobs: int, plugin_files: Sequence[Path] | None = None) -> Iterator[LocalWorkers]:
    """By default, they load the plugins that this process has."""
    with TemporaryDirectory(prefix="podlink-", ignore_cleanup_errors=True) as scratch:
        files = plugins.files() if plugin_files is None else plugin_files
        workers = LocalWorkers(jobs, files, scratch)
        try:
            yield workers
        finally:
            workers.close()
