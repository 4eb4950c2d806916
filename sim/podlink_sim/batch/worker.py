"""A worker's process. Pickles come on standard input, and go back on standard output.

It takes scenarios, and answers each with the text of its steps, then a result or an error.
Its arguments are the plugins to load.
"""

import logging
import os
import pickle
import sys
import warnings
from contextlib import suppress
from typing import BinaryIO

from podlink_flow import plugins
from podlink_flow.errors import InputError, RunError
from podlink_flow.progress import LOGGER

from ..pod import Result, Scenario, run


class _Replies(logging.Handler):
    def __init__(self, pipe: BinaryIO) -> None:
        super().__init__()
        self.pipe = pipe

    def emit(self, record: logging.LogRecord) -> None:
        if not getattr(record, "transient", False):
            self.send(record.getMessage())

    def send(self, reply: object) -> None:
        self.pipe.write(pickle.dumps(reply))
        self.pipe.flush()


def _run(scenario: Scenario) -> Result | Exception:
    try:
        for path in sys.argv[1:]:
            plugins.load(path)
        return run(scenario, threads=1)
    except InputError as error:
        return InputError(str(error))
    except RunError as error:
        return error
    except Exception as error:
        return plugins.blame(error) or RunError(f"{type(error).__name__}: {error}")


def main() -> None:
    warnings.filterwarnings("ignore", ".* created but never used")
    replies = _Replies(os.fdopen(os.dup(1), "wb"))
    os.dup2(2, 1)  # whatever a plugin prints stays out of the replies
    LOGGER.addHandler(replies)
    LOGGER.setLevel(logging.INFO)
    with suppress(EOFError, BrokenPipeError):  # nobody is left to ask
        while True:
            replies.send(_run(pickle.load(sys.stdin.buffer)))
    os._exit(0)


if __name__ == "__main__":
    main()
