"""Most rows are routine: well inside the domain, and one `dt_obs` from such a row on either side.

No rule can change what becomes of one, except along with the row after it. So the rules and the pairing
work on an outline that skips them, and only finding and copying them takes time for every row.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import groupby

import numpy as np

from bounded_sde.files.tracks import walls
from bounded_sde.files.tracks.settings import Settings
from bounded_sde.files.tracks.table import STAY, Skipped, Source, Table, ranges

JOINED = 1 << 17  # rows


def outline(table: Table, settings: Settings) -> Table:
    """For a grid, or a table whose rows are grouped by track."""
    calm = walls.well_inside(settings.domain, [column.ravel() for column in table.state])
    if table.status:
        calm &= table.status.ending.ravel() == STAY
    linked = _follows(table.track, table.time, settings) & calm  # to the row before
    linked[1:] &= calm[:-1]
    routine = np.zeros_like(linked)
    np.logical_and(linked[:-1], linked[1:], out=routine[:-1])
    if not (table.is_grid or routine.any()):
        return table
    shown = np.flatnonzero(table.filled.ravel() ^ routine if table.is_grid else ~routine)
    counts = (np.diff(shown, prepend=0) - 1) * linked[shown]
    shorter = table.take(np.divmod(shown, table.track.shape[1]) if table.is_grid else shown)
    return replace(shorter, skipped=Skipped(counts, shown, [Source(table.state, routine)], settings.dt_obs))


def joined(tables: Sequence[Table]) -> Iterator[Table]:
    """Neighbouring outlines as one, since a small table costs nearly as much to work on as a large one."""
    sizes = np.cumsum([len(table) for table in tables]) // JOINED
    for (_, outlined), group in groupby(zip(sizes, tables, strict=True), lambda pair: (pair[0], bool(pair[1].skipped))):
        parts = [table for _, table in group]
        yield from [_join(parts)] if outlined else parts


def kept_rows(table: Table, kept: np.ndarray) -> Iterator[Source]:
    """The `kept` rows of the table, and those skipped before them."""
    if not table.skipped:
        yield Source(table.state, kept)
        return
    rows, counts, start = table.skipped.rows[kept], table.skipped.counts[kept], 0
    for source in table.skipped.sources:
        own, chosen = slice(*np.searchsorted(rows, [start, start + len(source.chosen)])), source.chosen
        shown = rows[own] - start
        if counts[own].sum() < np.count_nonzero(chosen):  # some routine rows were set aside
            chosen[:] = False
            shown = ranges(shown - counts[own], counts[own] + 1)
        chosen[shown] = True
        start += len(chosen)
        yield source


def _join(tables: list[Table]) -> Table:
    sources = [source for table in tables if table.skipped for source in table.skipped.sources]
    whole = tables[0].with_columns(map(np.concatenate, zip(*(table.columns for table in tables), strict=True)))
    assert whole.skipped
    starts = np.cumsum([0, *(len(source.chosen) for source in sources[:-1])])
    rows = whole.skipped.rows + np.repeat(starts, [len(table) for table in tables])
    return replace(whole, skipped=whole.skipped._replace(rows=rows, sources=sources))


def _follows(track: np.ndarray, time: np.ndarray, settings: Settings) -> np.ndarray:
    """The flat mask of the rows that come one `dt_obs` after the row before, in the same track."""
    shortest, longest = settings.dt_obs - settings.tolerance, settings.dt_obs + settings.tolerance
    if whole := time.dtype.kind == "i":
        shortest, longest = math.ceil(shortest), math.floor(longest)
    if time.ndim == 2 and not time.strides[0]:
        time = time[:1]  # all the tracks share it
    later, earlier = time[..., 1:], time[..., :-1]
    with np.errstate(invalid="ignore", over="ignore"):
        step = np.subtract(later, earlier, dtype=np.int64 if whole else np.float64)
    follows = np.zeros(time.shape, bool)
    np.logical_and(step >= shortest, step <= longest, out=follows[..., 1:])
    if track.ndim == 1:
        follows[1:] &= track[1:] == track[:-1]
    return np.broadcast_to(follows, track.shape).ravel()
