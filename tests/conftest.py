import json
from pathlib import Path

import pytest
from helpers import SMALL, bsde

import bounded_sde as bs


@pytest.fixture(scope="session")
def reference():
    return json.loads((Path(__file__).parent / "reference.json").read_text())


@pytest.fixture(scope="session")
def brownian_model():
    """Small, yet good to about a point."""
    settings = {"simulate.paths": 200_000, "exit.steps": 1500, "generator.steps": 400}
    return bs.train("brownian", "quick", settings=settings)


@pytest.fixture(scope="session")
def finished_run(tmp_path_factory):
    """A folder in which `bsde run` has left `out` and `store`."""
    folder = tmp_path_factory.mktemp("run")
    result = bsde("run", *SMALL, "out=out", "store=store", cwd=folder)
    assert result.returncode == 0, result.stderr
    return folder
