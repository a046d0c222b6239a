"""Whole commands and Python calls on the runaway case at several sizes, start-up included."""

import os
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


def command(*arguments: str) -> dict[str, float]:
    with tempfile.TemporaryDirectory() as folder:
        started = time.perf_counter()
        quiet = subprocess.DEVNULL
        child = subprocess.Popen(
            [sys.executable, "-m", "bounded_sde", *arguments], cwd=folder, stdout=quiet, stderr=quiet
        )
        _, status, usage = os.wait4(child.pid, 0)
        if status:
            raise RuntimeError(f"bsde {' '.join(arguments)} failed")
        return {"seconds": time.perf_counter() - started, "peak_MB": usage.ru_maxrss / 1024}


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
