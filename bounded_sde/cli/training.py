"""The artifacts from a case to its model. Each reads its parents, calls a plain function and writes one file."""

import gc
import importlib.util
import time
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import torch

from bounded_sde.cli.importing import imported
from bounded_sde.cli.path_jobs import PathJob, PathStage
from bounded_sde.core.case import Case
from bounded_sde.core.hardware import pick_device
from bounded_sde.core.tracks import Tracks, tracks_from_paths
from bounded_sde.files import paths_file, tracks_file
from bounded_sde.files.atomic import replacing
from bounded_sde.files.hdf5 import read_attributes, read_tree, write_tree
from bounded_sde.files.store import Artifact, Store, digest_files
from bounded_sde.learning.assembly import assemble
from bounded_sde.learning.checkpoint import Shelf
from bounded_sde.learning.dataset import Dataset, require_training_memory
from bounded_sde.learning.exit_training import train_exit
from bounded_sde.learning.generator_training import train_generator
from bounded_sde.learning.labels import make_labels
from bounded_sde.learning.tasks import Task, tasks_of
from bounded_sde.sampling.batches import training_job, training_law
from bounded_sde.sampling.pilot import check_time_step
from bounded_sde.sampling.rollout import Job
from bounded_sde.sampling.simulator import Simulator

Tree = dict[str, Any]


class Training:
    """Hashes follow from the config alone, so naming an artifact builds nothing and loads nothing."""

    def __init__(self, config: Mapping[str, Any], store: Store):
        self.config, self.store = config, store
        self.case, self.device = Case(config["case"]), pick_device(config["device"])
        self.randomness = {"seed": config["seed"], "device": self.device.type}

    @cached_property
    def simulator(self) -> Simulator:
        return Simulator(self.case, self.device, self.config["simulate"]["compile"])

    @cached_property
    def job(self) -> Job:
        return training_job(self.simulator, self.config["simulate"]["paths"], self.config["seed"])

    @cached_property
    def replayer(self) -> Simulator | None:
        return self.simulator.as_for(self.job) if self.case.data is None else None

    @cached_property
    def physics(self) -> Tree:
        """All that the case's paths depend on."""
        spec, physics = self.case.spec, self.case.physics
        if "sde" in spec:
            _ = self.case.equation  # a clear error if it cannot be imported
            module = importlib.util.find_spec(spec["sde"]["_target_"].rpartition(".")[0])
            physics["sde_source"] = digest_files([Path(module.origin)] if module and module.origin else [])
        return physics

    @cached_property
    def simulation(self) -> PathStage:
        def prepare() -> PathJob:
            if self.config["simulate"]["check_dt"]:
                check_time_step(self.simulator)
            steps = self.job.paths * self.case.observations * self.case.substeps
            return PathJob(self.simulator, self.job, training_law(self.simulator), None, steps)

        sizes = {"paths": self.job.paths, "compile": self.simulator.compiles(self.job)}
        settings = {"case": self.physics, "simulate": sizes, **self.randomness}
        return PathStage(self.store, "simulate", settings, {}, prepare, self.config["shards"])

    @cached_property
    def imported(self) -> Artifact:
        return imported(self.case, torch.get_num_threads())

    @property
    def source(self) -> Artifact:
        return self.simulation.artifact if self.case.data is None else self.imported

    def require_memory(self) -> None:
        if self.case.data is None:
            require_training_memory(self.simulator.size_of(self.job))

    @cached_property
    def tracks(self) -> Tracks:
        self.require_memory()
        file = self.store.get(self.source)
        if self.case.data is not None:
            return tracks_file.read_tracks(file)
        return tracks_from_paths(paths_file.read_blocks(file), self.job.paths * len(self.job.steps))

    @cached_property
    def dataset(self) -> Dataset:
        return Dataset(self.case, self.tracks, self.config["learn"], self.config["seed"], self.device)

    def forget_data(self) -> None:
        """Free the training paths, which are most of a run's memory."""
        for name in ("tracks", "dataset"):
            self.__dict__.pop(name, None)
        gc.collect()  # the dataset's cache refers back to it

    def _learned(self, stage: str, group: str, parents: Mapping[str, Artifact], make: Callable[[], Tree]) -> Artifact:
        settings = {"learn": self.config["learn"], group: self.config[group], **self.randomness}
        if self.case.data is not None:
            settings["time_context"] = self.case.data.get("time_context", "auto")
        hashes = {name: parent.hash for name, parent in {"source": self.source, **parents}.items()}
        return Artifact(stage, settings, hashes, partial(self._write, stage, parents, make))

    def _write(
        self, kind: str, parents: Mapping[str, Artifact], make: Callable[[], Tree], path: Path, notes: Tree
    ) -> None:
        for parent in parents.values():
            self.store.get(parent)
        _ = self.dataset
        started = time.perf_counter()
        tree = make()
        write_tree(path, kind, {"seconds": time.perf_counter() - started, **tree, **notes})

    def _by_task(self, whole: Artifact, make: Callable[[Task], Tree]) -> Tree:
        """One checkpoint for each lag."""
        tasks = tasks_of(self.dataset, self.replayer)
        pieces = (
            replace(whole, detail=task.title, build=partial(self._write, whole.stage, {}, partial(make, task)))
            for task in tasks
        )
        trees = [read_tree(file, whole.stage) for file in self.store.get_pieces(whole, pieces)]
        seconds = sum(tree["seconds"] for tree in trees)
        for tree in trees:
            for key in ("seconds", "config", "parents", "hash"):
                del tree[key]
        return {"tasks": {task.name: tree for task, tree in zip(tasks, trees, strict=True)}, "seconds": seconds}

    @cached_property
    def labels(self) -> Artifact:
        def make() -> Tree:
            tree = self._by_task(self.labels, lambda task: make_labels(task, self.config["label"]))
            total = sum(len(labels["z"]) for labels in tree["tasks"].values())
            return {**tree["tasks"].pop("1"), **tree, "labels_total": total}

        return self._learned("label", "label", {}, make)

    @cached_property
    def exit(self) -> Artifact:
        def make() -> Tree:
            file = self.store.scratch_for(self.exit)

            def save(tree: Tree) -> None:
                with replacing(file) as unfinished:
                    write_tree(unfinished, "checkpoint", tree)

            shelf = Shelf(lambda: read_tree(file, "checkpoint") if file.exists() else None, save)
            return train_exit(self.dataset, self.config["exit"], self.replayer, shelf)

        return self._learned("train-exit", "exit", {}, make)

    @cached_property
    def generators(self) -> Artifact:
        def make() -> Tree:
            stored = read_tree(self.store.get(self.labels), "label")
            labels = {"1": stored, **stored["tasks"]}
            return self._by_task(
                self.generators, lambda t: train_generator(t, labels[t.name], self.config["generator"])
            )

        return self._learned("train-gen", "generator", {"labels": self.labels}, make)

    @cached_property
    def model(self) -> Artifact:
        def make() -> Tree:
            started = time.perf_counter()
            parts = (read_tree(self.store.get(part), part.stage) for part in (self.exit, self.generators))
            tree = assemble(self.dataset, next(parts), next(parts)["tasks"], self.config).tree
            seconds = self.stage_seconds()
            return {
                **tree,
                "stage_seconds": seconds,
                "training_seconds": sum(seconds.values()) + time.perf_counter() - started,
            }

        return self._learned("model", "case", {"exit": self.exit, "generators": self.generators}, make)

    def stage_seconds(self) -> dict[str, float]:
        kinds = {"simulate": paths_file.KIND, "import": tracks_file.KIND}
        return {
            part.stage: read_attributes(self.store.get(part), kinds.get(part.stage, part.stage))["seconds"]
            for part in (self.source, self.labels, self.exit, self.generators)
        }
