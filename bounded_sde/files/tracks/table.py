"""The one form that every reader yields: a row for each observation."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

OWN_FORMAT = "bounded-sde"
STAY, EXIT, FIRST_WALL = 0, 1, 2
LARGEST = 9e36  # NetCDF fills cells that were never written with 9.97e36, and need not declare it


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


class Source(NamedTuple):
    """One piece of a file, and a choice among its rows."""

    state: Sequence[np.ndarray]
    chosen: np.ndarray  # a mask, flat even for a grid


class Skipped(NamedTuple):
    """What an outline leaves out."""

    counts: np.ndarray  # [row]; how many routine rows stand just before each of the outline's
    rows: np.ndarray  # [row]; where each of the outline's is in `sources`, laid end to end
    sources: Sequence[Source]  # with the routine rows chosen
    step: float  # the time between routine rows


@dataclass(frozen=True)
class Table:
    """In a grid, the rows are laid out [track, time], and some may be padding."""

    format: str
    track: np.ndarray  # [row], integers
    time: np.ndarray  # [row], floats or signed integers
    state: Sequence[np.ndarray]  # [coordinate][row]
    status: Status | None = None
    ids: Any = None  # what the file calls each value of `track`, where that differs
    clock: Clock | None = None
    has_status_column: bool = False  # one that no rule reads, so exits may be hiding in it
    set_aside: Counter[str] = field(default_factory=Counter)
    skipped: Skipped | None = None

    def __len__(self) -> int:
        return len(self.track)

    @property
    def is_grid(self) -> bool:
        return self.track.ndim == 2

    @property
    def filled(self) -> np.ndarray:
        """The cells of a grid that are not padding: those with a position or an exit."""
        filled = self.state[0] == self.state[0]
        for column in self.state[1:]:
            filled |= column == column
        return filled | (self.status.ending != STAY) if self.status else filled

    @property
    def weights(self) -> np.ndarray:
        """How many of the file's rows each row stands for."""
        return self.skipped.counts + 1 if self.skipped else np.ones(len(self), np.int64)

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
        if self.skipped:
            step = np.where(self.skipped.counts, self.skipped.step, step)
        step[self.heads] = np.inf
        return step

    @cached_property
    def exits(self) -> np.ndarray:
        """The rows that are exit records."""
        return np.flatnonzero(self.status.ending != STAY) if self.status else np.empty(0, np.int64)

    @property
    def columns(self) -> list[np.ndarray]:
        """Every array that has an entry for each row, `track` first."""
        marks = [*([self.status.ending] if self.status else []), *(self.skipped[:2] if self.skipped else [])]
        return [self.track, self.time, *self.state, *marks]

    def with_columns(self, columns: Iterable[np.ndarray]) -> Self:
        new = iter(columns)
        return replace(
            self,
            track=next(new),
            time=next(new),
            state=[next(new) for _ in self.state],
            status=self.status and self.status._replace(ending=next(new)),
            skipped=self.skipped and self.skipped._replace(counts=next(new), rows=next(new)),
        )

    def take(self, rows: np.ndarray | slice | tuple[np.ndarray, np.ndarray]) -> Self:
        return self.with_columns(column[rows] for column in self.columns)

    def unpadded(self) -> Self:
        return self.take(self.filled) if self.is_grid else self

    def without(self, rows: np.ndarray, reason: str) -> Self:
        """Set aside the rows that a mask or a list of indices picks."""
        picked = np.flatnonzero(rows) if rows.dtype == bool else rows
        if not picked.size:
            return self
        kept = np.ones(len(self), bool)
        kept[picked] = False
        set_aside = self.set_aside + Counter({reason: int(self.weights[picked].sum())})
        return replace(self.take(kept), set_aside=set_aside)


def ranges(first: np.ndarray, size: np.ndarray) -> np.ndarray:
    """The numbers of stretches of rows, end to end."""
    rows = np.repeat(first - (np.cumsum(size) - size), size)
    rows += np.arange(len(rows))
    return rows


def floats(values: np.ndarray) -> np.ndarray:
    single = values.dtype.kind == "f" and values.dtype.itemsize == 4
    return values.astype(np.float32 if single else np.float64, copy=False)


def numeric(values: np.ndarray) -> np.ndarray:
    """Signed integers stay as they are: most are frame numbers, of which an outline needs only a few."""
    return values if values.dtype.kind == "i" else floats(values)


def from_grid(
    format: str, time: np.ndarray, state: Sequence[np.ndarray], status: Status | None = None, **details: Any
) -> Table:
    """A table from arrays [track, time]; `time` may be one row that all the tracks share."""
    shape = state[0].shape
    track, time = np.broadcast_to(np.arange(shape[0])[:, None], shape), np.broadcast_to(floats(time), shape)
    return Table(format, track, time, [floats(column) for column in state], status, **details)
