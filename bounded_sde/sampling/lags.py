"""Where each lag may be used, and the fewest jumps that make up a span."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import torch
from torch import Tensor

from bounded_sde.sampling.rollout import take, where_true


@lru_cache(maxsize=4096)
def fewest_jumps(span: int, lags: tuple[int, ...]) -> tuple[int, ...]:
    """Lags that add up to `span`, longest first. `lags` is sorted, and starts with 1.

    >>> fewest_jumps(6, (1, 3, 4))
    (3, 3)
    """
    longest = lags[-1]
    repeats = max(span // longest - 4, 0)
    best: list[tuple[int, ...]] = [()]
    for total in range(1, span - repeats * longest + 1):
        best.append(min(((lag, *best[total - lag]) for lag in reversed(lags) if lag <= total), key=len))
    return (longest,) * repeats + tuple(sorted(best[-1], reverse=True))


@dataclass(frozen=True)
class Regions:
    """A k-d tree over state and context, stored as a heap. Its leaves hold equal shares of the data."""

    axis: np.ndarray
    cut: np.ndarray

    def __len__(self) -> int:
        return len(self.axis) + 1

    @classmethod
    def of(cls, points: np.ndarray, depth: int) -> Regions:
        """Split `points`, [axis, point], across each axis in turn."""
        parts, axes, cuts = [points], [], []
        for node in range(2**depth - 1):
            part, axis = parts[node], ((node + 1).bit_length() - 1) % len(points)
            cut = float(np.median(part[axis])) if part.size else 0.0
            parts += [part[:, part[axis] <= cut], part[:, part[axis] > cut]]
            axes.append(axis)
            cuts.append(cut)
        return cls(np.array(axes, dtype=np.int64), np.array(cuts))

    def locate(self, points: Tensor) -> Tensor:
        axis, cut = (torch.from_numpy(array).to(points.device) for array in (self.axis, self.cut))
        node = torch.zeros(points.shape[1], dtype=torch.long, device=points.device)
        for level in range(len(self.axis).bit_length()):
            node = 2 * node + 1 + (points[int(axis[2**level - 1])] > cut.index_select(0, node))
        return node - len(self.axis)

    def among(self, points: Tensor, extent: np.ndarray, chosen: np.ndarray) -> Tensor | None:
        """Which points lie in the `chosen` regions; None if their `extent` shows that none does."""
        boxes = np.tile(extent + np.array([[-1], [1]]) * (np.abs(extent) + 1), (2 * len(self) - 1, 1, 1))
        for node, (axis, cut) in enumerate(zip(self.axis, self.cut, strict=True)):
            boxes[2 * node + 1 : 2 * node + 3] = boxes[node]
            boxes[2 * node + 1, 1, axis] = boxes[2 * node + 2, 0, axis] = cut
        low, high = boxes[len(self.axis) :][chosen].transpose(1, 0, 2)
        if not (reached := ((low < extent[1]) & (high >= extent[0])).all(1)).any():
            return None
        # Comparing with the box round those regions is far cheaper than walking the tree.
        near = where_true(~_outside(points, extent, low[reached].min(0), high[reached].max(0)))
        found = torch.zeros(points.shape[1], dtype=torch.bool, device=points.device)
        return found.scatter_(0, near, torch.from_numpy(chosen).to(points.device)[self.locate(take(points, near))])


def extent_of(points: Tensor) -> np.ndarray:
    """[2, axis]: the least and the greatest."""
    return torch.stack([points.amin(1), points.amax(1)]).cpu().double().numpy()


def beyond(points: Tensor, extent: np.ndarray, ends: np.ndarray, margin: float) -> Tensor | None:
    """Which points lie outside `ends`, [2, axis], widened by a share of its width; None if none does."""
    slack = margin * (ends[1] - ends[0])
    low, high = torch.from_numpy(np.array([ends[0] - slack, ends[1] + slack])).to(points.dtype).numpy()
    return _outside(points, extent, low, high) if (extent[0] < low).any() or (extent[1] > high).any() else None


def _outside(points: Tensor, extent: np.ndarray, low: np.ndarray, high: np.ndarray) -> Tensor:
    found = torch.zeros(points.shape[1], dtype=torch.bool, device=points.device)
    for axis in np.flatnonzero(extent[0] < low):
        found |= points[axis] < low[axis]
    for axis in np.flatnonzero(extent[1] > high):
        found |= points[axis] > high[axis]
    return found
