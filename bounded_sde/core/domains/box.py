"""Boxes, with a kind of wall at each end of each axis."""

import math
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from bounded_sde.core.arrays import library
from bounded_sde.core.domains.base import Contact, Domain
from bounded_sde.core.formulas import interval
from bounded_sde.core.vectors import Points
from bounded_sde.errors import BsdeError, check_choice, check_keys, check_list

if TYPE_CHECKING:
    from torch import Tensor

KINDS = ("absorb", "reflect", "clamp", "open", "periodic")


class Box(Domain):
    curved = False

    def __init__(self, spec: Any, names: Sequence[str], constants: Mapping[str, float]):
        check_keys(spec, "case.domain.box", required=names)
        axes = [_read_axis(spec[name], f"case.domain.box.{name}", constants) for name in names]
        self.low, self.high = np.array([ends for ends, _ in axes]).T
        self.periods = np.array([high - low if "periodic" in kinds else 0 for (low, high), kinds in axes])
        self._faces = [
            (axis, side, ends[side], kinds[side])
            for axis, (ends, kinds) in enumerate(axes)
            for side in (0, 1)
            if kinds[side] not in ("open", "periodic")
        ]
        self.kinds = tuple(kind for *_, kind in self._faces)
        self.walls = tuple(
            f"{names[axis]}_{('low', 'high')[side]}" for axis, side, _, kind in self._faces if kind == "absorb"
        )
        self._limits = {
            size: [[_limit(ends[s], kinds[s], ends[1 - s], numbers) for s in (0, 1)] for ends, kinds in axes]
            for size, numbers in ((4, np.float32), (8, np.float64))
        }

    @property
    def face_axes(self) -> dict[int, int]:
        return {face: axis for face, (axis, *_) in enumerate(self._faces)}

    def contact(self, x: Points, face: int) -> Contact:
        axis, side, position, _ = self._faces[face]
        normal = [0.0] * len(self.low)
        normal[axis] = -1.0 if side else 1.0
        return Contact(position - x[axis] if side else x[axis] - position, normal)

    def extremes(self, x: Tensor) -> Tensor:
        return library(x).stack([library(x).amin(x, 1), library(x).amax(x, 1)], 1)

    def confine(self, x: list[Tensor], previous: Points, faces: list[int]) -> list[Tensor]:
        limits = [list(pair) for pair in self._limits[x[0].dtype.itemsize]]
        for face in set(self.faces("absorb")) - set(faces):
            axis, side, *_ = self._faces[face]
            limits[axis][side] = None
        return [
            row if low is None and high is None else row.clip(low, high)
            for row, (low, high) in zip(self.wrap(x), limits, strict=True)
        ]

    def project(self, x: Points, outlet: Tensor) -> list[Tensor]:
        bounds = zip(self.wrap(x), self.low.tolist(), self.high.tolist(), strict=True)
        projected = [row.clip(low, high) for row, low, high in bounds]
        for index, face in enumerate(self.faces("absorb")):
            axis, _, position, _ = self._faces[face]
            projected[axis] = library(outlet).where(outlet == index, position, projected[axis])
        return projected


def _read_axis(spec: Any, key: str, constants: Mapping[str, float]) -> tuple[tuple[float, float], list[str]]:
    check_keys(spec, key, required=("range", "walls"))
    ends = interval(spec["range"], f"{key}.range", constants, finite=False)
    walls = spec["walls"]
    kinds = [walls] * 2 if isinstance(walls, str) else check_list(walls, f"{key}.walls", 2, "kinds of wall")
    for end, kind in zip(ends, kinds, strict=True):
        check_choice(kind, KINDS, f"{key}.walls")
        if (kind == "open") == math.isfinite(end):
            raise BsdeError(f"{key}: the end at {end:g} is {kind!r}; an end is `open` exactly when it is inf")
    if kinds.count("periodic") == 1:
        raise BsdeError(f"{key}.walls: both ends of a periodic axis are periodic; write `walls: periodic`")
    return ends, kinds


def _limit(end: float, kind: str, inward: float, numbers: type[np.floating]) -> float | None:
    """The last number of this precision that is inside the wall."""
    if kind == "open":
        return None
    rounded = numbers(end)
    overshoot = (end - float(rounded)) * math.copysign(1, inward - end)
    if overshoot > 0 or (overshoot == 0 and kind == "absorb"):
        rounded = np.nextafter(rounded, numbers(inward))
    if rounded and abs(rounded) < np.finfo(numbers).tiny:  # subnormal numbers are slow
        rounded = np.copysign(np.finfo(numbers).tiny, rounded)
    return float(rounded)
