"""Training a generator: least squares on its labels, then tuning on the observed pairs."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor

from bounded_sde.core.streams import numpy_stream, torch_stream
from bounded_sde.learning.dataset import SURVEY, TRAIN, VALIDATION, Windows
from bounded_sde.learning.fitting import Batch, fit, size_for
from bounded_sde.learning.scoring import energy_score, group_distance, group_frame, group_order, steepened
from bounded_sde.learning.tasks import Examples, Task
from bounded_sde.sampling.networks import Generator, Network
from bounded_sde.sampling.rollout import take

GROUP = 128
SHARPNESS = 16  # of the choice between branches on labels
HELD_OUT = 32_768


def train_generator(task: Task, labels: Mapping[str, np.ndarray], settings: Mapping[str, Any]) -> dict[str, Any]:
    """The generator's arrays and its training curves."""
    data = task.data
    picks = numpy_stream(data.seed, f"generator {task.name}")
    stream = torch_stream(picks, data.device)
    own_widths = {None: settings["exit_hidden"], 1: settings["step_hidden"]}.get(task.lag)
    settings = {**settings, "hidden": own_widths or settings["hidden"]}
    hidden, steps, batch = size_for(settings, data.count(task.lag, TRAIN))

    x, context, conditions, z, y = (
        torch.from_numpy(labels[name].T.copy()).to(data.device) for name in ("x", "context", "conditions", "z", "y")
    )
    inputs = task.inputs(Examples(x, context, conditions, y))
    scale = y.square().mean(1, keepdim=True).sqrt()  # 0 for a coordinate that never moves
    widths = [
        len(inputs) + len(z),
        *hidden,
        Generator.outputs(len(z), settings["gain"], 1 if task.lag == 1 else settings["branches"]),
    ]
    generator = Generator(Network.random(widths, settings["activation"], stream), scale, task.cushions)
    curves = {f"labels {task.name}": _regress(generator, [inputs, z, y], settings, stream, picks, task.title)}
    if steps:
        curves[f"tuning {task.name}"] = _tune(generator, task, steps, batch, settings, stream, picks)
    return {"network": generator.tree, "curves": curves}


def _regress(
    generator: Generator,
    labels: Batch,
    settings: Mapping[str, Any],
    stream: torch.Generator,
    picks: np.random.Generator,
    title: str,
) -> np.ndarray:
    count = labels[0].shape[1]
    kept = max(count - max(count // 10, 1), 1)  # labels of one anchor are adjacent, so the tail is other anchors
    per_scale = (1 / generator.scale).nan_to_num(posinf=0)

    def loss(batch: Batch) -> Tensor:
        inputs, z, y = batch
        values, chances = generator.branches(z, inputs)
        errors = ((values - y[:, None]) * per_scale[:, None]).square().sum(0).float()
        # With several branches this is a soft minimum, so that each takes the labels that it fits better.
        return -((chances + 1e-6).log() - SHARPNESS * errors).logsumexp(0) / SHARPNESS

    def draw(size: int) -> Batch:
        chosen = torch.from_numpy(picks.permutation(max(size, kept))[:size] % kept).to(stream.device)
        return [rows[:, chosen] for rows in labels]

    held_out = [rows[:, min(kept, count - 1) :] for rows in labels]
    steps, batch = settings["label_steps"], min(settings["label_batch"] or kept, kept)
    return fit(generator.network, loss, draw, lambda: loss(held_out), steps, batch, settings, stream, title)


def _tune(
    generator: Generator,
    task: Task,
    steps: int,
    batch: int,
    settings: Mapping[str, Any],
    stream: torch.Generator,
    picks: np.random.Generator,
) -> np.ndarray:
    """Labels blur over their neighbourhoods. The observed pairs do not."""
    data = task.data
    size = min(GROUP, max(batch // 8, 2))
    batch = max(batch // size, 1) * size
    # Single steps are taken many times over, so their local drift counts for more, and their shape for less.
    levelling, group_weight = (0.5, 2) if task.lag == 1 else (0.25, 8)
    survey = task.examples(data.draw(task.lag, TRAIN, SURVEY, picks), picks)
    # Weights that depend on the start alone keep the score proper, and stop wide cells from drowning narrow ones.
    overall, relative = data.spreads(survey.state, task.scored(survey.state, survey.target))
    weights = (relative.clamp(min=0.1) ** -levelling / overall).nan_to_num(posinf=0)

    def grouped(windows: Windows) -> Batch:
        examples = task.examples(windows, picks)
        order = group_order(torch.cat([windows.points, examples.conditions]), size, picks)
        examples = Examples(*(take(rows, order) for rows in vars(examples).values()))
        target = task.scored(examples.state, examples.target)
        start = torch.zeros_like(target)
        start[: len(examples.state)] = examples.state
        weight = take(weights, data.cell(examples.state))
        frame = group_frame(start, target, weight, size)
        return [task.inputs(examples), examples.state, examples.conditions, target, weight, *frame]

    def loss(batch: Batch, noise: torch.Generator = stream) -> Tensor:
        inputs, state, conditions, target, weight, *frame = batch
        values, chances = generator.branches(generator.noise(2 * inputs.shape[1], noise), inputs.repeat(1, 2))
        copies = 2 * len(chances)
        state, conditions = state.repeat(1, copies), conditions.repeat(1, copies)
        values = task.scored(state, task.landing(state, conditions, values.flatten(1)))
        values, chances = values.view(len(target), len(chances), 2, -1), steepened(chances).unflatten(1, (2, -1))
        score = energy_score(values, chances, target, weight, [*task.periods, 0][: len(target)])
        return score + group_weight * group_distance(values, chances, frame, size) if score.requires_grad else score

    def draw(count: int, part: int = TRAIN) -> Batch:
        return grouped(data.draw_balanced(task.lag, part, count, picks))

    part = VALIDATION if data.count(task.lag, VALIDATION) else TRAIN
    held_out = draw(max(min(data.count(task.lag, part), HELD_OUT) // size, 1) * size, part)

    def validate() -> Tensor:
        same_noise = torch_stream(numpy_stream(data.seed, "held-out noise"), data.device)
        repeats = min(HELD_OUT // held_out[0].shape[1], 16)
        return torch.stack([loss(held_out, same_noise) for _ in range(repeats)]).mean(0)

    return fit(generator.network, loss, draw, validate, steps, batch, settings, stream, f"tuning {task.title}")
