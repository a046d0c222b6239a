"""Whole commands and Python calls on the runaway case at several sizes, start-up included."""

import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from common import pipeline

CALLS = """
import sys, time, bounded_sde as bs
started = time.perf_counter()
sampler = bs.load_model(sys.argv[1]) if sys.argv[1].endswith(".h5") else bs.load_simulator(sys.argv[1])
x0 = sampler.starts({"maxwellian": 10}, int(sys.argv[2]))
for _ in range(2):
    sampler.sample(x0, [float(sys.argv[3])])
    print(time.perf_counter() - started)
    started = time.perf_counter()
"""


# A child's peak memory starts at its parent's, so a small process stands in between.
WATCHER = """
import resource, subprocess, sys
subprocess.run([sys.executable, "-m", "bounded_sde", *sys.argv[1:]], capture_output=True, check=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1024)
"""


def command(*arguments: str) -> dict[str, float]:
    with tempfile.TemporaryDirectory() as folder:
        started = time.perf_counter()
        peak = subprocess.check_output([sys.executable, "-c", WATCHER, *arguments], cwd=folder)
        return {"seconds": time.perf_counter() - started, "peak_MB": float(peak)}


def measure(out: Path) -> Iterator[dict[str, Any]]:
    model = str(pipeline("runaway").model_file().resolve())
    yield {"what": "bsde --help", "seconds": command("--help")["seconds"]}
    for paths in (100, 10_000, 1_000_000, 10_000_000):
        yield {
            "what": "bsde generate",
            "paths": paths,
            **command("generate", f"model={model}", f"generate.paths={paths}", "generate.times=[30]"),
        }
    for paths in (100, 10_000, 1_000_000):
        yield {
            "what": "bsde simulate",
            "paths": paths,
            **command("simulate", "case=runaway", "case.horizon=5", f"simulate.paths={paths}"),
        }
        for what, source, end in (("model.sample", model, "30"), ("simulator.sample", "runaway", "5")):
            cold, warm = map(
                float, subprocess.check_output([sys.executable, "-c", CALLS, source, str(paths), end]).split()
            )
            yield {"what": what, "paths": paths, "cold_s": cold, "warm_s": warm}
