"""Training the exit network by cross-entropy, with censored tracks counted as far as they go."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from bounded_sde.core.streams import numpy_stream, torch_stream
from bounded_sde.learning.checkpoint import Checkpoint, Shelf
from bounded_sde.learning.dataset import FIRST, SURVEY, TRAIN, VALIDATION, Dataset, Windows
from bounded_sde.learning.fitting import Batch, fit, size_for
from bounded_sde.learning.foresight import Foresight
from bounded_sde.sampling.exits import ExitNetwork
from bounded_sde.sampling.networks import Network
from bounded_sde.sampling.simulator import Simulator

START_EVERY = 3
RARE = 0.003  # a chance below which no more weight is given
BESIDE = 3  # how near a wall, in steps
PRIOR = 3  # the precision of a normal prior on each weight, where tracks are all there is to learn from
ROUNDS = 80  # of labelling, at least: each takes what the network has learnt one bin further


class Outcomes:
    """For each window and bin: the weight of its being at risk, and of its leaving by each outlet.

    A window counts in a bin only if the record could have held the whole bin. One that is lost from sight
    inside a bin drops out of it, so an exit there is weighted by the chance that the track would have been
    followed to the bin's end. Otherwise censoring would inflate the hazard.
    """

    def __init__(self, data: Dataset):
        self._data = data
        self._edges = torch.tensor(data.edges, device=data.device)
        windows = data.draw(0, TRAIN, SURVEY, numpy_stream(data.seed, "censoring"))
        room, longest = data.steps_to_end(windows), data.edges[-1]
        lost = (data.exit_wall[windows.run] < 0) & (windows.ahead < room)
        # Index k - 1 is about the k-th interval ahead.
        reached = torch.minimum(windows.ahead, room - 1).clamp(0, longest)
        at_risk = torch.bincount(reached, minlength=longest + 1).flip(0).cumsum(0).flip(0)
        losses = torch.bincount(reached[lost], minlength=longest + 1)
        self._followed = (1 - losses / at_risk.clamp(min=1)).cumprod(0).clamp(min=1e-6)

    def __call__(self, windows: Windows) -> tuple[Tensor, Tensor]:
        """[bin, window] and [bin * outlet, window]."""
        data, edges = self._data, self._edges[:, None]
        recordable = edges <= data.steps_to_end(windows)
        stays = (edges <= windows.ahead).float()
        in_bin = (
            torch.bucketize(windows.ahead + 1, self._edges) == torch.arange(len(edges), device=data.device)[:, None]
        )
        weight = self._followed[edges - 1] / self._followed[windows.ahead.clamp(max=data.edges[-1])]
        leaves = weight * (in_bin & recordable & (data.exit_wall[windows.run] >= 0))
        by_outlet = leaves[:, None] * (data.outlet(windows) == torch.arange(data.outlets, device=data.device)[:, None])
        return stays + leaves, by_outlet.flatten(0, 1)


def _beside_walls(data: Dataset, picks: np.random.Generator) -> Windows:
    """Starts that may well leave within one step."""
    starts = data.draw(FIRST, TRAIN, 10 * SURVEY, picks)
    return starts.take((data.steps_from_wall(starts.state) < BESIDE).nonzero()[:, 0])


def _mix_in(windows: Windows, others: Windows, first: int) -> None:
    for name, rows in vars(windows).items():
        rows[..., first::START_EVERY] = getattr(others, name)


def train_exit(
    data: Dataset, settings: Mapping[str, Any], simulator: Simulator | None, shelf: Shelf | None = None
) -> dict[str, Any]:
    """The network's arrays and its training curve; no network where nothing ever leaves."""
    if not data.exits:
        return {"network": None, "curves": {}}
    picks = numpy_stream(data.seed, "exit examples")
    stream = torch_stream(picks, data.device)
    outcomes = Outcomes(data)

    def examples(windows: Windows) -> Batch:
        return [data.encoding.features(windows.state, windows.context), *outcomes(windows)]

    fixed = None if settings["pairs"] is None else examples(data.draw(0, TRAIN, settings["pairs"], picks))
    beside = _beside_walls(data, picks) if settings["favour_walls"] and fixed is None else None

    def draw(foresight: Foresight | None, count: int) -> Batch:
        if fixed is not None:
            chosen = torch.from_numpy(picks.integers(fixed[0].shape[1], size=count)).to(data.device)
            return [rows[:, chosen] for rows in fixed]
        windows = data.draw_balanced(0, TRAIN, count, picks)
        if simulator is not None:  # walls soon drain their surroundings, where users' paths may well begin
            starts = data.draw_balanced(FIRST, TRAIN, -(-count // START_EVERY), picks)
            _mix_in(windows, starts, 0)
        if beside:
            extra = picks.integers(len(beside), size=len(range(1, count, START_EVERY)))
            _mix_in(windows, beside.take(torch.from_numpy(extra).to(data.device)), 1)
        batch = examples(windows)
        if foresight is not None:
            foresight.relabel(windows, batch[1], batch[2], picks)
        return batch

    def thin(hidden: Tensor) -> Tensor:
        kept = torch.rand(hidden.shape, generator=stream, device=data.device) >= settings["dropout"]
        return hidden * kept / (1 - settings["dropout"])

    def loss(batch: Batch, training: bool = True) -> Tensor:
        features, at_risk, leaves = batch
        logits = network(features, dropout=thin if training and settings["dropout"] else None).clamp(-40, 40)
        total = logits.exp().view(len(data.edges), data.outlets, -1).sum(1).log1p()
        surprise = at_risk * total - (leaves * logits).view(len(data.edges), data.outlets, -1).sum(1)
        if training and settings["favour_rare"]:
            # A tiny chance can only be overstated by much, and the look-ahead adds that up over many steps.
            surprise = surprise * (total.detach().clamp(max=0.5) + RARE).rsqrt()
        return surprise.sum(0)

    held_out = examples(data.draw(0, VALIDATION, 100_000, picks))
    replays = settings["replays"] if simulator and fixed is None else 0
    available = data.count(0, TRAIN) * max(replays, 1) if fixed is None else fixed[0].shape[1]
    hidden, steps, batch = size_for(settings, available)
    if simulator is None:
        settings = {**settings, "weight_decay": settings["weight_decay"] + PRIOR / available}
    features, at_risk, leaves = examples(data.draw(0, TRAIN, 50_000, picks))
    network = Network.random([len(features), *hidden, len(leaves)], settings["activation"], stream)
    rates = (leaves.sum(1) + 0.01) / (at_risk.sum(1).repeat_interleave(data.outlets) + 1)
    network.layers[-1][:, 0] = rates.log()
    exits = ExitNetwork(network, data.edges, data.outlets)

    def train(foresight: Foresight | None, checkpoint: Checkpoint | None) -> np.ndarray:
        drawn, check, draws = partial(draw, foresight), partial(loss, held_out, False), ROUNDS if foresight else 1
        return fit([network], loss, drawn, check, steps, batch, settings, stream, "exit network", checkpoint, draws)

    replayed = Foresight(data, exits, simulator, replays, steps * batch) if replays else None
    curve = train(replayed, shelf and Checkpoint(shelf, picks, stream))
    if simulator is None and settings["replays"] and fixed is None and len(data.edges) > 1:
        # Tracks may have memory. Then the held-out ones prefer the weights as they are, and `fit` keeps those.
        more = train(Foresight(data, exits, None, 0, steps * batch), None)
        curve = np.vstack([curve, more[1:] + np.array([steps, 0, 0])])
    return {"network": exits.tree, "curves": {"exit": curve}}
