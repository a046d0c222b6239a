"""A short trial that catches a bad time step before the long work starts."""

from collections.abc import Iterator

import numpy as np

from bounded_sde.core.paths import Paths
from bounded_sde.core.statistics import Gap, share_gap, w1_gap
from bounded_sde.core.streams import numpy_stream
from bounded_sde.errors import BsdeError
from bounded_sde.sampling.batches import training_law
from bounded_sde.sampling.simulator import Simulator

PATHS = 8000
STEPS = 200
SURVIVAL_LIMIT, W1_LIMIT = 0.02, 0.05


def check_time_step(simulator: Simulator) -> None:
    """Refuse a `dt` that is unstable or plainly biased, judged by the same paths with a quarter of it."""
    case = simulator.case
    steps = min(STEPS, case.observations * case.substeps)
    times = np.unique(np.ceil(steps * np.array([0.02, 0.1, 0.4, 1]))) * case.dt
    stream = numpy_stream(0, "pilot")
    x0 = training_law(simulator)(PATHS, stream)
    params = case.draw_params(PATHS, stream)

    def run(parts: int) -> Paths:
        refined = case.changed(dt=case.dt / parts, dt_obs=case.dt, horizon=case.dt)
        return Simulator(refined, simulator.device, compile=False).sample(x0, times, parts, params)

    for what, gap, limit in _gaps(run(1), run(4)):
        if not gap.excess() <= limit:
            raise BsdeError(
                f"case.dt: {case.dt:g} is too large: with a quarter of it, {what} changes by "
                f"{abs(gap.size):.2g}; try case.dt={case.dt / 10:g}"
            )


def _gaps(coarse: Paths, fine: Paths) -> Iterator[tuple[str, Gap, float]]:
    for column, (time, a, b) in enumerate(zip(fine.times, coarse.survival(), fine.survival(), strict=True)):
        yield f"survival at t={time:g}", share_gap(a, PATHS, b, PATHS), SURVIVAL_LIMIT
        if min(a, b) * PATHS >= 200:
            for name, one, other in zip(fine.names, coarse.survivors(column).T, fine.survivors(column).T, strict=True):
                # Unstable steps inflate the coarse spread, so the fine one sets both scale and noise.
                gap = Gap(w1_gap(one, other).size, w1_gap(other[::2], other[1::2]).noise)
                yield f"the law of {name} at t={time:g} (W1 / sd)", gap, W1_LIMIT
