"""Paths in the forms that other programs read: CF trajectories, and long tables. Both stream."""

import csv
import io
import re
from collections.abc import Iterable, Iterator
from importlib import import_module
from itertools import chain
from pathlib import Path
from typing import Any, Literal

import numpy as np

from bounded_sde.core.paths import Paths
from bounded_sde.errors import BsdeError, check_choice
from bounded_sde.files.spreadsheets import as_text
from bounded_sde.files.tracks.records import EMPTY, INSIDE, PATH, TIME, WALL, context_columns, records
from bounded_sde.files.tracks.table import OWN_FORMAT

KEY = "generate.export"
CELLS = 1 << 20  # records converted at once, however large a block is


def write_netcdf(path: Path, blocks: Iterable[Paths], count: int) -> None:
    """Write `count` paths as padded CF trajectories, each ending with its exit record if it has one."""
    first, pieces = _pieces(blocks, reserved=("trajectory", "obs", TIME, "status"))
    for name in (*first.names, *first.context_names):
        if not re.fullmatch(r"\w[^/\x00-\x1f]*(?<! )", name):
            raise BsdeError(f"{KEY}: NetCDF does not allow the name {name!r}; rename it, or export a table")
    with _library("netCDF4").Dataset(path, "w") as file:
        file.setncatts({"Conventions": "CF-1.11", "featureType": "trajectory", "source": OWN_FORMAT})
        grid = "trajectory", "obs"
        file.createDimension("trajectory", count)
        file.createDimension("obs", len(first.times))
        file.createVariable("trajectory", "i8", grid[:1]).cf_role = "trajectory_id"
        file.createVariable(TIME, "f8", grid, fill_value=np.nan).setncatts(
            {"long_name": "time since the path's start, in the case's units", "axis": "T"}
        )
        for name in first.names:
            file.createVariable(name, first.state.dtype, grid, fill_value=np.nan).coordinates = TIME
        meanings = ["active", *(re.sub(r"\s", "_", wall) for wall in first.walls)]
        file.createVariable("status", "i2", grid, fill_value=EMPTY).setncatts(
            {
                "long_name": "active, or the wall through which the path leaves at this record",
                "flag_values": np.arange(len(meanings), dtype=np.int16),
                "flag_meanings": " ".join(meanings),
                "coordinates": TIME,
            }
        )
        for name in context_columns(first):
            file.createVariable(name, first.context.dtype, grid[:1])
        for ids, piece in pieces:
            time, state, status = records(piece)
            columns = dict(zip(piece.names, np.moveaxis(state, 2, 0), strict=True)) | context_columns(piece)
            for name, values in {"trajectory": ids, TIME: time, "status": status, **columns}.items():
                file[name][ids[0] : ids[-1] + 1] = values


def write_table(path: Path, blocks: Iterable[Paths], kind: Literal["csv", "parquet"]) -> None:
    """Write a row for each record. `exit_wall` is empty except on an exit record."""
    check_choice(kind, ("csv", "parquet"), KEY)
    first, pieces = _pieces(blocks, reserved=(PATH, TIME, WALL))
    schema = _rows(np.arange(0), first[:0], kind).schema
    with open(path, "wb") as stream:
        if kind == "csv":
            header = io.StringIO()
            csv.writer(header, lineterminator="\n").writerow(map(as_text, schema.names))
            stream.write(header.getvalue().encode())
            library = _library("pyarrow.csv")
            options = library.WriteOptions(include_header=False)
            writer = library.CSVWriter(stream, schema, write_options=options)
        else:
            writer = _library("pyarrow.parquet").ParquetWriter(stream, schema)
        with writer:
            for ids, piece in pieces:
                writer.write_table(_rows(ids, piece, kind))


def _rows(ids: np.ndarray, paths: Paths, kind: str) -> Any:
    arrow = _library("pyarrow")
    time, state, status = records(paths)
    filled = status != EMPTY
    owner, codes = np.nonzero(filled)[0], status[filled]
    values = dict(zip(paths.names, state[filled].T, strict=True))
    values |= {name: column[owner] for name, column in context_columns(paths).items()}
    walls = list(paths.walls)
    if kind == "csv":  # text is read back as float64, which a float32's short spelling would change
        values = {name: column.astype(float) for name, column in values.items()}
        walls = [as_text(wall) for wall in walls]
    wall = arrow.array(walls, arrow.string()).take(arrow.array(codes - 1, mask=codes == INSIDE))
    return arrow.table({PATH: ids[owner], TIME: time[filled], **values, WALL: wall})


def _pieces(blocks: Iterable[Paths], reserved: Iterable[str]) -> tuple[Paths, Iterator[tuple[np.ndarray, Paths]]]:
    """The first block, and all the paths in small pieces with their ids."""
    rest = iter(blocks)
    first = next(rest)
    names = [*reserved, *first.names, *context_columns(first)]
    if taken := [name for name in names if names.count(name) > 1]:
        raise BsdeError(f"{KEY}: the exported file has its own {taken[0]!r}; rename that in the case")

    def split() -> Iterator[tuple[np.ndarray, Paths]]:
        done, size = 0, max(1, CELLS // len(first.times))
        for block in chain([first], rest):
            for start in range(0, len(block), size):
                piece = block[start : start + size]
                yield np.arange(done, done + len(piece)), piece
                done += len(piece)

    return first, split()


def _library(name: str) -> Any:
    try:
        return import_module(name)
    except ImportError as error:
        raise BsdeError(f"{KEY} needs {error.name}; in the checkout, run pip install '.[tracks]'") from error
