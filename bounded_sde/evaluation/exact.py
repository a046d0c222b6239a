"""Survival from the backward Kolmogorov equation, which owes nothing to sampling."""

from collections.abc import Callable
from functools import cache, reduce

import numpy as np
import scipy
import torch

from bounded_sde.core.case import Case
from bounded_sde.core.domains.box import Box
from bounded_sde.errors import BsdeError, check_choice

Survival = Callable[[np.ndarray, int], np.ndarray]  # starts [path, coordinate], steps -> [path, step]
FOURIER_POINTS, CHEBYSHEV_DEGREE = 65, 36


def interval_survival(x: np.ndarray, times: np.ndarray, length: float, sigma: float = 1.0) -> np.ndarray:
    """[start, time] for Brownian motion on [0, length]: the paper's series (55)."""
    terms = int(2 * length / (sigma * np.sqrt(np.min(times)))) + 10
    waves = (2 * np.arange(terms) + 1) * np.pi / length
    return (4 / (waves * length) * np.sin(np.outer(x, waves))) @ np.exp(-0.5 * np.outer((sigma * waves) ** 2, times))


def exact_survival(case: Case) -> Survival | None:
    """The answer that the case's `exact` key names, if it has one."""
    if "exact" not in case.spec:
        return None
    method = check_choice(case.spec["exact"], ("series", "pde"), "case.exact")
    domain = case.domain
    walled = isinstance(domain, Box) and len(domain.walls) == 2 * (domain.periods == 0).sum() > 0
    if not walled or len(case.names) > 2 or case.vary or case.equation.uses_time:
        raise BsdeError(
            "case.exact needs a box of one or two axes, each periodic or absorbing at both ends, with no "
            "`vary` and no t; set case.exact=null"
        )
    return _series(case) if method == "series" else _spectral(case)


def _series(case: Case) -> Survival:
    drift, noise = case.equation.coefficients(torch.zeros(len(case.names), 1), {})
    if len(drift) > 1 or any(isinstance(e, torch.Tensor) for e in (*drift, *noise[0])) or drift[0] or not noise[0]:
        raise BsdeError("case.exact=series is for Brownian motion on an interval; set case.exact=pde or null")
    low, length = case.domain.low[0], case.domain.high[0] - case.domain.low[0]
    sigma = float(np.linalg.norm(np.array(noise[0])))
    return lambda x, steps: interval_survival(x[:, 0] - low, np.arange(1, steps + 1) * case.dt_obs, length, sigma)


class _Axis:
    """Collocation along one axis: Fourier if it is periodic, else Chebyshev with zero at both ends."""

    def __init__(self, low: float, high: float, periodic: bool):
        if periodic:
            self.nodes = np.linspace(low, high, FOURIER_POINTS, endpoint=False)
            waves = 2j * np.pi * np.fft.fftfreq(FOURIER_POINTS, (high - low) / FOURIER_POINTS)
            spectrum = np.fft.fft(np.eye(FOURIER_POINTS), axis=0) / FOURIER_POINTS
            self.basis = lambda x, der=0: (np.exp(np.outer(x - low, waves)) * waves**der @ spectrum).real
        else:
            grid = low + (high - low) * (1 - np.cos(np.linspace(0, np.pi, CHEBYSHEV_DEGREE + 1))) / 2
            self.nodes = grid[1:-1]
            weights = (-1.0) ** np.arange(len(grid)) * np.r_[0.5, np.ones(len(grid) - 2), 0.5]
            cardinal = scipy.interpolate.BarycentricInterpolator(grid, np.eye(len(grid))[:, 1:-1], wi=weights)
            self.basis = lambda x, der=0: cardinal.derivative(x, der) if der else cardinal(x)


def _spectral(case: Case) -> Survival:
    domain = case.domain
    axes = [_Axis(*ends) for ends in zip(domain.low, domain.high, domain.periods > 0, strict=True)]
    grid = np.array([values.ravel() for values in np.meshgrid(*(axis.nodes for axis in axes), indexing="ij")])
    drift, noise = case.equation.coefficients(torch.from_numpy(grid), {})

    def term(coefficient: object, *along: int) -> np.ndarray:
        factors = [axis.basis(axis.nodes, along.count(i)) for i, axis in enumerate(axes)]
        return np.reshape(np.asarray(coefficient), (-1, 1)) * reduce(np.kron, factors)

    generator = sum(term(entry, i) for i, entry in enumerate(drift))
    for i, j in np.ndindex(len(axes), len(axes)):
        generator += term(sum(a * b for a, b in zip(noise[i], noise[j], strict=True)) / 2, i, j)
    propagator = cache(lambda: scipy.linalg.expm(generator * case.dt_obs))  # seconds of work, so not until it is needed

    def survival(x: np.ndarray, steps: int) -> np.ndarray:
        fields = [np.ones(grid.shape[1])]
        for _ in range(steps):
            fields.append(propagator() @ fields[-1])
        rows = [axis.basis(column) for axis, column in zip(axes, x.T, strict=True)]
        weights = reduce(lambda a, b: (a[:, :, None] * b[:, None]).reshape(len(x), -1), rows)
        return weights @ np.array(fields[1:]).T

    return survival
