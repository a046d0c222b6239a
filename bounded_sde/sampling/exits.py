"""Whether, when and through which face a particle leaves."""

from dataclasses import dataclass
from itertools import accumulate
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from bounded_sde.sampling.networks import Network
from bounded_sde.sampling.noise import Draws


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
        return _odds(self.network(features, outputs=bins * self.outlets)).view(bins, self.outlets, -1)

    def probability(self, features: Tensor, lag: int) -> Tensor:
        return 1 - 1 / _inverse_survival(self.odds(features, lag))[-1]

    def shares(self, features: Tensor, lag: int) -> tuple[Tensor, Tensor]:
        """The chance of reaching each bin, [bin, particle], and of leaving in it, [bin, outlet, particle]."""
        odds = self.odds(features, lag)
        survival = _inverse_survival(odds).reciprocal_()
        return torch.cat([torch.ones_like(survival[:1]), survival[:-1]]), odds * survival[:, None]

    def sample(self, features: list[Tensor], lag: int, noise: Draws) -> list[Tensor]:
        """Whether each particle leaves; and its outcome, which counts the bins and outlets that it has passed by."""
        bins = len(self.edges) if lag > 1 else 1  # so that the long lags share one compiled loop
        odds = list(_odds(self.network(torch.stack(features), outputs=bins * self.outlets)))
        level = noise.uniform()
        outcome = torch.zeros_like(level)
        for first in range(0, len(odds), self.outlets):
            # Divided by the growth of `level`, these are the chances of being left after each outlet, last first.
            remaining = list(accumulate(reversed(odds[first : first + self.outlets]), initial=1))
            level = level * remaining.pop()
            for chance in remaining:
                outcome += level < chance
        return [outcome < float((self.edges.index(lag) + 1) * self.outlets), outcome]

    def bin_and_outlet(self, outcome: Tensor) -> tuple[Tensor, Tensor]:
        time_bin = ((outcome + 0.5) * (1 / self.outlets)).int()
        return time_bin, outcome.int() - time_bin * self.outlets

    @property
    def tree(self) -> dict[str, Any]:
        return {**self.network.tree, "edges": self.edges, "outlets": self.outlets}

    @classmethod
    def from_tree(cls, tree: dict[str, Any], device: torch.device) -> Self:
        return cls(Network.from_tree(tree, device), tree["edges"], tree["outlets"])


def exit_conditions(edges: list[int], outlets: int, time_bin: Tensor, outlet: Tensor) -> list[Tensor]:
    """What the generator of exit states is told beside the start."""
    clock = torch.tensor(np.log(edges) - np.log(edges[-1]) / 2, dtype=torch.float32, device=outlet.device)
    return [clock[time_bin], (time_bin == 0).float(), *(2.0 * (outlet == other) for other in range(1, outlets))]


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


def _odds(logits: Tensor) -> Tensor:
    return logits.clamp(-40, 40).exp_()
