"""The accuracy tables of docs/benchmarks.md. Usage: accuracy.py [CASE ...] [seed=0,1,2] [KEY=VALUE ...]

A case is built in, or one of examples/case. Each is trained as `bsde run` would, and the worst check of
each kind is printed: those of its verdict, then those against sharper references where there are any.
"""

import sys
from collections import defaultdict
from pathlib import Path
from typing import Any

import numpy as np
import yaml
from answers import ANSWERS
from common import pipeline
from targets import TARGETS, survival_gap

from bounded_sde.config import options
from bounded_sde.core.statistics import Gap

EXAMPLES = Path(__file__).parents[1] / "examples" / "case"


def report(name: str, settings: dict[str, Any]) -> None:
    chain = pipeline(name if name in options("case") else EXAMPLES / f"{name}.yaml", **settings)
    metrics, model = chain.evaluation().metrics, chain.model
    print(f"{name} {settings}: {metrics['verdict']}, trained in {model.tree['training_seconds']:.0f} s")
    kinds = defaultdict(list)
    for row in metrics["checks"]:
        kinds[f"{row['check']} {row.get('route', '')}".strip()].append(Gap(row["error"], row["noise"]))
    for kind, gap in TARGETS[name](model) if name in TARGETS else ():
        kinds[f"sharp {kind}"].append(gap)
    if name in ANSWERS:
        start, answer = ANSWERS[name]
        for time in np.array([0.1, 0.5, 1]) * chain.case.horizon:
            kinds["exact survival"].append(survival_gap(model, start, time, answer(start, np.array([time]))[0]))
    for kind, gaps in kinds.items():
        gap = max(gaps, key=lambda gap: abs(gap.size) - 2 * gap.noise)
        print(f"  {kind}: {gap.size:+.4f}, noise {gap.noise:.4f}", flush=True)


if __name__ == "__main__":
    pairs = [argument.partition("=") for argument in sys.argv[1:]]
    given = {key: value for key, sign, value in pairs if sign}
    seeds = given.pop("seed", "0").split(",")
    for name in [key for key, sign, _ in pairs if not sign] or options("case"):
        for seed in seeds:
            report(name, {"seed": int(seed), **{key: yaml.safe_load(value) for key, value in given.items()}})
