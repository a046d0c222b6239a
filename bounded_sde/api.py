"""The whole chain from Python, with no files and no Hydra."""

import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from bounded_sde.config import compose
from bounded_sde.core.case import Case
from bounded_sde.core.hardware import pick_device
from bounded_sde.core.tracks import Tracks, tracks_from_paths
from bounded_sde.evaluation.against_simulation import evaluate_against_simulation
from bounded_sde.evaluation.against_tracks import evaluate_against_tracks
from bounded_sde.evaluation.diagnostics import Evaluation
from bounded_sde.files.tracks import import_tracks
from bounded_sde.learning.assembly import assemble
from bounded_sde.learning.dataset import TEST, Dataset, require_training_memory, split_tracks
from bounded_sde.learning.exit_training import train_exit
from bounded_sde.learning.generator_training import train_generator
from bounded_sde.learning.labels import make_labels
from bounded_sde.learning.tasks import tasks_of
from bounded_sde.loading import CaseSource, load_case
from bounded_sde.sampling.batches import stream_blocks, training_job, training_law
from bounded_sde.sampling.pilot import check_time_step
from bounded_sde.sampling.simulator import Simulator
from bounded_sde.sampling.surrogate import Surrogate


def train(
    case: CaseSource | Simulator,
    preset: str = "default",
    seed: int = 0,
    device: str = "auto",
    settings: Mapping[str, Any] | None = None,
) -> Surrogate:
    """A surrogate of a case, from its equation or its `data`.

    `settings` takes the command line's keys, as in {"simulate.paths": 50_000}.
    """
    started = time.perf_counter()
    given = case.case if isinstance(case, Simulator) else load_case(case)
    config = compose(given.portable(), preset, {"seed": seed, **(settings or {})})
    problem = Case({**config["case"], "sde": given.spec.get("sde")})
    if problem.data is None:
        simulator = Simulator(problem, device, config["simulate"]["compile"])
        job = training_job(simulator, config["simulate"]["paths"], seed)
        require_training_memory(simulator.size_of(job))
        if config["simulate"]["check_dt"]:
            check_time_step(simulator)
        blocks = stream_blocks(simulator, job, training_law(simulator), None)
        tracks = tracks_from_paths(blocks, job.paths * len(job.steps))
        replayer = simulator.as_for(job)
    else:
        tracks, replayer = import_tracks(problem)[0], None
    data = Dataset(problem, tracks, config["learn"], seed, pick_device(device))
    generators = {
        task.name: train_generator(task, make_labels(task, config["label"]), config["generator"])
        for task in tasks_of(data, replayer)
    }
    model = assemble(data, train_exit(data, config["exit"], replayer), generators, config)
    model.tree["training_seconds"] = time.perf_counter() - started
    return model


def evaluate(model: Surrogate, case: CaseSource | Simulator, paths: int | None = None, seed: int = 0) -> Evaluation:
    """A verdict on a model, against fresh simulation of `case` or against its held-out tracks."""
    if not isinstance(case, Simulator):
        problem = load_case(case)
        if problem.data is not None:
            return evaluate_against_tracks(model, held_out(model, import_tracks(problem)[0]), paths, seed)
        case = Simulator(problem, model.device)
    return evaluate_against_simulation(model, case, paths, seed)


def held_out(model: Surrogate, tracks: Tracks) -> Tracks:
    """The tracks that training set aside for the verdict."""
    return tracks.select(split_tracks(tracks, model.tree["seed"], with_test=True) == TEST)


def save_report(evaluation: Evaluation, model: Surrogate, path: str | Path) -> None:
    """Write the self-contained HTML report."""
    from bounded_sde.evaluation.figures import draw_figures  # matplotlib is slow to import
    from bounded_sde.evaluation.report import render_report

    Path(path).write_text(render_report(evaluation, model, draw_figures(evaluation, model)), encoding="utf-8")
