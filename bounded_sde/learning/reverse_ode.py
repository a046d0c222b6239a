"""The training-free diffusion model: from normal noise to a displacement, through the neighbours' score.

Both solvers take displacements [anchor, neighbour, coordinate] and noise [anchor, draw, coordinate].
"""

import math

import torch
from torch import Tensor
from torch.nn import functional

SMOOTHING = 0.6  # of the width that Scott's rule gives a kernel density estimate


class _Denoiser:
    """E[d | v] for v = alpha d + beta noise, with d drawn from the neighbours.

    The weights softmax(-|v - alpha d|^2 / (2 beta^2)) are attention with the key (d, |d|^2), which PyTorch
    computes fused and with the maximum taken out, so they never overflow or vanish.
    """

    def __init__(self, displacements: Tensor):
        keys = torch.cat([displacements, displacements.square().sum(-1, keepdim=True)], -1)
        self._size = displacements.shape[-1]
        self._padding = -keys.shape[-1] % 4  # CUDA's fused kernels need that
        self._keys = functional.pad(keys, (0, self._padding))[:, None]

    def __call__(self, v: Tensor, alpha: float, beta: float) -> Tensor:
        query = torch.cat([v * (alpha / beta**2), torch.full_like(v[..., :1], -(alpha**2) / (2 * beta**2))], -1)
        query = functional.pad(query, (0, self._padding))[:, None]
        return functional.scaled_dot_product_attention(query, self._keys, self._keys, scale=1.0)[:, 0, :, : self._size]


def solve_in_angle(displacements: Tensor, noise: Tensor, steps: int) -> Tensor:
    """Midpoint steps in theta, where alpha = cos(theta) and beta = sin(theta), on whitened neighbours.

    There dv/dtheta = (v cos(theta) - E[d | v]) / sin(theta), which vanishes for a Gaussian: only the
    departure from one has to be resolved. The steps stop just short of theta = 0, where each label would
    collapse onto one neighbour. The whitening is triangular, so that a coordinate hangs on the noises up
    to its own, as in a branching generator.
    """
    mean = displacements.mean(1, keepdim=True)
    spread = displacements.std(1, keepdim=True, correction=0)
    standard = ((displacements - mean) / spread.clamp(min=torch.finfo(spread.dtype).tiny)).float()
    ridge = 1e-4 * torch.eye(standard.shape[2], device=standard.device)
    factor = torch.linalg.cholesky(standard.mT @ standard / standard.shape[1] + ridge).mT
    denoise = _Denoiser(standard @ factor.inverse())

    def slope(v: Tensor, theta: float) -> Tensor:
        return (v * math.cos(theta) - denoise(v, math.cos(theta), math.sin(theta))) / math.sin(theta)

    last = SMOOTHING * displacements.shape[1] ** (-1 / (displacements.shape[2] + 4))
    v, size = noise, (math.pi / 2 - last) / steps
    for theta in (math.pi / 2 - step * size for step in range(steps)):
        v = v - size * slope(v - size / 2 * slope(v, theta), theta - size / 2)
    return mean + spread * (v @ factor)


def solve_as_published(displacements: Tensor, noise: Tensor, steps: int) -> Tensor:
    """Euler steps of the paper's (51), with alpha = 1 - tau and beta^2 = tau.

    The singular factors cancel to dz/dtau = (z - (1 + tau) E[d | z]) / (2 tau).
    """
    denoise, z = _Denoiser(displacements.float()), noise
    for step in range(steps, 0, -1):
        tau = step / steps
        z = z - (z - (1 + tau) * denoise(z, 1 - tau, math.sqrt(tau))) / (2 * step)
    return z.to(displacements.dtype)
