"""Adam, optionally in the eigenbasis of each layer's gradient covariance (SOAP, Vyas et al. 2024).

On small networks that rotation gives several times the accuracy for the same time, and accuracy per
weight is what makes a surrogate fast.
"""

from itertools import chain

import torch
from torch import Tensor

MOMENTUM, MEMORY = 0.95, 0.99


class Optimiser:
    """All state lives in tensors that are updated in place, so that a CUDA graph can replay `step`."""

    def __init__(self, layers: list[Tensor], rotate: bool, weight_decay: float):
        self._layers, self._rotate, self._weight_decay = layers, rotate, weight_decay
        self.rate, self._steps = layers[0].new_zeros(()), layers[0].new_zeros(())
        self._mean, self._square = ([torch.zeros_like(layer) for layer in layers] for _ in range(2))
        self._covariances = [[layer.new_zeros(size, size) for size in layer.shape] for layer in layers]
        self._bases = [[torch.eye(size, device=layer.device) for size in layer.shape] for layer in layers]

    @property
    def state(self) -> list[Tensor]:
        return [self._steps, *self._mean, *self._square, *chain(*self._covariances, *self._bases)]

    @torch.no_grad()
    def step(self, gradients: tuple[Tensor, ...]) -> None:
        self._steps += 1
        rate = self.rate * (1 - MEMORY**self._steps).sqrt() / (1 - MOMENTUM**self._steps)
        for i, (layer, gradient) in enumerate(zip(self._layers, gradients, strict=True)):
            if self._weight_decay:
                gradient = gradient + self._weight_decay * layer
            mean = self._mean[i].lerp_(gradient, 1 - MOMENTUM)
            left, right = self._bases[i]
            if self._rotate:
                self._covariances[i][0].addmm_(gradient, gradient.T, beta=MEMORY)
                self._covariances[i][1].addmm_(gradient.T, gradient, beta=MEMORY)
                gradient, mean = left.T @ gradient @ right, left.T @ mean @ right
            square = self._square[i].lerp_(gradient * gradient, 1 - MEMORY)
            # After a change of basis the old squares can be far too small for a step or two.
            update = (mean / (square.sqrt() + 1e-12)).clamp_(-2, 2)
            layer.addcmul_(left @ update @ right.T if self._rotate else update, rate, value=-1)

    def refresh_bases(self) -> None:
        if self._rotate:
            for covariances, bases in zip(self._covariances, self._bases, strict=True):
                for covariance, basis in zip(covariances, bases, strict=True):
                    basis.copy_(torch.linalg.eigh(covariance.cpu().double()).eigenvectors)
