"""Networks that turn normal noise into a displacement."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from bounded_sde.sampling.networks import Network

NARROWEST = 1e-3  # of a branch, in units of its output's scale


@dataclass
class Generator:
    """The paper's form: one network from the inputs and all the noise to all the outputs."""

    networks: list[Network]
    scale: np.ndarray  # of each output, in the case's units; 0 for one that is always 0
    cushions: np.ndarray  # see cushions.py
    dtype: torch.dtype

    def sample(self, stream: torch.Generator, *inputs: Tensor) -> list[Tensor]:
        noise = torch.randn(len(self.scale), inputs[0].shape[1], generator=stream, device=stream.device)
        outputs = self.networks[0](torch.cat([*inputs, noise])).to(self.dtype)
        return [row * scale for row, scale in zip(outputs, self.scale.tolist(), strict=True)]

    @property
    def tree(self) -> dict[str, Any]:
        networks = {str(i): network.tree for i, network in enumerate(self.networks)}
        return {"networks": networks, "scale": self.scale, "cushions": self.cushions, "branching": self.branching}

    @property
    def branching(self) -> bool:
        return isinstance(self, BranchingGenerator)


class BranchingGenerator(Generator):
    """Draws one output after another, each from a small network that also sees those before it.

    The network offers several branches, shift + gain * noise, and their odds. Unlike a plain generator this
    has a density, which pins down rare modes far more sharply than comparing samples does.
    """

    def sample(self, stream: torch.Generator, *inputs: Tensor) -> list[Tensor]:
        given = sum(len(rows) for rows in inputs)
        seen = inputs[0].new_empty(given + len(self.networks), inputs[0].shape[1])
        torch.cat(inputs, out=seen[:given])
        for known, network in enumerate(self.networks, given):
            _draw(network(seen[:known]), stream, seen[known])
        drawn = iter(seen[given:].to(self.dtype))
        return [
            next(drawn).mul_(scale) if scale else seen.new_zeros(()).expand_as(seen[0]) for scale in self.scale.tolist()
        ]

    def branches(self, seen: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The log chance of each branch, the noise with which it would give the target, and its gain.

        Each is [output, branch, example]. `seen` holds the inputs and then the targets, in units of their
        scale, without those that are always 0.
        """
        given = len(seen) - len(self.networks)
        outputs = torch.stack([network(seen[:known]) for known, network in enumerate(self.networks, given)])
        log_odds, shift, log_gain = outputs.unflatten(1, (3, -1)).unbind(1)
        gain = _gain(log_gain)
        return log_odds - log_odds.logsumexp(1, keepdim=True), (seen[given:, None] - shift) / gain, gain


def _gain(log_gain: Tensor) -> Tensor:
    return log_gain.clamp(max=3).exp() + NARROWEST


def _draw(outputs: Tensor, stream: torch.Generator, into: Tensor) -> None:
    """Fill `into` from a network's log odds, shifts and log gains."""
    log_odds, shifts, log_gains = outputs.unflatten(0, (3, -1))
    odds = log_odds.clamp_(-60, 60).exp_()
    for branch in range(1, len(odds)):
        odds[branch] += odds[branch - 1]
    level = into.uniform_(generator=stream).mul_(odds[-1])
    shift, log_gain = shifts[0], log_gains[0]
    for branch, passed in enumerate(odds[:-1].le_(level), 1):  # faster than a gather
        shift.lerp_(shifts[branch], passed)
        log_gain.lerp_(log_gains[branch], passed)
    torch.addcmul(shift, _gain(log_gain), into.normal_(generator=stream), out=into)


def generator_from_tree(tree: dict[str, Any], device: torch.device, dtype: torch.dtype) -> Generator:
    networks = [Network.from_tree(tree["networks"][str(i)], device) for i in range(len(tree["networks"]))]
    return (BranchingGenerator if tree["branching"] else Generator)(networks, tree["scale"], tree["cushions"], dtype)
