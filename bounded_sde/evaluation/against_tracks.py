"""A surrogate against whole tracks that it has never seen."""

from typing import Any

import numpy as np
import torch

from bounded_sde.core.paths import Paths
from bounded_sde.core.statistics import Gap, kaplan_meier, risk_table, w1_gap
from bounded_sde.core.streams import numpy_stream, torch_stream
from bounded_sde.core.tracks import Tracks
from bounded_sde.errors import BsdeError
from bounded_sde.evaluation.checks import MIN_SAMPLE, Checks, check_steps, tolerances
from bounded_sde.evaluation.diagnostics import PLOTTED, Evaluation, conclude, exit_plots, exits_by_wall
from bounded_sde.sampling.noise import StreamNoise
from bounded_sde.sampling.surrogate import Surrogate

MAX_PAIRS = 300_000
PERIODS = 6  # into which the record is cut to look for a dependence on time


class _Cohort:
    """Tracks by age, the number of observations since each one's first. Gaps and censoring thin it out."""

    def __init__(self, tracks: Tracks, dt_obs: float):
        self.tracks = tracks
        order = np.lexsort((tracks.start_time, tracks.track))
        _, heads, owner = np.unique(tracks.track[order], return_index=True, return_inverse=True)
        self.first_run = order[heads]
        self.born = tracks.start_time[self.first_run]
        self.entry = np.empty(len(order), int)
        self.entry[order] = np.rint((tracks.start_time[order] - self.born[owner]) / dt_obs)
        self.room = np.ceil((tracks.end_time - self.born) / dt_obs - 1e-3).astype(int)
        longest = int(min((self.entry + tracks.length).max(), 5000))
        at_risk, exits = risk_table(self.entry, tracks.length - 1, tracks.exit_wall >= 0, longest)
        watched = np.flatnonzero(at_risk >= max(min(20, at_risk.max() / 2), 0.02 * at_risk.max(), 1))
        if not len(watched):
            raise BsdeError("too few tracks to evaluate on: no held-out track has a pair; supply more tracks")
        self.steps = int(watched[-1]) + 1
        self.at_risk, self.exits = at_risk[: self.steps], exits[: self.steps]

    def states(self, age: int) -> np.ndarray:
        seen = (self.entry <= age) & (age < self.entry + self.tracks.length)
        return self.tracks.state[(self.tracks.first_row + age - self.entry)[seen]]


def evaluate_against_tracks(model: Surrogate, held_out: Tracks, paths: int | None, seed: int) -> Evaluation:
    case = model.case
    checks, cohort = Checks(model, tolerances(case)), _Cohort(held_out, case.dt_obs)
    survival, noise = kaplan_meier(cohort.at_risk, cohort.exits)
    twin = np.resize(np.arange(len(cohort.born)), max((paths or 100_000) // len(cohort.born), 1) * len(cohort.born))
    firsts = held_out.first_row[cohort.first_run]
    x0, room = held_out.state[firsts][twin], cohort.room[twin]
    params = {"t": cohort.born[twin]} if "t" in model.context_names else None
    plots: dict[str, Any] = {}

    def replay(sampler: Surrogate, age: int) -> tuple[Paths, np.ndarray, np.ndarray, np.ndarray]:
        """Paths from the tracks' own starts, cut off where the record ends, and their survival."""
        generated = sampler.sample(x0, [age * case.dt_obs], seed, params, extrapolate=True)
        step = np.minimum(np.floor(generated.exit_time / case.dt_obs), age).astype(int)
        left = step < np.minimum(room, age)
        at_risk, exits = risk_table(0 * step, np.minimum(step, room), left, age)
        return generated, np.where(left, step, age), at_risk, kaplan_meier(at_risk, exits)[0]

    for age in sorted({min(step, cohort.steps) for step in (*check_steps(case, cohort.steps), cohort.steps)}):
        routes = {"single steps": model.with_lags([])} if len(model.lags) > 1 and age > 1 else {}
        for route, sampler in {**routes, "": model}.items():
            where = {"time": age * case.dt_obs, **({"route": route} if route else {})}
            generated, step, at_risk, curve = replay(sampler, age)
            if model.exits is not None or cohort.exits.any():
                gap = Gap(float(curve[-1] - survival[age - 1]), float(noise[age - 1]))
                values = {"model": curve[-1], "reference": survival[age - 1]}
                checks.add("survival", gap, checks.tolerance["survival"], **where, **values)
            ours, theirs = (generated.state[np.isinf(generated.exit_time) & (room >= age), 0], cohort.states(age))
            checks.add_marginals("W1 / sd", ours, theirs, checks.tolerance["w1"], **where)
            if "marginals" not in plots or len(theirs) >= 100:
                title = f"{age * case.dt_obs:g} after each track's start"
                plots["marginals"] = {"model": ours[:PLOTTED], "reference": theirs[:PLOTTED], "title": title}

    if held_out.walls and model.walls == held_out.walls:
        sides = {
            "model": (step, generated.exit_wall, curve, at_risk),
            "reference": (cohort.entry + held_out.length - 1, held_out.exit_wall, survival, cohort.at_risk),
        }
        plots["walls"] = {"title": "held-out tracks"} | {
            name: exits_by_wall(when, wall, np.r_[1, alive[:-1]] / np.maximum(risk, 1), len(model.walls))
            for name, (when, wall, alive, risk) in sides.items()
        }
    plots |= _single_steps(checks, held_out, seed)
    curves = {
        "start": "held-out tracks",
        "times": (np.arange(1, cohort.steps + 1) * case.dt_obs).tolist(),
        "model": curve.tolist(),
        "reference": survival.tolist(),
        "source": "Kaplan-Meier",
        "noise": noise.tolist(),
    }
    extra = {
        "paths": len(cohort.born),
        "time_context": "t" in model.context_names,
        "largest_survival_error": float(np.abs(curve - survival).max()),
    }
    return conclude(checks, plots, reference="held-out tracks", curves=[curves], **extra)


@torch.no_grad()
def _single_steps(checks: Checks, tracks: Tracks, seed: int) -> dict[str, Any]:
    """Single steps: their law, and whether what the model fails to predict has memory or follows the clock."""
    model, case = checks.model, checks.model.case
    stream = numpy_stream(seed, "held-out steps")
    tracks = tracks.select(stream.random(len(tracks.length)) < MAX_PAIRS / len(tracks.state))
    run = np.repeat(np.arange(len(tracks.length)), tracks.length)
    offset = np.arange(len(run)) - tracks.first_row[run]
    time, last = tracks.start_time[run] + offset * case.dt_obs, offset == tracks.length[run] - 1
    row = np.flatnonzero(~last)
    plots: dict[str, Any] = {}
    if model.exits is not None:
        known = ~last | (tracks.exit_wall[run] >= 0)
        params = {"t": time[known]} if "t" in model.context_names else None
        plots = exit_plots(tracks.state[known], model.exit_probability(tracks.state[known], params=params), last[known])
    if len(row) < MIN_SAMPLE:
        return plots

    start, end = (torch.from_numpy(tracks.state[rows].T).to(model.device, model.dtype) for rows in (row, row + 1))
    context = torch.from_numpy(time[None, row][: len(model.context_names)]).to(start)
    noise = StreamNoise(torch_stream(stream, model.device), len(row))

    def moves(ends: Any) -> np.ndarray:
        return torch.stack(case.domain.difference(ends, start)).cpu().double().numpy()

    draws = np.array([moves(model.jumps.move(1, noise, *start, *context)) for _ in range(16)])
    observed, follows = moves(end), np.flatnonzero(np.diff(row) == 1)
    period = np.searchsorted(np.quantile(time[row], np.arange(1, PERIODS) / PERIODS), time[row])
    for axis, name in enumerate(case.names):
        if not observed[axis].std():
            continue
        checks.add("one step", w1_gap(draws[0, axis], observed[axis]), 2 * checks.tolerance["w1"], of=name)
        # The rank of each step among the model's own is uniform and independent if the model is right.
        rank = (np.sign(observed[axis] - draws[:, axis]).sum(0) + stream.uniform(-1, 1, len(row))) / 17 * 3**0.5
        if len(follows) >= MIN_SAMPLE:
            gap = Gap(float(np.corrcoef(rank[follows], rank[follows + 1])[0, 1]), len(follows) ** -0.5)
            checks.add("memory", gap, checks.tolerance["memory"], of=name)
        gaps = [
            Gap(float(signal[period == index].mean() - signal.mean()), float((period == index).sum() ** -0.5))
            for signal in (rank, 2 * np.abs(rank))
            for index in np.unique(period)
        ]
        checks.add("time dependence", max(gaps, key=Gap.excess), checks.tolerance["time_dependence"], of=name)
    return plots
