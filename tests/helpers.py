import subprocess
import sys
from pathlib import Path

import h5py
import numpy as np

ROOT = Path(__file__).resolve().parent.parent
COMMAND = [sys.executable, "-m", "bounded_sde"]
TINY = {
    "simulate.paths": 3000,
    "label.anchors": 64,
    "label.neighbours": 64,
    "exit.steps": 40,
    "generator.label_steps": 20,
    "generator.steps": 20,
    "evaluate.paths": 1000,
    "generate.paths": 1000,
}
SMALL = ["preset=quick", "learn.lags=[1,5]", *(f"{key}={value}" for key, value in TINY.items())]


def bsde(*arguments, cwd, **options):
    return subprocess.run([*COMMAND, *arguments], cwd=cwd, capture_output=True, text=True, **options)


def example(name):
    return ROOT / "examples" / "case" / f"{name}.yaml"


def interval_case(**changes):
    domain = {"box": {"x": {"range": [0, 1], "walls": "absorb"}}}
    spec = {"state": ["x"], "drift": [0], "diffusion": [1], "domain": domain, "dt": 0.01, "dt_obs": 0.1, "horizon": 1}
    return {**spec, **changes}


def datasets(path):
    """Every array in an HDF5 file."""
    found = {}
    with h5py.File(path) as file:
        file.visititems(lambda name, item: found.update({name: item[()]}) if isinstance(item, h5py.Dataset) else None)
    return found


def assert_same_arrays(one, other):
    first, second = datasets(one), datasets(other)
    assert first.keys() == second.keys()
    for name in first:
        np.testing.assert_array_equal(first[name], second[name], err_msg=name)


def assert_share(observed, expected, count, bias=0.0):
    """Within four standard errors, plus a stated bias."""
    expected = np.asarray(expected)
    allowed = bias + 4 * np.sqrt(np.maximum(expected * (1 - expected), 1 / count) / count)
    assert (np.abs(observed - expected) <= allowed).all(), (observed, expected, allowed)
