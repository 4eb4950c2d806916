"""Shows progress on standard error."""

import logging
import shutil
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from podlink_flow.progress import LOGGER

_LOG_SECONDS = 5.0  # between updates that go to a file or a pipe
_TERMINAL_SECONDS = 0.1


class _Handler(logging.Handler):
    """Gives each step a line. Updates share one line on a terminal, and are thinned elsewhere."""

    def __init__(self) -> None:
        super().__init__()
        self.terminal = sys.stderr.isatty()
        self.shown_at = time.monotonic()

    def emit(self, record: logging.LogRecord) -> None:
        message, transient = record.getMessage(), getattr(record, "transient", False)
        interval = _TERMINAL_SECONDS if self.terminal else _LOG_SECONDS
        if transient and time.monotonic() - self.shown_at < interval:
            return
        self.shown_at = time.monotonic()
        if transient and self.terminal:
            self.show(message[: shutil.get_terminal_size().columns - 1])
        else:
            self.show(message + "\n")

    def show(self, text: str) -> None:
        with suppress(OSError):  # work goes on if nobody watches
            print("\r\033[K" * self.terminal + text, end="", file=sys.stderr, flush=True)


@contextmanager
def showing_progress() -> Iterator[None]:
    """Shows progress while the block runs, and leaves the last line of a terminal clear."""
    handler, level = _Handler(), LOGGER.level
    LOGGER.addHandler(handler)
    LOGGER.setLevel(logging.INFO)
    try:
        yield
    finally:
        LOGGER.removeHandler(handler)
        LOGGER.setLevel(level)
        handler.show("")
