"""The artifacts that use a model: its samples and its evaluation."""

from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from bounded_sde.api import held_out
from bounded_sde.cli.path_jobs import PathJob, PathStage
from bounded_sde.cli.training import Training, Tree
from bounded_sde.core.starts import Law
from bounded_sde.core.streams import numpy_stream
from bounded_sde.errors import BsdeError
from bounded_sde.evaluation.against_simulation import evaluate_against_simulation, probes
from bounded_sde.evaluation.against_tracks import evaluate_against_tracks
from bounded_sde.evaluation.checks import check_steps, tolerances
from bounded_sde.evaluation.diagnostics import Evaluation
from bounded_sde.evaluation.exact import exact_survival
from bounded_sde.files.hdf5 import read_tree, write_tree
from bounded_sde.files.model_file import load_model
from bounded_sde.files.states_file import SUFFIXES, read_states
from bounded_sde.files.store import Artifact, Store, digest_files
from bounded_sde.sampling.rollout import Sampler
from bounded_sde.sampling.surrogate import Surrogate

GENERATED_PATHS = 100_000
TWIN_PAIRS = 2_000_000  # up to here, a model with time as context is also trained without, to compare


class Pipeline:
    def __init__(self, config: Mapping[str, Any], store: Store | None = None):
        self.config, self.store = config, store or Store(config["store"])
        self.training = Training(config, self.store)
        self.case = self.training.case

    def model_file(self) -> Path:
        return self.store.get(self.training.model) if self.config["model"] is None else Path(self.config["model"])

    @cached_property
    def model(self) -> Surrogate:
        model = load_model(self.model_file(), self.training.device)
        self.training.forget_data()
        return model

    @cached_property
    def _parents(self) -> dict[str, str]:
        given = self.config["model"] is not None
        return {"model": digest_files([self.model_file()]) if given else self.training.model.hash}

    def check_generation(self) -> int:
        """Catch what would stop `generate`, before any training. Returns its bytes, where they are known yet."""
        if self.config["model"] is None and self.case.data is not None:
            return 0
        work = self._generation(self.training.simulator if self.config["model"] is None else self.model)
        work.sampler.context_of(work.params, 1)
        if not isinstance(work.start, np.ndarray):
            work.start(1, numpy_stream(0, "check"))
        return work.sampler.size_of(work.job)

    def check_evaluation(self) -> None:
        tolerances(self.case)
        check_steps(self.case, 1)
        if self.case.data is None:
            probes(self.training.simulator, 1, 0)
            exact_survival(self.case)

    @cached_property
    def _start_file(self) -> Path | None:
        start = self.config["generate"]["start"]
        return Path(start) if isinstance(start, str) and start.lower().endswith(SUFFIXES) else None

    def _generation(self, sampler: Sampler) -> PathJob:
        settings, case = self.config["generate"], sampler.case
        start: Law | np.ndarray
        if self._start_file is not None:
            start = read_states(self._start_file, case.names)
        elif settings["start"] is not None:
            start = sampler.law(settings["start"], "generate.start")
        else:
            usual = sampler.tree["starts"] if isinstance(sampler, Surrogate) and case.data else "uniform"
            start = sampler.law(case.spec.get("start", case.spec.get("train_start", usual)), "case.start")
        span = sampler.tree["span"] if isinstance(sampler, Surrogate) else case.observations
        times = settings["times"]
        if times is None or times == "all":
            times = np.array(check_steps(case, span) if times is None else range(span + 1)) * case.dt_obs
        paths = settings["paths"] or (len(start) if isinstance(start, np.ndarray) else GENERATED_PATHS)
        # The tracks' own starts need no guard: whether the model follows them is for the verdict to say.
        extrapolate = settings["extrapolate"] or (
            case.data is not None and settings["start"] is settings["times"] is None
        )
        job = sampler.plan(paths, times, self.config["seed"], extrapolate, "generate.times")
        if not isinstance(settings["params"] or {}, Mapping):
            raise BsdeError("generate.params: expected values by name, as in generate.params.k=1.3")
        if isinstance(sampler, Surrogate):  # this is the only call
            sampler = Surrogate(sampler.tree, sampler.device, sampler.repays_compiling(job))
        middles = {name: sum(ends) / 2 for name, ends in case.vary.items() if name not in case.params}
        return PathJob(sampler, job, start, {**middles, **(settings["params"] or {})}, 0)

    @cached_property
    def generation(self) -> PathStage:
        settings = {key: value for key, value in self.config["generate"].items() if key != "export"}
        parents = {**self._parents, **({"starts": digest_files([self._start_file])} if self._start_file else {})}
        return PathStage(
            self.store,
            "generate",
            {"generate": settings, **self.training.randomness},
            parents,
            lambda: self._generation(self.model),
            self.config["shards"],
        )

    def evaluation(self) -> Evaluation:
        def build(path: Path, notes: Tree) -> None:
            result = self._evaluate()
            write_tree(path, "evaluate", {"metrics": result.metrics, "plots": result.plots, **notes})

        config, training = self.config, self.training
        settings = {"case": {**self.case.spec, **training.physics}, "paths": config["evaluate"]["paths"]}
        settings |= {"compile": config["simulate"]["compile"], **training.randomness}
        parents = {**self._parents, **({} if self.case.data is None else {"tracks": training.imported.hash})}
        tree = read_tree(self.store.get(Artifact("evaluate", settings, parents, build)), "evaluate")
        return Evaluation(tree["metrics"], tree["plots"])

    def _evaluate(self) -> Evaluation:
        model, paths, seed = self.model, self.config["evaluate"]["paths"], self.config["seed"]
        if self.case.data is None:
            return evaluate_against_simulation(model, self.training.simulator, paths, seed)
        result = evaluate_against_tracks(model, held_out(model, self.training.tracks), paths, seed)
        if "t" in model.context_names and model.tree["pairs"] <= TWIN_PAIRS and self.config["model"] is None:
            case = {**self.config["case"], "data": {**self.case.data, "time_context": False}}
            other = Pipeline({**self.config, "case": case}, self.store).evaluation().metrics
            kept = {key: other[key] for key in ("time_context", "verdict", "checks", "largest_survival_error")}
            result.metrics["other_time_context"] = {**kept, "survival": other["curves"][0]["model"]}
        return result
