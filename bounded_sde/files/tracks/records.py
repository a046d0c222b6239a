"""Paths as records: the layout that `export` writes and the readers recognise."""

import numpy as np

from bounded_sde.core.paths import Paths

PATH, TIME, WALL, START = "path", "time", "exit_wall", "start_time"
EMPTY, INSIDE = -1, 0  # status codes; an exit's is 1 + the index of its wall


def records(paths: Paths) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Time, state and status by [path, record]. An exit takes the place of the first state it precedes."""
    inside = ~np.isnan(paths.state[:, :, 0])
    time, state = np.where(inside, paths.times.astype(float), np.nan), paths.state.copy()
    status = np.where(inside, np.int16(INSIDE), np.int16(EMPTY))
    seen = inside.sum(1)
    exited = np.flatnonzero((paths.exit_wall >= 0) & (seen < len(paths.times)))
    cells = exited, seen[exited]
    time[cells], state[cells] = paths.exit_time[exited], paths.exit_state[exited]
    status[cells] = paths.exit_wall[exited] + 1
    return time, state, status


def context_columns(paths: Paths) -> dict[str, np.ndarray]:
    names = [START if name == "t" else name for name in paths.context_names]
    return dict(zip(names, paths.context.T, strict=True))
