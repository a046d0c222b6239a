"""Domains, built from the `domain` key of a case."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from bounded_sde.core.domains.ball import ball, shell
from bounded_sde.core.domains.base import Domain
from bounded_sde.core.domains.box import Box
from bounded_sde.core.domains.polygon import Polygon
from bounded_sde.errors import BsdeError, check_keys

__all__ = ["Domain", "build_domain"]

SHAPES: dict[str, Callable[..., Domain]] = {"box": Box, "ball": ball, "shell": shell, "polygon": Polygon}


def build_domain(spec: Any, names: Sequence[str], constants: Mapping[str, float]) -> Domain:
    """The domain that `spec` describes; without one, all of space."""
    if spec is None:
        spec = {"box": {name: {"range": ["-inf", "inf"], "walls": "open"} for name in names}}
    check_keys(spec, "case.domain", optional=SHAPES)
    if len(spec) != 1:
        raise BsdeError(f"case.domain: give exactly one of {', '.join(SHAPES)}")
    ((shape, details),) = spec.items()
    return SHAPES[shape](details, names, constants)
