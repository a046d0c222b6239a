"""Time an import against a plain read of the same file by pandas or xarray, as whole commands and as warm calls.

python scripts/bench_import.py [--rows 10000000] [--repeats 9]
"""

import argparse
import json
import resource
import subprocess
import sys
import tempfile
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from pathlib import Path
from pkgutil import resolve_name
from timeit import timeit
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from bounded_sde.core.case import Case
from bounded_sde.files.tracks import import_tracks

FRAMES = 100
FILES = [f"{name}.csv" for name in ("by_track", "by_frame", "shuffled", "commas")]
FILES += ["by_track.parquet", "by_frame.parquet", "plain.nc", "compressed.nc"]
OPTIONS = {"commas.csv": {"sep": ";", "decimal": ","}}
READERS = {".csv": "pandas.read_csv", ".parquet": "pandas.read_parquet", ".nc": "xarray.load_dataset"}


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
    table.sample(frac=1, random_state=0).to_csv(folder / "shuffled.csv", index=False)
    gapped = table.sample(frac=0.95, random_state=0).sort_index()
    gapped.to_csv(folder / "commas.csv", index=False, **OPTIONS["commas.csv"])
    x, y = ((("trajectory", "time"), np.where(seen, walk, np.nan).astype(np.float32)) for walk in walks)
    grid = xr.Dataset({"x": x, "y": y}, {"time": np.arange(FRAMES)})
    grid.to_netcdf(folder / "plain.nc")
    grid.to_netcdf(folder / "compressed.nc", encoding={name: {"zlib": True} for name in "xy"})


def case_of(path: Path) -> dict[str, Any]:
    box = {name: {"range": [-1, 1], "walls": "absorb"} for name in "xy"}
    return {"state": ["x", "y"], "dt_obs": 1, "domain": {"box": box}, "data": {"file": str(path), "exit": "outside"}}


def call(path: Path, importing: bool) -> object:
    if importing:
        return import_tracks(Case(case_of(path)))
    return resolve_name(READERS[path.suffix])(path, **OPTIONS.get(path.name, {}))


def command(path: Path, importing: bool) -> float:
    """The seconds that a new process takes. An import begins with an empty store."""
    reader = READERS[path.suffix]
    read = ["-c", f"import {reader.partition('.')[0]}; {reader}({str(path)!r}, **{OPTIONS.get(path.name, {})})"]
    arguments = ["-m", "bounded_sde", "import", "--config-dir", ".", "case=walks"] if importing else read
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "case").mkdir()
        Path(folder, "case", "walks.yaml").write_text(json.dumps(case_of(path)))
        run = partial(subprocess.run, [sys.executable, *arguments], cwd=folder, check=True, capture_output=True)
        return timeit(run, number=1)


def warm(path: Path, importing: bool) -> float:
    return timeit(partial(call, path, importing), number=1)


def peak_memory(path: Path, importing: bool) -> float:
    """How far a first run raises it, in MB."""
    before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    call(path, importing)
    return (resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before) / 1024


def seconds(timer: Callable[[Path, bool], float], path: Path, repeats: int) -> np.ndarray:
    """The median times of an import and of a plain read. They take turns, so both meet the same load."""
    return np.median([[timer(path, importing) for importing in (True, False)] for _ in range(repeats)], axis=0)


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
        print(f"{options.rows:,} rows\n{'':18}{'command, s':^24}{'warm call, s':^24}{'memory, MB':^24}")
        print(" " * 18 + "  import    read   ratio" * 3)
        for name in FILES:
            path = Path(folder) / name
            times = [apart(seconds, timer, path, options.repeats) for timer in (command, warm)]
            peaks = [apart(peak_memory, path, importing) for importing in (True, False)]
            print(f"{name:18}" + "".join(f"{a:8.4g}{b:8.4g}{a / b:8.2f}" for a, b in [*np.round(times, 3), peaks]))


if __name__ == "__main__":
    main()
