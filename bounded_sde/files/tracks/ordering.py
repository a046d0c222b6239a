"""Complete rows, in order of track and then time."""

from dataclasses import replace

import numpy as np

from bounded_sde.errors import BsdeError
from bounded_sde.files.tracks.settings import KEY, Settings
from bounded_sde.files.tracks.table import Table

LARGEST = 9e36  # NetCDF fills cells that were never written with 9.97e36, and need not declare it


def complete_rows(table: Table) -> Table:
    table = table.without(_missing(table.time), "rows with no time")
    unplaced = np.unique(np.concatenate([_missing(column) for column in table.state]))
    # An exit counts even if its place is unknown: dropping it would overstate survival.
    table = table.without(np.setdiff1d(unplaced, table.exits), "rows with a missing coordinate")
    return table if table.time.dtype == np.float64 else replace(table, time=table.time.astype(float))


def in_order(table: Table, settings: Settings, file: str) -> Table:
    """For a table whose rows are already grouped by track."""
    if (shortest := table.step.min(initial=np.inf)) < 0:
        by_time = np.argsort(table.time)
        table = table.take(by_time[stable_order(table.track[by_time])])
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


def _missing(values: np.ndarray) -> np.ndarray:
    with np.errstate(over="ignore", invalid="ignore"):
        size = float(values @ values) ** 0.5  # one quick pass clears most columns
    if size < LARGEST:
        return np.empty(0, np.int64)
    return np.flatnonzero(~(np.abs(values) < LARGEST))


def stable_order(track: np.ndarray) -> np.ndarray:
    """A stable argsort, as one plain sort of track and row packed together: several times faster."""
    bits = len(track).bit_length()
    if max(-int(track.min()), int(track.max())) >> (62 - bits):
        track = np.unique(track, return_inverse=True)[1]
    keys = track.astype(np.int64) << bits
    keys |= np.arange(len(track))
    keys.sort()
    keys &= (1 << bits) - 1
    return keys
