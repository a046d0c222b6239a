"""A table cut between tracks, into pieces that stay in the cache and can be worked on side by side."""

from collections import Counter
from concurrent.futures import Executor
from dataclasses import replace
from itertools import pairwise

import numpy as np

from bounded_sde.files.tracks.ordering import full_order, stable_order
from bounded_sde.files.tracks.table import Table, ranges

PIECE = 1 << 19  # rows, before rounding to whole tracks
SORTED_TOGETHER = 1 << 16


def cut(table: Table, pool: Executor) -> list[Table]:
    """Pieces and their rows come in order of track, but not always of time."""

    def descends(start: int) -> bool:
        track = table.track[start : start + PIECE + 1]
        return bool((track[1:] < track[:-1]).any())

    table = replace(table, set_aside=Counter())
    if table.is_grid:
        cuts = np.arange(0, len(table), PIECE // max(table.track.shape[1], 1) + 1)
    else:
        if any(pool.map(descends, range(0, len(table), PIECE))):
            table = _sorted_by_track(_clustered(table, pool), pool)
        cuts = np.unique(np.searchsorted(table.track, table.track[::PIECE]))
    return [table.take(slice(*ends)) for ends in pairwise([*cuts, len(table)])]


def _clustered(table: Table, pool: Executor) -> Table:
    """Shuffled rows sorted within short stretches of the file, since fetching each from afar is far slower."""
    if 4 * np.count_nonzero(np.diff(table.track[:PIECE]) < 0) < PIECE:
        return table

    def sort(start: int) -> None:
        rows = slice(start, start + PIECE)
        order = stable_order(table.track[rows])
        for column, out in zip(table.columns, clustered, strict=True):
            column[rows].take(order, out=out[rows], mode="wrap")

    clustered = [np.empty_like(column) for column in table.columns]
    list(pool.map(sort, range(0, len(table), PIECE)))
    return table.with_columns(clustered)


def _sorted_by_track(table: Table, pool: Executor) -> Table:
    """Deal the rows into bins by the leading bits of their track, then sort each bin in the cache."""
    sample = table.track[:: len(table) >> 12 | 1]
    low, high = int(sample.min()), int(sample.max())
    shift = ((high - low) * min(SORTED_TOGETHER, len(table)) // len(table)).bit_length()
    low, high = low >> shift, high >> shift

    def deal(start: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The first row and the size of stretches that each belong to one bin, and where each bin's begin."""
        leading = table.track[start : start + PIECE] >> shift
        first = np.append(0, np.flatnonzero(leading[1:] != leading[:-1]) + 1)
        size, bins = np.diff(first, append=len(leading)), leading[first].clip(low, high).astype(np.int64) - low
        order = stable_order(bins)
        return first[order] + start, size[order], np.searchsorted(bins[order], np.arange(high - low + 2))

    def sort(bin: int) -> None:
        spans = [slice(at[bin], at[bin + 1]) for *_, at in dealt]
        own = [(first[span], size[span]) for (first, size, _), span in zip(dealt, spans, strict=True)]
        rows = ranges(*map(np.concatenate, zip(*own, strict=True)))
        # Reading in the file's order and then shuffling in the cache beats one scattered read.
        columns = [column.take(rows) for column in table.columns]
        track, time = columns[:2]
        # Where times are shuffled too, sorting by them here spares a slower pass later.
        order = full_order(track, time) if (np.diff(time[track == track[0]]) < 0).any() else stable_order(track)
        for column, out in zip(columns, ordered, strict=True):
            column.take(order, out=out[offsets[bin] : offsets[bin + 1]], mode="wrap")  # "raise" would buffer

    dealt = list(pool.map(deal, range(0, len(table), PIECE)))
    offsets = np.sum([np.append(0, np.cumsum(size))[at] for _, size, at in dealt], axis=0)
    ordered = [np.empty_like(column) for column in table.columns]
    list(pool.map(sort, np.flatnonzero(np.diff(offsets))))
    return table.with_columns(ordered)
