"""Where each lag may be used, and the fewest jumps that make up a span."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import torch
from torch import Tensor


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
    def of(cls, points: np.ndarray, depth: int) -> "Regions":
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

    def among(self, points: Tensor, chosen: np.ndarray) -> Tensor | None:
        """Which points lie in the `chosen` regions; None if a glance at the points' extent shows that none does."""
        low, high = points.amin(1).tolist(), points.amax(1).tolist()
        reached = [True]
        for node, (axis, cut) in enumerate(zip(self.axis, self.cut, strict=True)):
            reached += [reached[node] and low[axis] <= cut, reached[node] and high[axis] > cut]
        if not (chosen & reached[len(self.axis) :]).any():
            return None
        return torch.from_numpy(chosen).to(points.device)[self.locate(points)]


def beyond(points: Tensor, ends: np.ndarray, margin: float) -> Tensor | None:
    """Which points lie outside `ends`, [2, axis], widened by a share of its width; None if none does."""
    slack = margin * (ends[1] - ends[0])
    low, high = torch.from_numpy(np.array([ends[0] - slack, ends[1] + slack])).to(points)
    if not ((points.amin(1) < low) | (points.amax(1) > high)).any():
        return None
    return ((points < low[:, None]) | (points > high[:, None])).any(0)
