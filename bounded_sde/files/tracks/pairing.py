"""Rows in order become runs: stretches of rows that are each one `dt_obs` after the last."""

from collections import Counter
from typing import NamedTuple

import numpy as np

from bounded_sde.files.tracks.outline import kept_rows
from bounded_sde.files.tracks.settings import Settings
from bounded_sde.files.tracks.table import LARGEST, STAY, Source, Table

STARTS_OUT = "exit records with no row before them"


class Runs(NamedTuple):
    length: np.ndarray  # [run], as are the rest
    opens_track: np.ndarray
    start_time: np.ndarray
    ending: np.ndarray  # as in `Status`
    exit_delay: np.ndarray
    exit_state: np.ndarray


class Paired(NamedTuple):
    rows: list[Source]  # those of the runs
    runs: Runs
    counts: Counter[str]
    set_aside: Counter[str]


def pair(table: Table, exact: bool, settings: Settings) -> Paired:
    """The table's runs.

    With `exact`, an exit record's time is the time of the exit even where it lies on the grid.
    """
    dt, tolerance, step, exits = settings.dt_obs, settings.tolerance, table.step, table.exits
    kept = np.ones(len(table), bool)
    last = table.heads + table.sizes - 1
    kept[last[step[last] < dt - tolerance]] = False
    kept[exits] = False
    starts = np.flatnonzero((step < dt - tolerance) | (step > dt + tolerance))
    starts = starts[kept[starts]]
    length = np.add.reduceat(table.weights * kept, starts)

    # After a gap the exit's interval is unknown, so its track is censored where it was last seen.
    closing = exits[step[exits] <= dt + tolerance]
    closed = np.searchsorted(starts, closing) - 1
    ending = np.full(len(starts), STAY, np.int16)
    if table.status:
        ending[closed] = table.status.ending[closing]
    delay = np.full(len(starts), np.nan, np.float32)
    timed = exact | (step[closing] < dt - tolerance)
    delay[closed[timed]] = np.clip(step[closing[timed]] / dt, np.finfo(np.float32).tiny, 1)
    placed = np.logical_and.reduce([np.abs(column[closing]) < LARGEST for column in table.state])
    exit_state = np.full((len(starts), len(table.state)), np.nan, np.result_type(*table.state))
    exit_state[closed] = np.stack([column[closing - ~placed] for column in table.state], axis=1)

    opens = np.isinf(step[starts])
    unborn = int(np.isinf(step[exits]).sum())
    after_gap = len(exits) - len(closing) - unborn
    counts = Counter(
        gaps=int((~opens).sum()) + after_gap,
        irregular_steps=int((step[starts] < 1.5 * dt).sum()),
        exits_without_position=int((~placed).sum()),
    )
    set_aside = {
        STARTS_OUT: unborn,
        "exit records after a gap": after_gap,
        "last rows less than dt_obs after the row before": int((~kept).sum()) - len(exits),
    }
    runs = Runs(length, opens, table.time[starts], ending, delay, exit_state)
    return Paired(list(kept_rows(table, kept)), runs, counts, table.set_aside + Counter(set_aside))
