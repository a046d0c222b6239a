"""Initial laws: a point, uniform ranges, a Maxwellian, given states, or a mixture."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import torch

from bounded_sde.core.case import Case
from bounded_sde.core.formulas import interval, number, positive
from bounded_sde.errors import BsdeError, check_choice, check_keys, check_list

Law = Callable[[int, np.random.Generator], np.ndarray]  # so many states, as [path, coordinate]
StartBox = Callable[[], np.ndarray]  # [2, coordinate]; asked for only when an open axis needs it


def read_law(spec: Any, case: Case, key: str, box: StartBox) -> Law:
    """The law that `spec` describes. What it leaves out is uniform, over `box` where the domain is open."""
    if isinstance(spec, np.ndarray):
        return lambda count, stream: spec[stream.integers(len(spec), size=count)]
    if isinstance(spec, list | tuple):
        spec = dict(zip(case.names, check_list(spec, key, len(case.names), "coordinates"), strict=True))
    elif isinstance(spec, int | float) and len(case.names) == 1:
        spec = {case.names[0]: spec}
    elif spec == "uniform":
        spec = {}
    elif not isinstance(spec, Mapping):
        raise BsdeError(f"{key}: expected a point, uniform, {{maxwellian: T}} or a file, got {spec!r}")
    if "mixture" in spec:
        return _mixture(spec, case, key, box)
    check_keys(spec, key, optional=[*case.names, "maxwellian"])
    low, high = case.domain.low.copy(), case.domain.high.copy()
    for axis, name in enumerate(case.names):
        if isinstance(spec.get(name), list | tuple):
            low[axis], high[axis] = interval(spec[name], f"{key}.{name}", case.params)
        elif name in spec:
            low[axis] = high[axis] = number(spec[name], f"{key}.{name}", case.params)
    speed_axis, speeds = _maxwellian(spec["maxwellian"], case, key) if "maxwellian" in spec else (0, None)
    if speeds is not None:
        low[speed_axis] = high[speed_axis] = 0
    if (unbounded := ~np.isfinite(high - low)).any():
        low[unbounded], high[unbounded] = box()[:, unbounded]

    def propose(count: int, stream: np.random.Generator) -> np.ndarray:
        states = low[:, None] + (high - low)[:, None] * stream.random((len(low), count))
        if speeds is not None:
            states[speed_axis] = speeds(count, stream)
        return states.T

    return _inside(propose, case, key)


def _inside(propose: Law, case: Case, key: str) -> Law:
    """`propose`, keeping the states that lie in the domain."""

    def draw(count: int, stream: np.random.Generator) -> np.ndarray:
        kept: list[np.ndarray] = []
        tried = found = 0
        while found < count:
            states = propose(max(count, 4096), stream)
            clearance = case.domain.clearance(torch.from_numpy(states.T)).numpy()
            inside = clearance >= -case.domain.rounding(torch.float64)
            kept.append(states if inside.all() else states[inside])
            tried, found = tried + len(states), found + len(kept[-1])
            if tried > 500_000 and found < 1e-4 * tried:
                raise BsdeError(f"{key}: the start {case.describe(states[~inside][0])} is outside the domain")
        return np.concatenate(kept)[:count]

    return draw


def _maxwellian(temperatures: Any, case: Case, key: str) -> tuple[int, Law]:
    """Speeds with density p^2 exp(-p^2 unit / T) on a range, and T drawn evenly from `temperatures`."""
    where = "case.maxwellian"
    rule = case.spec.get("maxwellian")
    if rule is None:
        raise BsdeError(f"{key}: add `maxwellian: {{coordinate: p, unit: 1, range: [0, 5]}}` to the case")
    check_keys(rule, where, required=("coordinate", "unit", "range"))
    axis = case.names.index(check_choice(rule["coordinate"], case.names, f"{where}.coordinate"))
    unit = positive(rule["unit"], f"{where}.unit", case.params)
    speeds = np.linspace(*interval(rule["range"], f"{where}.range", case.params), 20_001)
    middles = (speeds[1:] + speeds[:-1]) / 2
    density = np.zeros_like(middles)
    for temperature in temperatures if isinstance(temperatures, list | tuple) else [temperatures]:
        exponent = -(middles**2) * unit / positive(temperature, f"{key}.maxwellian")
        weight = middles**2 * np.exp(exponent - exponent.max())
        density += weight / weight.sum()
    cumulative = np.concatenate([[0], density.cumsum()]) / density.sum()
    return axis, lambda count, stream: np.interp(stream.random(count), cumulative, speeds)


def _mixture(spec: Mapping[str, Any], case: Case, key: str, box: StartBox) -> Law:
    check_keys(spec, key, required=["mixture"])
    parts = check_list(spec["mixture"], f"{key}.mixture")
    for part in parts:
        check_keys(part, f"{key}.mixture", required=("share", "start"))
    shares = np.array([positive(part["share"], f"{key}.mixture.share") for part in parts])
    laws = [read_law(part["start"], case, key, box) for part in parts]

    def draw(count: int, stream: np.random.Generator) -> np.ndarray:
        counts = stream.multinomial(count, shares / shares.sum()).tolist()
        states = np.concatenate([law(n, stream) for law, n in zip(laws, counts, strict=True) if n])
        return states[stream.permutation(count)]

    return draw
