"""One job of the command, alone or in a sweep: from Hydra's config to a stage's outcome."""

import json
import logging
import os
import secrets
import sys
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from hydra.core.hydra_config import HydraConfig
from hydra.types import RunMode
from omegaconf import DictConfig

from bounded_sde.cli import collector
from bounded_sde.cli.messages import one_line, show_progress
from bounded_sde.config import CONF, anchored, check_settings, plain
from bounded_sde.errors import BsdeError
from bounded_sde.files.results import Results

RECORD = "job.json"
log = logging.getLogger(__name__)


def fresh_folder(name: str) -> Path:
    """Commands that start in the same second still get a folder each."""
    return Path("outputs") / f"{name}-{time.strftime('%Y%m%d-%H%M%S')}-{secrets.token_hex(2)}"


@dataclass
class Task:
    """What Hydra calls. Launchers pickle it, so it holds plain values only."""

    stage: str
    jobs: int
    status: int = 0
    error: Exception | None = None  # kept from Hydra, which would print lines of its own

    def __call__(self, composed: DictConfig) -> None:
        show_progress()
        hydra = HydraConfig.get()
        if hydra.mode != RunMode.MULTIRUN:
            try:
                self.status = self._run(composed, hydra)["status"]
            except Exception as error:
                self.error = error
            return
        started = time.perf_counter()
        try:
            record = self._run(composed, hydra)
        except Exception as error:  # a failed job must spoil no other
            record = {"status": 1, "message": one_line(error) or repr(error)}
            log.error("job %d failed: %s", hydra.job.num, record["message"], exc_info=one_line(error) is None)
        record |= {"overrides": list(hydra.overrides.task), "seconds": time.perf_counter() - started}
        (Path(hydra.runtime.output_dir) / RECORD).write_text(json.dumps(record))

    def _run(self, composed: DictConfig, hydra: Any) -> dict[str, Any]:
        config = plain(composed)
        check_settings(config)
        config["case"] = _case(self.stage, config, hydra)
        out = Path(str(config["out"] or fresh_folder(f"{config['case']['name']}-{self.stage}")))
        _check_stage(self.stage, config)
        threads = None
        if hydra.mode == RunMode.MULTIRUN:
            out, threads = out / str(hydra.job.num), self._threads(hydra.launcher)
        # Only now, so that neither a slip on the command line nor an import waits for PyTorch.
        with collector.paused():
            if self.stage == "import":
                from bounded_sde.cli.importing import run_import

                return {"status": 0, "figures": run_import(config, Results(out), threads)}
            import torch

            from bounded_sde.cli.pipeline import Pipeline
            from bounded_sde.cli.stages import Stages

        if threads:
            torch.set_num_threads(threads)
        outcome = Stages(Pipeline(config), Results(out)).run(self.stage)
        return {"status": outcome.status, "figures": outcome.figures}

    def _threads(self, launcher: Any) -> int:
        """This job's share of the cores."""
        cores = os.process_cpu_count() or 1
        if "Slurm" in launcher._target_:
            return int(os.environ.get("SLURM_CPUS_PER_TASK", 1))
        if "Joblib" in launcher._target_:
            workers = launcher.n_jobs if launcher.n_jobs > 0 else max(cores + 1 + launcher.n_jobs, 1)
        else:
            workers = 1 if "Basic" in launcher._target_ else self.jobs
        return max(cores // min(workers, self.jobs), 1)


def _check_stage(stage: str, config: dict[str, Any]) -> None:
    if config["model"] is not None and stage not in ("run", "generate", "evaluate"):
        raise BsdeError(f"model= is for generate and evaluate, not {stage}")
    if config["shard"] is not None and stage not in ("simulate", "generate"):
        raise BsdeError(f"shard: only simulate and generate are split into shards, not {stage}")


def _case(stage: str, config: dict[str, Any], hydra: Any) -> dict[str, Any]:
    """The chosen case, named and with its files found; or a given model's own, if none was chosen."""
    keys = [override.lstrip("+~").partition("=")[0] for override in hydra.overrides.task]
    if config["model"] is not None and "case" not in keys:
        from bounded_sde.files.hdf5 import read_attributes

        case = read_attributes(str(config["model"]), "model")["case"]
        if any(key.startswith("case.") for key in keys):
            raise BsdeError("with model=, settings of the case need case= too")
        if stage != "generate" and ("sde" in case or "data" in case):
            # A model file must never choose what Python imports, or which files are read.
            raise BsdeError(f"{stage} needs this model's equation or tracks: add case= and --config-dir")
        return case
    name = hydra.runtime.choices["case"]
    folders = [Path(source.path) / "case" for source in hydra.runtime.config_sources if source.schema == "file"]
    files = [folder / f"{name}.yaml" for folder in folders if (folder / f"{name}.yaml").is_file()]
    if len({file.resolve() for file in files}) > 1 and files[0].parent == CONF / "case":
        raise BsdeError(f"{files[1]} has the name of a built-in case, which would hide it; rename it")
    if not files:
        raise BsdeError("case: choose one, as in case=brownian")
    if "sde" in config["case"]:
        sys.path += [str(files[0].parent), str(files[0].parent.parent), os.getcwd()]
    return anchored({"name": name, **config["case"]}, files[0].parent)
