"""NumPy arrays [path, time, coordinate], padded with NaN."""

from pathlib import Path

import numpy as np

from bounded_sde.errors import BsdeError
from bounded_sde.files.tracks.names import locate
from bounded_sde.files.tracks.settings import KEY, Settings
from bounded_sde.files.tracks.status import read_status
from bounded_sde.files.tracks.table import Table, from_grid


def read(path: Path, settings: Settings) -> Table:
    with path.open("rb") as stream:
        loaded = np.load(stream, allow_pickle=False)
        arrays = {"state": loaded} if isinstance(loaded, np.ndarray) else loaded
        names = list(arrays)
        if len(names) > 1 and "state" not in names:
            raise BsdeError(f"{KEY}.file: this archive has no array `state`; save a spreadsheet as CSV")

        def array(name: str, key: str, *shapes: tuple[int, ...]) -> np.ndarray:
            values = arrays[names[locate(name, names, key)[0]]]
            if values.shape not in shapes:
                raise BsdeError(f"{key}: {name!r} has the shape {values.shape}; expected {shapes[0]}")
            return values

        state = np.atleast_3d(arrays["state" if "state" in names else next(iter(names), "state")])
        if state.shape[2:] != (len(settings.names),) or state.dtype.kind not in "fiu":
            raise BsdeError(
                f"case.state: expected numbers [path, time, {len(settings.names)} coordinates], "
                f"got {state.dtype} {state.shape}"
            )
        grid = state.shape[:2]
        time, status = np.arange(grid[1]) * settings.dt_obs, None
        if name := settings.time or next((name for name in ("times", "time", "t") if name in names), None):
            time = array(name, f"{KEY}.time", grid[1:], grid)
        if column := settings.exit_column:
            status = read_status(column, array(column, f"{KEY}.exit.column", grid), settings)
    flagged = "status" in names or "exit_time" in names
    return from_grid("numpy", time, list(np.moveaxis(state, 2, 0)), status, has_status_column=flagged)
