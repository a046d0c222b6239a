"""What every domain answers: where its walls are, and how to bring a point back inside.

Points are PyTorch's tensors, or NumPy's arrays where tracks are imported.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

import numpy as np

from bounded_sde.core.arrays import is_array, library
from bounded_sde.core.vectors import Matrix, Points, Vector, at_least_tiny, dot, noise_along, shifted

if TYPE_CHECKING:
    from torch import Tensor


class Contact(NamedTuple):
    distance: Tensor  # positive inside
    normal: Vector  # a unit vector, pointing inward


class Domain(ABC):
    """A region with faces. A face is a piece of boundary with one kind: absorb, reflect or clamp.

    `walls` names the places where a particle can leave. Each is one absorbing face, except in a polygon,
    whose absorbing edges are separate walls of one face.
    """

    curved: ClassVar[bool] = True  # whether normals depend on the position
    cost = 1.0  # of a simulator's step, relative to one in a box
    low: np.ndarray  # the bounding box, infinite along open ends
    high: np.ndarray
    periods: np.ndarray  # 0 along an axis that is not periodic
    kinds: tuple[str, ...]  # of each face
    walls: tuple[str, ...]

    @abstractmethod
    def contact(self, x: Points, face: int) -> Contact: ...

    @property
    def face_axes(self) -> dict[int, int]:
        """The axis that each flat face lies across."""
        return {}

    def is_open(self, axis: int) -> bool:
        return not np.isfinite(self.high[axis] - self.low[axis])

    def faces(self, *kinds: str) -> list[int]:
        return [face for face, kind in enumerate(self.kinds) if kind in kinds]

    def fold(self, x: Points, previous: Points, noise: Matrix | None = None, survivors: bool = False) -> list[Tensor]:
        """Bring proposed points back across reflecting, clamped and periodic walls.

        Given `noise`, the mirror is co-normal, so that no flux crosses the wall. `survivors` are known
        not to have left, so absorbing walls mirror them too.
        """
        folded = list(x)
        faces = self.faces("reflect", "absorb") if survivors else self.faces("reflect")
        for face in faces:
            distance, normal = self.contact(folded, face)
            direction = normal if noise is None else _conormal(normal, noise, distance)
            folded = shifted(folded, abs(distance) - distance, direction)
        return self.confine(folded, previous, faces)

    def confine(self, x: list[Tensor], previous: Points, faces: list[int]) -> list[Tensor]:
        """Undo the rare move that one mirror image does not bring inside."""
        if not faces:
            return x
        inside = self.clearance(x, faces) > self.rounding(x[0].dtype)
        return [library(new).where(inside, new, old) for new, old in zip(x, previous, strict=True)]

    def rounding(self, dtype: Any) -> float:
        """The error of a computed distance."""
        ends = np.abs([self.low, self.high])
        return float(np.finfo(f"f{dtype.itemsize}").eps * ends[np.isfinite(ends)].max(initial=0))

    def clearance(self, x: Points, faces: Sequence[int] | None = None) -> Tensor:
        """The signed distance to the nearest of `faces`, or of all faces."""
        nearest = library(x[0]).full_like(x[0], np.inf)
        for face in range(len(self.kinds)) if faces is None else faces:
            nearest = library(nearest).minimum(nearest, self.contact(x, face).distance)
        return nearest

    def extremes(self, x: Tensor) -> Tensor:
        """Points that are all inside exactly when those of `x` are."""
        return x

    def wrap(self, x: Points) -> list[Tensor]:
        """Points with their periodic coordinates brought into range."""
        return [
            row - period * library(row).floor((row - low) * (1 / period)) if period else row
            for row, low, period in zip(x, self.low.tolist(), self.periods.tolist(), strict=True)
        ]

    def difference(self, end: Points, start: Points) -> list[Tensor]:
        """end - start, the short way round periodic axes."""
        steps = (a - b for a, b in zip(end, start, strict=True))
        return [
            step - period * (step * (1 / period)).round() if period else step
            for step, period in zip(steps, self.periods.tolist(), strict=True)
        ]

    def project(self, x: Points, outlet: Tensor) -> list[Tensor]:
        """The nearest point on each particle's `outlet`, which counts along the absorbing faces."""
        projected = list(x)
        for index, face in enumerate(self.faces("absorb")):
            distance, normal = self.contact(x, face)
            projected = shifted(projected, -distance * (outlet == index), normal)
        return projected

    def settle(self, x: Points, previous: Points, outlet: Tensor | None) -> list[Tensor]:
        """Generated exit states, brought onto their outlets where those are known."""
        folded = self.fold(x, previous)
        return folded if outlet is None else self.project(folded, outlet)

    def wall_at(self, x: Points, outlet: Tensor) -> Tensor:
        """The index into `walls` of points on their outlets."""
        return outlet

    def outlet_of(self, wall: Tensor) -> Tensor:
        return wall

    def nearest_outlet(self, x: Points) -> Tensor:
        return library(x[0]).stack([self.contact(x, face).distance for face in self.faces("absorb")], -1).argmin(-1)


def _conormal(normal: Vector, noise: Matrix, like: Tensor) -> Vector:
    """The covariance times the normal, scaled to advance one unit along the normal.

    Where no noise reaches the wall it is the normal itself.
    """
    if all(sum(is_array(entry) or entry != 0 for entry in row) <= 1 for row in (normal, *noise)):
        sources = zip(*noise, strict=True)
        if all(sum(is_array(entry) or entry != 0 for entry in column) <= 1 for column in sources):
            return normal  # independent noises at a wall across one axis
    along = noise_along(normal, noise)
    variance = dot(along, along)
    divisor = at_least_tiny(variance, like)
    silent = 1 - variance / divisor
    return [dot(row, along) / divisor + silent * entry for row, entry in zip(noise, normal, strict=True)]
