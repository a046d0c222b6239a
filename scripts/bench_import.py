"""Time `import_tracks` against a plain read of the same file by pandas or xarray.

python scripts/bench_import.py [--rows 10000000] [--repeats 9]
"""

import argparse
import resource
import tempfile
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from pathlib import Path
from timeit import timeit
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from bounded_sde.core.case import Case
from bounded_sde.files.tracks import import_tracks

FRAMES = 100
FILES = ["by_track.csv", "by_frame.csv", "by_track.parquet", "by_frame.parquet", "plain.nc", "compressed.nc"]


def write_files(folder: Path, rows: int) -> None:
    """Random walks in a square, each ending with its first point outside."""
    steps = np.random.default_rng(0).normal(0, 0.05, (2, int(1.3 * rows / FRAMES), FRAMES))
    walks = steps.cumsum(2)
    outside = (np.abs(walks) >= 1).any(0)
    seen = outside.cumsum(1).cumsum(1) <= 1
    count = np.searchsorted(seen.sum(1).cumsum(), rows) + 1
    walks, seen = walks[:, :count], seen[:count]
    particle, frame = np.nonzero(seen)
    table = pd.DataFrame({"particle": particle, "frame": frame, "x": walks[0][seen], "y": walks[1][seen]})
    for order, ordered in ("track", table), ("frame", table.sort_values("frame", kind="stable")):
        ordered.to_csv(folder / f"by_{order}.csv", index=False, float_format="%.7g")
        ordered.to_parquet(folder / f"by_{order}.parquet", index=False)
    x, y = ((("trajectory", "time"), np.where(seen, walk, np.nan).astype(np.float32)) for walk in walks)
    grid = xr.Dataset({"x": x, "y": y}, {"time": np.arange(FRAMES)})
    grid.to_netcdf(folder / "plain.nc")
    grid.to_netcdf(folder / "compressed.nc", encoding={name: {"zlib": True} for name in "xy"})


def run(path: Path, importing: bool) -> object:
    if not importing:
        return {".csv": pd.read_csv, ".parquet": pd.read_parquet, ".nc": xr.load_dataset}[path.suffix](path)
    box = {name: {"range": [-1, 1], "walls": "absorb"} for name in "xy"}
    data = {"file": str(path), "exit": "outside"}
    return import_tracks(Case({"state": ["x", "y"], "dt_obs": 1, "domain": {"box": box}, "data": data}))


def peak_memory(path: Path, importing: bool) -> float:
    """How far a first run raises it, in MB."""
    before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    run(path, importing)
    return (resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before) / 1024


def seconds(path: Path, repeats: int) -> np.ndarray:
    """The median times of an import and of a plain read. They take turns, so both meet the same load."""
    times = [[timeit(partial(run, path, importing), number=1) for importing in (True, False)] for _ in range(repeats)]
    return np.median(times, axis=0)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=10_000_000)
    parser.add_argument("--repeats", type=int, default=9)
    options = parser.parse_args()
    # A fresh process for each job, since peak memory never falls.
    with (
        tempfile.TemporaryDirectory() as folder,
        ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as pool,
    ):

        def apart(job: Any, *arguments: Any) -> Any:
            return pool.submit(job, *arguments).result()

        apart(write_files, Path(folder), options.rows)
        print(f"{options.rows:,} rows\n{'':18}import s  read s   ratio  import MB  read MB")
        for name in FILES:
            ours, plain = apart(seconds, Path(folder) / name, options.repeats)
            our_peak, peak = (apart(peak_memory, Path(folder) / name, importing) for importing in (True, False))
            print(f"{name:18}{ours:8.3f}{plain:8.3f}{ours / plain:8.2f}{our_peak:11.0f}{peak:9.0f}")


if __name__ == "__main__":
    main()
