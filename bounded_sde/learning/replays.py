"""Fresh simulation from the states that the training paths visit."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from bounded_sde.core.equations import ObjectEquation
from bounded_sde.core.paths import Paths
from bounded_sde.learning.dataset import FIRST, TRAIN, Dataset, Windows, joined, resample
from bounded_sde.sampling.simulator import Simulator

STRONGEST = 4  # walls are favoured down to this fraction of a jump's travel
ROUNDS = 16  # of half as many starts as survivors are wanted


def can_replay(data: Dataset, simulator: Simulator | None) -> bool:
    """A Python equation takes one t for all paths, and windows each have their own."""
    return simulator is not None and not (data.timed and isinstance(data.case.equation, ObjectEquation))


def replay(
    data: Dataset, simulator: Simulator, windows: Windows, lags: Sequence[int], picks: np.random.Generator
) -> Paths:
    params = dict(zip(data.context_names, windows.context, strict=True))
    return simulator.sample(windows.state.T, np.array(lags) * data.case.dt_obs, int(picks.integers(2**62)), params)


def fresh_jumps(
    data: Dataset, simulator: Simulator, lag: int, count: int, unwrapped: bool, picks: np.random.Generator
) -> tuple[Windows, Tensor]:
    """Up to `count` windows that survive a new jump of `lag`, and where it takes them, `unwrapped` if asked.
    The work is about that of `count` whole jumps.

    Half begin where the training paths do, and more where paths fan out. In many dimensions stored survivors
    also thin out towards an absorbing wall, as the square of the distance: few paths are there, and few of
    those stay. The starts make up for both, which costs little, since most soon leave.
    """
    visited = lag if data.timed else 0  # time must not pass the horizon
    pool = joined([data.draw_balanced(kind, TRAIN, -(-count // 2), picks) for kind in (visited, FIRST)])
    weights = data.divergence.index_select(0, data.cell(pool.state)).double()
    if data.sparse:
        weights *= (lag**0.5 / data.steps_from_wall(pool.state)).clamp(1, STRONGEST).square()
    starts: list[Windows] = []
    ends, found, work = [], 0, 0.0
    while found < count and work < count * lag and len(starts) < ROUNDS:
        windows = resample(pool, weights, max(count // 2, 1), picks)
        paths, end = replay(data, simulator, windows, range(1, lag + 1) if unwrapped else [lag], picks), windows.state
        for later in torch.from_numpy(paths.state).to(end).permute(1, 2, 0):
            end = end + torch.stack(data.case.domain.difference(later, end)) if unwrapped else later
        survivors = (~end[0].isnan()).nonzero()[: count - found, 0]
        starts.append(windows.take(survivors))
        ends.append(end[:, survivors])
        found += len(survivors)
        work += np.minimum(paths.exit_time / data.case.dt_obs, lag).sum()
    return joined(starts), torch.cat(ends, 1)
