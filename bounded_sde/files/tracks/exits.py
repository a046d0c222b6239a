"""The exit rules, which leave each track with at most one exit record, as its last row."""

from dataclasses import replace

import numpy as np

from bounded_sde.errors import BsdeError, suggest
from bounded_sde.files.tracks.names import plain
from bounded_sde.files.tracks.settings import EXIT_CHOICES, KEY, Settings
from bounded_sde.files.tracks.spacing import is_finer
from bounded_sde.files.tracks.table import Status, Table, ranges
from bounded_sde.files.tracks.walls import beyond

BEYOND = "rows beyond a wall that are not exit records"


def choose_rule(tables: list[Table], settings: Settings) -> tuple[str, str]:
    """The rule that applies, and its description."""
    statuses = [table.status for table in tables if table.status]
    if statuses:
        labels = sorted({label for status in statuses for label in status.labels})
        for value in settings.exit_values:
            if plain(value) not in labels:
                raise BsdeError(
                    f"{KEY}.exit.values: {statuses[0].column!r} is never {value!r}; "
                    f"{suggest(plain(value), labels[:20])}"
                )
        exits = sorted({label for status in statuses for label in status.exits})
        return "column", f"{statuses[0].column} in [{', '.join(exits)}]"
    if settings.exit is None and any(table.format == "table" or table.has_status_column for table in tables):
        raise BsdeError(f"{KEY}.exit is missing; say what marks an exit: {EXIT_CHOICES}")
    rule = settings.exit or ("outside" if settings.domain.walls else "none")
    return rule, rule


def apply_rule(table: Table, rule: str, step: float, end: float, settings: Settings) -> Table:
    domain = settings.domain
    if rule == "outside":
        table = _marked(table, beyond(domain, table.state, "absorb", touching=True))
    elif rule == "track_end":
        table = _with_track_ends(table, step, end, settings)
    owners, first = np.unique(np.searchsorted(table.heads, table.exits, "right") - 1, return_index=True)
    after = (table.heads + table.sizes)[owners] - table.exits[first] - 1
    if after.any():
        table = table.without(ranges(table.exits[first] + 1, after), "rows after an exit")
    stray = beyond(domain, table.state, "reflect", "clamp", *(() if rule == "outside" else ("absorb",)))
    stray[table.exits] = False
    return table.without(stray, BEYOND)


def _marked(table: Table, exited: np.ndarray) -> Table:
    marked = replace(table, status=Status(exited, "", (), ()))
    vars(marked).update(heads=table.heads, step=table.step)  # the rows are the same, so these still hold
    return marked


def _with_track_ends(table: Table, step: float, end: float, settings: Settings) -> Table:
    """A last row that is off the time grid, or on a wall, is an exit record.

    Any other shows a particle that is still inside, so a record with no place is added one step later,
    unless the whole record stops there.
    """
    step = step if is_finer(step, settings) else settings.dt_obs
    tolerance = settings.tolerance * step / settings.dt_obs
    last = table.heads + table.sizes - 1
    exited = np.zeros(len(table), bool)
    lag = np.nan_to_num(table.step[last], posinf=step)
    exited[last] = np.abs(lag - step * np.maximum(np.rint(lag / step), 1)) > tolerance
    exited |= beyond(settings.domain, table.state, "absorb", touching=True)
    vanished = last[~np.logical_or.reduceat(exited, table.heads) & (table.time[last] + step <= end + tolerance)]
    rows = np.insert(np.arange(len(table)), vanished + 1, vanished)
    longer, added = _marked(table, exited).take(rows), vanished + np.arange(1, len(vanished) + 1)
    assert longer.status
    longer.time[added] += step
    longer.status.ending[added] = True
    for column in longer.state:
        column[added] = np.nan
    if longer.skipped:
        longer.skipped.counts[added] = 0
    return longer
