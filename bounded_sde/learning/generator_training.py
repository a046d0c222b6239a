"""Training a generator: least squares on its labels, then tuning on the observed pairs."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from bounded_sde.core.streams import numpy_stream, torch_stream
from bounded_sde.learning.dataset import TRAIN, VALIDATION
from bounded_sde.learning.fitting import Batch, fit, size_for
from bounded_sde.learning.tasks import Examples, Task
from bounded_sde.sampling.generators import BranchingGenerator, Generator, generator_from_tree
from bounded_sde.sampling.networks import Network

HELD_OUT = 32_768


def train_generator(task: Task, labels: Mapping[str, np.ndarray], settings: Mapping[str, Any]) -> dict[str, Any]:
    """The generator's arrays and its training curves."""
    data = task.data
    picks = numpy_stream(data.seed, f"generator {task.name}")
    stream = torch_stream(picks, data.device)
    own_widths = {None: settings["exit_hidden"], 1: settings["step_hidden"]}.get(task.lag)
    settings = {**settings, "hidden": own_widths or settings["hidden"]}
    activation = settings["exit_activation" if task.lag is None else "activation"]
    hidden, steps, _ = size_for(settings, task.supply)

    x, context, conditions, z, y = (
        torch.from_numpy(labels[name].T.copy()).to(data.device) for name in ("x", "context", "conditions", "z", "y")
    )
    inputs = task.inputs(Examples(x, context, conditions, y))
    scale = y.double().square().mean(1).sqrt().cpu().numpy()
    moving = np.flatnonzero(scale).tolist()

    def new_network(before: int, after: int) -> Network:
        return Network.random([len(inputs) + before, *hidden, after], activation, stream)

    generator: Generator
    if not (branches := settings["branches"]):
        generator = Generator([new_network(len(z), len(z))], scale, task.cushions, data.dtype)
        labelled = [torch.cat([inputs, z]), _in_units(y, scale)]
        learnt = torch.tensor(moving, device=data.device)  # a CUDA graph cannot index by a list

        def label_loss(batch: Batch) -> Tensor:
            return (generator.networks[0](batch[0]).index_select(0, learnt) - batch[1]).square().sum(0)
    else:
        networks = [new_network(i, 3 * branches) for i in range(len(moving))]
        apart = torch.linspace(-1.5, 1.5, branches + 2, device=data.device)[1:-1]  # or all would learn the same
        for network, targets in zip(networks, _in_units(y, scale), strict=True):
            spread = targets.std(correction=0).clamp(min=0.01)
            network.layers[-1][branches : 2 * branches, 0] = targets.mean() + spread * apart
            network.layers[-1][2 * branches :, 0] = spread.log() - 0.5
        generator = branching = BranchingGenerator(networks, scale, task.cushions, data.dtype)
        labelled = [torch.cat([inputs, _in_units(y, scale)]), z[moving]]

        def label_loss(batch: Batch) -> Tensor:
            return _noise_error(branching, *batch)

    curves = {f"labels {task.name}": _regress(generator, label_loss, labelled, settings, stream, picks, task.title)}
    if branches and steps:
        curves[f"tuning {task.name}"] = _tune(branching, task, task, settings, stream, picks)
    return {"network": generator.tree, "curves": curves}


def retune_generator(tree: dict[str, Any], task: Task, taught: Task, settings: Mapping[str, Any]) -> dict[str, Any]:
    """As `train_generator`, going on from `tree` with the examples of `taught`. Those of `task` judge it."""
    generator = generator_from_tree(tree, task.data.device, task.data.dtype)
    if not (isinstance(generator, BranchingGenerator) and settings["steps"] and taught.supply):
        return {"network": tree, "curves": {}}
    taught.cushions, taught.unwrapped_axes = task.cushions, task.unwrapped_axes  # so that targets mean the same
    picks = numpy_stream(task.data.seed, f"distilled generator {task.name}")
    curve = _tune(generator, task, taught, settings, torch_stream(picks, task.data.device), picks)
    return {"network": generator.tree, "curves": {f"tuning {task.name}": curve}}


def _tune(
    generator: BranchingGenerator,
    task: Task,
    taught: Task,
    settings: Mapping[str, Any],
    stream: torch.Generator,
    picks: np.random.Generator,
) -> np.ndarray:
    _, steps, batch = size_for(settings, taught.supply)
    source = taught.training_draws(steps * batch, picks)

    def seen(examples: Examples) -> Batch:
        return [torch.cat([task.inputs(examples), _in_units(examples.target, generator.scale)])]

    def draw(count: int) -> Batch:
        return seen(source(count))

    def loss(batch: Batch) -> Tensor:
        return _tuning_loss(*generator.branches(*batch)).sum(0)

    def check() -> Tensor:
        return _surprise(*generator.branches(*held_out)).sum(0)

    part = VALIDATION if task.data.count(task.lag, VALIDATION) else TRAIN
    held_out = seen(task.draw(part, min(task.data.count(task.lag, part), HELD_OUT), picks))
    return fit(generator.networks, loss, draw, check, steps, batch, settings, stream, f"tuning {task.title}")


def _in_units(targets: Tensor, scale: np.ndarray) -> Tensor:
    return torch.stack([targets[i] / scale[i] for i in np.flatnonzero(scale)]).float()


def _noise_error(generator: BranchingGenerator, seen: Tensor, z: Tensor) -> Tensor:
    """The squared error between a label's noise and the noise whose quantile the generator gives to the label."""
    log_chance, noise, _ = generator.branches(seen)
    quantile = (log_chance.exp() * torch.special.ndtr(noise)).sum(1)
    return (torch.erfinv((2 * quantile - 1) * (1 - 1e-5)) * 2**0.5 - z).square().sum(0)


def _surprise(log_chance: Tensor, noise: Tensor, gain: Tensor) -> Tensor:
    """The negative log likelihood of each output, less a constant. Past six widths it grows linearly, to tame
    outliers."""
    misfit = functional.huber_loss(noise, noise.new_zeros(()).expand_as(noise), reduction="none", delta=6.0)
    return -(log_chance - gain.log() - misfit).logsumexp(1)


def _tuning_loss(log_chance: Tensor, noise: Tensor, gain: Tensor) -> Tensor:
    """The mixture's surprise, which barely sees a shift in its moments, plus that of one Gaussian with them.

    Weighting by the spread keeps the quietest states from drowning out the rest. The weight depends on the
    inputs alone, so the best fit is still the true law.
    """
    chance, misses = log_chance.exp(), noise * gain
    miss = (chance * misses).sum(1)
    variance = (chance * (gain.square() + (misses - miss[:, None]).square())).sum(1)
    gaussian = (miss.square() / variance + variance.log()) / 2  # outliers count in full, or the mean would shift
    return (_surprise(log_chance, noise, gain) + gaussian) * variance.detach().sqrt().clamp(max=2)


def _regress(
    generator: Generator,
    loss: Callable[[Batch], Tensor],
    labels: Batch,
    settings: Mapping[str, Any],
    stream: torch.Generator,
    picks: np.random.Generator,
    title: str,
) -> np.ndarray:
    count = labels[0].shape[1]
    kept = max(count - max(count // 10, 1), 1)  # labels of one anchor are adjacent, so the tail is other anchors

    def draw(size: int) -> Batch:
        chosen = torch.from_numpy(picks.permutation(max(size, kept))[:size] % kept).to(stream.device)
        return [rows[:, chosen] for rows in labels]

    held_out = [rows[:, min(kept, count - 1) :] for rows in labels]
    steps, batch = settings["label_steps"], min(settings["label_batch"] or kept, kept)
    return fit(generator.networks, loss, draw, lambda: loss(held_out), steps, batch, settings, stream, title)
