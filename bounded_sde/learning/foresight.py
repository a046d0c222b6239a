"""Sharper labels for the exit network of a process without memory."""

from itertools import pairwise

import numpy as np
import torch
from torch import Tensor

from bounded_sde.core.paths import Paths
from bounded_sde.learning.dataset import Dataset, Windows
from bounded_sde.learning.replays import can_replay, replay
from bounded_sde.sampling.exits import ExitNetwork
from bounded_sde.sampling.simulator import Simulator

WORK = 2e10  # coordinate steps, for all replays together


class Foresight:
    """What became of a window is one toss of a coin. These labels have the same mean and far less noise.

    Given a simulator, each window is replayed a few times over the short lags. The later bins are labelled with
    what the network itself expects from where the replays, or else the window's own run, have got to.
    """

    def __init__(self, data: Dataset, exits: ExitNetwork, simulator: Simulator | None, replays: int, examples: int):
        self._data, self._exits, self._simulator = data, exits, simulator
        self._routes = _routes(data.lags, exits.edges)
        affordable = int(WORK / (examples * data.case.step_cost)) if simulator else 0  # observations for each example
        self._replays = min(replays, affordable) if can_replay(data, simulator) and affordable >= 2 else 0
        # An equation that depends on time need not hold past the horizon.
        longest = 1 if data.timed else affordable // max(self._replays, 1)
        self._replayed = sorted({1, *(lag for lag in self._routes if lag <= longest)})

    @torch.no_grad()
    def relabel(self, windows: Windows, at_risk: Tensor, leaves: Tensor, picks: np.random.Generator) -> None:
        """Overwrite the weights of being at risk, [bin, window], and of leaving, [bin * outlet, window]."""
        data, leaves = self._data, leaves.view(len(at_risk), self._exits.outlets, -1)
        replays = [
            replay(data, self._simulator, windows, self._replayed, picks)
            for _ in range(self._replays)
            if self._simulator
        ]
        if replays:
            at_risk[0], leaves[0] = 1, torch.stack([self._first_exits(paths) for paths in replays]).mean(0)
        for lag, route in self._routes.items():
            if replays and lag in self._replayed:
                column = self._replayed.index(lag)
                ends = [torch.from_numpy(paths.state[:, column].T).to(windows.state) for paths in replays]
            else:
                ends = [data.state_at(windows.row + windows.ahead.clamp(max=lag)).where(windows.ahead >= lag, np.nan)]
            context = windows.context.clone()
            if data.timed:
                context[-1] += lag * data.case.dt_obs
            at_risk[list(route)] = leaves[list(route)] = 0
            for end in ends:
                inside = ~end[0].isnan()
                features = data.encoding.features(end.where(inside, windows.state), context)
                reached, left = self._exits.shares(features, self._exits.edges[max(s.stop for s in route.values()) - 1])
                weight = inside / len(ends)
                for time_bin, span in route.items():
                    at_risk[time_bin].addcmul_(reached[span.start], weight)
                    leaves[time_bin].addcmul_(left[span].sum(0), weight)

    def _first_exits(self, paths: Paths) -> Tensor:
        """[outlet, window]: 1 for an exit within one observation."""
        data = self._data
        outlet = data.case.domain.outlet_of(torch.from_numpy(paths.exit_wall).to(data.device).clamp(min=0).long())
        early = torch.from_numpy(paths.exit_time <= data.case.dt_obs).to(data.device)
        return (early & (outlet == torch.arange(data.outlets, device=data.device)[:, None])).float()


def _routes(lags: list[int], edges: list[int]) -> dict[int, dict[int, slice]]:
    """For each lag, the bins that it is the first to shift onto whole earlier bins; and those earlier bins.

    >>> _routes([1, 2, 4], [1, 2, 4])
    {1: {1: slice(0, 1, None)}, 2: {2: slice(0, 2, None)}}
    """
    opens = [0, *edges]
    routes: dict[int, dict[int, slice]] = {}
    for time_bin, ends in enumerate(pairwise(opens)):
        if lag := next((lag for lag in lags if all(end - lag in opens for end in ends)), None):
            routes.setdefault(lag, {})[time_bin] = slice(*(opens.index(end - lag) for end in ends))
    return routes
