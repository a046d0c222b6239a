"""What an evaluation records beside its checks, whether the reference is simulated or observed."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from bounded_sde.core.statistics import SIGMAS
from bounded_sde.evaluation.checks import Checks, describe, severity
from bounded_sde.sampling.surrogate import Surrogate

PLOTTED = 40_000


@dataclass(frozen=True)
class Evaluation:
    metrics: dict[str, Any]  # the contents of metrics.json
    plots: dict[str, Any]  # arrays for the figures

    @property
    def passed(self) -> bool:
        return self.metrics["verdict"] == "pass"

    def worst_checks(self) -> list[dict[str, Any]]:
        """The worst of each kind, worst first."""
        rows = sorted(self.metrics["checks"], key=lambda r: (severity(r), abs(r["error"]) / r["tolerance"]))
        return sorted({row["check"]: row for row in rows}.values(), key=severity, reverse=True)

    def summary(self) -> str:
        rows = self.metrics["checks"]
        lines = [
            f"verdict: {self.metrics['verdict'].upper()}, {sum(r['passed'] for r in rows)} of {len(rows)} checks pass"
        ]
        for row in self.worst_checks():
            lines.append(
                f"  {'ok  ' if row['passed'] else 'FAIL'} {describe(row)}: error {row['error']:.2g}, "
                f"noise {row['noise']:.1g}, tolerance {row['tolerance']:.2g}"
            )
        if speed := self.metrics.get("speed"):
            rival = "simulator" if speed["simulator_compiled"] else "uncompiled simulator"
            lines.append(f"  the surrogate is {speed['speed_up']:.3g} times as fast as the {rival}")
        return "\n".join([*lines, *(f"  try: {advice}" for advice in self.metrics["advice"])])


def conclude(checks: Checks, plots: dict[str, Any], **extra: Any) -> Evaluation:
    failed = sorted((row for row in checks.rows if not row["passed"]), key=severity, reverse=True)
    metrics = {
        "case": checks.model.case.name,
        "verdict": "fail" if failed else "pass",
        "rule": f"a check passes if |error| <= tolerance + {SIGMAS} * noise",
        "advice": list(dict.fromkeys(row["advice"] for row in failed)),
        "checks": checks.rows,
        "lags": _lag_errors(checks.model),
        **extra,
    }
    return Evaluation(metrics, plots)


def _lag_errors(model: Surrogate) -> list[dict[str, Any]]:
    rows = []
    for lag, record in sorted(model.lag_records.items()):
        row: dict[str, Any] = {"lag": lag, "time": lag * model.case.dt_obs, "regions": len(record["usable"])}
        row["usable_regions"] = int(record["usable"].sum())
        for route in ("direct", "composed"):
            if route in record:
                means = np.abs(record[route]).mean(0).tolist()
                row[route] = dict(zip(("survival", "survival_noise", "w1", "w1_noise"), means, strict=True))
        rows.append(row)
    return rows


def exits_by_wall(step: np.ndarray, wall: np.ndarray, weight: np.ndarray, walls: int) -> np.ndarray:
    """[wall, interval]: the share that has left by each wall, where an exit in interval k counts weight[k]."""
    left = (wall >= 0) & (step < len(weight))
    counts = np.bincount(wall[left].astype(int) * len(weight) + step[left], minlength=walls * len(weight))
    return (counts.reshape(walls, len(weight)) * weight).cumsum(1)


def exit_plots(x: np.ndarray, predicted: np.ndarray, left: np.ndarray) -> dict[str, Any]:
    """The exit network beside what happened in one step: by predicted chance, and over the state."""

    def means(groups: np.ndarray, size: int) -> np.ndarray:
        counts = np.bincount(groups, minlength=size)
        with np.errstate(invalid="ignore"):
            return np.array([*(np.bincount(groups, v, size) / counts for v in (predicted, left)), counts])

    across = int(np.clip((len(x) / 300) ** (1 / min(x.shape[1], 2)), 6, 48))
    edges = np.linspace(x.min(0), x.max(0), across + 1, dtype=float).T
    cells = [np.searchsorted(edge[1:-1], column) for edge, column in zip(edges, x.T, strict=True)]
    contrast = [np.nanvar(means(cell, across)[0]) for cell in cells]
    axes = sorted(np.argsort(contrast)[-2:].tolist())
    shape = (across,) * len(axes)
    grid = means(np.ravel_multi_index([cells[axis] for axis in axes], shape), across ** len(axes))
    levels = np.r_[np.geomspace(1e-4, 0.1, 10), np.linspace(0.2, 0.9, 8)]
    return {
        "calibration": means(np.searchsorted(levels, predicted), len(levels) + 1),
        "map": {"axes": axes, "edges": edges[axes], "values": grid.reshape(3, *shape)},
    }
