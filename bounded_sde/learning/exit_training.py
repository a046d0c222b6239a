"""Training the exit network by cross-entropy, with censored tracks counted as far as they go."""

from collections.abc import Callable, Mapping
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

    def __call__(self, windows: Windows) -> tuple[Tensor, Tensor]:
        """[bin, window] and [bin * outlet, window]."""
        data, edges = self._data, self._edges[:, None]
        recordable = edges <= data.steps_to_end(windows)
        stays = (edges <= windows.ahead).float()
        in_bin = (
            torch.bucketize(windows.ahead + 1, self._edges) == torch.arange(len(edges), device=data.device)[:, None]
        )
        weight = data.followed[edges - 1] / data.followed[windows.ahead.clamp(max=data.edges[-1])]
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


class _Lesson:
    """Examples from one set of tracks, and the loss on them."""

    def __init__(self, data: Dataset, settings: Mapping[str, Any], purpose: str, simulated: bool = False):
        self.data, self.settings, self._simulated = data, settings, simulated
        self.picks = picks = numpy_stream(data.seed, purpose)
        self.stream = torch_stream(picks, data.device)
        self._outcomes = Outcomes(data)
        self.teacher: ExitNetwork | None = None  # that generated the tracks
        self.fixed = None if settings["pairs"] is None else self.examples(data.draw(0, TRAIN, settings["pairs"], picks))
        self._beside = _beside_walls(data, picks) if settings["favour_walls"] and self.fixed is None else None

    def examples(self, windows: Windows) -> Batch:
        return [self.data.encoding.features(windows.state, windows.context), *self._outcomes(windows)]

    def judge(self, by_run: bool = False) -> Callable[[Network], Tensor]:
        """The loss on held-out windows. Those of one run share their future, so only sums `by_run` are independent."""
        windows = self.data.draw(0, VALIDATION, 100_000, self.picks)
        batch, sizes = self.examples(windows), windows.run.unique_consecutive(return_counts=True)[1]

        def loss(network: Network) -> Tensor:
            each = self._loss(network, batch, training=False)
            return torch.segment_reduce(each, "sum", lengths=sizes) * (len(sizes) / len(each)) if by_run else each

        return loss

    def draw(self, foresight: Foresight | None, count: int) -> Batch:
        data, picks = self.data, self.picks
        if self.fixed is not None:
            chosen = torch.from_numpy(picks.integers(self.fixed[0].shape[1], size=count)).to(data.device)
            return [rows[:, chosen] for rows in self.fixed]
        windows = data.draw_balanced(0, TRAIN, count, picks)
        if self._simulated:  # walls soon drain their surroundings, where users' paths may well begin
            starts = data.draw_balanced(FIRST, TRAIN, -(-count // START_EVERY), picks)
            _mix_in(windows, starts, 0)
        if self._beside:
            extra = picks.integers(len(self._beside), size=len(range(1, count, START_EVERY)))
            _mix_in(windows, self._beside.take(torch.from_numpy(extra).to(data.device)), 1)
        batch = self.examples(windows)
        if foresight is not None:
            foresight.relabel(windows, batch[1], batch[2], picks)
        if self.teacher is not None:  # its chances are sharper labels than its own tosses
            batch[2][: data.outlets] = self.teacher.shares(batch[0], 1)[1][0]
        return batch

    def teach(
        self,
        network: Network,
        judge: Callable[[Network], Tensor],
        steps: int,
        batch: int,
        foresight: Foresight | None,
        checkpoint: Checkpoint | None = None,
    ) -> np.ndarray:
        loss, draw, draws = partial(self._loss, network), partial(self.draw, foresight), ROUNDS if foresight else 1
        check, title = partial(judge, network), "exit network"
        return fit([network], loss, draw, check, steps, batch, self.settings, self.stream, title, checkpoint, draws)

    def _thin(self, hidden: Tensor) -> Tensor:
        kept = torch.rand(hidden.shape, generator=self.stream, device=hidden.device) >= self.settings["dropout"]
        return hidden * kept / (1 - self.settings["dropout"])

    def _loss(self, network: Network, batch: Batch, training: bool = True) -> Tensor:
        features, at_risk, leaves = batch
        by_outlet = len(self.data.edges), self.data.outlets, -1
        logits = network(features, dropout=self._thin if training and self.settings["dropout"] else None).clamp(-40, 40)
        total = logits.exp().view(by_outlet).sum(1).log1p()
        surprise = at_risk * total - (leaves * logits).view(by_outlet).sum(1)
        if training and self.settings["favour_rare"]:
            # A tiny chance can only be overstated by much, and the look-ahead adds that up over many steps.
            surprise = surprise * (total.detach().clamp(max=0.5) + RARE).rsqrt()
        return surprise.sum(0)


def train_exit(
    data: Dataset, settings: Mapping[str, Any], simulator: Simulator | None, shelf: Shelf | None = None
) -> dict[str, Any]:
    """The network's arrays and its training curve; no network where nothing ever leaves."""
    if not data.exits:
        return {"network": None, "curves": {}}
    lesson = _Lesson(data, settings, "exit examples", simulator is not None)
    judge = lesson.judge()
    replays = settings["replays"] if simulator and lesson.fixed is None else 0
    available = data.count(0, TRAIN) * max(replays, 1) if lesson.fixed is None else lesson.fixed[0].shape[1]
    hidden, steps, batch = size_for(settings, available)
    if simulator is None:
        lesson.settings = {**settings, "weight_decay": settings["weight_decay"] + PRIOR / available}
    features, at_risk, leaves = lesson.examples(data.draw(0, TRAIN, 50_000, lesson.picks))
    network = Network.random([len(features), *hidden, len(leaves)], settings["activation"], lesson.stream)
    rates = (leaves.sum(1) + 0.01) / (at_risk.sum(1).repeat_interleave(data.outlets) + 1)
    network.layers[-1][:, 0] = rates.log()
    exits = ExitNetwork(network, data.edges, data.outlets)
    foresight = Foresight(data, exits, simulator, replays, steps * batch) if replays else None
    checkpoint = shelf and Checkpoint(shelf, lesson.picks, lesson.stream)
    curve = lesson.teach(network, judge, steps, batch, foresight, checkpoint)
    return {"network": exits.tree, "curves": {"exit": curve}}


def retrain_exit(
    tree: dict[str, Any] | None, data: Dataset, generated: Dataset, settings: Mapping[str, Any]
) -> dict[str, Any]:
    """As `train_exit`, going on from `tree` with `generated` tracks. The held-out ones of `data` judge it."""
    if tree is None:
        return {"network": None, "curves": {}}
    exits, settings = ExitNetwork.from_tree(tree, data.device), {**settings, "pairs": None}
    _, steps, batch = size_for(settings, generated.count(0, TRAIN))
    judge = _Lesson(data, settings, "exit examples").judge(by_run=True)
    lesson = _Lesson(generated, settings, "distilled exits")
    lesson.teacher = ExitNetwork.from_tree(tree, data.device)
    curve = lesson.teach(exits.network, judge, steps, batch, Foresight(generated, exits, None, 0, 0))
    return {"network": exits.tree, "curves": {"exit": curve}}
