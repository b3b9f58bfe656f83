"""The thread on which asynchronous runs take turns, and what a fork does to olc's threads."""

import functools
import os
import sys
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor

from . import _native


@functools.cache
def _executor() -> ThreadPoolExecutor:
    # One is enough, since each run has all of the pool, and it keeps a stateful model's in order.
    return ThreadPoolExecutor(1, "olc-async")


def _report(future: Future[None]) -> None:
    if error := future.exception():
        sys.excepthook(type(error), error, error.__traceback__)


def start(work: Callable[[], None]) -> None:
    """Runs `work` after all that came before. An exception in it is printed."""
    _executor().submit(work).add_done_callback(_report)


if sys.platform != "win32":
    os.register_at_fork(after_in_child=_executor.cache_clear)
    os.register_at_fork(after_in_child=_native.forget_threads)
