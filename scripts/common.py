"""What the scripts share: the ordinary pipeline and store, and a stopwatch."""

import statistics
import time
from collections.abc import Callable
from typing import Any

from bounded_sde.cli.messages import show_progress
from bounded_sde.cli.pipeline import Pipeline
from bounded_sde.config import compose, read_case_file


def pipeline(case: Any, preset: str = "default", **settings: Any) -> Pipeline:
    """As `bsde run` would set it up, so that each reuses the other's artifacts."""
    show_progress()
    return Pipeline(compose(read_case_file(case), preset, settings))


def seconds(work: Callable[[], Any], repeats: int = 3) -> float:
    """The best of several runs, after one to warm up."""
    times = []
    for _ in range(repeats + 1):
        started = time.perf_counter()
        work()
        times.append(time.perf_counter() - started)
    return min(times[1:])


def side_by_side(works: list[Callable[[], Any]], rounds: int = 5, turn: float = 0.3) -> list[float]:
    """The median seconds of each, warm. They take turns, because a shared machine's speed drifts."""
    times: list[list[float]] = [[] for _ in works]
    for work in works:
        work()
    for _ in range(rounds):
        for work, record in zip(works, times, strict=True):
            until = time.perf_counter() + turn
            while (started := time.perf_counter()) < until:
                work()
                record.append(time.perf_counter() - started)
    return [statistics.median(record) for record in times]
