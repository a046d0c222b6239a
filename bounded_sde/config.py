"""Reading the `conf` folder without Hydra, for the Python API."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, cast

import yaml
from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException

from bounded_sde.errors import BsdeError, check_choice

_PACKAGE = Path(__file__).resolve().parent
CONF = _PACKAGE / "conf" if (_PACKAGE / "conf").is_dir() else _PACKAGE.parent / "conf"  # wheel, or checkout


def options(group: str) -> list[str]:
    return sorted(file.stem for file in (CONF / group).glob("*.yaml"))


def plain(config: Any) -> dict[str, Any]:
    return cast(dict[str, Any], OmegaConf.to_container(config, resolve=True))


def read_case_file(source: str | Path) -> dict[str, Any]:
    """The contents of a built-in case, given its name, or of a case file, given its path."""
    path = Path(source)
    if path.suffix not in (".yaml", ".yml"):
        path = CONF / "case" / f"{check_choice(str(source), options('case'), 'case')}.yaml"
    try:
        spec = OmegaConf.to_container(OmegaConf.load(path), resolve=True)
    except (OSError, UnicodeError, yaml.YAMLError, OmegaConfBaseException) as error:
        raise BsdeError(f"cannot read the case file {path}: {' '.join(str(error).split())}") from None
    if not isinstance(spec, dict):
        raise BsdeError(f"{path}: a case file holds keys such as state, drift and domain")
    return {"name": path.stem, **cast(dict[str, Any], spec)}


def compose(case_name: str, preset: str, overrides: Mapping[str, Any]) -> dict[str, Any]:
    """The settings that the command line would use, layered as the defaults list of config.yaml has it."""
    check_choice(preset, options("preset"), "preset")
    config = OmegaConf.load(CONF / "config.yaml")
    OmegaConf.set_struct(config, True)
    for layer in (f"tuning/{case_name}", f"preset/{preset}", f"special/{preset}_{case_name}"):
        if (file := CONF / f"{layer}.yaml").is_file():
            config = OmegaConf.merge(config, {k: v for k, v in plain(OmegaConf.load(file)).items() if k != "case"})
    for key, value in overrides.items():
        try:
            OmegaConf.update(config, key, value)
        except OmegaConfBaseException:
            raise BsdeError(f"{key}: unknown setting; docs/configuration.md lists them") from None
    return plain(OmegaConf.masked_copy(cast(Any, config), [k for k in config if k not in ("defaults", "hydra")]))
