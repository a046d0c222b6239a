"""Complete rows, in order of track and then time."""

from dataclasses import replace

import numpy as np

from bounded_sde.errors import BsdeError
from bounded_sde.files.tracks.settings import KEY, Settings
from bounded_sde.files.tracks.table import LARGEST, Table


def complete_rows(table: Table) -> Table:
    table = table.without(~(np.abs(table.time) < LARGEST), "rows with no time")
    unplaced = ~np.logical_and.reduce([np.abs(column) < LARGEST for column in table.state])
    unplaced[table.exits] = False  # an exit counts even if its place is unknown: dropping it would overstate survival
    table = table.without(unplaced, "rows with a missing coordinate")
    return table if table.time.dtype == np.float64 else replace(table, time=table.time.astype(float))


def in_order(table: Table, settings: Settings, file: str) -> Table:
    """For a table whose rows are already grouped by track."""
    if (shortest := table.step.min(initial=np.inf)) < 0:
        table = table.take(full_order(table.track, table.time))
        shortest = table.step.min()
    if shortest > 0:
        return table
    repeats = np.flatnonzero(table.step == 0)
    if settings.duplicates == "set_aside":
        return table.without(np.isin(table.track, table.track[repeats]), "rows of tracks that repeat a time")
    track, time = table.track[repeats[0]], table.time[repeats[0]]
    name = np.asarray(track if table.ids is None else table.ids[track]).item()
    raise BsdeError(
        f"{file}: track {name!r} has two rows at time {time:.12g}, as a track that splits has; "
        f"check {KEY}.track and {KEY}.time, or set {KEY}.duplicates: set_aside to leave such tracks out"
    )


def full_order(track: np.ndarray, time: np.ndarray) -> np.ndarray:
    by_time = np.argsort(time)
    return by_time.take(stable_order(track.take(by_time)))


def stable_order(track: np.ndarray) -> np.ndarray:
    """A stable argsort, as one plain sort of track and row packed together: several times faster."""
    low, bits = track.min(), len(track).bit_length()
    width = (int(track.max()) - int(low)).bit_length() + bits
    if width > 63:
        return np.argsort(track, kind="stable")
    keys = np.subtract(track, low, dtype=np.uint32 if width <= 32 else np.uint64, casting="unsafe")
    keys <<= bits
    keys |= np.arange(len(track), dtype=keys.dtype)
    keys.sort()
    return np.bitwise_and(keys, (1 << bits) - 1, dtype=np.intp, casting="unsafe")
