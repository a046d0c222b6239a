"""What each stage of the command checks first, builds, and leaves in `out`."""

import logging
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from bounded_sde.cli.importing import SUMMARY, report_import
from bounded_sde.cli.pipeline import Pipeline
from bounded_sde.errors import check_choice, check_list
from bounded_sde.evaluation.checks import severity
from bounded_sde.files import paths_file
from bounded_sde.files.atomic import require_disk
from bounded_sde.files.export import write_netcdf, write_table
from bounded_sde.files.hdf5 import open_checked, to_json
from bounded_sde.files.results import Results

FAILED_VERDICT = 3
EXPORTS = {"netcdf": "samples.nc", "csv": "samples.csv", "parquet": "samples.parquet"}
log = logging.getLogger(__name__)


@dataclass
class Outcome:
    status: int = 0
    figures: dict[str, Any] = field(default_factory=dict)  # for a sweep's table


class Stages:
    def __init__(self, pipeline: Pipeline, results: Results):
        self.pipeline, self.training, self.store = pipeline, pipeline.training, pipeline.store
        self.config, self.results, self.outcome = pipeline.config, results, Outcome()
        exports = self.config["generate"]["export"]
        exports = check_list([exports] if isinstance(exports, str) else exports, "generate.export", of="formats")
        self._exports = [check_choice(kind, EXPORTS, "generate.export") for kind in exports]
        self._steps: dict[str, tuple[Callable[[], None], list[str]]] = {
            "simulate": (self._simulate, ["trajectories.h5"]),
            "import": (self._import, [SUMMARY]),
            "label": (lambda: results.copy(self.store.get(self.training.labels), "labels.h5"), ["labels.h5"]),
            "train-exit": (lambda: results.copy(self.store.get(self.training.exit), "exit.h5"), ["exit.h5"]),
            "train-gen": (
                lambda: results.copy(self.store.get(self.training.generators), "generator.h5"),
                ["generator.h5"],
            ),
            "generate": (self._generate, ["samples.h5", *(EXPORTS[kind] for kind in self._exports)]),
            "evaluate": (self._evaluate, ["metrics.json", "report.html"]),
        }

    def run(self, stage: str) -> Outcome:
        chain = self._chain(stage)
        self._check(chain)
        if (shard := self.config["shard"]) is not None:
            (self.training.simulation if stage == "simulate" else self.pipeline.generation).build_shard(shard)
            log.info("shard %d is done; run the stage without shard= to join the shards", shard)
            return self.outcome
        names = [name for step in chain for name in self._steps[step][1]]
        with self.results.claimed(names + ["model.h5"] * ("generate" in chain and not self._model_is_in_out())):
            for step in chain:
                self._steps[step][0]()
        log.info("results: %s", self.results.folder)
        return self.outcome

    def _chain(self, stage: str) -> list[str]:
        given, case = self.config["model"] is not None, self.pipeline.case
        if stage != "run":
            return [stage]
        source = "simulate" if case.data is None else "import"
        return [*([] if given else [source, "label", "train-exit", "train-gen"]), "generate", "evaluate"]

    def _check(self, chain: list[str]) -> None:
        """Everything that can be refused at once."""
        size = self.training.simulator.size_of(self.training.job) if "simulate" in chain else 0
        if chain != ["simulate"] and self.config["model"] is None:
            self.training.require_memory()
        if "generate" in chain:
            size += self.pipeline.check_generation()
        if "evaluate" in chain:
            self.pipeline.check_evaluation()
        if self.config["shard"] is None:
            require_disk(self.results.folder, size, "lower simulate.paths or generate.paths, or choose another out=")

    def _model_is_in_out(self) -> bool:
        given = self.config["model"]
        return given is not None and Path(given).resolve() == (self.results.folder / "model.h5").resolve()

    def _simulate(self) -> None:
        self.results.copy(self.store.get(self.training.simulation.artifact), "trajectories.h5")

    def _import(self) -> None:
        self.outcome.figures |= report_import(self.store.get(self.training.imported), self.results)

    def _generate(self) -> None:
        file = self.store.get(self.pipeline.generation.artifact)
        if not self._model_is_in_out():
            self.results.copy(self.pipeline.model_file(), "model.h5")
        self.results.copy(file, "samples.h5")
        with open_checked(file, paths_file.KIND) as samples:
            count, end = len(samples["state"]), samples["times"][-1]
        for kind in self._exports:
            with self.results.writing(EXPORTS[kind]) as path:
                if kind == "netcdf":
                    write_netcdf(path, paths_file.read_blocks(file), count)
                else:
                    write_table(path, paths_file.read_blocks(file), "csv" if kind == "csv" else "parquet")
        rules = self.pipeline.case.counts
        totals = sum(
            np.array([np.isinf(b.exit_time).sum(), *((b.state[:, -1, i] > above).sum() for i, above in rules.values())])
            for b in paths_file.read_blocks(file)
        )
        shares = dict(zip(["survival", *rules], np.divide(totals, count).tolist(), strict=True))
        print(f"generated {count:,} paths; at t={end:g}: " + ", ".join(f"{k} {v:.4g}" for k, v in shares.items()))
        self.outcome.figures |= shares

    def _evaluate(self) -> None:
        from bounded_sde.evaluation.figures import draw_figures  # matplotlib is slow to import
        from bounded_sde.evaluation.report import render_report

        evaluation, model = self.pipeline.evaluation(), self.pipeline.model
        figures = draw_figures(evaluation, model)
        self.results.write("metrics.json", to_json(evaluation.metrics, indent=1))
        for name, image in figures.items():
            self.results.write(f"figures/{name}.png", image)
        self.results.write("report.html", render_report(evaluation, model, figures))
        print(evaluation.summary())
        worst = evaluation.worst_checks()
        self.outcome.figures |= {
            "verdict": evaluation.metrics["verdict"],
            "worst excess over noise, in tolerances": max(map(severity, worst), default=0),
            **{f"{row['check']} error": abs(row["error"]) for row in worst},
            **{key: value for key, value in evaluation.metrics.get("speed", {}).items() if key == "speed_up"},
        }
        if self.config["evaluate"]["strict"] and not evaluation.passed:
            self.outcome.status = FAILED_VERDICT
