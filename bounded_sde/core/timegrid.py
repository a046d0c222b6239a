"""Times as whole numbers of steps."""

import numpy as np
from numpy.typing import ArrayLike

from bounded_sde.errors import BsdeError

MAX_STEPS = 10_000_000


def count_steps(times: ArrayLike, step: float, key: str, step_key: str = "dt_obs") -> np.ndarray:
    """How many steps make each time, forgiving rounding (float32's too) and nothing more.

    >>> count_steps([0.3, 0.7], 0.1, "times").tolist()
    [3, 7]
    """
    try:
        values = np.atleast_1d(np.asarray(times, dtype=float))
    except TypeError, ValueError:
        raise BsdeError(f"{key}: expected numbers, got {times!r}") from None
    if values.ndim != 1 or not values.size or not (np.isfinite(values) & (values >= 0)).all():
        raise BsdeError(f"{key}: expected one or more finite times, none negative, got {times!r}")
    ratio = values / step
    if ratio.max() > MAX_STEPS:
        raise BsdeError(f"{key}: {values.max():g} is over the limit of {MAX_STEPS:,} steps of {step_key}")
    steps = np.rint(ratio)
    off_grid = np.abs(ratio - steps) > np.clip(1e-6 * steps, 1e-9, 1e-2)
    if off_grid.any():
        time = values[off_grid][0]
        below = np.floor(time / step)
        raise BsdeError(
            f"{key}: {time:g} is not a multiple of {step_key} = {step:g}; "
            f"the nearest are {below * step:g} and {(below + 1) * step:g}"
        )
    return steps.astype(np.int64)


def recording_steps(times: ArrayLike, dt_obs: float, key: str = "times") -> list[int]:
    steps = count_steps(times, dt_obs, key)
    if (np.diff(steps) <= 0).any():
        raise BsdeError(f"{key}: the times must increase, got {times!r}")
    return steps.tolist()
