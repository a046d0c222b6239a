"""The perceptron that every part of a surrogate is made of, and how it is stored as plain arrays."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from itertools import accumulate, pairwise
from typing import Any, Self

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
CHUNK = {"cpu": 65_536, "cuda": 1 << 20}  # on a CPU, what keeps a layer's output in the last cache
TILE = {"cpu": 1024, "cuda": 1 << 20}  # threads share out a batch of thin products far better than one long one


@dataclass
class Network:
    """A perceptron from [input, particle] to [output, particle]. The first input of each layer is always 1."""

    layers: list[Tensor]
    activation: str
    _constants: list[Tensor] = field(default_factory=list)

    @classmethod
    def random(cls, widths: Sequence[int], activation: str, stream: torch.Generator) -> Self:
        layers = [
            torch.randn(after, before + (i > 0), generator=stream, device=stream.device) / math.sqrt(before)
            for i, (before, after) in enumerate(pairwise(widths))
        ]
        if activation == "hardswish":  # its slope at 0 is a half
            layers = [layer * 1.6 for layer in layers]
        layers[-1] *= 0.05
        return cls(layers, activation)

    def __call__(self, inputs: Tensor, outputs: int | None = None, dropout: Callable | None = None) -> Tensor:
        """All outputs, or only the first `outputs`."""
        activate = ACTIVATIONS[self.activation]
        *body, last = self._with_constant_unit()
        chunk, tile = CHUNK[last.device.type], TILE[last.device.type]
        whole, rest = divmod(inputs.shape[1], chunk)
        sizes = [size for size in (*[chunk] * whole, rest - rest % tile, rest % tile) if size]
        result = inputs.new_empty(len(last[:outputs]), inputs.shape[1])
        for start, size in zip(accumulate(sizes, initial=0), sizes, strict=False):
            hidden = inputs[:, start : start + size].unflatten(1, (-1, min(size, tile))).permute(1, 2, 0)
            for weight in body:
                hidden = activate(hidden.bmm(weight.T.expand(len(hidden), -1, -1)))
                if dropout is not None:
                    hidden = torch.cat([hidden[..., :1], dropout(hidden[..., 1:])], -1)
            values = last[:outputs].expand(len(hidden), -1, -1).bmm(hidden.mT).transpose(0, 1)
            result[:, start : start + size].view_as(values).copy_(values)
        return result

    def _with_constant_unit(self) -> list[Tensor]:
        """Weights under which one extra unit of each layer is always 1, and so carries the next one's bias.

        That saves a pass over memory for each layer, and is why the default widths are one short of round.
        """
        if not self._constants:
            self._constants = [torch.zeros_like(layer[:1]) for layer in self.layers[:-1]]
            for row in self._constants:
                row[0, 0] = UNIT_INPUT[self.activation]
        return [*map(torch.cat, zip(self._constants, self.layers, strict=False)), self.layers[-1]]

    @property
    def tree(self) -> dict[str, Any]:
        layers = {str(i): layer.detach().cpu().numpy() for i, layer in enumerate(self.layers)}
        return {"layers": layers, "activation": self.activation}

    @classmethod
    def from_tree(cls, tree: dict[str, Any], device: torch.device) -> Self:
        layers = [torch.tensor(tree["layers"][str(i)], device=device) for i in range(len(tree["layers"]))]
        return cls(layers, check_choice(tree["activation"], ACTIVATIONS, "activation"))
