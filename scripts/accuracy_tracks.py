"""Survival learnt from a damaged CSV of tracks, against the equation."""

import argparse
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

import bounded_sde as bs

TRACKS, CUT_SHORT, MISSING = 50_000, 0.3, 0.05


def damaged_table(simulator: bs.Simulator, seed: int, start: object = "uniform") -> pd.DataFrame:
    case, stream = simulator.case, np.random.default_rng(seed)
    frames = np.arange(case.observations + 1)
    paths = simulator.sample(simulator.starts(start, TRACKS, seed), frames * case.dt_obs, seed)
    x, left = paths.state.astype(float), np.flatnonzero(paths.exit_wall >= 0)
    x[left, np.ceil(paths.exit_time[left] / case.dt_obs).astype(int)] = paths.exit_state[left]
    lengths = np.isfinite(x[:, :, 0]).sum(1)
    last = np.where(stream.random(TRACKS) < CUT_SHORT, stream.integers(1, len(frames), TRACKS), lengths)
    track, frame = np.nonzero((frames < np.minimum(last, lengths)[:, None]) & (stream.random(x.shape[:2]) >= MISSING))
    columns = dict(zip(case.names, x[track, frame].T, strict=True))
    return pd.DataFrame({"track": track, "time": frame * case.dt_obs, **columns})


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("case")
    parser.add_argument("--seed", type=int, default=0, help="of the tracks")
    parser.add_argument("--one-start", action="store_true", help="start all tracks at the case's start, not uniformly")
    options = parser.parse_args()
    simulator = bs.load_simulator(options.case)
    case = simulator.case
    law = case.spec["start"] if options.one_start else "uniform"
    with tempfile.TemporaryDirectory() as folder:
        data = {"file": str(Path(folder) / "tracks.csv"), "track": "track", "time": "time", "exit": "outside"}
        damaged_table(simulator, options.seed, law).to_csv(data["file"], index=False)
        known = {key: case.spec[key] for key in ("state", "domain", "dt_obs")}
        model = bs.train({**known, "data": data})
    times = np.arange(1, case.observations + 1) * case.dt_obs
    for start in [law] if options.one_start else case.spec["checks"]["starts"]:
        x0 = simulator.starts(start, 10**6, seed=99)
        ours, truth = (replace(s.sample(x0, times[-1:], seed=99), times=times).survival() for s in (model, simulator))
        print(f"{case.name} from {start}: largest error in survival {np.abs(ours - truth).max():.4f}")
