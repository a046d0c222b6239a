"""A surrogate against fresh simulation and, where there is one, the exact answer."""

import time as clock
from dataclasses import dataclass
from typing import Any

import numpy as np

from bounded_sde.core.paths import Paths
from bounded_sde.core.statistics import Gap, share_gap
from bounded_sde.core.streams import numpy_stream
from bounded_sde.errors import BsdeError, ExtrapolationError, check_list
from bounded_sde.evaluation.checks import SMALLEST_SHARE, Checks, check_steps, tolerances
from bounded_sde.evaluation.diagnostics import PLOTTED, Evaluation, conclude, exit_plots, exits_by_wall
from bounded_sde.evaluation.exact import Survival, exact_survival
from bounded_sde.sampling.batches import training_law
from bounded_sde.sampling.simulator import Simulator
from bounded_sde.sampling.surrogate import Surrogate

WORK = 1.2e10  # coordinate steps of simulation, when the number of paths is left open
STEPWISE_SLACK = 2  # errors add up over single steps


@dataclass(frozen=True)
class Probe:
    """One initial law to compare from."""

    label: str
    x0: np.ndarray
    params: dict[str, np.ndarray]

    def head(self, count: int) -> Probe:
        return Probe(self.label, self.x0[:count], {name: values[:count] for name, values in self.params.items()})


def probes(simulator: Simulator, count: int, seed: int) -> list[Probe]:
    """The case's `checks.starts`; or else the training law, the case's `start` and three points of that law."""
    case = simulator.case
    stream = numpy_stream(seed, "evaluation starts")
    specs = case.spec.get("checks", {}).get("starts")
    if specs is None:
        points = [[float(f"{value:.12g}") for value in x] for x in training_law(simulator)(3, stream)]
        own = [case.spec["start"]] if "start" in case.spec else []
        specs = [case.spec.get("train_start", "uniform"), *own, *points]
    result = []
    for index, spec in enumerate(check_list(specs, "case.checks.starts", of="starts")):
        x0 = simulator.law(spec, "case.checks.starts")(count, stream)
        # The first probe spans the parameters' ranges, and each other tries one value of them.
        values = case.draw_params(1 if index else count, stream)
        label = case.describe(x0[0], 4) if isinstance(spec, list) else _label(spec)
        label += "".join(f", {name}={value[0]:.3g}" for name, value in values.items() if index)
        result.append(Probe(label, x0, {name: np.resize(value, count) for name, value in values.items()}))
    return result


def _label(spec: Any) -> str:
    if isinstance(spec, dict):
        return "a mixture" if "mixture" in spec else ", ".join(f"{key} {value}" for key, value in spec.items())
    return str(spec)


def evaluate_against_simulation(model: Surrogate, simulator: Simulator, paths: int | None, seed: int) -> Evaluation:
    case = simulator.case
    ours, theirs = ((s.case.names, s.walls, s.context_names, s.case.dt_obs) for s in (model, simulator))
    if ours != theirs:
        raise BsdeError(
            f"the model was trained on case {model.case.name!r}, whose coordinates, walls, `vary` or dt_obs "
            f"differ from those of case {case.name!r}; set case= to match"
        )
    steps = check_steps(case, case.observations)
    if paths is None:
        work = len(probes(simulator, 1, seed)) * steps[-1] * case.step_cost
        paths = int(np.clip(WORK / work, 20_000, 500_000))
    seeds = numpy_stream(seed, "evaluation")
    comparison = _Comparison(Checks(model, tolerances(case)), simulator, steps, exact_survival(case), seeds)
    starts = probes(simulator, paths, seed)
    curves = [comparison.compare(probe) for probe in starts]
    if model.exits is not None:
        comparison.one_step_exits(min(4 * paths, 1_000_000))
    return conclude(
        comparison.checks,
        comparison.plots,
        reference="simulation",
        paths=paths,
        curves=curves,
        time_step=comparison.halve_time_step(starts[0].head(max(paths // 2, 1)), curves[0]["simulated"], paths),
        speed=comparison.speed(starts[0]),
    )


class _Comparison:
    def __init__(
        self, checks: Checks, simulator: Simulator, steps: list[int], exact: Survival | None, seeds: np.random.Generator
    ):
        self.checks, self.model, self.simulator, self.case = checks, checks.model, simulator, simulator.case
        self.steps, self.exact, self.seeds = steps, exact, seeds
        self.times = np.array(steps) * self.case.dt_obs
        self.plots: dict[str, Any] = {}

    def sample(self, sampler: Simulator | Surrogate, probe: Probe, times: Any) -> Paths:
        seed = int(self.seeds.integers(2**62))
        try:
            return sampler.sample(probe.x0, times, seed, probe.params)
        except ExtrapolationError:  # the checks will show what that costs
            return sampler.sample(probe.x0, times, seed, probe.params, extrapolate=True)

    def compare(self, probe: Probe) -> dict[str, Any]:
        """Every check from one initial law. Returns its survival curves."""
        reference = self.sample(self.simulator, probe, self.times)
        simulated, count = self._curve(reference), len(reference)
        truth, first = self._exact_curve(probe), not self.plots
        for column, step in enumerate(self.steps):
            if truth is not None:
                gap = share_gap(simulated[step - 1], count, truth[step - 1], np.inf)
                where = {"start": probe.label, "time": reference.times[column]}
                self.checks.add("simulator", gap, self.checks.tolerance["simulator"], **where)
            generated = self.sample(self.model, probe, self.times[column : column + 1])
            self._states(generated, 0, reference, column, truth, 1, start=probe.label)
            if first and (not column or len(reference.survivors(column)) > 2000):
                samples = {
                    "model": generated.survivors(0)[:PLOTTED],
                    "reference": reference.survivors(column)[:PLOTTED],
                }
                self.plots["marginals"] = {**samples, "title": f"from {probe.label} at t={generated.times[0]:g}"}
        self._exits(generated, reference, probe.label)
        if len(self.model.lags) > 1:
            stepwise = self.sample(self.model.with_lags([]), probe.head(max(count // 3, 1)), self.times)
            for column in range(len(self.steps)):
                where = {"start": probe.label, "route": "single steps"}
                self._states(stepwise, column, reference, column, truth, STEPWISE_SLACK, **where)
        best = simulated if truth is None else truth
        spread = np.clip(best * (1 - best), 0, 1)
        variance = spread / count * (2 if truth is None else 1)
        return {
            "start": probe.label,
            "times": (np.arange(1, self.steps[-1] + 1) * self.case.dt_obs).tolist(),
            "model": self._curve(generated).tolist(),
            "simulated": simulated.tolist(),
            "reference": best.tolist(),
            "source": "simulation" if truth is None else "exact",
            "noise": np.sqrt(variance).tolist(),
        }

    def _step_of_exit(self, paths: Paths) -> np.ndarray:
        return np.minimum(np.floor(paths.exit_time / self.case.dt_obs), self.steps[-1]).astype(int)

    def _curve(self, paths: Paths) -> np.ndarray:
        return 1 - np.bincount(self._step_of_exit(paths), minlength=self.steps[-1] + 1)[:-1].cumsum() / len(paths)

    def _exact_curve(self, probe: Probe) -> np.ndarray | None:
        if self.exact is None:
            return None
        points, counts = np.unique(probe.x0, axis=0, return_counts=True)
        parts = (slice(start, start + 20_000) for start in range(0, len(points), 20_000))
        return np.sum([counts[part] @ self.exact(points[part], self.steps[-1]) for part in parts], 0) / len(probe.x0)

    def _states(
        self, paths: Paths, at: int, reference: Paths, column: int, truth: np.ndarray | None, slack: float, **where: Any
    ) -> None:
        checks, where = self.checks, {**where, "time": reference.times[column]}
        ours, theirs = paths.survivors(at), reference.survivors(column)
        if self.model.walls:
            share, size = (
                (len(theirs) / len(reference), len(reference))
                if truth is None
                else (truth[self.steps[column] - 1], np.inf)
            )
            gap = share_gap(len(ours) / len(paths), len(paths), share, size)
            values = {"model": len(ours) / len(paths), "reference": share}
            checks.add("survival", gap, slack * checks.survival_tolerance(share), **where, **values)
        checks.add_marginals("W1 / sd", ours, theirs, slack * checks.tolerance["w1"], **where)
        for name, (axis, threshold) in self.case.counts.items():
            mine, other = (int((x[:, axis] > threshold).sum()) for x in (ours, theirs))
            values = {"model": mine / len(paths), "reference": other / len(reference)}
            gap = share_gap(values["model"], len(paths), values["reference"], len(reference))
            tolerance = slack * max(checks.tolerance["count_relative"] * values["reference"], SMALLEST_SHARE)
            values |= {
                "model_per_survivor": mine / max(len(ours), 1),
                "reference_per_survivor": other / max(len(theirs), 1),
            }
            checks.add(name, gap, tolerance, **where, **values)

    def _exits(self, generated: Paths, reference: Paths, label: str) -> None:
        if not self.model.walls:
            return
        checks, count = self.checks, len(reference)
        weight = np.full(self.steps[-1], 1 / count)
        ours, theirs = (
            exits_by_wall(self._step_of_exit(paths), paths.exit_wall, weight, len(paths.walls))
            for paths in (generated, reference)
        )
        self.plots.setdefault("walls", {"model": ours, "reference": theirs, "title": f"from {label}"})
        noise = share_gap(0.5, count, 0.5, count).noise * min(2 * np.sqrt(max(theirs[:, -1].sum(), 1 / count)), 1)
        distance = float(np.abs((ours - theirs).sum(0)).max())
        checks.add("exit time", Gap(distance, noise), checks.tolerance["exit_time"], start=label)
        for wall, mine, other in zip(reference.walls, ours[:, -1], theirs[:, -1], strict=True):
            gap = share_gap(mine, count, other, count)
            checks.add(
                "wall share", gap, checks.tolerance["wall_share"], of=wall, start=label, model=mine, reference=other
            )
        ours, theirs = (paths.exit_state[paths.exit_wall >= 0] for paths in (generated, reference))
        checks.add_marginals("exit state", ours, theirs, checks.tolerance["exit_state"], start=label)

    def one_step_exits(self, count: int) -> None:
        x0 = training_law(self.simulator)(count, self.seeds)
        params = self.case.draw_params(count, self.seeds)
        left = self.sample(self.simulator, Probe("", x0, params), [self.case.dt_obs]).exit_wall >= 0
        predicted = self.model.exit_probability(x0, params=params)
        self.plots |= exit_plots(x0, predicted, left)
        if self.exact is not None and len(self.case.names) == 1:
            errors = predicted[:20_000] - (1 - self.exact(x0[:20_000], 1)[:, 0])
            gap = Gap(float(errors[np.abs(errors).argmax()]), 0.0)
            self.checks.add("exit probability", gap, self.checks.tolerance["exit_probability"])

    def halve_time_step(self, probe: Probe, coarse: list[float], count: int) -> list[dict[str, float]]:
        """The simulator's own error: the change in survival when dt is halved."""
        if not self.model.walls:
            return []
        finer = Simulator(self.case.changed(dt=self.case.dt / 2), self.simulator.device, self.simulator.compile)
        paths = self.sample(finer, probe, self.times)
        rows = []
        for step, time, fine in zip(self.steps, paths.times, paths.survival(), strict=True):
            gap = share_gap(coarse[step - 1], count, fine, len(paths))
            self.checks.add("time step", gap, self.checks.tolerance["survival"], start=probe.label, time=time)
            rows.append({"time": time, "dt": coarse[step - 1], "half_dt": fine, "change": gap.size, "noise": gap.noise})
        return rows

    def speed(self, probe: Probe) -> dict[str, float]:
        """Both have run already, so both are warm."""
        probe, seconds = probe.head(131_072), []
        for sampler in (self.simulator, self.model):
            started = clock.perf_counter()
            self.sample(sampler, probe, self.times[-1:])
            seconds.append(clock.perf_counter() - started)
        timing = {"simulator_seconds": seconds[0], "surrogate_seconds": seconds[1], "speed_up": seconds[0] / seconds[1]}
        training, saved = self.model.tree.get("training_seconds"), (seconds[0] - seconds[1]) / len(probe.x0)
        if training is not None:
            timing |= {"training_seconds": training, **({"break_even_paths": training / saved} if saved > 0 else {})}
        compiled = self.simulator.compiles(self.simulator.plan(len(probe.x0), self.times[-1:], 0))
        return {"paths": len(probe.x0), "time": float(self.times[-1]), "simulator_compiled": compiled, **timing}
