"""Fast generative surrogates of stochastic processes in bounded domains."""

from importlib import import_module
from typing import Any

# Imported on first use, so that `bsde --help` does not wait for PyTorch.
_HOMES = {
    "BsdeError": "errors",
    "Case": "core.case",
    "Evaluation": "evaluation.diagnostics",
    "ExtrapolationError": "errors",
    "Paths": "core.paths",
    "Simulator": "sampling.simulator",
    "Surrogate": "sampling.surrogate",
    "evaluate": "api",
    "load_case": "loading",
    "load_model": "files.model_file",
    "load_simulator": "loading",
    "read_paths": "files.paths_file",
    "save_model": "files.model_file",
    "save_report": "api",
    "train": "api",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
