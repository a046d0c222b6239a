"""float32 sin, cos, exp, log and erf as plain arithmetic, for the fused step on a CPU.

The compiler would call a maths library for each, spilling every register round the call. These stay in
the loop, and are good to a few units in the last place (sin, cos and exp: of their argument).
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch._subclasses.fake_tensor import is_fake


def _fit(function: Callable[[np.ndarray], np.ndarray], low: float, high: float, degree: int) -> list[float]:
    series = np.polynomial.Chebyshev.interpolate(function, degree, (low, high))
    return [float(term) for term in series.convert(kind=np.polynomial.Polynomial).coef]


_SIN = _fit(lambda s: np.sin(2 * np.pi * np.sqrt(s)) / np.sqrt(s), 0, 0.25, 6)
_COS = _fit(lambda s: (np.cos(2 * np.pi * np.sqrt(s)) - 1) / s, 0, 0.25, 5)
_EXP2 = [1, *_fit(lambda r: (2**r - 1) / r, -0.5, 0.501, 4)]
_LOG = _fit(lambda r: np.log1p(r) / r, -0.293, 0.415, 8)
# The noise draws its angles and its decisions from 16 bits, so these need only five digits and four.
_HALF_SIN = _fit(lambda s: np.sin(np.pi * np.sqrt(s)) / np.sqrt(s), 0, 0.25, 3)
_HALF_COS = [1, *_fit(lambda s: (np.cos(np.pi * np.sqrt(s)) - 1) / s, 0, 0.25, 2)]
_ROUGH_LOG = _fit(lambda r: np.log1p(r) / r, -0.293, 0.415, 4)
_ERF = [0.254829592, -0.284496736, 1.421413741, -1.453152027, 1.061405429]


def _polynomial(x: Tensor, coefficients: list[float]) -> Tensor:
    """By Horner's rule. A long one has its even and odd terms apart, to halve the chain of dependent operations."""
    if len(coefficients) > 6:
        square = x * x
        return _polynomial(square, coefficients[0::2]) + x * _polynomial(square, coefficients[1::2])
    value = x * coefficients[-1]
    for term in reversed(coefficients[1:-1]):
        value = (value + term) * x
    return value + coefficients[0]


def _part_of_turn(x: Tensor) -> Tensor:
    turns = x * (0.5 / math.pi)
    return turns - turns.round()


def sin(x: Tensor) -> Tensor:
    part = _part_of_turn(x)
    return part * _polynomial(part * part, _SIN)


def cos(x: Tensor) -> Tensor:
    part = _part_of_turn(x)
    return _polynomial(part * part, [1, *_COS])


def exp(x: Tensor) -> Tensor:
    x = x.clamp(-88, 89)  # the power of two is 0 at one end and inf at the other
    octaves = x * (1 / math.log(2))
    whole = octaves.round()
    exponent = (whole + float(2**23 + 127)).view(torch.int32)  # in the last bits, with no conversion
    return _polynomial(octaves - whole, _EXP2) * (exponent << 23).view(torch.float32)


def _unguarded_log(x: Tensor, terms: list[float] = _LOG) -> Tensor:
    bits = x.view(torch.int32)
    exponent = (bits - 0x3F3504F3) >> 23  # the bits of sqrt(1/2), which centres the mantissa on 1
    rest = (bits - (exponent << 23)).view(torch.float32) - 1
    return rest * _polynomial(rest, terms) + exponent.to(torch.float32) * math.log(2)


def log(x: Tensor) -> Tensor:
    return torch.where((x > 0) & (x < math.inf), _unguarded_log(x), torch.where(x == 0, -math.inf, x.sqrt()))


def erf(x: Tensor) -> Tensor:
    """Abramowitz and Stegun's 7.1.26, which is what PyTorch's own vector code uses."""
    t = 1 / (1 + 0.3275911 * x.abs())
    size = 1 - t * _polynomial(t, _ERF) * exp(-(x * x).clamp(max=50))
    return torch.where(x < 0, -size, size)


def _being_fused(x: Tensor) -> bool:
    return is_fake(x) and x.dtype == torch.float32 and x.is_cpu


def log_of_uniform(x: Tensor, rough: bool = False) -> Tensor:
    """The logarithm of a draw from (0, 1), compiled or not."""
    return _unguarded_log(x, _ROUGH_LOG if rough else _LOG) if _being_fused(x) else x.log()


def half_circle(x: Tensor) -> tuple[Tensor, Tensor]:
    """sin(pi x) and cos(pi x) of a draw from (-1/2, 1/2), compiled or not."""
    if _being_fused(x):
        return x * _polynomial(x * x, _HALF_SIN), _polynomial(x * x, _HALF_COS)
    angle = x * math.pi
    return angle.sin(), angle.cos()


def _replacement(function: Callable[[Tensor], Tensor]) -> Callable[[Tensor], Any]:
    return lambda x: function(x) if _being_fused(x) else NotImplemented


REPLACEMENTS = {getattr(torch.ops.aten, f.__name__).default: _replacement(f) for f in (sin, cos, exp, log, erf)}
