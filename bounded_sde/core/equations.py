"""Itô equations dX = drift dt + diffusion dW, from formulas or from a Python object."""

import copy
import importlib
from collections.abc import Mapping, Sequence
from typing import Any, Protocol

import torch
from torch import Tensor

from bounded_sde.core.formulas import Formula
from bounded_sde.core.vectors import Entry, Matrix, Points, Vector, is_constant
from bounded_sde.errors import BsdeError, check_keys, check_list

MAX_NOISES = 32


class Equation(Protocol):
    """`context` holds the varied parameters, and `t` if the equation uses time."""

    uses_time: bool

    def coefficients(self, x: Points, context: Mapping[str, Tensor], noise: bool = True) -> tuple[Vector, Matrix]:
        """The drift and, unless `noise` is false, the diffusion as d rows of m entries."""


def _diagonal(entries: Sequence[Any]) -> list[list[Any]]:
    return [[entry if i == j else 0.0 for j in range(len(entries))] for i, entry in enumerate(entries)]


class FormulaEquation:
    def __init__(
        self, spec: Mapping[str, Any], names: Sequence[str], varied: Sequence[str], params: Mapping[str, float]
    ):
        self._names = names
        variables = list(dict.fromkeys([*names, *varied, "t"]))
        constants = {name: value for name, value in params.items() if name not in varied}
        self._parts: dict[str, Formula] = {}
        for name, text in (spec.get("let") or {}).items():
            if name in variables or name in constants:
                raise BsdeError(f"case.let.{name}: the name is already in use; choose another")
            formula = Formula(text, f"case.let.{name}", variables, constants)
            if isinstance(formula.tree, float):
                constants[name] = formula.tree
            else:
                self._parts[name] = formula
                variables.append(name)

        def read(texts: Any, key: str, length: int) -> list[Formula]:
            texts = check_list(texts, key, length, "formulas")
            return [Formula(text, f"{key}[{i}]", variables, constants) for i, text in enumerate(texts)]

        self._drift = read(spec["drift"], "case.drift", len(names))
        rows = check_list(spec["diffusion"], "case.diffusion", len(names), "formulas or rows of formulas")
        if not any(isinstance(row, list | tuple) for row in rows):
            read(rows, "case.diffusion", len(names))
            rows = _diagonal(rows)
        sources = len(check_list(rows[0], "case.diffusion[0]", of="formulas"))
        if sources > MAX_NOISES:
            raise BsdeError(f"case.diffusion: {sources} sources of noise are over the limit of {MAX_NOISES}")
        matrix = [read(row, f"case.diffusion[{i}]", sources) for i, row in enumerate(rows)]
        used = [j for j in range(sources) if any(row[j].tree != 0.0 for row in matrix)]
        self._diffusion = [[row[j] for j in used] for row in matrix]
        formulas = [*self._parts.values(), *self._drift, *(entry for row in matrix for entry in row)]
        self.uses_time = any("t" in formula.used for formula in formulas)

    def coefficients(self, x: Points, context: Mapping[str, Tensor], noise: bool = True) -> tuple[Vector, Matrix]:
        values: dict[str, Entry] = {**context, **dict(zip(self._names, x, strict=True))}
        for name, formula in self._parts.items():
            values[name] = formula(values)
        rows = self._diffusion if noise else []
        return [entry(values) for entry in self._drift], [[entry(values) for entry in row] for row in rows]


class ObjectEquation:
    """An object with `drift(t, x)` and `diffusion(t, x)`, or torchsde's `f` and `g`.

    x is [path, coordinate]; the diffusion is a diagonal [path, d] or a matrix [path, d, m]. `t` is a scalar
    tensor, and each varied parameter arrives as a keyword, a tensor [path].
    """

    def __init__(self, source: Any, varied: Sequence[str]):
        if str(getattr(source, "sde_type", "ito")).lower() not in ("ito", "itô"):
            raise BsdeError(
                f"case.sde: sde_type is {source.sde_type!r}, and only Itô equations are supported; "
                "add the correction (1/2) sum_jk g_jk dg_ik/dx_j to the drift and set sde_type = 'ito'"
            )
        for methods in (("drift", "diffusion"), ("f", "g")):
            if all(callable(getattr(source, name, None)) for name in methods):
                self._methods = methods
                break
        else:
            raise BsdeError("case.sde: the object needs the methods drift and diffusion, or f and g")
        self._source, self._varied = source, varied
        self.uses_time = True  # until `probe` shows otherwise

    def place(self, device: torch.device, dtype: torch.dtype) -> None:
        if isinstance(self._source, torch.nn.Module):
            self._source = copy.deepcopy(self._source).to(device, dtype)  # the user's own stays as it is

    def probe(self, x: Tensor, context: Mapping[str, Tensor]) -> None:
        """Find out whether the object depends on t, by trying times of every size."""

        def at(time: float) -> Tensor:
            drift, diffusion = self.coefficients(x, {**context, "t": x.new_full((1,), time)})
            entries = [*drift, *(entry for row in diffusion for entry in row)]
            return torch.stack([torch.as_tensor(e) for e in entries if not is_constant(e, 0)]).nan_to_num(7.0)

        with torch.no_grad():
            start = at(0.0)
            self.uses_time = any(not torch.equal(start, at(1.37**power)) for power in range(-90, 90))

    def coefficients(self, x: Points, context: Mapping[str, Tensor], noise: bool = True) -> tuple[Vector, Matrix]:
        states = torch.stack(list(x), dim=1)
        time = context["t"][0] if "t" in context else states.new_zeros(())

        def call(method: str, ranks: tuple[int, ...]) -> Tensor:
            value = getattr(self._source, method)(time, states, **{name: context[name] for name in self._varied})
            if not isinstance(value, Tensor) or value.ndim not in ranks or value.shape[:2] != states.shape:
                raise BsdeError(
                    f"case.sde: {method} returned "
                    f"{getattr(value, 'shape', type(value))} for states of shape {tuple(states.shape)}; "
                    "return a tensor [path, d], or [path, d, m] for full noise"
                )
            return value.to(states.dtype)

        drift = call(self._methods[0], (2,)).unbind(1)
        if not noise:
            return drift, []
        rows = call(self._methods[1], (2, 3)).unbind(1)
        return drift, _diagonal(rows) if rows[0].ndim == 1 else [row.unbind(1) for row in rows]


def instantiate(spec: Any) -> Any:
    """The object that `sde: {_target_: module.Class, ...}` names. Any other value is the object itself."""
    if not isinstance(spec, Mapping):
        return spec
    check_keys(spec, "case.sde", required=["_target_"], optional=spec)
    module, _, name = str(spec["_target_"]).rpartition(".")
    try:
        return getattr(importlib.import_module(module), name)(**{k: spec[k] for k in spec if k != "_target_"})
    except (ImportError, AttributeError, TypeError, ValueError) as error:
        raise BsdeError(f"case.sde._target_: cannot build {spec['_target_']!r}: {error}") from None
