"""Each format's layout, on files built here."""

import subprocess
import sys

import h5py
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import xarray as xr

from bounded_sde.core.case import Case
from bounded_sde.errors import BsdeError
from bounded_sde.files.tracks import import_tracks

NAN = np.nan
# A whole track, one released late, and one with a gap.
X = np.array([[0, 1, 2, 3], [NAN, 11, 12, NAN], [20, NAN, 22, 23]], np.float32)
TRACK, FRAME = np.nonzero(~np.isnan(X))
VALUES = X[TRACK, FRAME]
HOURS = {"units": "hours since 2020-01-01 06:00"}
IDS = ("buoy", ["a", "b", "c"], {"cf_role": "trajectory_id"})
BY_FRAME = np.argsort(FRAME, kind="stable")


def load(path, dt_obs=1, state=("x",), **data):
    return import_tracks(Case({"state": state, "dt_obs": dt_obs, "data": {"file": str(path), **data}}))


def check(path, format, dt_obs=1, **data):
    tracks, summary = load(path, dt_obs, **data)
    assert summary["format"] == format and summary["exit_rule"] == "none"
    assert tracks.state[:, 0].tolist() == VALUES.tolist() and tracks.length.tolist() == [4, 2, 1, 2]
    assert tracks.track.tolist() == [0, 1, 2, 2] and (tracks.start_time / dt_obs).tolist() == [0, 1, 0, 2]
    return tracks, summary


CF = {
    "padded": {"x": (("buoy", "time"), X), "time": ("time", range(4), HOURS)},
    "transposed": {
        "x": (("obs", "buoy"), X.T),
        "when": (("obs", "buoy"), X.T % 10, {**HOURS, "standard_name": "time"}),
        "name": IDS,
    },
    "declared fill": {
        "x": (("buoy", "time"), np.nan_to_num(X, nan=-999), {"missing_value": np.float32(-999)}),
        "time": ("time", np.arange(4) * 3600 * 10**9, {"units": "nanoseconds since 2020-01-01 06:00"}),
    },
    "undeclared fill": {
        "x": (("buoy", "time"), np.nan_to_num(X, nan=9.96921e36)),
        "time": ("time", range(4), {**HOURS, "calendar": "360_day"}),
    },
    "contiguous": {
        "x": ("obs", VALUES),
        "time": ("obs", FRAME, HOURS),
        "size": ("buoy", np.bincount(TRACK), {"sample_dimension": "obs"}),
        "name": IDS,
    },
    "indexed": {
        "x": ("obs", VALUES[BY_FRAME]),
        "time": ("obs", FRAME[BY_FRAME], HOURS),
        "owner": ("obs", TRACK[BY_FRAME], {"instance_dimension": "buoy"}),
        "name": IDS,
    },
    "an id on each row": {
        "x": ("obs", VALUES),
        "time": ("obs", FRAME, HOURS),
        "name": ("obs", np.array(IDS[1])[TRACK], IDS[2]),
    },
}


@pytest.mark.parametrize("layout", CF)
def test_cf_layouts(tmp_path, layout):
    xr.Dataset(CF[layout]).to_netcdf(tmp_path / "tracks.nc")
    tracks, summary = check(tmp_path / "tracks.nc", "cf", 3600)
    assert tracks.state.dtype == np.float32 and summary["time_origin"] == "2020-01-01T06:00:00"


def test_opendrift_codes_are_decoded(tmp_path):
    codes = np.where(np.isnan(X), NAN, [[0, 0, 0, 2], [0, 0, 1, 0], [0, 0, 0, 3]])
    flags = {"flag_values": [0, 1, 2, 3], "flag_meanings": "active retired stranded missing_data"}
    data = xr.Dataset({**CF["padded"], "status": (("buoy", "time"), codes, flags)})
    data.to_netcdf(tmp_path / "other.nc")
    with pytest.raises(BsdeError, match="exit is missing"):
        load(tmp_path / "other.nc", 3600)
    data.assign_attrs(opendrift_class="OceanDrift").to_netcdf(tmp_path / "drift.nc")
    tracks, summary = load(tmp_path / "drift.nc", 3600)
    assert summary["exit_rule"] == "status in [stranded]" and tracks.exit_wall.tolist() == [0, -1, -1, -1]
    for value in "retired", 1:
        tracks, _ = load(tmp_path / "drift.nc", 3600, exit={"column": "status", "values": [value]})
        assert tracks.exit_wall.tolist() == [-1, 0, -1, -1]


def test_parcels_zarr_columns_are_not_common_times(tmp_path):
    packed = np.sort(X)
    grid = "trajectory", "obs"
    data = xr.Dataset({"x": (grid, packed), "time": (grid, packed % 10, {"units": "seconds"})})
    data.assign_attrs(parcels_version="3.1").to_zarr(tmp_path / "out.zarr", zarr_format=2)
    check(tmp_path / "out.zarr", "parcels")


def test_parcels_parquet(tmp_path):
    table = pa.table({"particle_id": TRACK, "t": FRAME * 60.0, "x": VALUES, "y": VALUES}).take(BY_FRAME)
    dated = table.field("t").with_metadata({"units": "seconds since 2001-02-03"})
    pq.write_table(table.cast(table.schema.set(1, dated)), tmp_path / "out.parquet")
    assert check(tmp_path / "out.parquet", "parcels", 60)[1]["time_origin"] == "2001-02-03T00:00:00"


@pytest.mark.parametrize("index", ["unnamed", "frame"])
def test_trackpy(tmp_path, index):
    frame = pd.DataFrame({"x": VALUES, "frame": FRAME, "particle": TRACK * 1.0}).iloc[BY_FRAME]
    frame = frame.set_index("frame", drop=False) if index == "frame" else frame
    frame.to_csv(tmp_path / "linked.csv")
    frame.to_parquet(tmp_path / "linked.parquet")
    check(tmp_path / "linked.csv", "trackpy")
    check(tmp_path / "linked.parquet", "trackpy")


@pytest.mark.parametrize("headers", [1, 4])
def test_trackmate(tmp_path, headers):
    lines = ["LABEL,TRACK_ID,POSITION_X,FRAME", *["Label,Track ID,X,Frame"] * 2, ",,(micron),"][:headers]
    lines += [f"spot,{track},{x},{frame}" for track, x, frame in zip(TRACK, VALUES, FRAME, strict=True)][::-1]
    (tmp_path / "spots.csv").write_text("\n".join([*lines, "spot,,5,0", "spot,None,5,0"]))
    for name in "x", "POSITION_X":
        _, summary = check(tmp_path / "spots.csv", "trackmate", state=[name])
        assert summary["set_aside"] == {"rows with no track id": 2}


def test_parquet_with_dates_and_categories(tmp_path):
    when = pd.Timestamp("2020-01-01", tz="Europe/Oslo") + pd.to_timedelta(FRAME, "min")
    names = pd.Categorical(np.array(IDS[1])[TRACK])
    pd.DataFrame({"name": names, "when": when, "x": VALUES}).to_parquet(tmp_path / "table")
    _, summary = check(tmp_path / "table", "table", 60, track="name", time="when", exit="none")
    assert summary["time_origin"] == "2019-12-31T23:00:00"


def test_numpy(tmp_path):
    np.save(tmp_path / "paths.npy", X[:, :, None])
    np.savez(tmp_path / "paths.npz", state=X, times=np.arange(4) / 2)
    check(tmp_path / "paths.npy", "numpy", 0.5)
    check(tmp_path / "paths.npz", "numpy", 0.5)
    with pytest.raises(BsdeError, match="2 coordinates"):
        load(tmp_path / "paths.npy", state=["x", "y"])
    np.save(tmp_path / "objects.npy", np.array([{}]))
    with pytest.raises(BsdeError, match="allow_pickle"):
        load(tmp_path / "objects.npy")


def test_korc(tmp_path):
    # A survivor, a loss, an unused slot, and a slot that is lost and filled again.
    flags = np.array([[1, 1, 1, 1, 1], [1, 1, 0, 0, 0], [0, 0, 0, 0, 0], [1, 0, 0, 1, 1]])
    with h5py.File(tmp_path / "file_0.h5", "w") as file:
        for snapshot in range(5):
            file[f"{snapshot * 50}/time"] = [snapshot * 1e-9]
            file[f"{snapshot * 50}/spp_1/flagCon"] = flags[:, snapshot]
            file[f"{snapshot * 50}/spp_1/Y"] = np.arange(3)[:, None] * 10 + np.full(4, snapshot)
    tracks, summary = load(tmp_path / "file_*.h5", 1e-9, ["R", "Y_2"])
    assert tracks.length.tolist() == [5, 2, 1, 2] and tracks.exit_wall.tolist() == [-1, 0, 0, -1]
    assert summary["tracks"] == 4 and tracks.exit_state[1].tolist() == [2, 22]
    with pytest.raises(BsdeError, match=r"case\.data\.species"):
        load(tmp_path / "file_0.h5", 1e-9, ["R"], species=2)


@pytest.mark.parametrize("start", [b"PAR1", b"CDF\x01", b"\x89HDF\r\n\x1a\n", b"\x93NUMPY", b"PK\x03\x04"])
def test_a_damaged_file_is_named(tmp_path, start):
    (tmp_path / "broken").write_bytes(start + b"\xff" * 20)
    with pytest.raises(BsdeError, match="broken"):
        load(tmp_path / "broken")


def test_the_extra_is_needed_only_to_read(tmp_path):
    (tmp_path / "tracks.csv").write_text("particle,frame,x\n")
    script = """
import sys
sys.modules.update(dict.fromkeys(["pandas", "pyarrow", "xarray", "netCDF4"]))
import bounded_sde.files.export
from bounded_sde.core.case import Case
from bounded_sde.files.tracks import import_tracks, source_files
case = Case({"state": ["x"], "dt_obs": 1, "data": {"file": sys.argv[1]}})
print(len(source_files(case)))
import_tracks(case)
"""
    done = subprocess.run([sys.executable, "-c", script, tmp_path / "*.csv"], capture_output=True, text=True)
    assert done.stdout == "1\n" and "pip install '.[tracks]'" in done.stderr.splitlines()[-1]
