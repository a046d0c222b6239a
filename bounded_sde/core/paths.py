"""The result of sampling."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

PER_PATH = ("state", "exit_time", "exit_wall", "exit_state", "context")


@dataclass(frozen=True)
class Paths:
    """Paths in the case's own coordinates. Times count from each path's start."""

    times: np.ndarray  # [time]
    state: np.ndarray  # [path, time, coordinate]; NaN once exited
    exit_time: np.ndarray  # [path]; inf for a survivor
    exit_wall: np.ndarray  # [path]; index into `walls`, -1 for a survivor
    exit_state: np.ndarray  # [path, coordinate]; NaN for a survivor
    context: np.ndarray  # [path, context]: each path's varied parameters and start time
    names: tuple[str, ...]
    walls: tuple[str, ...]
    context_names: tuple[str, ...]

    def __len__(self) -> int:
        return len(self.exit_time)

    def __getitem__(self, paths: slice | np.ndarray) -> Self:
        return replace(self, **{name: getattr(self, name)[paths] for name in PER_PATH})

    def survivors(self, column: int) -> np.ndarray:
        """[path, coordinate] of those still inside at `times[column]`."""
        return self.state[:, column][self.exit_time > self.times[column]]

    def survival(self) -> np.ndarray:
        """The share of the paths that are still inside, at each time."""
        return 1 - np.searchsorted(np.sort(self.exit_time), self.times, side="right") / len(self)
