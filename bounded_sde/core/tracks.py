"""Observed motion, simulated or imported, in the one form that learning reads."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from bounded_sde.core.paths import Paths

PER_RUN = ("length", "track", "start_time", "params", "exit_wall", "exit_delay", "exit_state")


@dataclass(frozen=True)
class Tracks:
    """Runs of observations, each unbroken and one `dt_obs` apart, laid end to end in `state`.

    A track with gaps is several runs. A run either exits in the interval after its last row, or is
    censored there: nothing is known of that interval.
    """

    state: np.ndarray  # [row, coordinate]; every row is a particle that has not left
    length: np.ndarray  # [run], int64, 1 or more rows
    track: np.ndarray  # [run], int64; the whole track that a run belongs to, counted from 0
    start_time: np.ndarray  # [run], float64
    params: np.ndarray  # [run, varied parameter]
    exit_wall: np.ndarray  # [run], int16; index into `walls`, -1 where censored
    exit_delay: np.ndarray  # [run], float32; the share of the last interval before the exit, NaN if unknown
    exit_state: np.ndarray  # [run, coordinate]; NaN where censored
    walls: tuple[str, ...]  # the domain's walls, or ("exit",) where exits do not lie on known walls
    end_time: float  # when the record stops for every track

    @property
    def first_row(self) -> np.ndarray:
        return np.cumsum(self.length) - self.length

    def select(self, runs: np.ndarray) -> Self:
        """The runs where the mask `runs` is true."""
        per_run = {name: getattr(self, name)[runs] for name in PER_RUN}
        return replace(self, state=self.state[np.repeat(runs, self.length)], **per_run)


def tracks_from_paths(blocks: Iterable[Paths], capacity: int) -> Tracks:
    """Join blocks of paths that were recorded at every `dt_obs`, with at most `capacity` rows in all."""
    runs: dict[str, list[np.ndarray]] = {name: [] for name in PER_RUN}
    rows = paths = 0
    for block in blocks:
        if not paths:  # pages that are never written cost no memory
            state = np.empty((capacity, len(block.names)), block.state.dtype)
        inside = ~np.isnan(block.state[:, :, 0])
        length = inside.sum(1)
        count = int(length.sum())
        for axis in range(len(block.names)):
            state[rows : rows + count, axis] = block.state[:, :, axis][inside]
        timed = "t" in block.context_names
        delay = (block.exit_time - block.times[length - 1]) / block.times[1]
        for name, values in {
            "length": length,
            "track": np.arange(paths, paths + len(block)),
            "start_time": block.context[:, -1].astype(float) if timed else np.zeros(len(block)),
            "params": block.context[:, : len(block.context_names) - timed],
            "exit_wall": block.exit_wall,
            "exit_delay": np.where(block.exit_wall >= 0, delay, np.nan).astype(np.float32),
            "exit_state": block.exit_state,
        }.items():
            runs[name].append(values)
        rows, paths = rows + count, paths + len(block)
    joined = {name: np.concatenate(parts) for name, parts in runs.items()}
    end_time = float(joined["start_time"].max() + block.times[-1])
    return Tracks(state=state[:rows], walls=block.walls, end_time=end_time, **joined)
