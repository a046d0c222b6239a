"""Coordinates in which the walls are out of reach, so that a generator need not learn their edges.

Within a cushion's width of its face, the distance d to the face becomes width * (1 + log(d / width)). That
sends the face to minus infinity and leaves all else alone. On a clamped wall particles pile up, so there the
logarithm starts some depth behind the wall, and the pile is spread over that strip; clamping restores it.

Cushions are rows of (face, width, depth).
"""

import numpy as np
import torch
from torch import Tensor

from bounded_sde.core.domains import Domain
from bounded_sde.core.vectors import Points, shifted

WIDTH = 0.8  # in units of a jump's travel towards the face
NEAREST = 1e-3  # the least distance that is told from zero, in widths


def travel_near(domain: Domain, face: int, before: Points, after: Points) -> float:
    """The root mean square change of distance to `face`, among the particles that begin nearest to it."""
    first, second = (domain.contact(x, face).distance for x in (before, after))
    near = first <= first.quantile(0.3)
    return max(float((second - first)[near].square().mean().sqrt()), 1e-3 * float(first.max()), 1e-30)


def cushions_for(domain: Domain, faces: list[int], reach: np.ndarray, starts: Tensor, ends: Tensor) -> np.ndarray:
    """Cushions to suit jumps from `starts` to `ends`. `reach` is the size of one step at each face."""
    rows = []
    for face in faces:
        room = float(domain.contact(ends, face).distance.max())
        width = max(min(WIDTH * travel_near(domain, face, ends, starts), room / 2), 1e-3 * reach[face])
        rows.append((face, width, min(2 * reach[face], width / 2) if domain.kinds[face] == "clamp" else 0))
    cushions = np.reshape(rows, (-1, 3))
    # A point that is pushed through a thin hole or notch meets another wall, and would not come back.
    for _ in range(8 if domain.curved and faces else 0):
        there = stretched(domain, ends, cushions, np.random.default_rng(0))
        gaps = (torch.stack(unstretched(domain, there, cushions)) - ends).abs().amax(0)
        if (gaps > 0.02 * cushions[:, 1].max()).double().mean() < 1e-3:
            break
        cushions[:, 1] *= 0.6
    return cushions


def stretched(domain: Domain, states: Points, cushions: np.ndarray, stream: np.random.Generator) -> list[Tensor]:
    rows = list(states)
    for face, width, depth in cushions.tolist():
        distance, normal = domain.contact(rows, int(face))
        height = ((distance + depth) / width).clamp(NEAREST, 1)
        shift = 1 + height.log() - height
        if depth:
            spread = torch.from_numpy(np.abs(stream.standard_normal(len(height)))).to(height)
            shift -= 0.5 * spread * (distance <= 1e-4 * depth)
        rows = shifted(rows, width * shift, normal)
    return rows


def unstretched(domain: Domain, states: Points, cushions: np.ndarray) -> list[Tensor]:
    """Undo `stretched`, up to the clamp."""
    rows = list(states)
    for face, width, depth in reversed(cushions.tolist()):
        distance, normal = domain.contact(rows, int(face))
        logarithm = distance.add_(depth - width).mul_(1 / width).clamp_(-20, 0)
        rows = shifted(rows, logarithm.exp().sub_(logarithm).sub_(1).mul_(width), normal)
    return rows
