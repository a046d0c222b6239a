"""Errors of a built-in case's model from more starts and paths than its verdict uses. Each is a name and a gap."""

import json
from collections.abc import Iterator
from functools import cache
from pathlib import Path

import numpy as np
from answers import interval

import bounded_sde as bs
from bounded_sde.core.statistics import Gap, share_gap, w1_gap

REFERENCES = json.loads((Path(__file__).parents[1] / "tests" / "reference.json").read_text())
PATHS = 2_000_000
TIMES = [5, 10, 15, 20, 25, 30]
Errors = Iterator[tuple[str, Gap]]


def survival_gap(sampler: bs.Surrogate | bs.Simulator, start: list[float], time: float, exact: float) -> Gap:
    seed = abs(hash((*start, time)))
    return share_gap(sampler.sample(sampler.starts(start, PATHS), [time], seed).survival()[0], PATHS, exact, np.inf)


def relative(gap: Gap, reference: float) -> Gap:
    return Gap(gap.size / reference, gap.noise / reference)


def brownian(model: bs.Surrogate) -> Errors:
    for x in (0.02, 0.1, 0.3, 0.6, 1, 2, 3, 4.5, 5.2, 5.6, 5.8, 5.95):
        for time in (0.05, 0.25, 1, 2, 3):
            yield "survival", survival_gap(model, [x], time, interval([x], np.array([time]), length=6)[0])


def cellular(model: bs.Surrogate) -> Errors:
    table = REFERENCES["cellular"]
    for start, early, late in zip(table["starts"], table["survival"]["0.25"], table["survival"]["1.0"], strict=True):
        yield "survival at t=0.25", survival_gap(model, start, 0.25, early)
        yield "survival at t=1, relative", relative(survival_gap(model, start, 1, late), late)


@cache
def simulated(temperature: int) -> bs.Paths:
    simulator = bs.load_simulator("runaway")
    return simulator.sample(simulator.starts({"maxwellian": temperature}, PATHS, 99), TIMES, 99)


def runaway(model: bs.Surrogate) -> Errors:
    for temperature in (1, 2, 3, 4, 7, 10):
        x0 = model.starts({"maxwellian": temperature}, PATHS)
        for column, time in enumerate(TIMES):
            ours, theirs = model.sample(x0, [time]).survivors(0), simulated(temperature).survivors(column)
            yield "survival", share_gap(len(ours) / PATHS, PATHS, len(theirs) / PATHS, PATHS)
            mine, other = ((x[:, 0] > 1.75).sum() / PATHS for x in (ours, theirs))
            yield "n_RE over max(n_RE, 0.02)", relative(share_gap(mine, PATHS, other, PATHS), max(other, 0.02))
            if temperature >= 3:
                yield from (("W1 / sd", w1_gap(*pair)) for pair in zip(ours.T, theirs.T, strict=True))


TARGETS = {"brownian": brownian, "cellular": cellular, "runaway": runaway}
