"""A soft approach to clamped walls.

Particles pile up on a clamped wall, with a thin layer beside it. A generator that overshoots gets no
gradient back, and soon puts the whole layer on the wall. So it works in a coordinate that is stretched
near the wall, in which the pile is spread over a strip just behind it; clamping then restores the pile.

Cushions are rows of (axis, wall, inward sign, depth of the strip, range of the stretch).
"""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from bounded_sde.core.domains import Domain


def cushions_for(domain: Domain, reach: np.ndarray, travel: np.ndarray) -> np.ndarray:
    """`reach` is the size of one step at each face, and `travel` that of this jump along each axis."""
    rows = []
    for face in domain.faces("clamp"):
        normal = np.array(domain.contact(torch.zeros(len(travel), 1), face).normal)
        axis = int(np.abs(normal).argmax())
        stretch = min(max(0.4 * travel[axis], reach[face]), (domain.high[axis] - domain.low[axis]) / 20)
        wall = (domain.low if normal[axis] > 0 else domain.high)[axis]
        rows.append((axis, wall, normal[axis], min(2 * reach[face], stretch), stretch))
    return np.reshape(rows, (-1, 5))


def stretched(states: Tensor, cushions: np.ndarray, stream: np.random.Generator) -> Tensor:
    rows = list(states)
    for axis, wall, sign, depth, stretch in cushions.tolist():
        distance = sign * (states[int(axis)] - wall)
        height = (distance.clamp(min=0) + depth) / stretch
        spread = torch.from_numpy(np.abs(stream.standard_normal(len(height)))).to(height)
        shift = (-(-height).expm1()).log() - spread * (distance <= 1e-4 * depth)
        rows[int(axis)] = rows[int(axis)] + sign * stretch * shift
    return torch.stack(rows)


def unstretch(states: Tensor, cushions: np.ndarray) -> None:
    """Undo `stretched` in place, up to the clamp."""
    for axis, wall, sign, depth, stretch in cushions.tolist():
        row = states[int(axis)]
        row.add_(functional.softplus((row - (wall - sign * depth)) * (-sign / stretch)), alpha=sign * stretch)


def overshoot(states: Tensor, cushions: np.ndarray) -> Tensor:
    """How far stretched states lie behind clamped walls, which is what folding them takes away."""
    rows = [torch.zeros_like(row) for row in states]
    for axis, wall, sign, *_ in cushions.tolist():
        rows[int(axis)] = rows[int(axis)] + sign * (sign * (states[int(axis)] - wall)).clamp(max=0)
    return torch.stack(rows)
