"""Room for Amaranth to walk deep expressions, which wide cores have."""

import sys
import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import TypeVar

Result = TypeVar("Result")

_FRAMES = 200_000
_STACK_BYTES = 512 << 20  # address space; only what is used takes memory


def call_deeply(function: Callable[[], Result]) -> Result:
    """Calls ``function`` on a thread with a large stack, and waits for its result."""
    outcome: Future[Result] = Future()

    def call() -> None:
        try:
            outcome.set_result(function())
        except BaseException as error:
            outcome.set_exception(error)

    frames, stack = sys.getrecursionlimit(), threading.stack_size(_STACK_BYTES)
    sys.setrecursionlimit(max(frames, _FRAMES))
    try:
        threading.Thread(target=call, daemon=True).start()  # a daemon does not hold up Ctrl-C
    finally:
        threading.stack_size(stack)
    try:
        return outcome.result()
    finally:
        if outcome.done():  # lowering the limit under a deep thread is fatal
            sys.setrecursionlimit(frames)
