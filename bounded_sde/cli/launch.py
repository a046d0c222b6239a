"""Handing a command line to Hydra."""

import argparse
import math
import os
import secrets
import sys
from pathlib import Path

import hydra
from hydra._internal.hydra import Hydra
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Override
from omegaconf import DictConfig

from bounded_sde.cli.job import Task, fresh_folder
from bounded_sde.config import CONF
from bounded_sde.errors import BsdeError

FLAGS_WITH_A_VALUE = ("--config-dir", "-cd", "--cfg", "-c", "--package", "-p")
PATH_KEYS = ("out", "store", "model")
QUIET = ["hydra/job_logging=none", "hydra/hydra_logging=none", "hydra.run.dir=."]


def launch(stage: str, arguments: list[str]) -> int:
    """Run one job or a sweep, and return the exit status."""
    flags, overrides = _separate(arguments)
    sweeping = bool({"-m", "--multirun"} & {*flags})
    overrides = [_prepared(override, sweeping) for override in overrides]
    parsed = OverridesParser.create().parse_overrides(overrides)
    swept = [override for override in parsed if override.is_sweep_override()]
    if not sweeping and any(override.key_or_group == "hydra/launcher" for override in parsed):
        raise BsdeError("hydra/launcher has no effect without --multirun; add -m")
    task = Task(stage, math.prod(len(list(override.sweep_string_iterator())) for override in swept))
    if sweeping:
        out = _sweep_folder(stage, parsed)
        records = out / f".sweep-{secrets.token_hex(4)}"
        overrides += [f"out={_quoted(out)}", f"hydra.sweep.dir={_quoted(records)}"]

    def job(config: DictConfig) -> None:
        task(config)

    os.environ["HYDRA_FULL_ERROR"] = "1"  # errors reach `main`, which words them
    # Hydra 1.3 gives argparse a help text that is not a string, which Python 3.14 checks and refuses.
    argparse.ArgumentParser._check_help = lambda *_: None  # type: ignore[attr-defined]
    # It would compose the whole config twice, the first time only to learn what the flags say already.
    Hydra.get_mode = lambda *_, **__: None  # type: ignore[method-assign]
    sys.argv = ["bsde", *flags, *QUIET, *overrides]
    run = hydra.main(config_path=str(CONF), config_name="config", version_base="1.3")(job)
    if not sweeping or {"-c", "--cfg"} & {*flags}:
        run()
        if task.error is not None:
            raise task.error
        return task.status
    from bounded_sde.cli.sweep import summarise

    try:
        run()
    except Exception as error:  # a launcher's report of a job that died; the others still count
        if not any(records.glob("*/*.json")):
            raise
        print(f"bsde: {str(error).strip().splitlines()[0]}", file=sys.stderr)
    return summarise(out, records, task.jobs, [override.key_or_group for override in swept])


def _separate(arguments: list[str]) -> tuple[list[str], list[str]]:
    """Hydra needs its overrides side by side, wherever the user put the flags."""
    flags: list[str] = []
    overrides = []
    for previous, argument in zip(["", *arguments], arguments, strict=False):
        if argument.startswith("-") or previous in FLAGS_WITH_A_VALUE:
            flags.append(argument)
        elif "=" in argument or argument.startswith("~"):
            overrides.append(argument)
        else:
            raise BsdeError(f"cannot read {argument!r}: write KEY=VALUE, with no spaces inside a list")
    return flags, overrides


def _prepared(override: str, sweeping: bool) -> str:
    key, _, value = override.partition("=")
    if key in PATH_KEYS and value not in ("", "null") and value[0] not in "'\"" and not (sweeping and "," in value):
        return f"{key}={_quoted(Path(value).expanduser())}"
    # These may be absent from a case file, and are checked where they are read.
    optional = key.startswith(("case.tolerance.", "case.data.", "case.checks.", "generate.params."))
    return f"++{override}" if optional or (key.startswith("case.") and key.count(".") == 1) else override


def _quoted(path: Path) -> str:
    return "'" + str(path).replace("'", "\\'") + "'"


def _sweep_folder(stage: str, overrides: list[Override]) -> Path:
    given = [override for override in overrides if override.key_or_group == "out"]
    if given and given[-1].is_sweep_override():
        raise BsdeError("out: a sweep takes one folder, and makes a folder for each job inside it")
    value = given[-1].value() if given else None
    return Path(str(getattr(value, "text", value))) if value else fresh_folder(f"sweep-{stage}")
