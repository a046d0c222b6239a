"""The one form that every reader yields: a row for each observation."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

OWN_FORMAT = "bounded-sde"
STAY, EXIT, FIRST_WALL = 0, 1, 2


class Status(NamedTuple):
    """What a status column says of each row."""

    ending: np.ndarray  # [row]; STAY, EXIT, or FIRST_WALL + the index of a wall that the status names
    column: str
    labels: Sequence[str]  # all that the column holds or declares
    exits: Sequence[str]  # those that mark an exit


class Clock(NamedTuple):
    """The date at which a table's time, in seconds, is 0."""

    epoch: float  # seconds since 1970
    calendar: str = "proleptic_gregorian"


@dataclass(frozen=True)
class Table:
    format: str
    track: np.ndarray  # [row], integers
    time: np.ndarray  # [row], floats
    state: Sequence[np.ndarray]  # [coordinate][row]
    status: Status | None = None
    ids: Any = None  # what the file calls each value of `track`, where that differs
    clock: Clock | None = None
    has_status_column: bool = False  # one that no rule reads, so exits may be hiding in it
    set_aside: Counter[str] = field(default_factory=Counter)

    def __len__(self) -> int:
        return len(self.track)

    @cached_property
    def heads(self) -> np.ndarray:
        """The first row of each track, once the rows are in order."""
        return np.append(0, np.flatnonzero(self.track[1:] != self.track[:-1]) + 1)[: len(self)]

    @cached_property
    def sizes(self) -> np.ndarray:
        return np.diff(self.heads, append=len(self))

    @cached_property
    def step(self) -> np.ndarray:
        """The time since the row before; inf at the head of a track."""
        step = np.empty(len(self))
        np.subtract(self.time[1:], self.time[:-1], out=step[1:])
        step[self.heads] = np.inf
        return step

    @cached_property
    def exits(self) -> np.ndarray:
        """The rows that are exit records."""
        return np.flatnonzero(self.status.ending != STAY) if self.status else np.empty(0, np.int64)

    def take(self, rows: np.ndarray | slice) -> Self:
        status = self.status and self.status._replace(ending=self.status.ending[rows])
        state = [column[rows] for column in self.state]
        return replace(self, track=self.track[rows], time=self.time[rows], state=state, status=status)

    def without(self, rows: np.ndarray, reason: str) -> Self:
        """Set aside the rows that a mask or a list of indices picks."""
        picked = np.flatnonzero(rows) if rows.dtype == bool else rows
        if not picked.size:
            return self
        kept = np.ones(len(self), bool)
        kept[picked] = False
        return replace(self.take(kept), set_aside=self.set_aside + Counter({reason: picked.size}))


def floats(values: np.ndarray) -> np.ndarray:
    single = values.dtype.kind == "f" and values.dtype.itemsize == 4
    return values.astype(np.float32 if single else np.float64, copy=False)


def from_grid(
    format: str, time: np.ndarray, state: Sequence[np.ndarray], status: Status | None = None, **details: Any
) -> Table:
    """A table from arrays [track, time]. Cells with no position and no exit are padding."""
    state = [floats(column) for column in state]
    filled = status.ending != STAY if status else np.zeros(state[0].shape, bool)
    for column in state:
        filled |= column == column
    track = np.repeat(np.arange(len(filled), dtype=np.int32), np.count_nonzero(filled, axis=1))
    time = np.broadcast_to(floats(time), filled.shape)[filled]
    cells = filled.ravel()  # a flat mask copies whole stretches at once
    status = status and status._replace(ending=status.ending.ravel()[cells])
    return Table(format, track, time, [column.ravel()[cells] for column in state], status, **details)
