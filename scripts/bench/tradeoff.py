"""Error against wall time for the simulator over a range of dt, with the surrogate on the same plot.

Errors are the worst over the starts and times below, in units of the tolerance, and include sampling noise.
"""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from common import pipeline, side_by_side
from matplotlib.ticker import LogLocator
from targets import REFERENCES

import bounded_sde as bs
from bounded_sde.evaluation.style import MODEL, REFERENCE, panels, styled
from bounded_sde.sampling.rollout import Sampler

TIMED_PATHS = 200_000


def runaway_error(sampler: Sampler) -> float:
    """Survival within 0.2 points, and n_RE within 1 % or 0.02 points, at t = 30."""
    errors = []
    for temperature, table in REFERENCES["runaway"]["T0"].items():
        paths, truth = (sampler.sample(sampler.starts({"maxwellian": int(temperature)}, 10**6), [30]), table["30"])
        count = (paths.state[:, 0, 0] > 1.75).mean()
        errors += [
            (paths.survival()[0] - truth["survival"]) / 0.002,
            (count - truth["n_re"]) / max(truth["n_re"] / 100, 2e-4),
        ]
    return float(np.abs(errors).max())


def cellular_error(sampler: Sampler) -> float:
    """Survival within 0.1 points of the PDE, from both saddles."""
    table, errors = REFERENCES["cellular"], []
    for start in (0, 8):
        paths = sampler.sample(sampler.starts(table["starts"][start], 16 * 10**6), [0.25, 1])
        errors += list(paths.survival() - [table["survival"][time][start] for time in ("0.25", "1.0")])
    return float(np.abs(errors).max() / 0.001)


CASES: dict[str, tuple[Callable[[Sampler], float], float, list[float]]] = {
    "runaway": (runaway_error, 30, [0.1, 0.05, 0.2 / 6, 0.025]),
    "cellular": (cellular_error, 1, [0.01, 0.005, 0.05 / 13, 0.05 / 14, 0.0025]),
}


def measure(out: Path) -> Iterator[dict[str, Any]]:
    with styled():
        figure, (axes,) = panels(1, 2, 4.6, 3.4)
        for panel, (name, (error, end, steps)) in zip(axes, CASES.items(), strict=True):
            model = pipeline(name).model
            x0 = model.starts(model.case.spec["start"], TIMED_PATHS)
            samplers = [model, *(bs.load_simulator(name, compile=True, dt=dt) for dt in steps)]
            times = side_by_side([partial(sampler.sample, x0, [end]) for sampler in samplers])
            points = []
            for sampler, time in zip(samplers, times, strict=True):
                points.append((time, error(sampler)))
                label = "surrogate" if sampler is model else f"dt = {sampler.case.dt:.2g}"
                panel.annotate(label, points[-1], (4, 5), textcoords="offset points", fontsize=8)
                yield {"case": name, "sampler": label, "seconds": time, "error": points[-1][1]}
            goal = max(points[0][1], 1) if name == "runaway" else 1
            rivals = [(dt, time) for dt, (time, size) in zip(steps, points[1:], strict=True) if size <= goal]
            dt, time = rivals[0] if rivals else (steps[-1], points[-1][0])
            yield {"case": name, "rival_dt": dt, "rival_is_accurate": bool(rivals), "ratio": time / points[0][0]}
            panel.loglog(*zip(*points[1:], strict=True), "o-", color=REFERENCE)
            panel.loglog(*points[0], "*", color=MODEL, ms=13)
            panel.axhline(1, color="grey", ls=":", lw=1)
            panel.margins(0.3, 0.12)
            for axis in (panel.xaxis, panel.yaxis):
                axis.set(major_locator=LogLocator(subs=(1, 2, 5)), major_formatter="{x:g}", minor_formatter="")
            panel.set(xlabel=f"seconds for {TIMED_PATHS:,} paths to t = {end}", ylabel="error / tolerance", title=name)
        figure.savefig(out / "tradeoff.png")
