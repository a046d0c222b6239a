"""How far apart a table's rows are, and thinning those that are closer than `dt_obs`."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from bounded_sde.errors import BsdeError
from bounded_sde.files.tracks.settings import KEY, Settings
from bounded_sde.files.tracks.table import Table, floats

SAMPLE = 1 << 14


def sample(tables: Sequence[Table]) -> list[Table]:
    """The first tracks of each table, with `SAMPLE` rows or so in all."""
    wanted = SAMPLE // len(tables) + 1
    ends = (np.searchsorted(table.track, table.track[:wanted][-1], "right") for table in tables)
    return [table.take(slice(end)) for table, end in zip(tables, ends, strict=True)]


def usual_step(tables: Sequence[Table]) -> float:
    """The median step; NaN if there is none. A track's last step is left out, as it may be cut short."""
    steps = np.concatenate([table.step for table in tables])
    counts = np.concatenate([table.weights for table in tables]) - np.isinf(np.append(steps[1:], np.inf))
    counted = np.isfinite(steps) & (counts > 0)
    if not counted.any():
        return np.nan
    return float(np.quantile(steps[counted], 0.5, weights=counts[counted], method="inverted_cdf"))


def is_finer(step: float, settings: Settings) -> bool:
    return step < settings.dt_obs * 0.6


def require_grid(tables: Sequence[Table], step: float, settings: Settings) -> None:
    """Refuse to thin where that would leave far fewer rows than it should."""
    between = np.concatenate([_off_grid(table, step, settings)[-1] for table in tables])
    if np.mean(~between) < 0.6 * step / settings.dt_obs and not settings.tolerance_stated:
        raise spacing_error(step, settings, "few rows lie a whole number of dt_obs after their track's first")


def _off_grid(table: Table, step: float, settings: Settings) -> tuple[float, np.ndarray, np.ndarray]:
    """The allowance, each row's time since its track's first, and the rows that miss a multiple of `dt_obs`."""
    dt, window = settings.dt_obs, min(settings.tolerance, 0.49 * step)
    since = table.time - np.repeat(table.time[table.heads], table.sizes)
    return window, since, np.abs(since - dt * np.rint(since / dt)) > window


def thinned(table: Table, step: float, end: float, settings: Settings) -> Table:
    """Keep exit records, and the rows a whole number of `dt_obs` after their track's first."""
    window, since, between = _off_grid(table, step, settings)
    between[table.exits] = False
    # Survivors of an interval that outlasts the record make no pair, so its exits cannot count either.
    closing = (table.time + (window - since) % settings.dt_obs - window)[table.exits]
    cut_short = np.zeros(len(table), bool)
    cut_short[table.exits] = closing > end + window
    table = table.without(between, "rows between observation times")
    return table.without(cut_short[~between], "exit records in an interval that outlasts the record")


def place_in_time(table: Table, start: np.ndarray | float, settings: Settings) -> Table:
    """For this package's own files: add start times, and set aside exits between far-apart records.

    Survivors make no pair there, so counting those exits would overstate the risk.
    """
    table = replace(table, time=floats(table.time))
    recorded = np.unique(np.delete(table.time, table.exits))
    spans = np.diff(recorded, prepend=-np.inf, append=recorded[-1:])
    following = np.searchsorted(recorded, table.time[table.exits])
    unseen = spans[following] if recorded.size else np.inf
    late = table.exits[np.flatnonzero(unseen > settings.dt_obs + settings.tolerance)]
    table = replace(table, time=table.time + start)
    return table.without(late, "exit records between recorded times more than dt_obs apart")


def spacing_error(step: float, settings: Settings, problem: str) -> BsdeError:
    usual = "" if np.isnan(step) else f", and the usual step is {step:.6g} (dates count in seconds)"
    return BsdeError(
        f"case.dt_obs: {problem}; dt_obs is {settings.dt_obs:g}{usual}; change it, "
        f"or set {KEY}.tolerance to how far a step may be from it"
    )
