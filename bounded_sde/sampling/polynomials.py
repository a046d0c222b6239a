"""float32 sin, cos, exp, log and erf as plain arithmetic, for the fused step on a CPU.

The compiler would call a maths library for each, spilling every register round the call. These stay in
the loop, and are good to a few units in the last place (sin and cos: of their argument).
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor

_LN2_HIGH = 0.693359375  # few bits, so that its multiples are exact


def _fit(function: Callable[[np.ndarray], np.ndarray], low: float, high: float, degree: int) -> list[float]:
    series = np.polynomial.Chebyshev.interpolate(function, degree, (low, high))
    return [float(term) for term in series.convert(kind=np.polynomial.Polynomial).coef]


_SIN = _fit(lambda s: np.sin(2 * np.pi * np.sqrt(s)) / np.sqrt(s), 0, 0.25, 6)
_COS = _fit(lambda s: (np.cos(2 * np.pi * np.sqrt(s)) - 1) / s, 0, 0.25, 5)
_EXP = _fit(lambda r: np.expm1(r) / r, -0.35, 0.351, 5)
_LOG = _fit(lambda r: np.log1p(r) / r, -0.293, 0.415, 8)
_ERF = [0.254829592, -0.284496736, 1.421413741, -1.453152027, 1.061405429]


def _polynomial(x: Tensor, coefficients: list[float]) -> Tensor:
    """Even and odd terms apart, which halves the chain of dependent operations."""
    square = x * x
    halves: list[Any] = []
    for terms in (coefficients[0::2], coefficients[1::2]):
        halves.append(terms[-1])
        for term in reversed(terms[:-1]):
            halves[-1] = halves[-1] * square + term
    return halves[0] + x * halves[1]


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
    whole = (x * (1 / math.log(2))).round()
    rest = x - whole * _LN2_HIGH - whole * (math.log(2) - _LN2_HIGH)
    power = ((whole.to(torch.int32) + 127) << 23).view(torch.float32)
    return (rest * _polynomial(rest, _EXP) + 1) * power


def log(x: Tensor) -> Tensor:
    bits = x.view(torch.int32)
    exponent = (bits - 0x3F3504F3) >> 23  # the bits of sqrt(1/2), which centres the mantissa on 1
    rest = (bits - (exponent << 23)).view(torch.float32) - 1
    value = rest * _polynomial(rest, _LOG) + exponent.to(torch.float32) * math.log(2)
    return torch.where((x > 0) & (x < math.inf), value, torch.where(x == 0, -math.inf, x.sqrt()))


def erf(x: Tensor) -> Tensor:
    """Abramowitz and Stegun's 7.1.26, which is what PyTorch's own vector code uses."""
    t = 1 / (1 + 0.3275911 * x.abs())
    size = 1 - t * _polynomial(t, _ERF) * exp(-(x * x).clamp(max=30))
    return torch.where(x < 0, -size, size)


def _for_float32(function: Callable[[Tensor], Tensor]) -> Callable[[Tensor], Any]:
    return lambda x: function(x) if x.dtype == torch.float32 and x.is_cpu else NotImplemented


REPLACEMENTS = {getattr(torch.ops.aten, f.__name__).default: _for_float32(f) for f in (sin, cos, exp, log, erf)}
