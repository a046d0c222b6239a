"""The accuracy tables of docs/benchmarks.md. Usage: accuracy.py [CASE ...] [KEY=VALUE ...]

A case is built in, or one of examples/case. Each is trained as `bsde run` would, and the worst check of
each kind is printed; examples with an exact answer are also compared with it.
"""

import sys
from pathlib import Path

import numpy as np
import yaml
from answers import ANSWERS
from common import pipeline

from bounded_sde.config import options
from bounded_sde.core.statistics import Gap

EXAMPLES = Path(__file__).parents[1] / "examples" / "case"

if __name__ == "__main__":
    pairs = [argument.partition("=") for argument in sys.argv[1:]]
    settings = {key: yaml.safe_load(value) for key, sign, value in pairs if sign}
    for name in [key for key, sign, _ in pairs if not sign] or options("case"):
        chain = pipeline(name if name in options("case") else EXAMPLES / f"{name}.yaml", **settings)
        metrics, model = chain.evaluation().metrics, chain.model
        print(f"{name} {settings}: {metrics['verdict']}, trained in {model.tree['training_seconds']:.0f} s")
        kinds: dict[str, list] = {}
        for row in metrics["checks"]:
            kinds.setdefault(f"{row['check']} {row.get('route', '')}", []).append(row)
        for kind, rows in kinds.items():
            row = max(rows, key=lambda row: (abs(row["error"]) - 2 * row["noise"]) / row["tolerance"])
            excess = Gap(row["error"], row["noise"]).excess()
            print(f"  {kind}: {row['error']:+.4f}, noise {row['noise']:.4f}, excess {excess:.4f}")
        if name in ANSWERS:
            start, answer = ANSWERS[name]
            paths = model.sample(model.starts(start, 10**6), np.array([0.1, 0.5, 1]) * chain.case.horizon)
            print(
                f"  survival less exact: {np.abs(paths.survival() - answer(start, paths.times)).max():.4f}", flush=True
            )
