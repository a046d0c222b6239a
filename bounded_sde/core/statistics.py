"""Differences between samples, each with the size that chance alone would give it."""

import math
from typing import NamedTuple

import numpy as np

SIGMAS = 3


class Gap(NamedTuple):
    size: float
    noise: float  # chance seldom gives more than SIGMAS times this

    def excess(self, sigmas: float = SIGMAS) -> float:
        return max(abs(self.size) - sigmas * self.noise, 0.0)


def share_gap(share: float, count: float, reference: float, reference_count: float) -> Gap:
    """`reference_count` is inf for an exact answer."""
    floor = 1 / min(count, reference_count)  # no events in a sample does not mean no noise
    variances = (max(p * (1 - p), floor) / n for p, n in ((share, count), (reference, reference_count)))
    return Gap(float(share - reference), math.sqrt(sum(variances)))


def w1_gap(sample: np.ndarray, reference: np.ndarray, scale: float | None = None) -> Gap:
    """The Wasserstein-1 distance over `scale`, by default the reference's standard deviation, or half the
    sample's if that is more.

    Its noise is its mean for two samples of one law: the integral of sqrt(2 F (1 - F) (1/n + 1/m) / pi).
    """
    sample, reference = np.sort(sample).astype(float), np.sort(reference).astype(float)
    points = np.sort(np.concatenate([sample, reference]), kind="stable")
    widths = np.diff(points)
    first, second = (np.searchsorted(values, points[:-1], "right") / len(values) for values in (sample, reference))
    pooled = np.arange(1, len(points)) / len(points)
    noise = np.sqrt(2 / np.pi * pooled * (1 - pooled) * (1 / len(sample) + 1 / len(reference))) @ widths
    if scale is None:  # a reference that chanced to miss a rare wall has no spread at all
        scale = float(max(reference.std(), sample.std() / 2))
    scale = max(scale, 1e-5 * float(np.abs(points).max()), 1e-300)
    return Gap(float(np.abs(first - second) @ widths / scale), float(noise / scale))


def kaplan_meier(at_risk: np.ndarray, exits: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Survival after each interval, and Greenwood's standard error, kept above that of a single exit."""
    at_risk = np.maximum(at_risk, 1)
    survival = np.cumprod(1 - exits / at_risk, axis=-1)
    variance = survival**2 * np.cumsum(exits / (at_risk * np.maximum(at_risk - exits, 1)), axis=-1)
    return survival, np.sqrt(np.maximum(variance, (np.maximum(survival, 0.1) / at_risk) ** 2))


def risk_table(entry: np.ndarray, stays: np.ndarray, exited: np.ndarray, steps: int) -> tuple[np.ndarray, np.ndarray]:
    """Who is at risk in each of `steps` intervals and who leaves, for runs that are seen from interval
    `entry` on, stay through `stays` of them, and then either exit or are lost from sight."""

    def tally(intervals: np.ndarray) -> np.ndarray:
        return np.bincount(np.minimum(intervals, steps), minlength=steps + 1)[:steps]

    return np.cumsum(tally(entry) - tally(entry + stays + exited)), tally((entry + stays)[exited])
