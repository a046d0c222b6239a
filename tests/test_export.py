"""Exported paths open in xarray and pandas, and import unchanged."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import xarray as xr

from bounded_sde.core.case import Case
from bounded_sde.core.paths import Paths
from bounded_sde.core.tracks import PER_RUN, tracks_from_paths
from bounded_sde.errors import BsdeError
from bounded_sde.files.export import write_netcdf, write_table
from bounded_sde.files.paths_file import write_paths
from bounded_sde.files.tracks import import_tracks

KINDS = ["netcdf", "csv", "parquet", "h5"]


def make_paths(times=(0, 0.1, 0.2, 0.3), names=("x", "y")):
    """A survivor, and exits off the grid, on the grid, and in a corner."""
    times, exit_time = np.array(times), np.array([np.inf, 0.125, 0.3, 0.01])
    state = np.random.default_rng(0).uniform(0.1, 0.6, (4, len(times), 2)).astype(np.float32)
    state[times >= exit_time[:, None]] = np.nan
    return Paths(
        times=times,
        state=state,
        exit_time=exit_time,
        exit_wall=np.array([-1, 0, 1, 3], np.int16),
        exit_state=np.array([[np.nan, np.nan], [0, 0.3], [0.7, 0.2], [0.7, 0.7]], np.float32),
        context=np.array([[0], [0.5], [1], [1]], np.float32),
        names=names,
        walls=tuple(f"{name}_{end}" for name in names for end in ("low", "high")),
        context_names=("t",),
    )


def write(path, paths, kind):
    blocks = iter([paths[:1], paths[1:]])
    if kind == "h5":
        write_paths(path, paths)
    elif kind == "netcdf":
        write_netcdf(path, blocks, len(paths))
    else:
        write_table(path, blocks, kind)
    return path


def read(path, names):
    box = {name: {"range": [0, 0.7], "walls": "absorb"} for name in names}
    return import_tracks(Case({"state": names, "dt_obs": 0.1, "domain": {"box": box}, "data": {"file": path}}))


@pytest.mark.parametrize("kind", KINDS)
def test_paths_come_back_unchanged(tmp_path, kind):
    paths = make_paths()
    tracks, summary = read(write(tmp_path / "part.tmp", paths, kind), paths.names)
    expected = tracks_from_paths([paths], 16)
    assert summary["format"] == "bounded-sde" and summary["set_aside"] == {}
    assert tracks.walls == expected.walls and tracks.end_time == pytest.approx(expected.end_time)
    for name in ("state", *PER_RUN):
        np.testing.assert_array_equal(getattr(tracks, name), getattr(expected, name), name)


@pytest.mark.parametrize("kind", KINDS)
def test_exits_between_sparse_records_do_not_count(tmp_path, kind):
    paths = make_paths(times=(0.1, 0.3, 0.4))
    _, summary = read(write(tmp_path / "paths", paths, kind), paths.names)
    assert (summary["stay_pairs"], summary["exits"], sum(summary["set_aside"].values())) == (1, 0, 3)


def test_xarray_opens_the_trajectories(tmp_path):
    with xr.open_dataset(write(tmp_path / "samples.nc", make_paths(), "netcdf")) as data:
        assert data.featureType == "trajectory" and data.trajectory.cf_role == "trajectory_id"
        assert data.status.flag_meanings == "active x_low x_high y_low y_high"
        np.testing.assert_equal(data.status.values[1], [0, 0, 1, np.nan])
        np.testing.assert_equal(data.time.values[1], [0, 0.1, 0.125, np.nan])


@pytest.mark.parametrize("kind", ["csv", "parquet"])
def test_pandas_opens_the_table(tmp_path, kind):
    frame = getattr(pd, f"read_{kind}")(write(tmp_path / "samples", make_paths(), kind))
    assert list(frame) == ["path", "time", "x", "y", "start_time", "exit_wall"] and len(frame) == 13
    assert frame.exit_wall.dropna().tolist() == ["x_low", "x_high", "y_high"]


def test_names_stay_text_in_a_spreadsheet(tmp_path):
    paths = make_paths(names=("=1+1", '@a,"b"'))
    frame = pd.read_csv(write(tmp_path / "samples.csv", paths, "csv"))
    assert not [cell for cell in [*frame, *frame.exit_wall.dropna()] if cell[0] in "=@"]
    assert read(tmp_path / "samples.csv", paths.names)[0].exit_wall.tolist() == [-1, 0, 1, 3]


@pytest.mark.parametrize(("kind", "name"), [("csv", "path"), ("netcdf", "status"), ("netcdf", "a/b")])
def test_names_that_a_format_cannot_hold_are_refused(tmp_path, kind, name):
    with pytest.raises(BsdeError, match=name):
        write(tmp_path / "samples", replace(make_paths(), names=("x", name)), kind)
