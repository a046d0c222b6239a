"""The perceptron that every part of a surrogate is made of, and how it is stored as plain arrays."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any, Self

import torch
from torch import Tensor
from torch.nn import functional

from bounded_sde.errors import check_choice

ACTIVATIONS: dict[str, Callable[[Tensor], Tensor]] = {
    "hardswish": functional.hardswish,
    "leaky_relu": functional.leaky_relu,
    "silu": functional.silu,
    "tanh": torch.tanh,
}
# What each maps to 1.
UNIT_INPUT = {"hardswish": (33**0.5 - 3) / 2, "leaky_relu": 1.0, "silu": 1.2784645427610738, "tanh": 20.0}
# oneDNN compiles a kernel for each size, so it gets only multiples of this. A power of two would thrash the cache.
GRAIN = 2112
CHUNK = {"cpu": 8 * GRAIN, "cuda": 1 << 20}  # on a CPU, what keeps a layer's output in the cache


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
        if activation in ("hardswish", "silu"):  # their slope at 0 is a half
            layers = [layer * 1.6 for layer in layers]
        layers[-1] *= 0.05
        return cls(layers, activation)

    def __call__(self, inputs: Tensor, outputs: int | None = None, dropout: Callable | None = None) -> Tensor:
        """All outputs, or only the first `outputs`."""
        *body, last = self._with_constant_unit()

        def forward(hidden: Tensor, layer: Callable) -> Tensor:
            for weight in body:
                hidden = layer(weight, hidden, self.activation)
                if dropout is not None:
                    hidden = torch.cat([hidden[:1], dropout(hidden[1:])])
            return layer(last[:outputs], hidden, None)

        count = inputs.shape[1]
        if count < GRAIN:
            return forward(inputs, _layer)
        fused = inputs.is_cpu and not torch.is_grad_enabled() and torch.backends.mkldnn.is_available()
        chunks = (functional.pad(inputs, (0, -count % GRAIN)) if fused else inputs).split(CHUNK[last.device.type], 1)
        return torch.cat([forward(chunk, _fused_layer if fused else _layer) for chunk in chunks], 1)[:, :count]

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


def _layer(weight: Tensor, inputs: Tensor, activation: str | None) -> Tensor:
    return weight @ inputs if activation is None else ACTIVATIONS[activation](weight @ inputs)


def _fused_layer(weight: Tensor, inputs: Tensor, activation: str | None) -> Tensor:
    """`_layer` by the operator that torch.compile would choose: one pass, and the widest vectors on AMD too."""
    slope = [0.01] if activation == "leaky_relu" else []
    return torch.ops.mkldnn._linear_pointwise(
        weight, inputs.contiguous().T, None, {"silu": "swish", None: "none"}.get(activation, activation), slope, ""
    )
