"""Times engines in short turns, so that a busy spell of the machine falls on all of them alike.

Each engine has a process of its own, which is stopped outside its turn, so an idle pool of threads
cannot spin. Engines are compared within each round, and never across rounds.
"""

import contextlib
import itertools
import statistics
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
from multiprocessing.connection import Connection

from harness.process import Failure, Worker

# Loads an engine, checks its outputs, and returns the call to time.
Start = Callable[[], Callable[[], object]]

SECONDS_TO_ANSWER = 600
# A call that takes this long hardly gains from what an earlier one left in the caches.
LONG_CALL_SECONDS = 0.15


@dataclass(frozen=True)
class Pace:
    """Rounds go on until there have been `rounds` of them, and `seconds` have passed."""

    rounds: int
    seconds: float
    turn_seconds: float = 0.03


@dataclass
class Times:
    """Each engine's seconds for a call, round by round, or else why it has none."""

    rounds: dict[str, list[float]] = field(default_factory=dict)
    failures: dict[str, str] = field(default_factory=dict)

    @contextlib.contextmanager
    def dropping_if_it_fails(self, engine: str) -> Iterator[None]:
        try:
            yield
        except Failure as failure:
            del self.rounds[engine]
            self.failures[engine] = str(failure)

    def median(self, engine: str) -> float | None:
        return statistics.median(self.rounds[engine]) if engine in self.rounds else None

    def ratios(self, engine: str, base: str) -> list[float]:
        """For each round, the time of `engine` over that of `base`. Empty if either failed."""
        if engine not in self.rounds or base not in self.rounds:
            return []
        return [a / b for a, b in zip(self.rounds[engine], self.rounds[base], strict=True)]

    def ratio(self, engine: str, base: str) -> float | None:
        ratios = self.ratios(engine, base)
        return statistics.median(ratios) if ratios else None


def take_turns(starts: dict[str, Start], pace: Pace) -> Times:
    times = Times({name: [] for name in starts})

    with contextlib.ExitStack() as cleanup:
        # Loading is not timed, so all do it at once.
        workers = {}
        for name, start in starts.items():
            workers[name] = Worker(partial(_serve, start, pace.turn_seconds))
            cleanup.callback(workers[name].end)
        for name, worker in workers.items():
            with times.dropping_if_it_fails(name):
                worker.receive(SECONDS_TO_ANSWER)
                worker.pause()

        deadline = time.perf_counter() + pace.seconds
        for done in itertools.count():
            if not times.rounds or (done >= pace.rounds and time.perf_counter() > deadline):
                break
            # The order alternates, so that a drift in the machine's speed favours no engine.
            for name in list(times.rounds)[:: -1 if done % 2 else 1]:
                with times.dropping_if_it_fails(name):
                    times.rounds[name].append(_give_turn(workers[name]))
    return times


def _give_turn(worker: Worker) -> float:
    worker.resume()
    worker.connection.send(None)
    seconds: float = worker.receive(SECONDS_TO_ANSWER)
    worker.pause()
    return seconds


def _serve(start: Start, turn_seconds: float, parent: Connection) -> None:
    run = start()
    parent.send(None)
    while True:
        parent.recv()
        parent.send(_turn(run, turn_seconds))


def _turn(run: Callable[[], object], seconds: float) -> float:
    """The median time of a call. The first refills the caches, and counts only if it is long."""
    deadline = time.perf_counter() + seconds
    first = _time(run)
    if first > LONG_CALL_SECONDS:
        return first
    times = [_time(run)]
    while time.perf_counter() < deadline:
        times.append(_time(run))
    return statistics.median(times)


def _time(run: Callable[[], object]) -> float:
    before = time.perf_counter()
    run()
    return time.perf_counter() - before
