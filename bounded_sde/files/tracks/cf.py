"""CF trajectories in NetCDF or zarr: padded, contiguous ragged, indexed ragged, or a single track."""

from collections.abc import Hashable
from pathlib import Path

import numpy as np
import xarray as xr

from bounded_sde.errors import BsdeError
from bounded_sde.files.tracks.clocks import decode_time
from bounded_sde.files.tracks.names import locate, matches
from bounded_sde.files.tracks.records import START
from bounded_sde.files.tracks.settings import KEY, Settings
from bounded_sde.files.tracks.spacing import place_in_time
from bounded_sde.files.tracks.status import read_status
from bounded_sde.files.tracks.table import OWN_FORMAT, Status, Table, floats, from_grid

Dims = tuple[Hashable, ...]
STAYS = {"opendrift": ("active", "retired", "missing_data"), OWN_FORMAT: ("active",)}


def read(path: Path, settings: Settings) -> Table:
    engine = "zarr" if path.is_dir() else "netcdf4"
    with xr.open_dataset(path, engine=engine, decode_times=False, decode_timedelta=False, cache=False) as data:
        format = _format(data)
        variables = [_variable(data, name, "case.state") for name in settings.names]
        timer = _time_variable(data, settings, variables[0].dims)
        if settings.track and settings.track not in data.dims:
            ids: xr.DataArray | None = _variable(data, settings.track, f"{KEY}.track")
        else:
            ids = _marked(data, "cf_role", "trajectory_id")
        dims = _dimensions(variables[0], timer, ids, settings)
        state = [floats(_values(variable, dims, "case.state")) for variable in variables]
        counts = _values(timer, dims[-timer.ndim :], f"{KEY}.time")
        time, clock = decode_time(counts, timer.attrs)
        status = _status(data, format, dims, settings)
        names = None if ids is None else np.atleast_1d(ids.values)
        flagged = bool(matches("status", [str(name) for name in data.variables]))
        if len(dims) == 2:
            table = from_grid(format, time, state, status, ids=names, clock=clock, has_status_column=flagged)
        else:
            if names is not None and ids is not None and ids.dims == dims:
                names, track = np.unique(names, return_inverse=True, equal_nan=True)
            else:
                track = _ragged_tracks(data, dims[0], len(time), 1 if names is None else len(names))
            table = Table(format, track, time, state, status, names, clock, flagged)
            unnamed = track < 0 if names is None else (track < 0) | (names != names)[track]
            table = table.without(unnamed, "rows with no track id")
        if format == OWN_FORMAT:
            table = table.unpadded()
            return place_in_time(table, data[START].values[table.track] if START in data else 0, settings)
        return table


def _format(data: xr.Dataset) -> str:
    if data.attrs.get("source") == OWN_FORMAT:
        return OWN_FORMAT
    if "opendrift_class" in data.attrs or "OpenDrift" in str(data.attrs.get("source")):
        return "opendrift" if "status" in data else "cf"
    return "parcels" if "parcels_version" in data.attrs else "cf"


def _variable(data: xr.Dataset, name: str, key: str) -> xr.DataArray:
    names = [str(name) for name in data.variables]
    return data[names[locate(name, names, key)[0]]]


def _marked(data: xr.Dataset, attribute: str, value: Hashable) -> xr.DataArray | None:
    found = (name for name, variable in data.variables.items() if variable.attrs.get(attribute) == value)
    return next((data[name] for name in found), None)


def _time_variable(data: xr.Dataset, settings: Settings, dims: Dims) -> xr.DataArray:
    if settings.time is None and "time" not in data.variables:
        for found in _marked(data, "standard_name", "time"), _marked(data, "axis", "T"):
            if found is not None and set(found.dims) <= set(dims):
                return found
    return _variable(data, settings.time or "time", f"{KEY}.time")


def _dimensions(state: xr.DataArray, time: xr.DataArray, ids: xr.DataArray | None, settings: Settings) -> Dims:
    """The dimensions of a coordinate, with the tracks first."""
    if state.ndim not in (1, 2):
        raise BsdeError(f"case.state: {state.name!r} has the dimensions {state.dims}, so it holds no tracks")
    if state.ndim == 1:
        return state.dims
    hints = [settings.track, *(() if ids is None else ids.dims), *set(state.dims) - set(time.dims)]
    for hint in [*hints, "trajectory", "traj"]:
        if hint in state.dims:
            return state.dims if hint == state.dims[0] else state.dims[::-1]
    raise BsdeError(f"{KEY}.track is missing; say which of {state.dims} counts the tracks")


def _values(variable: xr.DataArray, dims: Dims, key: str) -> np.ndarray:
    if set(variable.dims) != set(dims):
        raise BsdeError(f"{key}: {variable.name!r} has the dimensions {variable.dims}; expected {dims}")
    return variable.values if variable.dims == dims else variable.values.T


def _ragged_tracks(data: xr.Dataset, dim: Hashable, rows: int, tracks: int) -> np.ndarray:
    """The track of each row; -1 in space that is reserved but not yet written."""
    for index in data.variables.values():
        if "instance_dimension" in index.attrs and index.dims == (dim,):
            return np.nan_to_num(index.values, nan=-1).astype(np.int64)
    if (counter := _marked(data, "sample_dimension", dim)) is None:
        if tracks > 1:
            raise BsdeError(f"{KEY}.track: name a variable that gives the track of each row along {dim!r}")
        return np.zeros(rows, np.int64)
    sizes = np.nan_to_num(counter.values).astype(np.int64)
    if sizes.sum() > rows:
        raise BsdeError(f"{KEY}.file: {counter.name!r} counts {sizes.sum():,} rows, and there are {rows:,}")
    return np.repeat(np.append(np.arange(len(sizes)), -1), np.append(sizes, rows - sizes.sum()))


def _status(data: xr.Dataset, format: str, dims: Dims, settings: Settings) -> Status | None:
    if not (settings.exit_column or (settings.exit is None and format in STAYS)):
        return None
    key = f"{KEY}.exit.column"
    variable = _variable(data, settings.exit_column or "status", key)
    words, meanings = str(variable.attrs.get("flag_meanings", "")).split(), None
    if not settings.exit_column or any(isinstance(value, str) for value in settings.exit_values):
        codes = np.atleast_1d(variable.attrs.get("flag_values", np.arange(len(words)))).tolist()
        if len(codes) != len(words) or not (words or settings.exit_column):
            raise BsdeError(
                f"{KEY}.exit: the flag_meanings of {variable.name!r} do not name its codes; "
                f"list the exits by number, as in {{column: {variable.name}, values: [1]}}"
            )
        meanings = dict(zip(codes, words, strict=True)) or None
    values = _values(variable, dims, key)
    return read_status(str(variable.name), values, settings, meanings, STAYS.get(format, ()))
