"""Where observed points lie with respect to the domain's walls."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from bounded_sde.core.domains import Domain
from bounded_sde.core.domains.polygon import Polygon
from bounded_sde.files.tracks.table import FIRST_WALL, LARGEST

CHUNK = 1 << 15  # stays in the cache, and bounds a polygon's table of rows by edges
CELLS = 128  # across a polygon


def well_inside(domain: Domain, state: Sequence[np.ndarray]) -> np.ndarray:
    """The mask of the points that have every coordinate, and touch no wall."""
    inside = _in_bounds(domain, state)
    return inside & ~beyond(domain, state, *domain.kinds, touching=True) if domain.curved else inside


def _in_bounds(domain: Domain, state: Sequence[np.ndarray]) -> np.ndarray:
    bounds = np.where(domain.periods, [[-np.inf], [np.inf]], [domain.low, domain.high]).clip(-LARGEST, LARGEST)
    inside = np.ones(len(state[0]), bool)
    for column, (low, high) in zip(state, bounds.T.tolist(), strict=True):
        inside &= column > low
        inside &= column < high
    return inside


def beyond(domain: Domain, state: Sequence[np.ndarray], *kinds: str, touching: bool = False) -> np.ndarray:
    """The mask of the points beyond a wall of these kinds or, if `touching`, on one."""
    found = np.zeros(len(state[0]), bool)
    if not (faces := domain.faces(*kinds)):
        return found
    dtype = np.result_type(*state)
    # A point on a curved wall is on it only up to rounding.
    slack = 4 * domain.rounding(dtype) + 1e-6 * (domain.high - domain.low).max() if domain.curved else 0
    suspects = _suspects(domain, state)
    for start in range(0, len(suspects), CHUNK):
        rows = suspects[start : start + CHUNK]
        x: list[Any] = [column[rows].astype(dtype, copy=False) for column in state]
        for face in faces:
            with np.errstate(all="ignore"):  # a cell may hold NaN, or NetCDF's filling
                distance: Any = domain.contact(x, face).distance
            found[rows] |= distance <= slack if touching else distance < -slack
    return found


def _suspects(domain: Domain, state: Sequence[np.ndarray]) -> np.ndarray:
    """The points that may be on a wall or beyond it. Ruling one out is much cheaper than measuring."""
    if not domain.curved:  # a box is its own bounding box
        return np.flatnonzero(~_in_bounds(domain, state))
    if not isinstance(domain, Polygon) or len(state[0]) < CELLS**2:
        return np.arange(len(state[0]))
    with np.errstate(all="ignore"):  # whatever becomes of a point out of bounds, it is a suspect
        scaled = zip(state, domain.low, CELLS / (domain.high - domain.low), strict=True)
        across, up = (((column - low) * scale).astype(np.int32) for column, low, scale in scaled)
    return np.flatnonzero(~(_inner_cells(domain).take(across * CELLS + up, mode="clip") & _in_bounds(domain, state)))


@lru_cache(maxsize=1)
def _inner_cells(domain: Domain) -> np.ndarray:
    """The flat mask of the cells of the bounding box that are well clear of every wall."""
    size = (domain.high - domain.low) / CELLS
    centres: Any = (domain.low + size * (np.indices((CELLS, CELLS)).reshape(2, -1).T + 0.5)).T
    return np.asarray(domain.clearance(centres)) > np.hypot(*size) + 8 * domain.rounding(np.dtype(np.float32))


def wrap(domain: Domain, state: np.ndarray) -> None:
    """Bring periodic coordinates into range in place, leaving those already there untouched."""
    for axis in np.flatnonzero(domain.periods):
        column, low, high = state[:, axis], float(domain.low[axis]), float(domain.high[axis])
        rows = np.flatnonzero((column < low) | (column >= high))
        column[rows] = low + (column[rows].astype(float) - low) % domain.periods[axis]


def lie_on_walls(domain: Domain, places: np.ndarray) -> bool:
    # Single precision forgives a wall's position having been rounded.
    reached = [beyond(domain, list(x.T), "absorb", touching=True) for x in (places, places.astype("f4"))]
    return bool(domain.walls) and bool((reached[0] | reached[1]).all())


def onto_walls(domain: Domain, places: np.ndarray, ending: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The wall of each exit, and its place on that wall. A wall that the file names settles a corner."""
    walls, projected = np.empty(len(places), np.int16), np.empty_like(places)
    for start in range(0, len(places), CHUNK):
        rows = slice(start, start + CHUNK)
        x: Any = places[rows].T
        named: Any = ending[rows] - FIRST_WALL
        outlet: Any = np.where(named >= 0, domain.outlet_of(named), domain.nearest_outlet(x))
        walls[rows] = np.where(named >= 0, named, domain.wall_at(x, outlet))
        projected[rows].T[:] = domain.project(x, outlet)
    # Projecting a point that is on its wall already would only add rounding.
    return walls, np.where(beyond(domain, list(places.T), "absorb")[:, None], projected, places)
