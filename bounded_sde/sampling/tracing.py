"""Recording what a function does to each particle, with its numbers kept apart from its form.

Functions that differ only in their numbers leave the same program, so they share one compiled loop.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode

from bounded_sde.sampling import polynomials

EXPANSIONS: dict[str, Callable[[Tensor], Tensor]] = {  # in float32
    "sin": polynomials.sin,
    "cos": polynomials.cos,
    "exp": polynomials.exp,
    "log": polynomials.log,
    "erf": polynomials.erf,
    "tanh": lambda x: torch.where(x.abs() < 0.04, x - x * x * x / 3, 2 / (1 + polynomials.exp(-2 * x)) - 1),
    "silu": lambda x: x / (1 + polynomials.exp(-x)),
}


class Result(NamedTuple):
    """What an earlier operation gave."""

    step: int


class Constant(NamedTuple):
    """A number or an array, at `offset` among the constants."""

    offset: int
    shape: tuple[int, ...]


class Operation(NamedTuple):
    name: str  # PyTorch's
    arguments: tuple[Any, ...]
    dtype: torch.dtype
    height: int  # of a result [row, particle]; 0 for one that is [particle]


class Program(NamedTuple):
    operations: tuple[Operation, ...]  # an "input" for each argument comes first
    outputs: tuple[Result, ...]


def trace(function: Callable[..., Sequence[Tensor]], inputs: Sequence[Tensor]) -> tuple[Program, np.ndarray]:
    """The program and its constants. The function must not branch on its data."""
    with _Recorder(inputs) as recorder:
        outputs = function(*inputs)
    program = Program(tuple(recorder.operations), tuple(recorder.results[output] for output in outputs))
    return program, np.concatenate(recorder.constants, dtype=float)


class _Recorder(TorchDispatchMode):
    """make_fx would do, but it takes as long to import as the loop takes to compile."""

    def __init__(self, inputs: Sequence[Tensor]):
        super().__init__()
        self.operations: list[Operation] = []
        self.results: dict[Tensor, Result] = {}
        self.constants = [np.zeros(1)]
        self._offset = 1
        for row in inputs:
            self._record("input", (), row)

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # which would import it

    def __torch_dispatch__(self, operator: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name, kwargs = operator.overloadpacket.__name__, kwargs or {}
        parts = (part for argument in args for part in (argument if isinstance(argument, list) else [argument]))
        if not any(isinstance(part, Tensor) and part in self.results for part in parts):
            return operator(*args, **kwargs)
        in_place, name = operator._schema.is_mutable, name.strip("_").removeprefix("bitwise_")
        if in_place and (args[0]._is_view() or args[0] not in self.results):
            raise NotImplementedError(f"{name} writes into a view or a constant")
        if name in EXPANSIONS and args[0].dtype == torch.float32:
            with self:
                result = EXPANSIONS[name](args[0])
            if in_place:
                self.results[args[0]] = self.results[result]
            return args[0] if in_place else result
        if kwargs.get("alpha", 1) != 1 or kwargs.get("rounding_mode"):
            raise NotImplementedError(f"{name} with {kwargs}")
        arguments = self._refer(args)
        result = operator(*args, **kwargs)
        if name == "unbind":
            for index, row in enumerate(result):
                self._record("select", (arguments[0], 0, index), row)
        elif isinstance(result, Tensor):
            self._record("reinterpret" if operator is torch.ops.aten.view.dtype else name, arguments, result)
        else:
            raise NotImplementedError(f"{name} does not give a tensor")
        return result

    def _record(self, name: str, arguments: tuple[Any, ...], result: Tensor) -> None:
        self.results[result] = Result(len(self.operations))
        self.operations.append(Operation(name, arguments, result.dtype, len(result) if result.ndim > 1 else 0))

    def _refer(self, argument: Any) -> Any:
        if isinstance(argument, list | tuple):
            return tuple(map(self._refer, argument))
        if isinstance(argument, Tensor) and argument in self.results:
            return self.results[argument]
        if not isinstance(argument, Tensor | float):
            return argument
        values = np.array(argument.tolist() if isinstance(argument, Tensor) else argument)
        self.constants.append(values.ravel())
        self._offset += values.size
        return Constant(self._offset - values.size, values.shape)
