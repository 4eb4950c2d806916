"""A serial port that carries lines of text, with errors that name their cause."""

import errno
import math
import os
import termios
import time
from collections.abc import Iterator
from contextlib import contextmanager

import serial

from podlink_flow.errors import InputError, RunError

_POLL_SECONDS = 0.02
_LONGEST_LINE = 4096
_SAMPLE = 60  # characters of what was heard that an error quotes


class SerialLine:
    """``timeout`` is the seconds that the device may take over an answer."""

    def __init__(self, device: str, baud: int, timeout: float) -> None:
        self.device, self.baud, self.timeout = device, baud, timeout
        self._pending = b""
        self._heard = b""  # the start of what has come since an answer was first awaited
        try:
            self._port = serial.Serial(
                device, baud, timeout=_POLL_SECONDS, write_timeout=timeout, exclusive=True
            )
        except (OSError, ValueError, termios.error) as error:
            raise InputError(f"{device}: {_cannot_open(error)}") from error

    def close(self) -> None:
        self._port.close()

    def send(self, command: str) -> None:
        with self._connected():
            self._port.write(f"{command}\r".encode("ascii"))

    def deadline(self) -> float:
        """When an answer that is awaited from now is overdue."""
        self._heard = b""
        return time.monotonic() + self.timeout

    def read(self, deadline: float, quiet: float = math.inf) -> str | None:
        """The next line, or None after ``quiet`` seconds without a byte.

        Raises ``RunError`` at the ``deadline``.
        """
        heard_at = time.monotonic()
        while True:
            if time.monotonic() > deadline:
                raise self._no_answer()
            if b"\n" in self._pending:
                line, _, self._pending = self._pending.partition(b"\n")
                return line.decode("latin-1").strip()
            with self._connected():
                data = self._port.read(self._port.in_waiting or 1)
            if data:
                heard_at = time.monotonic()
                self._heard = (self._heard + data)[:_SAMPLE]
                self._pending = self._pending[-_LONGEST_LINE:] + data
            elif time.monotonic() - heard_at > quiet:
                return None

    def expect(self, *starts: str) -> str:
        """The next line that begins with one of ``starts``, or any line if there are none."""
        deadline = self.deadline()
        while not (line := self.read(deadline) or "").startswith(starts or ""):
            pass
        return line

    def _no_answer(self) -> RunError:
        advice = f"check that the board runs the pod or node design at {self.baud} baud"
        if not self._heard:
            return RunError(f"{self.device} was silent for {self.timeout:g} s; {advice}")
        return RunError(
            f"{self.device} gave no answer that podlink understands in {self.timeout:g} s, "
            f"but sent {self._heard.decode('latin-1')!a}; {advice}"
        )

    def garbled(self, line: str) -> RunError:
        return RunError(f"{self.device} sent a garbled line: {line[: 4 * _SAMPLE]!a}")

    @contextmanager
    def _connected(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise RunError(f"lost the connection to {self.device}: {error}") from error


def _cannot_open(error: Exception) -> str:
    match getattr(error, "errno", None):
        case errno.ENOENT:
            return "there is no such serial port; `python -m serial.tools.list_ports` lists them"
        case errno.EAGAIN | errno.EBUSY:
            return "another program is using this port"
        case int(code):
            return f"cannot open the port: {os.strerror(code)}"
    return f"cannot use this as a serial port: {error}"
