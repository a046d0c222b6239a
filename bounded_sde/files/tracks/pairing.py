"""Rows in order become runs: stretches of rows that are each one `dt_obs` after the last."""

from collections import Counter
from typing import NamedTuple

import numpy as np

from bounded_sde.files.tracks.ordering import LARGEST
from bounded_sde.files.tracks.settings import Settings
from bounded_sde.files.tracks.table import STAY, Table

STARTS_OUT = "exit records with no row before them"


class Runs(NamedTuple):
    state: np.ndarray  # [row, coordinate]
    length: np.ndarray  # [run], as are the rest
    opens_track: np.ndarray
    start_time: np.ndarray
    ending: np.ndarray  # as in `Status`
    exit_delay: np.ndarray
    exit_state: np.ndarray


def pair(table: Table, exact: bool, settings: Settings) -> tuple[Runs, Counter[str], Counter[str]]:
    """The runs, what was counted on the way, and what was set aside.

    With `exact`, an exit record's time is the time of the exit even where it lies on the grid.
    """
    dt, tolerance, step, exits = settings.dt_obs, settings.tolerance, table.step, table.exits
    kept = np.ones(len(table), bool)
    last = table.heads + table.sizes - 1
    kept[last[step[last] < dt - tolerance]] = False
    kept[exits] = False
    dropped = last[~kept[last]]
    starts = np.flatnonzero((step < dt - tolerance) | (step > dt + tolerance))
    starts = starts[kept[starts]]
    state = np.stack([column[kept] for column in table.state], axis=1)
    length = np.diff(starts - np.searchsorted(dropped, starts), append=len(state))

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
    exit_state = np.full((len(starts), len(table.state)), np.nan, state.dtype)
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
        "last rows less than dt_obs after the row before": len(dropped) - len(exits),
    }
    runs = Runs(state, length, opens, table.time[starts], ending, delay, exit_state)
    return runs, counts, table.set_aside + Counter(set_aside)
