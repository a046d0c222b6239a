"""Balls and spherical shells in any dimension."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from bounded_sde.core.arrays import library
from bounded_sde.core.domains.base import Contact, Domain
from bounded_sde.core.formulas import interval, number, positive
from bounded_sde.core.vectors import Points, at_least_tiny, dot
from bounded_sde.errors import check_choice, check_keys, check_list


class Spheres(Domain):
    """The inside of one sphere, or the space between two with one centre."""

    def __init__(self, center: list[float], spheres: dict[str, tuple[float, str]]):
        self._center = center
        self._spheres = [(radius, 1.0 if name == "inner" else -1.0) for name, (radius, _) in spheres.items()]
        self.kinds = tuple(kind for _, kind in spheres.values())
        self.walls = tuple(name for name, (_, kind) in spheres.items() if kind == "absorb")
        outer = self._spheres[-1][0]
        self.low, self.high = np.array(center) - outer, np.array(center) + outer
        self.periods = np.zeros(len(center))

    def contact(self, x: Points, face: int) -> Contact:
        wall, inward = self._spheres[face]
        offset = [row - middle for row, middle in zip(x, self._center, strict=True)]
        radius = library(x[0]).sqrt(at_least_tiny(dot(offset, offset), x[0]))
        per_length = inward / radius
        return Contact(inward * (radius - wall), [row * per_length for row in offset])


def ball(spec: Any, names: Sequence[str], constants: Mapping[str, float]) -> Spheres:
    key = "case.domain.ball"
    check_keys(spec, key, required=("center", "radius", "wall"))
    radius = positive(spec["radius"], f"{key}.radius", constants)
    kind = check_choice(spec["wall"], ("absorb", "reflect"), f"{key}.wall")
    return Spheres(_center(spec, key, names, constants), {"sphere": (radius, kind)})


def shell(spec: Any, names: Sequence[str], constants: Mapping[str, float]) -> Spheres:
    key = "case.domain.shell"
    check_keys(spec, key, required=("center", "radii", "walls"))
    inner, outer = interval(spec["radii"], f"{key}.radii", constants)
    positive(inner, f"{key}.radii")
    walls = spec["walls"]
    walls = [walls] * 2 if isinstance(walls, str) else check_list(walls, f"{key}.walls", 2, "kinds of wall")
    kinds = [check_choice(kind, ("absorb", "reflect"), f"{key}.walls") for kind in walls]
    spheres = {"inner": (inner, kinds[0]), "outer": (outer, kinds[1])}
    return Spheres(_center(spec, key, names, constants), spheres)


def _center(spec: Any, key: str, names: Sequence[str], constants: Mapping[str, float]) -> list[float]:
    entries = check_list(spec["center"], f"{key}.center", len(names), "coordinates")
    return [number(entry, f"{key}.center", constants) for entry in entries]
