import json

import numpy as np
import pandas as pd
import pytest
from helpers import assert_share, bsde, interval_case

import bounded_sde as bs
from bounded_sde.config import compose
from bounded_sde.core.case import Case
from bounded_sde.core.hardware import CPU
from bounded_sde.evaluation.exact import interval_survival
from bounded_sde.files.tracks import import_tracks
from bounded_sde.learning.dataset import TRAIN, Dataset


def table_case(folder, x, **data):
    """`x` is [track, frame], NaN where a row is missing."""
    track, frame = np.nonzero(~np.isnan(x))
    pd.DataFrame({"id": track, "step": frame, "x": x[track, frame]}).to_csv(folder / "tracks.csv", index=False)
    keys = {"file": str(folder / "tracks.csv"), "track": "id", "time": "step", "exit": "none", **data}
    return {"state": ["x"], "data": keys, "dt_obs": 1}


def failed(evaluation):
    return {row["check"] for row in evaluation.metrics["checks"] if not row["passed"]}


def damaged_case(folder, count):
    """Brownian tracks in the unit interval, some cut short and some with rows missing."""
    simulator = bs.load_simulator(interval_case(diffusion=[0.1], dt=0.5, dt_obs=1, horizon=20))
    paths, stream = (simulator.sample(simulator.starts("uniform", count), np.arange(21)), np.random.default_rng(0))
    x, left = paths.state[:, :, 0].copy(), np.flatnonzero(paths.exit_wall >= 0)
    x[left, np.ceil(paths.exit_time[left]).astype(int)] = paths.exit_state[left, 0]
    x[np.arange(21) >= np.where(stream.random(len(x)) < 0.3, stream.integers(1, 21, len(x)), 21)[:, None]] = np.nan
    x[stream.random(x.shape) < 0.05] = np.nan
    return {**table_case(folder, x, exit="outside"), "domain": simulator.case.spec["domain"]}


def test_censoring_and_gaps_do_not_bias_any_lag(tmp_path):
    case = damaged_case(tmp_path, 40_000)
    model = bs.train(case, "quick", settings={"exit.steps": 600, "learn.lags": [1, 5, 10]})
    assert model.context_names == ()
    starts = np.linspace(0.02, 0.98, 49)
    for lag in (1, 5, 10):
        exact = interval_survival(starts, np.array([lag]), 1, 0.1)
        assert_share(1 - model.exit_probability(starts[:, None], lag).mean(), exact.mean(), 30_000)
    assert not failed(bs.evaluate(model, case, paths=20_000)) & {"memory", "time dependence"}


def test_gaps_do_not_make_exits_early_in_their_bin(tmp_path):
    stream = np.random.default_rng(4)
    x, lost = stream.uniform(size=(40_000, 40)), stream.geometric(0.01, (40_000, 1))
    frames = np.arange(40)
    x = np.where((frames > lost) | (stream.random(x.shape) < 0.1), np.nan, np.where(frames == lost, 2, x))
    case = Case({**table_case(tmp_path, x, exit="outside", time_context=False), "domain": interval_case()["domain"]})
    learn = compose(case.portable(), "quick", {"learn.lags": [1, 8, 16]})["learn"]
    data = Dataset(case, import_tracks(case)[0], learn, 0, CPU)
    windows = data.draw(None, TRAIN, 10**6, stream)
    late, steps = windows.ahead >= 8, np.arange(8, 16)
    assert data.edges[-2:] == [8, 16]
    noise = steps.std() / len(windows.run[late].unique()) ** 0.5
    assert windows.ahead[late].double().mean() == pytest.approx(np.average(steps, weights=0.99**steps), abs=3 * noise)


def test_distilled_jumps_agree_with_single_steps(tmp_path):
    case, starts = damaged_case(tmp_path, 2000), np.linspace(0.05, 0.95, 10)[:, None]
    settings = {"learn.lags": [1, 10], "exit.hidden": [15, 15], "generator.hidden": [15, 15], "generator.steps": 400}

    def disagreement(distil):
        model = bs.train(case, "quick", settings={"learn.distil": distil, **settings})
        paths = model.with_lags([]).sample(np.repeat(starts, 20_000, axis=0), [10])
        composed = (paths.exit_wall >= 0).reshape(10, -1).mean(1)
        return np.sqrt(np.mean((model.exit_probability(starts, 10) - composed) ** 2))

    assert disagreement(True) < disagreement(False) / 2


@pytest.mark.parametrize("exit", ["none", "track_end"])
def test_distilled_jumps_follow_a_drift_that_changes_with_time(tmp_path, exit):
    stream, drift = np.random.default_rng(5), np.linspace(1, -1, 12)
    x = (stream.normal(size=(600, 12)) + drift).cumsum(1)
    x[np.arange(12) >= stream.geometric(0.03, (600, 1))] = np.nan
    case = table_case(tmp_path, x, exit=exit, time_context=True)
    model = bs.train(case, "quick", settings={"learn.distil": True, "learn.lags": [1, 4]})
    assert model.tree["curves"]["tuning 4"][-1, 0] > model.tree["curves"]["tuning 1"][-1, 0]
    for start in 0, 7:
        starts = x[~np.isnan(x[:, start]), start].repeat(20)
        moves = model.sample(starts[:, None], [4], params={"t": start}).state[:, 0, 0] - starts
        assert np.nanmean(moves) == pytest.approx(drift[start + 1 : start + 5].sum(), abs=4 * 2 / 300**0.5)


def test_long_lags_stay_right_where_tracks_have_memory(tmp_path):
    """Half the beads are stuck. Single steps in a row would forget which, and lose far too many."""
    stream = np.random.default_rng(3)
    steps = stream.normal(size=(20_000, 9)) * np.resize([0.001, 0.5], (20_000, 1))
    x = stream.uniform(size=(len(steps), 1)) + (steps * (np.arange(9) > 0)).cumsum(1)
    gone = np.maximum.accumulate((x <= 0) | (x >= 1), axis=1)
    x[:, 1:][gone[:, :-1]] = np.nan
    case = {**table_case(tmp_path, x, exit="outside", time_context=False), "domain": interval_case()["domain"]}
    model = bs.train(case, "quick", settings={"learn.distil": True, "learn.lags": [1, 2]})
    rows = ~gone[:, :-2]
    predicted = model.exit_probability(x[:, :-2][rows][:, None], 2).mean()
    assert_share(predicted, gone[:, 2:][rows].mean(), 5000)
    stay = ~gone[:, 2:]
    starts, ends = x[:, :-2][stay], x[:, 2:][stay]
    moves = model.sample(starts[:, None], [2]).state[:, 0, 0] - starts
    stuck = np.mean(abs(ends - starts) < 0.02)
    assert np.mean(abs(moves[~np.isnan(moves)]) < 0.02) == pytest.approx(stuck, abs=0.03)


def test_memory_fails_the_verdict(tmp_path):
    kicks = np.random.default_rng(1).normal(size=(600, 32))
    case = table_case(tmp_path, (kicks[:, 1:] + kicks[:, :-1]).cumsum(1))
    evaluation = bs.evaluate(bs.train(case, "quick", settings={"learn.lags": [1]}), case, paths=5000)
    assert "memory" in failed(evaluation) and any("hidden variable" in line for line in evaluation.metrics["advice"])


def test_time_dependence_is_found_and_reported_both_ways(tmp_path):
    steps = np.random.default_rng(2).normal(size=(800, 24)) + np.sin(np.arange(24) / 2)
    (tmp_path / "case").mkdir()
    (tmp_path / "case" / "tide.yaml").write_text(json.dumps(table_case(tmp_path, steps.cumsum(1))))
    result = bsde("run", "case=tide", "--config-dir", ".", "preset=quick", "learn.lags=[1]", "out=out", cwd=tmp_path)
    assert result.returncode == 0, result.stderr
    assert json.loads((tmp_path / "out" / "import.json").read_text())["stay_pairs"] == 800 * 23
    metrics = json.loads((tmp_path / "out" / "metrics.json").read_text())
    assert metrics["time_context"] and metrics["other_time_context"]["verdict"] == "fail"
    with pytest.raises(bs.ExtrapolationError):
        bs.load_model(tmp_path / "out" / "model.h5").sample([[500.0]], [1])
