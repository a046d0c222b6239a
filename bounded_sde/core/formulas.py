"""Formulas from case files: arithmetic and named functions, read into a tree and never executed as code."""

import ast
import math
import operator
from collections.abc import Callable, Collection, Mapping
from typing import Any

import numpy as np

from bounded_sde.core.arrays import is_array, library
from bounded_sde.core.vectors import Entry
from bounded_sde.errors import BsdeError, check_list, suggest

MAX_LENGTH = 2000
CONSTANTS = {"pi": math.pi, "e": math.e, "inf": math.inf}
_UNARY = "sqrt exp expm1 log log1p log10 sin cos tan asin acos atan sinh cosh tanh erf erfc abs sign floor"
FUNCTIONS = {  # NumPy's and PyTorch's name for each, and its number of arguments
    **{name: (name, 1) for name in _UNARY.split()},
    "min": ("minimum", 2),
    "max": ("maximum", 2),
    "atan2": ("atan2", 2),
}
CLAMPS = {"minimum": "max", "maximum": "min"}
OPERATORS: dict[type, Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.Pow: operator.pow,
    ast.USub: operator.neg,
    ast.UAdd: operator.pos,
}

type Function = Callable[..., Any] | str
type Node = float | str | tuple[Function, list[Node]]


class Formula:
    """One formula over `variables`. Whatever depends on `constants` alone is worked out at once.

    >>> import torch
    >>> Formula("k * sqrt(x)", "drift[0]", ["x"], {"k": 2})({"x": torch.tensor([9.0])})
    tensor([6.])
    """

    def __init__(self, text: Any, key: str, variables: Collection[str], constants: Mapping[str, float]):
        self._where = f"{key}: in {text!r}"
        if isinstance(text, bool) or not isinstance(text, str | int | float):
            raise BsdeError(f"{key}: expected a number or a formula, got {text!r}")
        self._text = " ".join(str(text).split())
        if len(self._text) > MAX_LENGTH:
            raise BsdeError(f"{key}: longer than {MAX_LENGTH} characters; name its parts under `let`")
        self._variables, self._constants = variables, {**CONSTANTS, **constants}
        self.used: set[str] = set()
        try:
            self.tree = self._read(ast.parse(self._text, mode="eval").body)
        except SyntaxError as error:
            token = self._text[max((error.offset or 0) - 1, 0) :][:20] or "the end"
            raise BsdeError(f"{self._where}, cannot read {token!r}: {error.msg}") from None
        except RecursionError, MemoryError, OverflowError:
            raise BsdeError(f"{self._where}, too deeply nested or too large a number") from None

    def __call__(self, values: Mapping[str, Entry]) -> Entry:
        return _evaluate(self.tree, values)

    def _read(self, node: ast.expr) -> Node:
        match node:
            case ast.Constant(value=int() | float() as value) if not isinstance(value, bool):
                return float(value)
            case ast.Name(id=name) if name in self._variables:
                self.used.add(name)
                return name
            case ast.Name(id=name) if name in self._constants:
                return float(self._constants[name])
            case ast.Name(id=name):
                hint = suggest(name, [*self._variables, *self._constants])
                raise BsdeError(f"{self._where}, unknown name {name!r}; add it to `params`, or {hint}")
            case ast.BinOp(left, op, right) if type(op) in OPERATORS:
                return self._apply(OPERATORS[type(op)], [left, right], node)
            case ast.UnaryOp(op, operand) if type(op) in OPERATORS:
                return self._apply(OPERATORS[type(op)], [operand], node)
            case ast.BinOp(op=ast.BitXor()):
                raise BsdeError(f"{self._where}, '^' is not allowed; write powers with **")
            case ast.Call(func=ast.Name(id=name), args=arguments, keywords=[]):
                if name not in FUNCTIONS:
                    raise BsdeError(f"{self._where}, unknown function {name!r}; {suggest(name, FUNCTIONS)}")
                function, arity = FUNCTIONS[name]
                if len(arguments) != arity:
                    raise BsdeError(f"{self._where}, {name!r} takes {arity} argument(s)")
                return self._apply(function, arguments, node)
        token = ast.unparse(node.func if isinstance(node, ast.Call) and not node.keywords else node)
        raise BsdeError(f"{self._where}, {token!r} is not allowed; use arithmetic and named functions only")

    def _apply(self, function: Function, operands: list[ast.expr], node: ast.expr) -> Node:
        arguments = [self._read(operand) for operand in operands]
        if not all(isinstance(argument, float) for argument in arguments):
            return function, arguments
        if isinstance(function, str):
            function = getattr(np, function, None) or getattr(math, function)  # NumPy has no erf
        with np.errstate(all="ignore"):
            value = float(function(*np.array(arguments)))
        if math.isnan(value):
            raise BsdeError(f"{self._where}, {ast.unparse(node)!r} is not a number")
        return value


def _evaluate(node: Node, values: Mapping[str, Entry]) -> Entry:
    if isinstance(node, float):
        return node
    if isinstance(node, str):
        return values[node]
    function, operands = node
    arguments: list[Any] = [_evaluate(operand, values) for operand in operands]
    if not isinstance(function, str):
        return function(*arguments)
    like = next(filter(is_array, arguments))
    if function in CLAMPS and (bounds := [a for a in arguments if not is_array(a)]):
        return like.clip(**{CLAMPS[function]: bounds[0]})  # quicker than against a tensor
    # PyTorch's named functions take tensors only.
    return getattr(library(like), function)(*(a if is_array(a) else like.new_full((), a) for a in arguments))


def number(text: Any, key: str, constants: Mapping[str, float] | None = None, finite: bool = True) -> float:
    """A number, or a formula of constants such as `-pi`."""
    value = Formula(text, key, (), constants or {}).tree
    assert isinstance(value, float)
    if finite and not math.isfinite(value):
        raise BsdeError(f"{key}: expected a finite number, got {text!r}")
    return value


def positive(text: Any, key: str, constants: Mapping[str, float] | None = None) -> float:
    value = number(text, key, constants)
    if value <= 0:
        raise BsdeError(f"{key}: must be above 0, got {text!r}")
    return value


def interval(
    ends: Any, key: str, constants: Mapping[str, float] | None = None, finite: bool = True
) -> tuple[float, float]:
    low, high = (number(end, key, constants, finite) for end in check_list(ends, key, 2, "ends, [low, high]"))
    if not low < high:
        raise BsdeError(f"{key}: the range [{low:g}, {high:g}] is empty; write [low, high] with low < high")
    return low, high
