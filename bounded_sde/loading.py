"""Cases and simulators by name, from a file, or from a mapping."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from bounded_sde.config import read_case_file
from bounded_sde.core.case import Case
from bounded_sde.sampling.simulator import Simulator

CaseSource = str | Path | Mapping[str, Any] | Case


def load_case(source: CaseSource, **changes: Any) -> Case:
    """`changes` replace keys of the case, as in dt=0.01; `params` are replaced one by one."""
    if isinstance(source, Case):
        source = source.spec
    spec = source if isinstance(source, Mapping) else read_case_file(source)
    if "params" in changes:
        changes["params"] = {**spec.get("params", {}), **changes["params"]}
    return Case({**spec, **changes})


def load_simulator(source: CaseSource, device: str = "auto", compile: bool | str = "auto", **changes: Any) -> Simulator:
    """The simulator of a built-in case, a case file, or a mapping with a case file's keys."""
    return Simulator(load_case(source, **changes), device, compile)
