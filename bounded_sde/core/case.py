"""A case: the checked contents of a case file."""

import keyword
from collections.abc import Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from bounded_sde.core.domains import build_domain
from bounded_sde.core.formulas import interval, number, positive
from bounded_sde.core.timegrid import count_steps
from bounded_sde.errors import BsdeError, check_choice, check_keys, check_list

if TYPE_CHECKING:
    from bounded_sde.core.equations import Equation

MAX_COORDINATES = 12
MAX_VARIED = 6
MAX_OBSERVATIONS = 5000

# What decides the training paths, as against what decides how a model is used and judged.
PHYSICS = [
    "state",
    "params",
    "vary",
    "let",
    "drift",
    "diffusion",
    "sde",
    "domain",
    "dt",
    "dt_obs",
    "horizon",
    "scheme",
    "bridge",
    "data",
]
PHYSICS += ["train_start", "maxwellian"]
USAGE = ["name", "start", "counts", "exact", "checks", "tolerance"]


class Case:
    """Everything but a Python equation is checked at once; that is built only when it is first used."""

    def __init__(self, spec: Mapping[str, Any]):
        check_keys(spec, "case", required=("state", "dt_obs"), optional=PHYSICS + USAGE)
        self.spec = {key: value for key, value in spec.items() if value is not None}
        self.name = str(self.spec.get("name", "case"))
        self.data = self.spec.get("data")
        self.names = tuple(str(name) for name in check_list(spec["state"], "case.state", of="names"))
        if not 1 <= len(self.names) <= MAX_COORDINATES:
            raise BsdeError(f"case.state: {len(self.names)} coordinates; the limit is 1 to {MAX_COORDINATES}")
        self.params: dict[str, float] = {}
        for name, text in self._mapping("params").items():
            self.params[name] = number(text, f"case.params.{name}", self.params)
        self.vary = {name: interval(ends, f"case.vary.{name}") for name, ends in self._mapping("vary").items()}
        if len(self.vary) > MAX_VARIED:
            raise BsdeError(f"case.vary: {len(self.vary)} parameters are over the limit of {MAX_VARIED}")
        self._check_names()
        fixed = {name: value for name, value in self.params.items() if name not in self.vary}
        self.domain = build_domain(self.spec.get("domain"), self.names, fixed)
        self.dt_obs = positive(spec["dt_obs"], "case.dt_obs", fixed)
        self.counts = {name: self._read_count(name, rule) for name, rule in self._mapping("counts").items()}
        if self.data is None:
            self._read_simulation(fixed)
        elif extra := [key for key in ("drift", "diffusion", "sde", "dt", "vary") if key in self.spec]:
            raise BsdeError(f"case.{extra[0]}: a case with `data` has no equation; remove one of the two")

    @cached_property
    def equation(self) -> Equation:
        if self.data is not None:
            raise BsdeError(f"case {self.name!r} has `data` and no equation, so it cannot be simulated")
        from bounded_sde.core.equations import FormulaEquation, ObjectEquation, instantiate  # loads PyTorch

        if "sde" in self.spec:
            return ObjectEquation(instantiate(self.spec["sde"]), list(self.vary))
        return FormulaEquation(self.spec, self.names, list(self.vary), self.params)

    @property
    def step_cost(self) -> float:
        """The work of simulating one observation of one path, in coordinate steps."""
        return self.substeps * len(self.names) * self.domain.cost

    def draw_params(self, count: int, stream: np.random.Generator) -> dict[str, np.ndarray]:
        """Each varied parameter, drawn evenly from its range."""
        return {name: stream.uniform(*ends, count) for name, ends in self.vary.items()}

    @property
    def physics(self) -> dict[str, Any]:
        """The keys that the case's paths depend on."""
        explored = any(map(self.domain.is_open, range(len(self.names))))
        return {key: self.spec[key] for key in (*PHYSICS, *["start"] * explored) if key in self.spec}

    def changed(self, **changes: Any) -> Case:
        return Case({**self.spec, **changes})

    def portable(self) -> dict[str, Any]:
        """The case as plain data: a Python equation is named, never stored."""
        source = self.spec.get("sde")
        if source is None or isinstance(source, Mapping):
            return self.spec
        return {**self.spec, "sde": {"_target_": f"{type(source).__module__}.{type(source).__qualname__}"}}

    def describe(self, state: Any, digits: int = 7) -> str:
        """A state, as error messages name it."""
        values = np.asarray(state).tolist()
        return ", ".join(f"{name}={value:.{digits}g}" for name, value in zip(self.names, values, strict=True))

    def _mapping(self, key: str) -> dict[str, Any]:
        entries = self.spec.get(key, {})
        if not isinstance(entries, Mapping):
            raise BsdeError(f"case.{key}: expected a mapping such as {{name: value}}, got {entries!r}")
        return {str(name): value for name, value in entries.items()}

    def _check_names(self) -> None:
        names = [*self.names, *{**self.params, **self.vary}]
        for name in names:
            if names.count(name) > 1:
                raise BsdeError(f"case.state: {name!r} names two things; rename one")
            if name == "t":
                raise BsdeError("case: 't' is time, and cannot name a coordinate or a parameter; rename it")
            if keyword.iskeyword(name) and "drift" in self.spec:
                raise BsdeError(f"case: formulas cannot use the name {name!r}; rename it, say to {name}_")

    def _read_count(self, name: str, rule: Any) -> tuple[int, float]:
        key = f"case.counts.{name}"
        check_keys(rule, key, required=("coordinate", "above"))
        axis = self.names.index(check_choice(rule["coordinate"], self.names, f"{key}.coordinate"))
        return axis, number(rule["above"], f"{key}.above", self.params)

    def _read_simulation(self, constants: Mapping[str, float]) -> None:
        formulas = () if "sde" in self.spec else ("drift", "diffusion")
        check_keys(self.spec, "case", (*formulas, "domain", "dt", "horizon"), optional=self.spec)
        if not formulas and ("drift" in self.spec or "diffusion" in self.spec):
            raise BsdeError("case.sde: give either `sde` or `drift` and `diffusion`, not both")
        self.dt = positive(self.spec["dt"], "case.dt", constants)
        if self.dt > self.dt_obs * (1 + 1e-6):
            raise BsdeError(f"case.dt: {self.dt:g} is above dt_obs = {self.dt_obs:g}; lower it")
        self.substeps = int(count_steps(self.dt_obs, self.dt, "case.dt_obs", "dt")[0])
        self.horizon = positive(self.spec["horizon"], "case.horizon", constants)
        self.observations = int(count_steps(self.horizon, self.dt_obs, "case.horizon")[0])
        count_steps(self.horizon, self.dt, "case.horizon", "dt")
        if self.observations > MAX_OBSERVATIONS:
            raise BsdeError(
                f"case.horizon: {self.observations:,} observations are over the limit of "
                f"{MAX_OBSERVATIONS:,}; raise case.dt_obs, or shorten the horizon (a model can run past it)"
            )
        self.scheme = check_choice(self.spec.get("scheme", "heun"), ("euler", "heun"), "case.scheme")
        self.bridge = self.spec.get("bridge", True)
        if not isinstance(self.bridge, bool):
            raise BsdeError(f"case.bridge: expected true or false, got {self.bridge!r}")
        self._mapping("let")
        if formulas:
            _ = self.equation
