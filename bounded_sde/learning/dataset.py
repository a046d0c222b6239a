"""Tracks, split and scaled for learning, and the windows that are drawn from them."""

from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass, fields, replace
from functools import cached_property, lru_cache
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from bounded_sde.core.case import Case
from bounded_sde.core.hardware import require_memory
from bounded_sde.core.streams import numpy_stream
from bounded_sde.core.tracks import Tracks
from bounded_sde.errors import BsdeError
from bounded_sde.learning.schedule import choose_lags, time_bins
from bounded_sde.learning.time_dependence import needs_time
from bounded_sde.learning.winding import Winding
from bounded_sde.sampling.cushions import travel_near
from bounded_sde.sampling.encoding import Chart, Encoding
from bounded_sde.sampling.rollout import precision_for, take

TRAIN, VALIDATION, TEST = 0, 1, 2
FIRST = -1  # in place of a lag
MIN_PAIRS = 200
CELLS = 4096
SURVEY = 400_000  # windows that scales and densities are estimated from
TRACKS_BLUR = 0.1  # tracks have so few rows right beside a wall that a network would learn them by heart
SPARSE_FROM = 4  # coordinates, from which stored paths are too few for a generator, above all beside walls
KEPT_SHARE = 1 / 3  # of the windows drawn, when thin cells are favoured


@dataclass(frozen=True)
class Windows:
    """Moments of runs from which to look ahead. The last axis of each field counts windows."""

    row: Tensor
    run: Tensor
    ahead: Tensor  # how many more observations the run has
    state: Tensor
    context: Tensor

    def __len__(self) -> int:
        return len(self.row)

    def take(self, index: Tensor) -> Self:
        values = {field.name: getattr(self, field.name) for field in fields(self)}
        return type(self)(**{k: take(v, index) if v.ndim == 2 else v.index_select(0, index) for k, v in values.items()})

    @property
    def points(self) -> Tensor:
        return torch.cat([self.state, self.context])


def joined(parts: Sequence[Windows]) -> Windows:
    return Windows(*(torch.cat([getattr(part, field.name) for part in parts], -1) for field in fields(Windows)))


def resample(windows: Windows, weights: Tensor, count: int, stream: np.random.Generator) -> Windows:
    """`count` shuffled windows, each about as often as its weight asks."""
    chances = weights.cumsum(0)
    ranks = torch.from_numpy((np.arange(count) + stream.random(count)) / count).to(chances.device)
    chosen = torch.searchsorted(chances, ranks * chances[-1]).clamp_(max=len(windows) - 1)
    return windows.take(chosen[torch.from_numpy(stream.permutation(count)).to(chances.device)])


def require_training_memory(paths_bytes: float) -> None:
    require_memory(1.3 * paths_bytes + 1e9, "training holds the paths in memory, so lower simulate.paths")


def split_tracks(tracks: Tracks, seed: int, with_test: bool) -> np.ndarray:
    """Each run's part. Whole tracks go together; a simulated case is tested on fresh paths instead."""
    count = int(tracks.track.max()) + 1
    rank = (numpy_stream(seed, "split").permutation(count) + 0.5) / count
    return np.searchsorted([0.7, 0.8] if with_test else [0.9], rank)[tracks.track]


class Dataset:
    def __init__(self, case: Case, tracks: Tracks, learn: dict[str, Any], seed: int, device: torch.device):
        self.variant = learn["variant"]
        self.case, self.seed, self.device = case, seed, device
        self.timed = timed = needs_time(case, tracks)
        tracks = _as_variant(tracks, self.variant, case)
        self.context_names = (*case.vary, *(["t"] if timed else []))
        room = np.ceil((tracks.end_time - tracks.start_time) / case.dt_obs - 1e-3).astype(np.int64)
        self._hold(tracks, split_tracks(tracks, seed, with_test=case.data is not None), room)
        if self.count(1, TRAIN) < MIN_PAIRS or self.count(1, VALIDATION) < 1:
            raise BsdeError(
                f"too few pairs to learn from: {self.count(1, TRAIN):,} for training, where {MIN_PAIRS} are "
                f"needed, and {self.count(1, VALIDATION):,} in held-out tracks; "
                + ("supply more tracks" if case.data else "raise simulate.paths")
            )
        self.exits = self.variant == "hybrid" and bool((tracks.exit_wall[self.part == TRAIN] >= 0).any())
        self.on_walls = tracks.walls == case.domain.walls
        self.outlets = len(case.domain.faces("absorb")) if self.on_walls else 1
        lengths = tracks.length[self.part == TRAIN]
        self.sparse = len(case.names) >= SPARSE_FROM
        topped_up = case.data is None and not self.sparse
        self.lags = choose_lags(lengths, learn["lags"], topped_up) if self.variant == "hybrid" else [1]
        leaving = np.bincount(lengths[tracks.exit_wall[self.part == TRAIN] >= 0], minlength=self.lags[-1] + 1)
        self.edges = time_bins(self.lags, leaving.cumsum() / len(lengths))

        self.dtype = torch.float64
        survey = self.draw(1, TRAIN, SURVEY, numpy_stream(seed, "survey"))
        self._low, self._high = survey.state.amin(1, keepdim=True), survey.state.amax(1, keepdim=True)
        moving = (self._high > self._low)[:, 0].cpu().numpy()
        low, high = (end[:, 0].cpu().numpy()[moving] for end in (self._low, self._high))
        self.dtype = self._state.dtype if case.data is None else precision_for(low, high)
        if timed and tracks.end_time > 1e4 * case.dt_obs:
            self.dtype = torch.float64
        later = self.state_at(survey.row + 1)
        faces = range(len(case.domain.kinds))
        self.reach = np.array([travel_near(case.domain, face, survey.state, later) for face in faces])
        self.encoding = self._encode(survey, learn)

    def with_generated(self, tracks: Tracks) -> Self:
        """The same scales, lags and bins over other tracks, all for training, each recorded for the longest lag."""
        other, count = copy(self), len(tracks.length)
        for name in "divergence", "followed", "winding":
            vars(other).pop(name, None)
        other._hold(tracks, np.full(count, TRAIN), np.full(count, self.lags[-1]))
        return other

    def _hold(self, tracks: Tracks, part: np.ndarray, room: np.ndarray) -> None:
        """`room` is how many observations the record could have held after each run's first."""
        self.tracks, self.part = tracks, part
        arrays = tracks.state, tracks.first_row, tracks.length, tracks.start_time, tracks.params, tracks.exit_wall, room
        self._state, self._first_row, self._length, self._start_time, self._params, self.exit_wall, self._room = (
            torch.from_numpy(values).to(self.device) for values in arrays
        )
        self._counts = lru_cache(maxsize=2)(self._count_by_run)  # training draws from the same sets again and again
        self._keep: dict[int | None, Tensor] = {}

    def _count_by_run(self, lag: int | None, part: int) -> Tensor:
        """How many windows of each run have `lag` observations ahead.

        A lag of 0 asks for those whose next interval has a known outcome, FIRST for each run's first such,
        and None for those that end in an exit within the longest lag.
        """
        exited = self.exit_wall >= 0
        if lag is None:
            counts = self._length.clamp(max=self.lags[-1]) * exited
        elif lag > 0:
            counts = (self._length - lag).clamp(min=0)
        else:
            counts = (self._length - 1 + exited).clamp(max=1 if lag == FIRST else None, min=0)
        return counts * torch.from_numpy(self.part == part).to(self.device)

    def count(self, lag: int | None, part: int) -> int:
        return int(self._counts(lag, part).sum())

    def draw(self, lag: int | None, part: int, count: int, stream: np.random.Generator) -> Windows:
        """`count` windows, evenly spread over all there are and in their order; or all, if there are fewer."""
        counts = self._counts(lag, part)
        ends = counts.cumsum(0)
        total = int(ends[-1])
        count = min(count, total)
        rank = torch.arange(count, device=self.device)
        if count < total:
            rank = ((rank + torch.from_numpy(stream.random(count)).to(self.device)) * (total / count)).long()
        run = torch.searchsorted(ends, rank.clamp_(max=total - 1), right=True)
        length = self._length.index_select(0, run)
        offset = rank - (ends - (self._length if lag is None else counts)).index_select(0, run)
        row = self._first_row.index_select(0, run) + offset
        context = self._params.index_select(0, run).T
        if self.timed:
            context = torch.cat([context, (self._start_time[run] + offset * self.case.dt_obs)[None]])
        windows = Windows(row, run, length - 1 - offset, self.state_at(row), context.to(self.dtype))
        if lag is not None:
            return windows
        # Where the record stops inside a bin, only the bin's early exits are seen.
        edges = torch.tensor(self.edges, device=self.device)
        closes = edges[torch.bucketize(windows.ahead + 1, edges)]
        fair = closes <= self.steps_to_end(windows)
        if self.followed[-1] < 1:  # and so are more of them where tracks get lost
            chance = self.followed[closes - 1] / self.followed[windows.ahead]
            fair &= torch.from_numpy(stream.random(count)).to(self.device) < chance
        return windows.take(fair.nonzero()[:, 0]) if fair.any() else windows

    def draw_balanced(self, lag: int | None, part: int, count: int, stream: np.random.Generator) -> Windows:
        """`count` shuffled windows that favour thinly populated cells, repeated if there are too few.

        The choice depends on the start alone, so it leaves the law of what follows as it is.
        """
        if lag not in self._keep:
            survey = self.draw(lag, TRAIN, SURVEY, numpy_stream(self.seed, "density"))
            self._keep[lag] = _keep_chances(
                torch.bincount(self.cell(survey.state), minlength=CELLS), self.divergence if lag and lag > 0 else 1
            )
        windows = self.draw(lag, part, int(count / KEPT_SHARE), stream)
        return resample(windows, self._keep[lag].index_select(0, self.cell(windows.state)), count, stream)

    def spreads(self, state: Tensor, values: Tensor) -> tuple[Tensor, Tensor]:
        """The spread of each row of `values` within cells: overall, [row, 1], and relative to that, [row, cell]."""
        cell, rows = (self.cell(state).cpu().numpy(), values.cpu().double().numpy())  # CUDA sums in no fixed order
        population = np.bincount(cell, minlength=CELLS)
        means = np.array([np.bincount(cell, row, CELLS) for row in rows]) / np.maximum(population, 1)
        squares = np.array([np.bincount(cell, row**2, CELLS) for row in rows - means[:, cell]])
        overall = np.maximum(squares.sum(1) / len(cell), 1e-4 * (rows**2).mean(1))[:, None]
        relative = (squares / np.maximum(overall, 1e-300) + 2) / (population + 1)
        return torch.from_numpy(overall).sqrt().to(values), torch.from_numpy(relative).sqrt().to(values)

    @cached_property
    def divergence(self) -> Tensor:
        """How widely paths from each cell fan out over a long lag: that is where small errors grow."""
        lag = self.lags[len(self.lags) * 3 // 4]
        survey = self.draw(lag, TRAIN, SURVEY, numpy_stream(self.seed, "divergence"))
        moves = torch.stack(self.case.domain.difference(self.state_at(survey.row + lag), survey.state))
        return self.spreads(survey.state, moves)[1].amax(0).clamp(0.3, 4)

    @cached_property
    def followed(self) -> Tensor:
        """At index k - 1, the chance that a track is not lost from sight within the next k intervals."""
        windows = self.draw(0, TRAIN, SURVEY, numpy_stream(self.seed, "censoring"))
        room, longest = self.steps_to_end(windows), self.edges[-1]
        lost = (self.exit_wall[windows.run] < 0) & (windows.ahead < room)
        reached = torch.minimum(windows.ahead, room - 1).clamp(0, longest)
        at_risk = torch.bincount(reached, minlength=longest + 1).flip(0).cumsum(0).flip(0)
        losses = torch.bincount(reached[lost], minlength=longest + 1)
        return (1 - losses / at_risk.clamp(min=1)).cumprod(0).clamp(min=1e-6)

    @cached_property
    def winding(self) -> Winding:
        return Winding(self._state, self.case.domain.periods)

    def state_at(self, row: Tensor) -> Tensor:
        return torch.stack(self._state.index_select(0, row).unbind(1)).to(self.dtype)

    def of_runs(self, name: str, run: Tensor) -> Tensor:
        """A field of the tracks for each of `run`, on the device."""
        return torch.from_numpy(getattr(self.tracks, name)[run.cpu().numpy()]).to(self.device)

    def outlet(self, windows: Windows) -> Tensor:
        """The outlet by which each window's run leaves, if it does."""
        wall = self.exit_wall[windows.run].long()
        return self.case.domain.outlet_of(wall) if self.on_walls else wall

    def steps_to_end(self, windows: Windows) -> Tensor:
        """How many observations the record could still have held."""
        return self._room[windows.run] - (windows.row - self._first_row[windows.run])

    def steps_from_wall(self, state: Tensor) -> Tensor:
        """The distance to the nearest absorbing face, in units of one step's reach there."""
        domain, nearest = self.case.domain, torch.full_like(state[0], torch.inf)
        for face in domain.faces("absorb"):
            nearest = nearest.minimum(domain.contact(state, face).distance / self.reach[face])
        return nearest

    def cell(self, state: Tensor) -> Tensor:
        """Each state's cell in an even grid over the data."""
        across = min(int((CELLS + 0.5) ** (1 / len(state))), 32)
        per_length = (across / (self._high - self._low)).nan_to_num(posinf=0).to(state)
        place = ((state - self._low.to(state)) * per_length).clamp_(0, across - 1).floor_()
        return (across ** torch.arange(len(state), device=self.device).to(place) @ place).long()

    def _encode(self, survey: Windows, learn: dict[str, Any]) -> Encoding:
        chart = learn["chart"]
        image = survey.state if chart is None else torch.stack(Chart(chart, self.case.names).forward(survey.state))
        points = torch.cat([image, survey.context])
        center, scale = points.mean(1).cpu().numpy(), points.std(1).cpu().numpy()
        scale[scale == 0] = 1
        blur = TRACKS_BLUR if self.case.data else 0
        return Encoding(self.case, center, scale, self.reach if learn["wall_features"] else None, chart, blur)


def _keep_chances(population: Tensor, importance: Tensor | float) -> Tensor:
    """Chances that fall with a cell's population, scaled so that about KEPT_SHARE of all windows is kept."""
    weight = importance * (population + 1.0).double() ** -0.4
    return (weight * KEPT_SHARE * population.sum() / (weight * population).sum()).clamp(max=1)


def _as_variant(tracks: Tracks, variant: str, case: Case) -> Tracks:
    """The tracks as the paper's naive baselines see them."""
    if variant == "hybrid":
        return tracks
    if tracks.walls != case.domain.walls:
        raise BsdeError(f"learn.variant={variant} kills what lands outside, so it needs absorbing walls")
    exited = tracks.exit_wall >= 0
    if variant == "confined":
        if exited.all():
            raise BsdeError("learn.variant=confined: no path survives to the end; shorten case.horizon")
        return tracks.select(~exited)
    state = np.insert(tracks.state, np.cumsum(tracks.length)[exited], tracks.exit_state[exited], axis=0)
    return replace(tracks, state=state, length=tracks.length + exited, exit_wall=np.full_like(tracks.exit_wall, -1))
