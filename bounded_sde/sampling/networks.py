"""The networks of a surrogate, and how each is stored as plain arrays."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from bounded_sde.errors import check_choice

ACTIVATIONS: dict[str, Callable[[Tensor], Tensor]] = {
    # As accurate here as SiLU, at the price of ReLU.
    "hardswish": lambda x: functional.hardswish(x, inplace=not x.requires_grad),
    "leaky_relu": functional.leaky_relu,
    "tanh": torch.tanh,
}
UNIT_INPUT = {"hardswish": (math.sqrt(33) - 3) / 2, "leaky_relu": 1.0, "tanh": 20.0}  # what each maps to 1
CHUNK = {"cpu": 32_768, "cuda": 1 << 20}  # on a CPU, what keeps a layer's output in the last cache


@dataclass
class Network:
    """A perceptron from [input, particle] to [output, particle]. A layer's last column is its bias."""

    layers: list[Tensor]
    activation: str
    _constants: list[Tensor] = field(default_factory=list)

    @classmethod
    def random(cls, widths: Sequence[int], activation: str, stream: torch.Generator) -> Self:
        layers = [
            torch.randn(after, before + 1, generator=stream, device=stream.device) / math.sqrt(before)
            for before, after in pairwise(widths)
        ]
        if activation == "hardswish":  # its slope at 0 is a half
            layers = [layer * 1.6 for layer in layers]
        layers[-1] *= 0.05
        return cls(layers, activation)

    def __call__(self, *inputs: Tensor, outputs: int | None = None, dropout: Callable | None = None) -> Tensor:
        """All outputs, or only the first `outputs`, for `inputs` stacked on each other."""
        activate = ACTIVATIONS[self.activation]
        *body, last = self._with_constant_unit()
        results = []
        for hidden in torch.cat([*inputs, torch.ones_like(inputs[0][:1])]).T.split(CHUNK[last.device.type]):
            for weight in body:
                hidden = activate(hidden @ weight.T)
                if dropout is not None:
                    hidden = torch.cat([dropout(hidden[:, :-1]), hidden[:, -1:]], 1)
            results.append(last[:outputs] @ hidden.T)
        return torch.cat(results, 1) if len(results) > 1 else results[0]

    def _with_constant_unit(self) -> list[Tensor]:
        """Weights under which one extra unit of each layer is always 1, and so carries the next one's bias.

        That saves a pass over memory for each layer, and is why the default widths are one short of round.
        """
        if not self._constants:
            self._constants = [torch.zeros_like(layer[:1]) for layer in self.layers[:-1]]
            for row in self._constants:
                row[0, -1] = UNIT_INPUT[self.activation]
        return [*map(torch.cat, zip(self.layers, self._constants, strict=False)), self.layers[-1]]

    @property
    def tree(self) -> dict[str, Any]:
        layers = {str(i): layer.detach().cpu().numpy() for i, layer in enumerate(self.layers)}
        return {"layers": layers, "activation": self.activation}

    @classmethod
    def from_tree(cls, tree: dict[str, Any], device: torch.device) -> Self:
        layers = [torch.tensor(tree["layers"][str(i)], device=device) for i in range(len(tree["layers"]))]
        return cls(layers, check_choice(tree["activation"], ACTIVATIONS, "activation"))


@dataclass
class Generator:
    """Turns normal noise into a displacement.

    A plain generator's outputs are the displacement. Otherwise they are a shift and a gain, for
    shift + gain * noise, so that a Gaussian whose width depends on the state costs next to nothing. A
    branching one has several of those, and their log odds against the first: a smooth map of the noise alone
    would leave stray mass between two modes.
    """

    network: Network
    scale: Tensor  # [output, 1], in the case's units
    cushions: np.ndarray  # see cushions.py

    @staticmethod
    def outputs(size: int, gain: bool, branches: int) -> int:
        return branches * (2 * size + 1) - 1 if gain else size

    def branches(self, noise: Tensor, *inputs: Tensor) -> tuple[Tensor, Tensor]:
        """Displacements [output, branch, particle], and the chance of each branch, [branch, particle]."""
        outputs, size = self.network(*inputs, noise), len(noise)
        count = (len(outputs) + 1) // (2 * size + 1)
        if len(outputs) == size:
            values = outputs[:, None]
        else:
            shift, gain = outputs[: 2 * size * count].view(2, size, count, -1)
            values = torch.addcmul(shift, gain, noise[:, None])
        chances = torch.ones_like(noise[:1])
        if count > 1:
            odds = torch.cat([chances, (3 * outputs[1 - count :]).clamp(-30, 30).exp()])
            chances = odds / odds.sum(0)
        return values * self.scale[:, None], chances

    def noise(self, count: int, stream: torch.Generator) -> Tensor:
        return torch.randn(len(self.scale), count, generator=stream, device=stream.device)

    def sample(self, stream: torch.Generator, *inputs: Tensor) -> Tensor:
        values, chances = self.branches(self.noise(inputs[0].shape[1], stream), *inputs)
        chosen = values[:, 0]
        if len(chances) > 1:
            draw = torch.rand(chances.shape[1], generator=stream, device=stream.device)
            for branch in range(1, len(chances)):
                draw = draw - chances[branch - 1]
                chosen = chosen.lerp(values[:, branch], draw.sign().clamp_(min=0).to(values))
        return chosen

    @property
    def tree(self) -> dict[str, Any]:
        return {**self.network.tree, "scale": self.scale.cpu().numpy(), "cushions": self.cushions}

    @classmethod
    def from_tree(cls, tree: dict[str, Any], device: torch.device) -> Self:
        return cls(Network.from_tree(tree, device), torch.tensor(tree["scale"], device=device), tree["cushions"])
