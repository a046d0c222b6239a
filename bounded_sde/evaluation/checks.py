"""The checks behind a verdict: each an error, its sampling noise and a tolerance."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from bounded_sde.core.case import Case
from bounded_sde.core.formulas import positive
from bounded_sde.core.statistics import Gap, w1_gap
from bounded_sde.core.timegrid import recording_steps
from bounded_sde.errors import check_keys
from bounded_sde.sampling.surrogate import Surrogate

TOLERANCES = {
    "survival": 0.005,
    "survival_relative": 1.0,  # applies once survival is under a tenth
    "count_relative": 0.02,
    "w1": 0.02,
    "exit_time": 0.01,
    "wall_share": 0.005,
    "exit_state": 0.05,
    "exit_probability": 0.02,
    "simulator": 0.001,
    "memory": 0.05,
    "time_dependence": 0.05,
}
SMALLEST_SHARE = 2e-4  # no relative tolerance asks for more than this
MIN_SAMPLE = 50
FEW_PAIRS = 1_000_000

ADVICE = {
    "simulator": "lower case.dt",
    "time step": "lower case.dt",
    "memory": "the next step depends on the last: add the hidden variable (a velocity, say) to case.state, "
    "or raise case.dt_obs",
    "time dependence": "the motion changes with time: set case.data.time_context=true",
}
EXIT_NETWORK = ("survival", "wall share", "exit probability")


def tolerances(case: Case) -> dict[str, float]:
    given = case.spec.get("tolerance", {})
    check_keys(given, "case.tolerance", optional=TOLERANCES)
    harder = {"survival": 0.01, "wall_share": 0.01} if case.vary or case.data or len(case.names) > 4 else {}
    return {**TOLERANCES, **harder, **{k: positive(v, f"case.tolerance.{k}") for k, v in given.items()}}


def check_steps(case: Case, span: int) -> list[int]:
    """When to compare, in units of dt_obs. By default two of the times need jumps of several lengths."""
    spec = case.spec.get("checks", {})
    check_keys(spec, "case.checks", optional=("starts", "times"))
    if "times" in spec:
        return [step for step in recording_steps(spec["times"], case.dt_obs, "case.checks.times") if step]
    return sorted({max(round(span * share), 1) for share in (0.15, 0.45, 1)})


@dataclass
class Checks:
    model: Surrogate
    tolerance: dict[str, float]
    rows: list[dict[str, Any]] = field(default_factory=list)

    def add(self, kind: str, gap: Gap, tolerance: float, **where: Any) -> None:
        passed = bool(gap.excess() <= tolerance)
        row = {"check": kind, **where, "error": gap.size, "noise": gap.noise, "tolerance": tolerance}
        self.rows.append({**row, "passed": passed, **({} if passed else {"advice": self._advice(kind)})})

    def add_marginals(
        self, kind: str, sample: np.ndarray, reference: np.ndarray, tolerance: float, **where: Any
    ) -> None:
        if min(len(sample), len(reference)) >= MIN_SAMPLE:
            for name, one, other in zip(self.model.case.names, sample.T, reference.T, strict=True):
                self.add(kind, w1_gap(one, other), tolerance, of=name, **where)

    def survival_tolerance(self, survival: float) -> float:
        relative = max(self.tolerance["survival_relative"] * survival, SMALLEST_SHARE)
        return min(self.tolerance["survival"], relative if survival < 0.1 else 1)

    def _advice(self, kind: str) -> str:
        timed_already = kind == "time dependence" and "t" in self.model.context_names
        if kind in ADVICE and not timed_already:
            return ADVICE[kind]
        if self.model.tree["variant"] != "hybrid":
            return "use the exit network: learn.variant=hybrid"
        if self.model.tree["pairs"] < FEW_PAIRS:
            more = "supply more tracks" if self.model.case.data else "raise simulate.paths"
            return f"leave out preset=quick if it is set, or {more}"
        return (
            "raise exit.steps, then exit.hidden"
            if kind in EXIT_NETWORK
            else "raise generator.steps, then generator.hidden"
        )


def severity(row: dict[str, Any]) -> float:
    """The error beyond sampling noise, in tolerances."""
    return Gap(row["error"], row["noise"]).excess() / row["tolerance"]


def describe(row: dict[str, Any]) -> str:
    """A check's name in one line."""
    parts = [row["check"], f"of {row['of']}" if "of" in row else "", f"at t={row['time']:g}" if "time" in row else ""]
    parts += [f"from {row['start']}" if "start" in row else "", f"({row['route']})" if "route" in row else ""]
    return " ".join(filter(None, parts))
