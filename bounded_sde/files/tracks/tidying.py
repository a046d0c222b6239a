"""One file's table as pieces of complete rows, in order of track and then time."""

from collections import Counter
from concurrent.futures import Executor
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from bounded_sde.files.tracks import spacing
from bounded_sde.files.tracks.ordering import complete_rows, in_order
from bounded_sde.files.tracks.outline import joined, outline
from bounded_sde.files.tracks.pieces import cut
from bounded_sde.files.tracks.settings import Settings
from bounded_sde.files.tracks.table import Table


class TidyFile(NamedTuple):
    pieces: list[Table]  # none of them empty
    set_aside: Counter[str]
    step: float = np.nan  # the usual one
    start: float = np.nan  # of the record
    end: float = np.nan
    is_one_track: bool = False

    @property
    def rows(self) -> int:
        return sum(int(piece.weights.sum()) for piece in self.pieces) + self.set_aside.total()


def tidy(table: Table, name: str, settings: Settings, pool: Executor, outlines: bool = True) -> TidyFile:
    """The pieces are outlines, except where sorting by time or thinning needs every row."""

    def completed(piece: Table) -> Table:
        if outlines and (shorter := complete_rows(outline(piece, settings))).step.min(initial=0) >= 0:
            return shorter
        return complete_rows(piece.unpadded())

    complete = list(pool.map(completed, cut(table, pool)))
    pieces = list(pool.map(lambda piece: in_order(piece, settings, name), complete))
    set_aside = sum((piece.set_aside for piece in pieces), table.set_aside)
    if not (pieces := [replace(piece, set_aside=Counter()) for piece in pieces if len(piece)]):
        return TidyFile([], set_aside)
    sample = spacing.sample(pieces)
    if spacing.is_finer(step := spacing.usual_step(sample), settings):
        if any(piece.skipped and piece.skipped.counts.any() for piece in pieces):
            return tidy(table, name, settings, pool, outlines=False)
        spacing.require_grid(sample, step, settings)
    complete = [piece for piece in complete if len(piece)]
    start, end = min(piece.time.min() for piece in complete), max(piece.time.max() for piece in complete)
    is_one_track = bool(complete[0].track[0] == complete[-1].track[-1])
    return TidyFile(list(joined(pieces)), set_aside, step, float(start), float(end), is_one_track)
