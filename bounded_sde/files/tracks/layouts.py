"""Long tables: which columns to read, and how they make the common table."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from bounded_sde.errors import BsdeError
from bounded_sde.files.tracks import cells
from bounded_sde.files.tracks.clocks import decode_time
from bounded_sde.files.tracks.names import locate, matches
from bounded_sde.files.tracks.records import PATH, START, TIME, WALL
from bounded_sde.files.tracks.settings import KEY, Settings
from bounded_sde.files.tracks.spacing import place_in_time
from bounded_sde.files.tracks.status import read_status
from bounded_sde.files.tracks.table import OWN_FORMAT, Table, floats

# The columns that mark each format: its track, its time, and any others.
KNOWN = {
    OWN_FORMAT: (PATH, TIME, WALL),
    "trackmate": ("TRACK_ID", "FRAME", "POSITION_X"),
    "trackpy": ("particle", "frame"),
    "saspt": ("trajectory", "frame"),
    "parcels": ("particle_id", "t", "x", "y"),
}


class Layout(NamedTuple):
    format: str
    header: Sequence[str]
    roles: dict[str, list[int]]  # the positions in the header of each column to read
    state: list[str]  # the roles that are coordinates

    @property
    def positions(self) -> list[int]:
        return sorted({position for found in self.roles.values() for position in found})


def find_layout(header: Sequence[str], settings: Settings) -> Layout:
    known = (format for format, names in KNOWN.items() if all(matches(name, header) for name in names))
    format = next(known, "table")
    roles, state = {}, [f"state {name}" for name in settings.names]
    for role, name in zip(state, settings.names, strict=True):
        short = format == "trackmate" and not matches(name, header) and matches(f"POSITION_{name}", header)
        roles[role] = short or locate(name, header, "case.state")
    track, time, *_ = KNOWN.get(format, (None, None))
    for role, column in ("track", settings.track or track), ("time", settings.time or time):
        if column is None:
            raise BsdeError(f"{KEY}.{role} is missing; name one of the columns {', '.join(header)}")
        roles[role] = locate(column, header, f"{KEY}.{role}")
    if column := settings.exit_column or (WALL if format == OWN_FORMAT and not settings.exit else None):
        roles["status"] = locate(column, header, f"{KEY}.exit.column")
    if format == OWN_FORMAT and (start := matches(START, header)):
        roles["start"] = start
    return Layout(format, header, roles, state)


def build_table(
    layout: Layout, data: Mapping[int, pa.ChunkedArray], settings: Settings, time_attributes: Mapping[str, str]
) -> Table:
    columns = {}
    for role, (first, *others) in layout.roles.items():
        columns[role] = cells.Column(layout.header[first].strip(), data[first])
        if not all(data[first].equals(data[other]) for other in others):
            raise BsdeError(f"{KEY}.file: two different columns are called {columns[role].name!r}; rename one")
    dated = cells.holds_dates(columns["time"], settings)
    numeric = [role for role in (*layout.state, "time", "start") if role in columns]
    if dated:
        numeric.remove("time")
    numbers = dict(zip(numeric, cells.numbers([columns[role] for role in numeric], settings), strict=True))
    time, clock = cells.dates(columns["time"], settings) if dated else decode_time(numbers["time"], time_attributes)
    track, ids, unnamed = cells.identities(columns["track"])
    if layout.format == "saspt":  # spots that were not linked have the id -1
        unnamed |= (track if ids is None else np.append(ids, 0)[track]) == -1
    status = None
    if "status" in columns:
        codes, labels = cells.categories(columns["status"])
        status = read_status(columns["status"].name, codes, settings, dict(enumerate(labels)), stays=[""])
    state = [floats(numbers[role]) for role in layout.state]
    flagged = bool(matches("status", layout.header))
    table = Table(layout.format, track, time, state, status, ids, clock, flagged)
    start = numbers.get("start")
    if unnamed.any():
        filled = ~np.logical_and.reduce([unnamed, *(np.isnan(values) for values in (time, *state))])
        table = table.take(filled).without(unnamed[filled], "rows with no track id")
        start = None if start is None else start[~unnamed]
    if layout.format == OWN_FORMAT:
        return place_in_time(table, 0 if start is None else start, settings)
    return table
