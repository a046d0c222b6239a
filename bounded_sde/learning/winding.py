"""How far tracks have gone round periodic axes, which their wrapped coordinates do not tell."""

import numpy as np
import torch
from torch import Tensor

CHUNK = 1 << 20


class Winding:
    """Each step from one row to the next is taken to go the short way round."""

    def __init__(self, state: Tensor, periods: np.ndarray):
        """`state` is [row, coordinate]."""
        self._state, self._periods = state, periods.tolist()
        self._turns = {int(axis): self._count(int(axis)) for axis in np.flatnonzero(periods)}

    def _count(self, axis: int) -> Tensor:
        """Whole turns so far. The count may overflow, since only its differences within a window are used."""
        turns = self._state.new_zeros(len(self._state), dtype=torch.int16)
        for first in range(0, len(turns), CHUNK):
            steps = self._state[first : first + CHUNK + 1, axis].diff()
            crossings = (steps / self._periods[axis]).round_().long()
            turns[first + 1 : first + CHUNK + 1] = turns[first] - crossings.cumsum(0)
        return turns

    def travel(self, first: Tensor, last: Tensor) -> dict[int, Tensor]:
        """Along each periodic axis, from the rows `first` to the rows `last`."""
        return {
            axis: self._state[last, axis]
            - self._state[first, axis]
            + self._periods[axis] * (turns[last] - turns[first])
            for axis, turns in self._turns.items()
        }
