"""Whether, when and through which face a particle leaves."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from bounded_sde.sampling.networks import Network
from bounded_sde.sampling.rollout import take


@dataclass
class ExitNetwork:
    """The time ahead is cut into bins that end at `edges`, in observation steps, and every lag is an edge.

    For each bin and outlet the network gives the log odds of leaving there against staying, given that the
    particle has reached the bin. So one network serves all lags, and a censored track informs the bins
    that it covers.
    """

    network: Network
    edges: list[int]
    outlets: int

    def odds(self, features: Tensor, lag: int) -> Tensor:
        """[bin, outlet, particle] for the bins of one jump."""
        bins = self.edges.index(lag) + 1
        logits = self.network(features, outputs=bins * self.outlets)
        return logits.clamp_(-40, 40).exp_().view(bins, self.outlets, -1)

    def probability(self, features: Tensor, lag: int) -> Tensor:
        return 1 - 1 / _inverse_survival(self.odds(features, lag))[-1]

    def shares(self, features: Tensor, lag: int) -> tuple[Tensor, Tensor]:
        """The chance of reaching each bin, [bin, particle], and of leaving in it, [bin, outlet, particle]."""
        odds = self.odds(features, lag)
        survival = _inverse_survival(odds).reciprocal_()
        return torch.cat([torch.ones_like(survival[:1]), survival[:-1]]), odds * survival[:, None]

    def sample(self, features: Tensor, lag: int, stream: torch.Generator) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """Whether each particle leaves; and the index, bin and outlet of those that do."""
        odds = self.odds(features, lag)
        growth = _inverse_survival(odds)
        threshold = torch.rand(odds.shape[2], generator=stream, device=odds.device).reciprocal_()
        leaves = growth[-1] > threshold
        gone = leaves.nonzero()[:, 0]
        time_bin = _count_below(take(growth[:-1], gone), threshold.index_select(0, gone))
        outlet = torch.zeros_like(time_bin)
        if self.outlets > 1:
            rows = time_bin * self.outlets + torch.arange(self.outlets, device=odds.device)[:, None]
            shares = odds.view(-1).take(rows * odds.shape[2] + gone)
            for row in range(1, self.outlets):
                shares[row] += shares[row - 1]
            draw = torch.rand(len(gone), generator=stream, device=odds.device)
            outlet = _count_below(shares[:-1], draw * shares[-1])
        return leaves, gone, time_bin, outlet

    @property
    def tree(self) -> dict[str, Any]:
        return {**self.network.tree, "edges": self.edges, "outlets": self.outlets}

    @classmethod
    def from_tree(cls, tree: dict[str, Any], device: torch.device) -> Self:
        return cls(Network.from_tree(tree, device), tree["edges"], tree["outlets"])


def exit_conditions(edges: list[int], outlets: int, time_bin: Tensor, outlet: Tensor) -> Tensor:
    """What the generator of exit states is told beside the start: [condition, particle]."""
    clock = np.log(edges) - np.log(edges[-1]) / 2
    table = torch.tensor(np.array([clock, np.arange(len(edges)) == 0]), dtype=torch.float32, device=outlet.device)
    others = 2 * torch.eye(outlets, device=outlet.device)[1:]
    return torch.cat([take(table, time_bin), take(others, outlet)])


def share_of_bin(output: Tensor) -> Tensor:
    """The generator's last output, mapped into (0, 1) and kept off the grid of observations."""
    return torch.special.ndtr(output).clamp_(1e-4, 1 - 1e-4)


def _inverse_survival(odds: Tensor) -> Tensor:
    growth = odds[:, 0] + 1
    for outlet in range(1, odds.shape[1]):
        growth += odds[:, outlet]
    for time_bin in range(1, len(growth)):  # much faster than cumprod across rows
        growth[time_bin] *= growth[time_bin - 1]
    return growth


def _count_below(rows: Tensor, level: Tensor) -> Tensor:
    return rows.le_(level).sum(0).long()
