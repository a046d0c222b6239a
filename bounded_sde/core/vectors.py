"""Vectors over a block of particles, held as one entry per coordinate.

An entry is a tensor [particle] or a constant. Constant zeros and ones cost nothing, so one formula
serves diagonal and full noise, flat and curved walls.
"""

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

from bounded_sde.core.arrays import is_array, library

if TYPE_CHECKING:
    from torch import Tensor

type Entry = Tensor | float
type Vector = Sequence[Entry]
type Matrix = Sequence[Vector]
type Points = Sequence[Tensor] | Tensor  # a tensor is [coordinate, particle]


def is_constant(entry: Entry, value: float) -> bool:
    return not is_array(entry) and bool(entry == value)


def times(a: Entry, b: Entry) -> Entry:
    if is_constant(a, 0) or is_constant(b, 0):
        return 0.0
    return b if is_constant(a, 1) else a if is_constant(b, 1) else a * b


def dot(a: Iterable[Entry], b: Iterable[Entry]) -> Entry:
    terms = [term for term in map(times, a, b, strict=False) if not is_constant(term, 0)]
    return sum(terms[1:], terms[0]) if terms else 0.0


def shifted(x: Points, amount: Entry, direction: Vector) -> list[Tensor]:
    """x + amount * direction."""
    steps = (times(amount, entry) for entry in direction)
    return [start if is_constant(step, 0) else start + step for start, step in zip(x, steps, strict=True)]


def noise_along(normal: Vector, noise: Matrix) -> list[Entry]:
    """Each noise source's amplitude along `normal`."""
    return [dot(normal, column) for column in zip(*noise, strict=True)]


def at_least_tiny(value: Any, like: Tensor) -> Entry:
    """A safe divisor."""
    tiny = float(library(like).finfo(like.dtype).tiny)
    return value.clip(min=tiny) if is_array(value) else max(value, tiny)
