"""Runs functions in processes of their own, so that a crash, a hang or a thread pool stays there.

The processes are forked, so the parent must run no engine itself: its threads would be lost.
"""

import contextlib
import multiprocessing
import os
import signal
import time
from collections.abc import Callable, Iterator
from functools import partial
from multiprocessing.connection import Connection, wait
from typing import Any, TypeVar

T = TypeVar("T")


class Failure(Exception):
    """A process raised an exception, crashed or hung."""


class Worker:
    """A process that leads a group, so that signals also reach the programs that it starts."""

    def __init__(self, serve: Callable[[Connection], None]) -> None:
        self.connection, parent = multiprocessing.Pipe()
        self._exit_code: int | None = None
        self._id = os.fork()
        if self._id == 0:
            try:
                os.setpgid(0, 0)
                self.connection.close()
                serve(parent)
            except Exception as error:  # noqa: BLE001 (each engine has exceptions of its own)
                parent.send(Failure(" ".join(str(error).split()) or repr(error)))
            finally:
                os._exit(0)
        # Both set the group, as either may run first.
        os.setpgid(self._id, self._id)
        parent.close()

    def receive(self, seconds: float) -> Any:
        """The next answer. After a `Failure`, the process has ended."""
        try:
            ready = self.connection.poll(seconds)
            answer = self.connection.recv() if ready else Failure("it took too long")
        except (EOFError, ConnectionError):
            code = self.end()
            cause = signal.Signals(-code).name if code < 0 else f"exit code {code}"
            answer = Failure(f"it crashed with {cause}")
        if isinstance(answer, Failure):
            self.end()
            raise answer
        return answer

    def pause(self) -> None:
        os.killpg(self._id, signal.SIGSTOP)

    def resume(self) -> None:
        os.killpg(self._id, signal.SIGCONT)

    def end(self) -> int:
        if self._exit_code is None:
            os.killpg(self._id, signal.SIGKILL)
            self._exit_code = os.waitstatus_to_exitcode(os.waitpid(self._id, 0)[1])
            self.connection.close()
        return self._exit_code


def cpu_count() -> int:
    return len(os.sched_getaffinity(0))


def isolated(function: Callable[[], T], seconds: float) -> T:
    worker = Worker(partial(_answer, function))
    try:
        answer: T = worker.receive(seconds)
        return answer
    finally:
        worker.end()


def in_parallel(
    jobs: dict[str, Callable[[], T]], seconds: float
) -> Iterator[tuple[str, T | Failure]]:
    """Gives each job's name and outcome as it ends. Each has `seconds`, and a CPU."""
    waiting = list(reversed(jobs))
    workers: dict[str, Worker] = {}
    deadlines: dict[str, float] = {}
    with contextlib.ExitStack() as cleanup:
        while waiting or workers:
            while waiting and len(workers) < cpu_count():
                name = waiting.pop()
                workers[name] = Worker(partial(_answer, jobs[name]))
                deadlines[name] = time.monotonic() + seconds
                cleanup.callback(workers[name].end)
            oldest = next(iter(workers))
            connections = [worker.connection for worker in workers.values()]
            ready = wait(connections, deadlines[oldest] - time.monotonic())
            name = next((n for n, worker in workers.items() if worker.connection in ready), oldest)
            yield name, _outcome(workers.pop(name))


def _answer(function: Callable[[], object], parent: Connection) -> None:
    parent.send(function())


def _outcome(worker: Worker) -> Any:
    try:
        return worker.receive(0)
    except Failure as failure:
        return failure
    finally:
        worker.end()
