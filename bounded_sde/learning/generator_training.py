"""Training a generator: least squares on its labels, then the energy score of the observed pairs."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor

from bounded_sde.core.streams import numpy_stream, torch_stream
from bounded_sde.learning.dataset import CELLS, SURVEY, TRAIN, VALIDATION
from bounded_sde.learning.fitting import Batch, fit, size_for
from bounded_sde.learning.tasks import Examples, Task
from bounded_sde.sampling.networks import Generator, Network


def train_generator(task: Task, labels: Mapping[str, np.ndarray], settings: Mapping[str, Any]) -> dict[str, Any]:
    """The generator's arrays and its training curves."""
    data = task.data
    picks = numpy_stream(data.seed, f"generator {task.name}")
    stream = torch_stream(picks, data.device)
    settings = {**settings, **settings["by_lag"].get(_role(task), {})}
    hidden, steps, batch = size_for(settings, data.count(task.lag, TRAIN))

    x, context, conditions, z, y = (
        torch.from_numpy(labels[name].T.copy()).to(data.device) for name in ("x", "context", "conditions", "z", "y")
    )
    inputs = task.inputs(Examples(x, context, conditions, y))
    survey = task.examples(data.draw(task.lag, TRAIN, SURVEY, picks), picks)
    scale = survey.target.square().mean(1, keepdim=True).sqrt()  # 0 for a coordinate that never moves
    widths = [len(inputs) + len(z), *hidden, len(z) * (2 if settings["gain"] else 1)]
    generator = Generator(Network.random(widths, settings["activation"], stream), scale)
    curves = {f"labels {task.name}": _regress(generator, [inputs, z, y], settings, stream, picks, task.name)}
    if steps:
        curves[f"tuning {task.name}"] = _tune(generator, task, survey, steps, batch, settings, stream, picks)
    return {"network": generator.tree, "curves": curves}


def _role(task: Task) -> str:
    return "exit" if task.lag is None else "single" if task.lag == 1 else "long"


def _regress(
    generator: Generator,
    labels: Batch,
    settings: Mapping[str, Any],
    stream: torch.Generator,
    picks: np.random.Generator,
    name: str,
) -> np.ndarray:
    count = labels[0].shape[1]
    kept = count - max(count // 10, 1)  # labels of one anchor are adjacent, so the tail is other anchors
    per_scale = (1 / generator.scale).nan_to_num(posinf=0)

    def loss(batch: Batch) -> Tensor:
        inputs, z, y = batch
        return ((generator(inputs, z) - y) * per_scale).square().sum(0).float()

    def draw(size: int) -> Batch:
        chosen = torch.from_numpy(picks.permutation(max(size, kept))[:size] % max(kept, 1)).to(stream.device)
        return [rows[:, chosen] for rows in labels]

    held_out = [rows[:, kept:] for rows in labels]
    batch = max(min(settings["label_batch"] or kept, kept), 1)
    steps = settings["label_steps"]
    return fit(generator.network, loss, draw, lambda: loss(held_out), steps, batch, settings, stream, f"labels {name}")


def _tune(
    generator: Generator,
    task: Task,
    survey: Examples,
    steps: int,
    batch: int,
    settings: Mapping[str, Any],
    stream: torch.Generator,
    picks: np.random.Generator,
) -> np.ndarray:
    """Labels blur over their neighbourhoods. The energy score is least at the true law, with no blur."""
    data = task.data
    weights = _cell_weights(data.cell(survey.state), survey.target)

    def prepare(examples: Examples) -> Batch:
        weight = weights[:, data.cell(examples.state)]
        return [task.inputs(examples), examples.state, examples.conditions, examples.target, weight]

    def loss(batch: Batch, noise: torch.Generator = stream) -> Tensor:
        inputs, state, conditions, target, weight = batch
        output = generator.sample(inputs.repeat(1, 2), noise)
        one, other = task.landing(state.repeat(1, 2), conditions.repeat(1, 2), output).chunk(2, dim=1)
        gaps = torch.stack([one - target, other - target, one - other], dim=1)
        rows = [row - p * (row / p).round() if p else row for row, p in zip(gaps, task.periods, strict=True)]
        gaps = (torch.stack(rows) * weight[:, None]).float()
        # The joint distance ties the coordinates together; the separate ones sharpen each marginal.
        distance = (gaps.square().sum(0) + 1e-12).sqrt() + gaps.abs().sum(0)
        return distance[0] + distance[1] - distance[2]

    def draw(count: int) -> Batch:
        return prepare(task.examples(data.draw_balanced(task.lag, TRAIN, count, picks), picks))

    part = VALIDATION if data.count(task.lag, VALIDATION) else TRAIN
    held_out = prepare(task.examples(data.draw(task.lag, part, 30_000, picks), picks))

    def validate() -> Tensor:
        same_noise = torch_stream(numpy_stream(data.seed, "held-out noise"), data.device)
        repeats = min(30_000 // held_out[0].shape[1], 16)
        return torch.stack([loss(held_out, same_noise) for _ in range(repeats)]).mean(0)

    return fit(generator.network, loss, draw, validate, steps, batch, settings, stream, f"tuning {task.name}")


def _cell_weights(cell: Tensor, target: Tensor) -> Tensor:
    """[output, cell]: one over the geometric mean of the target's spread in the cell and overall.

    Weights that depend on the start alone keep the score proper, and stop wide cells from drowning narrow ones.
    """
    cells, values = cell.cpu().numpy(), target.cpu().double().numpy()  # CUDA's scatter sums in no fixed order
    population = np.bincount(cells, minlength=CELLS)
    rows = []
    for row in values:
        mean = np.bincount(cells, row, CELLS) / np.maximum(population, 1)
        squares = np.bincount(cells, (row - mean[cells]) ** 2, CELLS)
        overall = max(squares.sum() / len(row), 1e-4 * np.mean(row**2))
        local = np.maximum((squares + 2 * overall) / (population + 1), 0.01 * overall)
        rows.append((local * overall) ** -0.25 if overall else np.zeros(CELLS))
    return torch.from_numpy(np.array(rows)).to(target)
