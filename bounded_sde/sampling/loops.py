"""A traced program as one loop over tiles of particles, compiled by Halide.

PyTorch's compiler stops at each matrix product, and a small network then spends its time passing through memory.
Here a tile stays in the cache from the features, through every layer, to the new state.
"""

import math
import operator
from collections import Counter
from collections.abc import Callable, Iterator
from functools import lru_cache
from typing import Any

import halide as hl
import torch

from bounded_sde.sampling.tracing import Constant, Operation, Program, Result

TARGET = hl.get_jit_target_from_environment()
LANES = TARGET.natural_vector_size(hl.Float(32))
# A layer keeps GROUP units of a whole tile in registers, of which AVX-512 has 32 and AVX2 16.
GROUP, TILE = 4, LANES * (4 if LANES > 8 else 3)
TILES_PER_TASK = 32
INLINE = 24  # the most terms of a result that is written out again wherever it is used

TYPES = {
    torch.bool: hl.Bool(),
    torch.int32: hl.Int(32),
    torch.int64: hl.Int(64),
    torch.float32: hl.Float(32),
    torch.float64: hl.Float(64),
}


def _wrapping(function: Callable[[Any, Any], Any]) -> Callable[[Any, Any], Any]:
    """Halide assumes that signed integers never overflow, and random bits do."""
    unsigned = hl.UInt(32)
    return lambda a, b: (
        hl.cast(a.type(), function(hl.cast(unsigned, a), hl.cast(unsigned, b)))
        if a.type() == hl.Int(32)
        else function(a, b)
    )


def _clamp(x: Any, low: Any = None, high: Any = None) -> Any:
    x = x if low is None else hl.max(x, low)
    return x if high is None else hl.min(x, high)


COMPARISONS = {name: getattr(operator, name) for name in ("eq", "ne", "lt", "le", "gt", "ge")}
POINTWISE: dict[str, Callable[..., Any]] = {
    **{name: getattr(hl, name) for name in ("abs", "sqrt", "floor", "ceil", "round", "pow", "exp", "log", "atan2")},
    **{name: getattr(hl, name) for name in ("sin", "cos", "tan", "asin", "acos", "atan", "sinh", "cosh", "tanh")},
    **{name: _wrapping(getattr(operator, name)) for name in ("add", "sub", "mul", "lshift")},
    "rshift": operator.rshift,
    "and": operator.and_,
    "or": operator.or_,
    "xor": operator.xor,
    "neg": operator.neg,
    "div": operator.truediv,
    "rsub": lambda a, b: b - a,
    "reciprocal": lambda x: 1 / x,
    "minimum": hl.min,
    "maximum": hl.max,
    "clamp": _clamp,
    "lerp": lambda a, b, share: a + share * (b - a),
    "sign": lambda x: hl.select(x > 0, 1, hl.select(x < 0, -1, 0)),
    "zeros_like": lambda x: 0,
    "ones_like": lambda x: 1,
    "full_like": lambda x, value: value,
    "hardswish": lambda x: x * hl.clamp(x * hl.f32(1 / 6) + hl.f32(0.5), 0, 1),
    "leaky_relu": lambda x: hl.max(x, x * hl.f32(0.01)),
}


@lru_cache(maxsize=64)
def compile_loop(program: Program, scalars: int) -> Callable[..., None]:
    """A function of the constants in float32 and in float64, the inputs, and arrays for the outputs.

    The first input is the particle's position in the loop, and is not passed. The next `scalars` are numbers.
    The arrays must hold at least TILE particles.
    """
    return _Loop(program, scalars).compiled()


def _results_in(arguments: tuple[Any, ...]) -> Iterator[Result]:
    for argument in arguments:
        if isinstance(argument, Result):
            yield argument
        elif type(argument) is tuple:
            yield from _results_in(argument)


class _Loop:
    def __init__(self, program: Program, scalars: int):
        self._program, self._scalars = program, scalars
        self._particle, self._row, self._tile, self._group = (hl.Var(n) for n in ("particle", "row", "tile", "group"))
        self._output = hl.Func("output")
        self._constants = {dtype: hl.ImageParam(TYPES[dtype], 1) for dtype in (torch.float32, torch.float64)}
        for constants in self._constants.values():
            constants.dim(0).set_min(0)
        self._inputs: list[Any] = []
        self._values: list[Any] = []  # in terms of the particle and, given a height, the row
        self._stored: dict[int, Any] = {}
        self._products: dict[int, list[Any]] = {}  # the matrix products that a value is computed together with

    def compiled(self) -> Callable[..., None]:
        operations, outputs = self._program
        uses = Counter(result.step for step in operations for result in _results_in(step.arguments))
        terms: list[int] = []
        for step, operation in enumerate(operations):
            parents = [result.step for result in _results_in(operation.arguments)]
            self._products[step] = []
            self._values.append(hl.cast(TYPES[operation.dtype], self._translate(step, operation)))
            inlined = [parent for parent in parents if parent not in self._stored]
            self._products[step] += {id(f): f for parent in inlined for f in self._products[parent]}.values()
            terms.append(1 + sum(terms[parent] for parent in inlined))
            if not operation.height and uses[step] > 1 and terms[step] > INLINE:
                self._store(Result(step))
        particle, lane, task = self._particle, hl.Var("lane"), hl.Var("task")
        self._output[particle] = hl.Tuple([self._values[output.step] for output in outputs])
        self._output.split(particle, self._tile, lane, TILE, hl.TailStrategy.ShiftInwards).vectorize(lane, LANES)
        self._output.split(self._tile, task, self._tile, TILES_PER_TASK, hl.TailStrategy.GuardWithIf).parallel(task)
        self._output.never_partition_all()  # which would compile everything twice
        return self._output.compile_to_callable([*self._constants.values(), *self._inputs], TARGET)

    def _translate(self, step: int, operation: Operation) -> Any:
        name, arguments, dtype, _ = operation
        particle, row = self._particle, self._row
        match name, arguments:
            case "input", _ if step == 0:
                return particle
            case "input", _:
                scalar = step <= self._scalars
                self._inputs.append(hl.Param(TYPES[dtype]) if scalar else hl.ImageParam(TYPES[dtype], 1))
                return self._inputs[-1] if scalar else self._inputs[-1][particle]
            case "stack", (rows,):
                return hl.mux(row, [self._operand(part, dtype) for part in rows])
            case "select", (Result() as rows, 0, index):
                return self._store(rows)[particle, index % self._program.operations[rows.step].height]
            case "mm", (Constant(offset, (_, width)), rows):
                product, inner = hl.Func(), hl.RDom([(0, width)]).x
                weight = self._constants[dtype][offset + row * width + inner]
                product[particle, row] += weight * self._store(rows)[particle, inner]
                product.update().reorder(particle, row, inner)
                self._products[step].append(product)
                return product[particle, row]
            case "amin", (Result() as rows, (0,)):
                inner = hl.RDom([(0, self._program.operations[rows.step].height)]).x
                least = hl.Func()
                least[particle] = TYPES[dtype].max()
                least[particle] = hl.min(least[particle], self._store(rows)[particle, inner])
                least.compute_at(self._output, self._tile).vectorize(particle, LANES).update().vectorize(
                    particle, LANES
                )
                return least[particle]
            case "gather", (Constant(offset, (_, length)), 1, index):
                return self._look_up(offset + row * length, length, index, dtype)
            case "index", (Constant(offset, (length,)), (index,)):
                return self._look_up(offset, length, index, dtype)
            case "to" | "to_copy", (source, *_) if dtype == torch.int32:
                # Halide 21 would merge this cast with a later one to unsigned, and negative floats would become 0.
                return hl.max(self._operand(source, dtype), 1 - 2**31)
            case "to" | "to_copy" | "alias" | "detach" | "clone" | "expand" | "nan_to_num", (source, *_):
                return self._values[source.step]
            case "reinterpret", (source, _):
                return hl.reinterpret(TYPES[dtype], self._values[source.step])
            case "where", (condition, *choices):
                return hl.select(self._values[condition.step], *(self._operand(part, dtype) for part in choices))
            case "masked_fill", (source, mask, value):
                return hl.select(self._values[mask.step], self._operand(value, dtype), self._values[source.step])
            case _ if name in COMPARISONS:
                kind = self._program.operations[arguments[0].step].dtype
                return COMPARISONS[name](*(self._operand(part, kind) for part in arguments))
            case _ if name in POINTWISE:
                return POINTWISE[name](*(self._operand(part, dtype) for part in arguments))
        raise NotImplementedError(f"no translation of {name}")

    def _look_up(self, first: Any, length: int, index: Result, dtype: torch.dtype) -> Any:
        return self._constants[dtype][first + hl.clamp(self._operand(index, torch.int32), 0, length - 1)]

    def _operand(self, argument: Any, dtype: torch.dtype) -> Any:
        if isinstance(argument, Constant):
            if argument.shape[-1:] not in ((), (1,)):
                raise NotImplementedError("a constant that differs between particles")
            return self._constants[dtype][argument.offset + (self._row if math.prod(argument.shape) > 1 else 0)]
        if argument is None:
            return None
        return hl.cast(TYPES[dtype], self._values[argument.step] if isinstance(argument, Result) else argument)

    def _store(self, result: Result) -> Any:
        """A function that holds `result` for one tile at a time."""
        if (step := result.step) in self._stored:
            return self._stored[step]
        particle, row, operation = self._particle, self._row, self._program.operations[step]
        place = (particle, row) if operation.height else (particle,)
        stored = self._stored[step] = hl.Func()
        stored[place] = self._values[step]
        self._values[step] = stored[place]
        if operation.height:
            stored.bound(row, 0, operation.height)
        if operation.name == "stack":
            stored.reorder(row, particle).unroll(row)
        stored.compute_at(self._output, self._tile).vectorize(particle, LANES)
        if self._products[step]:
            stored.split(row, self._group, row, min(GROUP, operation.height)).unroll(row).unroll(particle)
            for product in self._products[step]:
                for stage in (product.compute_at(stored, self._group), product.update()):
                    stage.vectorize(particle, LANES).unroll(particle).unroll(row)
        return stored
