"""Jobs too large for memory: starts drawn from a law, and paths handed over block by block."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from tqdm import tqdm

from bounded_sde.core.paths import Paths
from bounded_sde.core.starts import Law
from bounded_sde.core.streams import numpy_stream
from bounded_sde.sampling.rollout import Job, Sampler
from bounded_sde.sampling.simulator import Simulator


def stream_blocks(
    sampler: Sampler,
    job: Job,
    start: Law | np.ndarray,
    params: Mapping[str, Any] | None,
    numbers: Sequence[int] | None = None,
) -> Iterator[Paths]:
    """The job's blocks, or those with these consecutive `numbers`.

    An array of starts is used row by row, and again from the top if it runs out. Without `params`, varied
    parameters are drawn evenly from their ranges.
    """
    chosen = job.blocks if numbers is None else numbers
    total = job.span(chosen[-1]).stop - job.span(chosen[0]).start
    with tqdm(total=total, desc=job.purpose, unit="path", unit_scale=True, leave=False, disable=None) as bar:
        for number in chosen:
            rows = np.r_[job.span(number)]
            stream = numpy_stream(job.seed, f"starts of {job.purpose}", number)
            x0 = start[rows % len(start)] if isinstance(start, np.ndarray) else start(len(rows), stream)
            drawn = sampler.case.draw_params(len(rows), stream)
            context = sampler.context_of(drawn if params is None else params, len(rows))
            paths = sampler.allocate(len(rows), job)
            sampler.run_block(x0, context, job, number, paths)
            bar.update(len(rows))
            yield paths


def training_job(simulator: Simulator, paths: int | None, seed: int) -> Job:
    """The paths that a model learns from. Left to itself, it takes about a minute and 700 MB at most."""
    case = simulator.case
    if paths is None:
        path_bytes = (case.observations + 1) * len(case.names) * simulator.dtype.itemsize
        work = case.observations * case.step_cost
        paths = int(np.clip(min(7e8 / path_bytes, 2e10 / work), 20_000, 3_000_000)) // 1000 * 1000
    job = simulator.plan(paths, np.arange(case.observations + 1) * case.dt_obs, seed)
    return replace(job, purpose="training paths")


def training_law(simulator: Simulator) -> Law:
    return simulator.law(simulator.case.spec.get("train_start", "uniform"), "case.train_start")
