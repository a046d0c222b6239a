"""What a network sees of a state, and how its output moves one."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from bounded_sde.core.case import Case
from bounded_sde.core.formulas import Formula
from bounded_sde.core.vectors import Points
from bounded_sde.errors import check_keys, check_list

HARMONICS = 2


class Chart:
    """Other coordinates to learn in: `forward` names and defines them, `inverse` gives the state back."""

    def __init__(self, spec: Mapping[str, Any], names: Sequence[str]):
        check_keys(spec, "learn.chart", required=("forward", "inverse"))
        self._names, self._images = names, list(spec["forward"])
        check_list(self._images, "learn.chart.forward", len(names), "coordinates")
        inverse = check_list(spec["inverse"], "learn.chart.inverse", len(names), "formulas")
        self._forward = [Formula(text, "learn.chart.forward", names, {}) for text in spec["forward"].values()]
        self._inverse = [Formula(text, "learn.chart.inverse", self._images, {}) for text in inverse]

    def forward(self, x: Points) -> list[Tensor]:
        return [torch.as_tensor(f(dict(zip(self._names, x, strict=True)))) for f in self._forward]

    def inverse(self, image: Points) -> list[Tensor]:
        return [torch.as_tensor(f(dict(zip(self._images, image, strict=True)))) for f in self._inverse]


class Encoding:
    """Standardised coordinates and context; and, given `reach`, periodic harmonics and nearness to walls.

    `reach` is how far one observation step carries a particle towards each face. `blur`, in units of three
    times that, is the distance from an absorbing face within which no more detail is told.
    """

    def __init__(
        self,
        case: Case,
        center: np.ndarray,
        scale: np.ndarray,
        reach: np.ndarray | None,
        chart: Any = None,
        blur: float = 0,
    ):
        self.domain, self._blur = case.domain, blur
        self.center, self.scale, self.reach = center, scale, reach
        self.tree = {"center": center, "scale": scale, "reach": reach, "chart": chart, "blur": blur}
        self._half_open = {face: axis for face, axis in self.domain.face_axes.items() if self.domain.is_open(axis)}
        self._chart = None if chart is None else Chart(chart, case.names)

    def standardise(self, x: Points, context: Points) -> list[Tensor]:
        rows = [*(x if self._chart is None else self._chart.forward(x)), *context]
        scalings = zip(rows, self.center.tolist(), self.scale.tolist(), strict=True)
        return [(row - center).mul_(1 / scale).float() for row, center, scale in scalings]

    def features(self, x: Points, context: Tensor) -> Tensor:
        """[feature, particle], in float32. The first is 1, for the networks' biases."""
        return torch.stack(self.feature_rows(x, context))

    def feature_rows(self, x: Points, context: Points) -> list[Tensor]:
        rows = self.standardise(x, context)
        one = torch.ones_like(rows[0])
        if self.reach is None:
            return [one, *rows]
        for axis in reversed(np.flatnonzero(self.domain.periods)):
            angle = rows.pop(axis).mul_(2 * math.pi * self.scale[axis] / self.domain.periods[axis])
            for multiple in (angle * harmonic for harmonic in range(1, HARMONICS + 1)):
                rows += [multiple.sin(), multiple.cos_()]
        for face, (kind, reach) in enumerate(zip(self.domain.kinds, self.reach.tolist(), strict=True)):
            distance, normal = self.domain.contact(x, face)
            distance = distance.mul_(1 / (3 * reach)).float().clamp_(min=3e-5)
            rows.append(nearness := (distance + 1 / 3).reciprocal_())
            if kind == "absorb":  # survival vanishes linearly at the wall, so its logit is a logarithm
                rows.append(((distance + self._blur) * nearness).log_())
            if face in self._half_open:  # a half line's structure crowds towards its wall
                rows.append(distance.mul_(3 * reach / self.scale[self._half_open[face]]).add_(0.1).log_().mul_(1.5))
            if self.domain.curved:
                rows += [(nearness * entry).float() for entry in normal]
        return [one, *rows]

    def displacement(self, end: Points, start: Points) -> Tensor:
        if self._chart is not None:
            end, start = self._chart.forward(end), self._chart.forward(start)
        return torch.stack(self.domain.difference(end, start))

    def displace(self, start: Points, displacement: Points) -> list[Tensor]:
        origin = start if self._chart is None else self._chart.forward(start)
        moved = [row + step for row, step in zip(origin, displacement, strict=True)]
        return moved if self._chart is None else self._chart.inverse(moved)
