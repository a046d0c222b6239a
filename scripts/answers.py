"""Exact survival for the cases in examples/case, as functions of one start and an array of times."""

import numpy as np
from scipy import optimize, special, stats


def ball(x, times, terms=200):
    """Brownian motion in the unit ball of an even dimension."""
    order, radius = len(x) // 2 - 1, max(np.linalg.norm(x), 1e-6)
    zeros = special.jn_zeros(order, terms)
    weights = 2 * special.jv(order, zeros * radius) / (radius**order * zeros * special.jv(order + 1, zeros))
    return weights @ np.exp(-np.outer(zeros**2, times) / 2)


def annulus(x, times, inner=0.5, outer=2.0):
    def mode(wave, radius):
        return special.j0(wave * radius) * special.y0(wave * inner) - special.y0(wave * radius) * special.j0(
            wave * inner
        )

    spacing, radii = np.pi / (outer - inner), np.linspace(inner, outer, 4001)
    waves = np.array([optimize.brentq(mode, (k - 0.5) * spacing, (k + 0.5) * spacing, (outer,)) for k in range(1, 60)])
    shapes = mode(waves[:, None], radii)
    weights = (shapes @ radii) / (shapes**2 @ radii) * mode(waves, np.linalg.norm(x))
    return weights @ np.exp(-np.outer(waves**2, times) / 2)


def interval(x, times, low=0.0, length=1.0, sigma=1.0, speed=0.0):
    """Brownian motion with drift between two absorbing walls."""
    k = np.arange(1, 400)
    waves, tilt, start = k * np.pi / length, speed / sigma**2, x[0] - low
    mass = waves * (1 - (-1.0) ** k * np.exp(tilt * length)) / (tilt**2 + waves**2)
    weights = 2 / length * np.exp(-tilt * start) * np.sin(waves * start) * mass
    return weights @ np.exp(-np.outer(sigma**2 * (waves**2 + tilt**2) / 2, times))


def drift_exits(x, speed, sigma=0.5):
    """The share that leaves [0, 1] at 1, and the mean exit time."""
    high = np.expm1(-2 * speed * x / sigma**2) / np.expm1(-2 * speed / sigma**2)
    return high, (high - x) / speed


def geometric(x, times, mu=0.05, sigma=0.3, wall=0.5):
    height, speed, spread = np.log(x[0] / wall), mu - sigma**2 / 2, sigma * np.sqrt(times)
    image = np.exp(-2 * speed * height / sigma**2) * stats.norm.cdf((speed * times - height) / spread)
    return stats.norm.cdf((speed * times + height) / spread) - image


def square_root(x, times, rate=0.5):
    return -np.expm1(-2 * rate * x[0] / np.expm1(rate * times))


# For each example: a start, and its survival.
ANSWERS = {
    "disk": ([0.3, -0.4], ball),
    "annulus": ([0.6, 0.8], annulus),
    "drift": ([0.3], lambda x, times: interval(x, times, sigma=0.5, speed=1.0)),
    "geometric": ([0.8], geometric),
    "square_root": ([0.4], square_root),
    "ball6": ([0.1, 0.2, 0, 0, -0.3, 0.1], ball),
    "tiny": ([3e-7], lambda x, times: interval(x, times, length=1e-6, sigma=np.sqrt(8e-13))),
    "huge": ([1.0003e9], lambda x, times: interval(x, times, low=1e9, length=1e6, sigma=2000.0)),
}
