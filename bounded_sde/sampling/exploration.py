"""Finding where a process lives along the axes that no wall bounds."""

import math

import numpy as np
import torch

from bounded_sde.core.starts import read_law
from bounded_sde.core.streams import numpy_stream
from bounded_sde.errors import BsdeError
from bounded_sde.sampling.rollout import Sampler

PATHS = 2000


def explore(simulator: Sampler) -> np.ndarray:
    """A box, [2, coordinate], a little wider than what pilot paths visit within the horizon.

    They set out from the case's `start` if that is a point, else from 0 or from beside an axis's one wall.
    """
    case, domain = simulator.case, simulator.case.domain
    stream = numpy_stream(0, "exploration")
    bounded = np.isfinite(np.array([domain.low, domain.high]))
    top = np.where(bounded[1], domain.high, 0.0)
    anchor = np.where(bounded[0], domain.low, top)
    spec = case.spec.get("start")
    ranges = case.draw_params(PATHS, stream)

    x = torch.tensor(anchor[:, None], dtype=simulator.dtype, device=simulator.device).repeat(1, PATHS)
    context = torch.from_numpy(simulator.context_of(ranges, PATHS).T).to(x)
    with torch.no_grad():
        _, noise = case.equation.coefficients(x, dict(zip(simulator.context_names, context, strict=True)))
    spread = [math.hypot(*(float(torch.as_tensor(entry).abs().max()) for entry in row)) for row in noise]
    length = np.fmax(np.nan_to_num(spread, posinf=0) * math.sqrt(case.horizon), np.abs(anchor))
    length[length == 0] = 1
    near = np.array([anchor - length * (bounded[1] > bounded[0]), anchor + length * (bounded[0] > bounded[1])])

    law = read_law(spec if isinstance(spec, list) else "uniform", case, "case.start", lambda: near)
    steps = np.unique(np.linspace(0, case.observations, 21).round())
    visited = simulator.sample(law(PATHS, stream), steps * case.dt_obs, params=ranges).state
    low, high = np.nanquantile(visited.astype(float), [0.002, 0.998], axis=(0, 1))
    if (still := ~bounded.all(0) & (high <= low)).any():
        name = case.names[int(still.argmax())]
        raise BsdeError(f"case.train_start: {name} is unbounded and does not move; add {{{name}: [low, high]}}")
    margin = 0.15 * (high - low)
    return np.where(bounded, [domain.low, domain.high], [low - margin, high + margin])
