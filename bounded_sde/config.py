"""Settings: reading the `conf` folder without Hydra, and checking what either interface composed."""

import glob
from collections.abc import Mapping
from pathlib import Path
from typing import Any, cast

import yaml
from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException

from bounded_sde.errors import BsdeError, check_choice, check_list

_PACKAGE = Path(__file__).resolve().parent
CONF = _PACKAGE / "conf" if (_PACKAGE / "conf").is_dir() else _PACKAGE.parent / "conf"  # wheel, or checkout

_NETWORKS = ("exit", "generator")
WHOLE_NUMBERS = {
    "seed": (0, 2**63 - 1),
    "shards": (1, 100_000),
    "shard": (0, 100_000),
    **{f"{stage}.paths": (1, 10**12) for stage in ("simulate", "generate")},
    "evaluate.paths": (100, 10**8),
    **{f"label.{key}": (2, 10**8) for key in ("anchors", "neighbours", "pool")},
    **{f"label.{key}": (1, 10**5) for key in ("draws", "steps")},
    **{f"{net}.{key}": (1, 10**9) for net in _NETWORKS for key in ("epochs", "batch")},
    **{f"exit.{key}": (1, 10**9) for key in ("steps", "pairs")},
    **{f"generator.{key}": (1, 10**9) for key in ("label_steps", "label_batch")},
    "exit.replays": (0, 64),
    "generator.branches": (0, 32),
    "generator.steps": (0, 10**9),
}
AUTOMATIC = [
    "shard",
    "simulate.paths",
    "generate.paths",
    "evaluate.paths",
    "label.neighbours",
    "exit.pairs",
    "generator.label_batch",
]
CHOICES = {
    "learn.variant": ("hybrid", "all", "confined"),
    "label.solver": ("angle", "published"),
    **{f"{net}.optimiser": ("soap", "adam") for net in _NETWORKS},
    **dict.fromkeys(
        ("exit.activation", "generator.activation", "generator.exit_activation"),
        ("hardswish", "leaky_relu", "silu", "tanh"),
    ),
}
SWITCHES = ["simulate.check_dt", "learn.wall_features", "learn.distil", "generate.extrapolate", "evaluate.strict"]
FRACTIONS = [
    "exit.dropout",
    *(f"{net}.{key}" for net in _NETWORKS for key in ("rate", "weight_decay")),
]
WIDTHS = ["exit.hidden", "generator.hidden", "generator.step_hidden", "generator.exit_hidden"]


def options(group: str) -> list[str]:
    return sorted(file.stem for file in (CONF / group).glob("*.yaml"))


def plain(config: Any) -> dict[str, Any]:
    return cast(dict[str, Any], OmegaConf.to_container(config, resolve=True))


def read_case_file(source: str | Path) -> dict[str, Any]:
    """The contents of a built-in case, given its name, or of a case file, given its path."""
    path = Path(source)
    if path.suffix.lower() not in (".yaml", ".yml"):
        path = CONF / "case" / f"{check_choice(str(source), options('case'), 'case')}.yaml"
    try:
        spec = OmegaConf.to_container(OmegaConf.load(path), resolve=True)
    except (OSError, UnicodeError, yaml.YAMLError, OmegaConfBaseException) as error:
        raise BsdeError(f"cannot read the case file {path}: {' '.join(str(error).split())}") from None
    if not isinstance(spec, dict):
        raise BsdeError(f"{path}: a case file holds keys such as state, drift and domain")
    # As under Hydra, `defaults: [runaway, _self_]` builds on a built-in case.
    bases = [read_case_file(base) for base in spec.pop("defaults", []) if base != "_self_"]
    return anchored(plain(OmegaConf.merge(*bases, {"name": path.stem}, spec)), path.parent)


def anchored(spec: dict[str, Any], folder: Path) -> dict[str, Any]:
    """A relative `data.file` is sought from the working folder, then beside the case file, then one level up."""
    data = spec.get("data")
    if isinstance(data, dict) and isinstance(data.get("file"), str):
        for base in (Path.cwd(), folder.resolve(), folder.resolve().parent):
            if (base / data["file"]).exists() or glob.glob(data["file"], root_dir=base, recursive=True):
                return {**spec, "data": {**data, "file": str(base / data["file"])}}
    return spec


def compose(case: Mapping[str, Any], preset: str, overrides: Mapping[str, Any]) -> dict[str, Any]:
    """The settings that the command line would use, layered as the defaults list of config.yaml has it."""
    check_choice(preset, options("preset"), "preset")
    config = OmegaConf.merge(OmegaConf.load(CONF / "config.yaml"), {"case": case})
    del config.defaults, config.hydra
    name = case.get("name")
    for group, option in (("tuning", name), ("preset", preset), ("special", f"{preset}_{name}")):
        if option in options(group):
            config = OmegaConf.merge(config, OmegaConf.load(CONF / group / f"{option}.yaml"))
    OmegaConf.set_struct(config, True)
    for key, value in overrides.items():
        try:
            OmegaConf.update(config, key, value, force_add=key.startswith("case."))
        except OmegaConfBaseException:
            raise BsdeError(f"{key}: unknown setting; docs/configuration.md lists them") from None
    settings = plain(config)
    check_settings(settings)
    return settings


def check_settings(settings: Mapping[str, Any]) -> None:
    """Refuse a bad size, switch or choice before any work starts."""
    for key, (low, high) in WHOLE_NUMBERS.items():
        value = _lookup(settings, key)
        if value is None and key in AUTOMATIC:
            continue
        if isinstance(value, float) and value.is_integer():  # as in paths=1e6
            group, _, name = key.rpartition(".")
            value = (_lookup(settings, group) if group else settings)[name] = int(value)  # type: ignore[index]
        if type(value) is not int or not low <= value <= high:
            raise BsdeError(f"{key}: expected a whole number from {low} to {high:,}, got {value!r}")
    for key, choices in CHOICES.items():
        check_choice(_lookup(settings, key), choices, key)
    for key in SWITCHES:
        if not isinstance(_lookup(settings, key), bool):
            raise BsdeError(f"{key}: expected true or false, got {_lookup(settings, key)!r}")
    for key in FRACTIONS:
        if type(value := _lookup(settings, key)) not in (int, float) or not 0 <= value < 1:
            raise BsdeError(f"{key}: expected a number from 0 to below 1, got {value!r}")
    for key in WIDTHS:
        if not all(type(width) is int and 1 <= width <= 2048 for width in check_list(_lookup(settings, key), key)):
            raise BsdeError(f"{key}: expected layer widths from 1 to 2048, such as [64, 64]")


def _lookup(settings: Mapping[str, Any], key: str) -> Any:
    value: Any = settings
    for name in key.split("."):
        if not isinstance(value, Mapping) or name not in value:
            raise BsdeError(f"{key} is missing: set single keys, as in {key}=..., not the whole group")
        value = value[name]
    return value
