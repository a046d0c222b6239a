"""Simple polygons, convex or not. Edge i runs from vertex i to the next."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from bounded_sde.core.arrays import columns_at, converted, library
from bounded_sde.core.domains.base import Contact, Domain
from bounded_sde.core.formulas import number
from bounded_sde.core.vectors import Points, at_least_tiny
from bounded_sde.errors import BsdeError, check_choice, check_keys, check_list

if TYPE_CHECKING:
    from torch import Tensor

KEY = "case.domain.polygon"
MAX_EDGES = 128


class Polygon(Domain):
    """The edges of one kind form one face, and a point's contact is with the nearest of them."""

    def __init__(self, spec: Any, names: Sequence[str], constants: Mapping[str, float]):
        check_keys(spec, KEY, required=("vertices", "walls"))
        if len(names) != 2:
            raise BsdeError(f"{KEY}: a polygon needs 2 coordinates, and case.state has {len(names)}")
        start = _read_vertices(spec["vertices"], constants)
        walls = spec["walls"]
        walls = [walls] * len(start) if isinstance(walls, str) else walls
        walls = check_list(walls, f"{KEY}.walls", len(start), "kinds of wall, one for each edge")
        kinds = np.array([check_choice(kind, ("absorb", "reflect"), f"{KEY}.walls") for kind in walls])
        self.kinds = tuple(np.unique(kinds).tolist())
        self.cost = 4 + len(start)
        self.walls = tuple(f"edge_{edge}" for edge in np.flatnonzero(kinds == "absorb"))
        self.low, self.high, self.periods = start.min(0), start.max(0), np.zeros(2)

        span = np.roll(start, -1, axis=0) - start
        length = np.linalg.norm(span, axis=1, keepdims=True)
        turn = np.sign(_cross(start - start[0], span).sum())
        normal = turn * span[:, ::-1] * (-1, 1) / length
        # Beyond an edge's end, the sum of the normals that meet there tells inside from outside.
        neighbours = np.roll(normal, 1, axis=0), np.roll(normal, -1, axis=0)
        table = np.hstack([start, span, span / length**2, normal, *neighbours]).T
        self._edges = [np.ascontiguousarray(table[:, kinds == kind]) for kind in self.kinds]
        self._placed: dict[tuple[int, Any, Any], Tensor] = {}

    def contact(self, x: Points, face: int) -> Contact:
        distance, normal = self._contact_alone(x, face)
        if len(self.kinds) == 1:
            return Contact(distance, normal)
        # Only the nearest edge of all can say that a point is outside.
        other = self._contact_alone(x, 1 - face).distance
        flip = 1 - 2 * converted((distance < 0) & (abs(other) < abs(distance)), distance.dtype)
        return Contact(flip * distance, [flip * entry for entry in normal])

    def wall_at(self, x: Points, outlet: Tensor) -> Tensor:
        return self._nearest_edge(x, self.faces("absorb")[0])

    def outlet_of(self, wall: Tensor) -> Tensor:
        return library(wall).zeros_like(wall)

    def _table(self, face: int, like: Tensor) -> Tensor:
        key = face, like.device, like.dtype
        if key not in self._placed:
            self._placed[key] = library(like).asarray(self._edges[face], dtype=like.dtype, device=like.device)
        return self._placed[key]

    def _nearest_edge(self, x: Points, face: int) -> Tensor:
        """Found by two minima down the edges, which vectorise across particles as argmin does not."""
        xp, table = library(x[0]), self._table(face, x[0])
        across, up, _ = _offsets(x[0], x[1], table[:, :, None])
        squares = across * across + up * up
        edges = xp.arange(table.shape[1], dtype=squares.dtype, device=squares.device)[:, None]
        farther = xp.nan_to_num(xp.sign(squares - xp.amin(squares, 0)))
        return converted(xp.amin(edges + MAX_EDGES * farther, 0), xp.int64)

    def _contact_alone(self, x: Points, face: int) -> Contact:
        xp, edge = library(x[0]), columns_at(self._table(face, x[0]), self._nearest_edge(x, face))
        across, up, along = _offsets(x[0], x[1], edge)
        first, last = 1 - xp.ceil(along), xp.floor(along)  # 1 beyond that end, else 0
        guide = [edge[6 + i] + first * edge[8 + i] + last * edge[10 + i] for i in (0, 1)]
        side = 2 * xp.sign(across * guide[0] + up * guide[1]).clip(max=0) + 1
        distance = side * xp.sqrt(at_least_tiny(across * across + up * up, up))
        normal = [xp.where(first + last > 0, (across, up)[i] / distance, edge[6 + i]) for i in (0, 1)]
        return Contact(distance, normal)


def _offsets(x: Tensor, y: Tensor, edge: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """From an edge's nearest point to (x, y), and the share of the edge at which that point lies."""
    across, up = x - edge[0], y - edge[1]
    along = (across * edge[4] + up * edge[5]).clip(0, 1)
    return across - along * edge[2], up - along * edge[3], along


def _cross(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return a[..., 0] * b[..., 1] - a[..., 1] * b[..., 0]


def _read_vertices(spec: Any, constants: Mapping[str, float]) -> np.ndarray:
    key = f"{KEY}.vertices"
    points = [check_list(point, key, 2, "coordinates") for point in check_list(spec, key, of="points")]
    if len(points) > 1 and points[0] == points[-1]:
        points.pop()
    if not 3 <= len(points) <= MAX_EDGES:
        raise BsdeError(f"{key}: a polygon has 3 to {MAX_EDGES} vertices, got {len(points)}")
    start = np.array([[number(entry, key, constants) for entry in point] for point in points])
    end = np.roll(start, -1, axis=0)
    if len(np.unique(start, axis=0)) < len(start):
        raise BsdeError(f"{key}: a vertex is listed twice; list each once, in order round the boundary")
    sides = [np.sign(_cross((end - start)[:, None], point - start[:, None])) for point in (start, end)]
    straddles = sides[0] * sides[1] < 0
    if (crossings := np.argwhere(straddles & straddles.T)).size:
        first, second = crossings[0]
        raise BsdeError(f"{key}: edges {first} and {second} cross; list the vertices in order")
    if not _cross(start - start[0], end - start).sum():
        raise BsdeError(f"{key}: the vertices enclose no area")
    return start
