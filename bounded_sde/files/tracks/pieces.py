"""A table cut between tracks, into pieces that stay in the cache and can be paired side by side."""

from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from itertools import pairwise

import numpy as np
import torch

from bounded_sde.files.tracks.ordering import stable_order
from bounded_sde.files.tracks.table import Table

STRETCH = 1 << 10  # rows, before rounding to whole tracks
PIECE = 1 << 18
SAMPLE = 1 << 16


class Pieces:
    def __init__(self, table: Table):
        self._table, track = replace(table, set_aside=Counter()), table.track
        self._order = stable_order(track) if (track[1:] < track[:-1]).any() else None
        marks = track[::STRETCH] if self._order is None else track[self._order[::STRETCH]]
        self._cuts = np.append(np.searchsorted(track, np.unique(marks), sorter=self._order), len(table))
        self.is_one_track = len(self._cuts) == 2 and track.min() == track.max()

    def sample(self) -> Table:
        """Whole tracks from all over the table."""
        stretches = list(pairwise(self._cuts))[:: max(len(self._table) // SAMPLE, 1)]
        return self._take(np.concatenate([np.arange(*ends) for ends in stretches]))

    def map[Result](self, work: Callable[[Table], Result]) -> Iterator[Result]:
        wanted = [*range(0, len(self._table), PIECE), len(self._table)]
        cuts = np.unique(self._cuts[np.searchsorted(self._cuts, wanted)])
        with ThreadPoolExecutor(torch.get_num_threads()) as pool:
            yield from pool.map(lambda ends: work(self._take(slice(*ends))), pairwise(cuts))

    def _take(self, rows: slice | np.ndarray) -> Table:
        return self._table.take(rows if self._order is None else self._order[rows])
