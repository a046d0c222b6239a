"""Networks that turn normal noise into a displacement."""

from dataclasses import dataclass
from itertools import accumulate
from typing import Any

import numpy as np
import torch
from torch import Tensor

from bounded_sde.sampling.networks import Network
from bounded_sde.sampling.noise import Draws

NARROWEST = 1e-3  # of a branch, in units of its output's scale


@dataclass
class Generator:
    """The paper's form: one network from the inputs and all the noise to all the outputs."""

    networks: list[Network]
    scale: np.ndarray  # of each output, in the case's units; 0 for one that is always 0
    cushions: np.ndarray  # see cushions.py
    dtype: torch.dtype

    def sample(self, noise: Draws, inputs: list[Tensor]) -> list[Tensor]:
        outputs = self.networks[0](torch.stack([*inputs, *noise.normals(len(self.scale))]))
        return [row.to(self.dtype) * scale for row, scale in zip(outputs, self.scale.tolist(), strict=True)]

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

    def sample(self, noise: Draws, inputs: list[Tensor]) -> list[Tensor]:
        seen = list(inputs)
        for network, normal in zip(self.networks, noise.normals(len(self.networks)), strict=True):
            seen.append(_draw(list(network(torch.stack(seen))), noise.uniform(), normal))
        drawn = (row.to(self.dtype) for row in seen[len(inputs) :])
        return [next(drawn) * scale if scale else torch.zeros_like(seen[0]) for scale in self.scale.tolist()]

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


def _draw(outputs: list[Tensor], uniform: Tensor, normal: Tensor) -> Tensor:
    """From a network's log odds, shifts and log gains."""
    branches = len(outputs) // 3
    *steps, total = accumulate(row.clamp(-60, 60).exp_() for row in outputs[:branches])
    level, shift, log_gain = uniform * total, outputs[branches], outputs[2 * branches]
    for branch, step in enumerate(steps, 1):
        passed = step.le_(level)  # in PyTorch a blend by 0 or 1 is several times as fast as a choice
        shift = shift.lerp(outputs[branches + branch], passed)
        log_gain = log_gain.lerp(outputs[2 * branches + branch], passed)
    return shift + _gain(log_gain) * normal


def generator_from_tree(tree: dict[str, Any], device: torch.device, dtype: torch.dtype) -> Generator:
    networks = [Network.from_tree(tree["networks"][str(i)], device) for i in range(len(tree["networks"]))]
    return (BranchingGenerator if tree["branching"] else Generator)(networks, tree["scale"], tree["cushions"], dtype)
