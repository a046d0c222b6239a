"""Fresh simulation from the states that the training paths visit."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from bounded_sde.core.equations import ObjectEquation
from bounded_sde.core.paths import Paths
from bounded_sde.learning.dataset import TRAIN, Dataset, Windows, joined, resample
from bounded_sde.sampling.simulator import Simulator

STRONGEST = 4  # walls are favoured down to this fraction of a jump's travel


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

    Stored survivors thin out towards an absorbing wall as the square of the distance: few paths are there,
    and few of those stay. The starts make up for both, which costs little, since most soon leave.
    """
    pool = data.draw_balanced(lag if data.timed else 0, TRAIN, count, picks)  # time must not pass the horizon
    weights = (lag**0.5 / data.steps_from_wall(pool.state)).clamp(1, STRONGEST).square().double()
    starts: list[Windows] = []
    ends, found = [], 0
    while found < count and len(starts) < STRONGEST**2:
        windows = resample(pool, weights, max(count // 2, 1), picks)
        paths, end = replay(data, simulator, windows, range(1, lag + 1) if unwrapped else [lag], picks), windows.state
        for later in torch.from_numpy(paths.state).to(end).permute(1, 2, 0):
            end = end + torch.stack(data.case.domain.difference(later, end)) if unwrapped else later
        survivors = (~end[0].isnan()).nonzero()[: count - found, 0]
        starts.append(windows.take(survivors))
        ends.append(end[:, survivors])
        found += len(survivors)
    return joined(starts), torch.cat(ends, 1)
