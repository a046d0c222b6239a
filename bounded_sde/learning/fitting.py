"""The training loop that every network shares."""

import math
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from torch import Tensor
from tqdm import tqdm

from bounded_sde.core.hardware import keep_freed_memory
from bounded_sde.errors import BsdeError
from bounded_sde.learning.checkpoint import Checkpoint
from bounded_sde.learning.optimiser import Optimiser
from bounded_sde.sampling.networks import Network
from bounded_sde.sampling.rollout import take

Batch = list[Tensor]  # each [row, example]
POOL = 1 << 18  # examples drawn at a time
CHECKS = 10
AVERAGE_FROM = 0.65  # of the steps; until then the mean of the weights is over the recent ones
RECENT = 25


def fit(
    networks: list[Network],
    loss: Callable[[Batch], Tensor],
    draw: Callable[[int], Batch],
    held_out: Callable[[], Tensor],
    steps: int,
    batch: int,
    settings: Mapping[str, Any],
    stream: torch.Generator,
    title: str,
    checkpoint: Checkpoint | None = None,
    draws: int = 1,
) -> np.ndarray:
    """Train in place, and return the curve: rows of step, training loss and held-out loss.

    `loss` and `held_out` give one value for each example. The last weights are kept unless earlier ones,
    those from before training included, are clearly better on the held-out examples. `draw` is called at least
    `draws` times, where the steps allow.
    """
    keep_freed_memory()
    soap = settings["optimiser"] == "soap"
    layers = [layer for network in networks for layer in network.layers]
    optimiser = Optimiser(layers, soap, settings["weight_decay"])
    batches = max(min(POOL // batch, steps // draws), 1)
    pool = draw(batches * batch)
    columns = torch.arange(batch, device=stream.device)
    running = torch.zeros((), device=stream.device)

    def step() -> None:
        value = loss([take(rows, columns) for rows in pool]).mean()
        optimiser.step(torch.autograd.grad(value, layers))
        running.add_(value.detach())
        columns.add_(batch).remainder_(batches * batch)

    @torch.no_grad()
    def check() -> list[Tensor]:
        return [held_out().double(), *(layer.clone() for layer in layers)]

    # The last weights still jitter with the last few batches; their mean over many does not.
    means = [layer.clone() for layer in layers]
    best = last = check()
    curve = [(0, math.nan, float(best[0].mean()))]
    for layer in layers:
        layer.requires_grad_(True)
    run = _replayed(step, stream) if stream.device.type == "cuda" else step
    state = [*layers, *means, running, *optimiser.state]
    first, averaged, curve = (checkpoint and checkpoint.restore([*state, *best])) or (0, 0, curve)
    for done in tqdm(range(first, steps), desc=title, leave=False, disable=None, initial=first, total=steps):
        if done and done % batches == 0:
            if checkpoint:  # here the pool is spent, so it need not be saved
                checkpoint.offer([*state, *best], [done, averaged, curve])
            with _swapped(layers, means):  # `draw` may ask the networks for labels
                for rows, fresh in zip(pool, draw(batches * batch), strict=True):
                    rows.copy_(fresh)
        if done % 40 == 0 or done in (2, 5, 10, 20):
            _require_finite(running, title)
            optimiser.refresh_bases()
        optimiser.rate.fill_(settings["rate"] * (min((done + 1) / 30, 1) * (1 - done / steps) ** 1.5 if soap else 1))
        run()
        if (steps - 1 - done) % 4 == 0:
            averaged += done >= AVERAGE_FROM * steps
            for mean, layer in zip(means, layers, strict=True):
                mean.lerp_(layer.detach(), 1 / (min(RECENT, 1 + steps // 100) + averaged))
                if soap and done == steps - 1:
                    layer.detach().copy_(mean)
        if (done + 1) * CHECKS // steps > done * CHECKS // steps:
            last = check()
            curve.append((done + 1, float(running) / (done + 1 - curve[-1][0]), float(last[0].mean())))
            _require_finite(running, title)
            running.zero_()
            best = min(best, last, key=lambda checked: float(checked[0].mean()))
    gain = last[0] - best[0]
    clearly_better = gain.mean() > 3 * gain.std(correction=0) / math.sqrt(len(gain))
    for layer, kept in zip(layers, (best if clearly_better else last)[1:], strict=True):
        layer.requires_grad_(False).copy_(kept)
    return np.array(curve)


@contextmanager
def _swapped(layers: list[Tensor], others: list[Tensor]) -> Iterator[None]:
    kept = [layer.detach().clone() for layer in layers]
    for layer, other in zip(layers, others, strict=True):
        layer.detach().copy_(other)
    yield
    for layer, own in zip(layers, kept, strict=True):
        layer.detach().copy_(own)


def _require_finite(loss: Tensor, title: str) -> None:
    if not loss.isfinite():
        raise BsdeError(f"{title}: the loss is no longer finite; lower the learning rate (`rate`)")


def _replayed(step: Callable[[], None], stream: torch.Generator) -> Callable[[], None]:
    """`step` as a CUDA graph: launching its many small kernels one by one takes far longer than they do."""
    side = torch.cuda.Stream()
    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):
        step()  # the libraries set themselves up on first use; the rate is still 0
    torch.cuda.current_stream().wait_stream(side)
    graph = torch.cuda.CUDAGraph()
    graph.register_generator_state(stream)
    with torch.cuda.graph(graph):
        step()
    return graph.replay


def size_for(settings: Mapping[str, Any], examples: int) -> tuple[list[int], int, int]:
    """Hidden widths, steps and batch: those asked for, cut down where there is little data."""
    hidden, batch = list(settings["hidden"]), min(settings["batch"], max(examples // 16, 128))
    if settings["optimiser"] == "soap" and examples < 20_000:
        hidden = [min(width, 31) for width in hidden[:2]]
    return hidden, min(settings["steps"], max(settings["epochs"] * examples // batch, 200)), batch
