"""Which lags to learn, and the bins of exit time that go with them."""

import math
from itertools import pairwise
from typing import Any

import numpy as np

from bounded_sde.errors import BsdeError, check_list

MAX_LAGS = 5
BINS_BETWEEN = 8  # at most, from one lag to the next
CROWDED = 0.12  # the share of all runs that leave within one bin
LONGEST = 1000
MIN_WINDOWS = 4000  # disjoint ones, for a lag to be worth a network
# The same for each run. A lag that few survive has little to learn from, unless a simulator can add enough.
MIN_SHARE, MIN_TOPPED_UP_SHARE = 0.25, 0.02


def choose_lags(lengths: np.ndarray, asked: Any, topped_up: bool = False) -> list[int]:
    """A ladder down from the longest run, in which each lag divides the next wherever it can.

    >>> choose_lags(np.full(10_000, 101), "auto")
    [1, 5, 25, 50, 100]
    """
    if asked != "auto":
        lags = check_list(asked, "learn.lags", of="whole numbers, or auto")
        if not all(isinstance(lag, int) and 1 <= lag < lengths.max() for lag in lags):
            raise BsdeError(f"learn.lags: each must be a whole number from 1 to {lengths.max() - 1}, got {asked}")
        return sorted({1, *lags})
    ladder = [int(lengths.max()) - 1]
    while ladder[-1] > 1:
        ladder.append(ladder[-1] // next((p for p in (2, 3, 5) if ladder[-1] % p == 0), 2))
    needed = max(MIN_WINDOWS, (MIN_TOPPED_UP_SHARE if topped_up else MIN_SHARE) * len(lengths))
    enough = (lag for lag in ladder[-2::-1] if lag <= LONGEST and ((lengths - 1) // lag).sum() >= needed)
    lags = [1, *enough]
    while len(lags) > MAX_LAGS:  # drop the one whose neighbours are closest
        del lags[min(range(1, len(lags) - 1), key=lambda i: lags[i + 1] / lags[i - 1])]
    return lags


def time_bins(lags: list[int], left_by: np.ndarray) -> list[int]:
    """The ends of the bins: every lag, and a few of its multiples on the way to the next.

    `left_by` is the share of runs that have left within each number of steps. A generator times exits within a
    bin far less well than the exit network does between bins, so a crowded bin is cut by a shorter lag.

    >>> time_bins([1, 5, 15, 30], np.zeros(31))
    [1, 2, 3, 4, 5, 10, 15, 30]
    >>> time_bins([1, 5, 15, 30], np.arange(31) / 100)
    [1, 2, 3, 4, 5, 10, 15, 20, 25, 30]
    """
    edges = set(lags)
    for short, long in pairwise(lags):
        edges.update(_cut(short, long, short))
    for opens, closes in pairwise(sorted(edges)):
        if left_by[closes] - left_by[opens] > CROWDED and closes - opens > 1:
            edges.update(_cut(opens, closes, max(lag for lag in lags if lag < closes - opens)))
    return sorted(edges)


def _cut(opens: int, closes: int, lag: int) -> range:
    return range(opens, closes, lag * math.ceil((closes - opens + lag) / lag / BINS_BETWEEN))
