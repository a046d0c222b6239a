"""The two things that generators learn: where survivors are after a lag, and how the others left."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from bounded_sde.core.streams import numpy_stream
from bounded_sde.core.vectors import shifted
from bounded_sde.learning.dataset import KEPT_SHARE, SURVEY, TRAIN, Dataset, Windows
from bounded_sde.learning.fitting import POOL
from bounded_sde.learning.replays import can_replay, fresh_jumps
from bounded_sde.sampling.cushions import cushions_for, stretched
from bounded_sde.sampling.exits import exit_conditions
from bounded_sde.sampling.rollout import take
from bounded_sde.sampling.simulator import Simulator

BLUR = 0.15  # of an exit state across its wall, as a share of the way travelled
WORK, UNCOMPILED_WORK = 2e10, 2e7  # coordinate steps, for each lag's fresh jumps
FRESH_BYTES = 2e8
REUSE = 4  # how often training sees each fresh jump, at least


@dataclass(frozen=True)
class Examples:
    """Each field is [row, example]."""

    state: Tensor
    context: Tensor
    conditions: Tensor  # what the generator is told beside the state and context
    target: Tensor

    def take(self, columns: np.ndarray) -> Examples:
        index = torch.from_numpy(columns).to(self.state.device)
        return Examples(*(take(rows, index) for rows in vars(self).values()))


def _joined(parts: list[Examples]) -> Examples:
    return Examples(*(torch.cat(fields, 1) for fields in zip(*(vars(part).values() for part in parts), strict=True)))


class Task(ABC):
    name: str  # in files
    title: str  # in messages
    lag: int | None
    cushioned: list[int]  # faces

    def __init__(self, data: Dataset):
        self.data, self.domain = data, data.case.domain

    @abstractmethod
    def ends(self, windows: Windows) -> Tensor: ...

    @abstractmethod
    def last_rows(self, windows: Windows) -> Tensor:
        """The last observation of each jump."""

    @abstractmethod
    def examples(self, windows: Windows, stream: np.random.Generator) -> Examples: ...

    @property
    def supply(self) -> int:
        """About how many different examples training can have."""
        return self.data.count(self.lag, TRAIN)

    def draw(self, part: int, count: int, stream: np.random.Generator) -> Examples:
        return self.examples(self.data.draw_balanced(self.lag, part, count, stream), stream)

    def training_draws(self, total: int, stream: np.random.Generator) -> Callable[[int], Examples]:
        """A source for the `total` examples that training will ask for, so many at a time."""
        return lambda count: self.draw(TRAIN, count, stream)

    @cached_property
    def cushions(self) -> np.ndarray:
        windows = self.data.draw(self.lag, TRAIN, 50_000, numpy_stream(self.data.seed, "travel"))
        faces = [] if self.data.encoding.reach is None else self.cushioned
        return cushions_for(self.domain, faces, self.data.reach, windows.state, self.ends(windows))

    def inputs(self, examples: Examples) -> Tensor:
        return torch.cat([self.data.encoding.features(examples.state, examples.context), examples.conditions])

    @cached_property
    def unwrapped_axes(self) -> list[int]:
        """Periodic axes along which particles drift so far that the short way round would cut their law in two."""
        data = self.data
        if not self.domain.periods.any() or data.encoding.tree["chart"] is not None:
            return []
        windows = data.draw(self.lag, TRAIN, SURVEY, numpy_stream(data.seed, "winding"))
        short = self.domain.difference(self.ends(windows), windows.state)
        axes = []
        for axis, travel in data.winding.travel(windows.row, self.last_rows(windows)).items():
            both = torch.stack([short[axis], self._nearest_image(short[axis], axis, travel)])
            wrapped, unwrapped = data.spreads(windows.state, both)[0]
            if unwrapped < 0.998 * wrapped:  # a tie is no reason for the extra work
                axes.append(axis)
        return axes

    def _nearest_image(self, move: Tensor, axis: int, travel: Tensor) -> Tensor:
        period = float(self.domain.periods[axis])
        return move + period * ((travel - move) / period).round()

    def _travel(self, windows: Windows) -> Mapping[int, Tensor]:
        return self.data.winding.travel(windows.row, self.last_rows(windows)) if self.unwrapped_axes else {}

    def _displacements(
        self, ends: Tensor, windows: Windows, travel: Mapping[int, Tensor], stream: np.random.Generator
    ) -> Tensor:
        moves = self.data.encoding.displacement(stretched(self.domain, ends, self.cushions, stream), windows.state)
        for axis in self.unwrapped_axes:
            moves[axis] = self._nearest_image(moves[axis], axis, travel[axis])
        return moves


class Moves(Task):
    lag: int

    def __init__(self, data: Dataset, lag: int, simulator: Simulator | None = None):
        super().__init__(data)
        self._simulator = simulator if data.variant == "hybrid" and can_replay(data, simulator) else None
        self.name, self.title, self.lag = str(lag), f"lag {lag}", lag
        self.cushioned = self.domain.faces("reflect", "clamp", *["absorb"] * (data.variant == "hybrid"))

    def ends(self, windows: Windows) -> Tensor:
        return self.data.state_at(self.last_rows(windows))

    def last_rows(self, windows: Windows) -> Tensor:
        return windows.row + self.lag

    def examples(self, windows: Windows, stream: np.random.Generator) -> Examples:
        return self._moves_to(self.ends(windows), windows, self._travel(windows), stream)

    @property
    def supply(self) -> int:
        return super().supply + self._fresh_limit

    @property
    def _fresh_limit(self) -> int:
        if self._simulator is None:
            return 0
        data = self.data
        size = (2 * len(data.case.names) + len(data.context_names)) * data.dtype.itemsize
        work = UNCOMPILED_WORK if self._simulator.compile == "false" else WORK
        return int(min(work / (self.lag * data.case.step_cost), FRESH_BYTES / size))

    def training_draws(self, total: int, stream: np.random.Generator) -> Callable[[int], Examples]:
        """Fresh jumps beside the stored ones, each in proportion to what it can tell.

        A path holds few long jumps, so their noise would be the largest error of the model.
        """
        data, stored = self.data, super().training_draws(total, stream)
        affordable = min(total // REUSE, self._fresh_limit)
        worth = ((data.tracks.length - 1) // self.lag).sum() * KEPT_SHARE * (0.1 if data.sparse else 1)
        if self._simulator is None or affordable < worth / 2:
            return stored
        parts = range(0, affordable, POOL)
        fresh = _joined([self._fresh(self._simulator, min(POOL, affordable - done), stream) for done in parts])
        found = fresh.state.shape[1]

        def draw(count: int) -> Examples:
            share = min(int(count * found / (found + worth)), count - 1)
            both = _joined([fresh.take(stream.integers(max(found, 1), size=share)), stored(count - share)])
            return both.take(stream.permutation(count))

        return draw

    def _fresh(self, simulator: Simulator, count: int, stream: np.random.Generator) -> Examples:
        windows, ends = fresh_jumps(self.data, simulator, self.lag, count, bool(self.unwrapped_axes), stream)
        return self._moves_to(ends, windows, dict(enumerate(ends - windows.state)), stream)

    def _moves_to(
        self, ends: Tensor, windows: Windows, travel: Mapping[int, Tensor], stream: np.random.Generator
    ) -> Examples:
        target = self._displacements(ends, windows, travel, stream)
        return Examples(windows.state, windows.context, windows.state[:0].float(), target)


class Exits(Task):
    """Given the bin and outlet of an exit: the displacement to its state, then the normal score of its share
    of the bin."""

    name, title, lag = "exit", "exit states", None

    def __init__(self, data: Dataset):
        super().__init__(data)
        self.cushioned = [] if self.domain.curved else self.domain.faces("reflect", "clamp")

    def ends(self, windows: Windows) -> Tensor:
        return self.data.of_runs("exit_state", windows.run).T.to(self.data.dtype)

    def last_rows(self, windows: Windows) -> Tensor:
        return windows.row + windows.ahead

    def examples(self, windows: Windows, stream: np.random.Generator) -> Examples:
        data, outlet = self.data, self.data.outlet(windows)
        edges = torch.tensor([0, *data.edges], device=data.device)
        time_bin = torch.bucketize(windows.ahead + 1, edges[1:])
        delay = data.of_runs("exit_delay", windows.run)
        jitter = torch.from_numpy(stream.random(len(delay))).to(delay)
        # Where only the interval is known any moment of it will do, and so will any of a simulator's step.
        delay = torch.where(delay < 1, delay + (0 if data.case.data else (jitter - 0.5) / data.case.substeps), jitter)
        share = (windows.ahead + delay - edges[time_bin]) / edges.diff()[time_bin]
        moves = self._displacements(self.ends(windows), windows, self._travel(windows), stream)
        if data.on_walls and data.encoding.reach is not None:
            moves = self._off_the_wall(moves, windows, outlet, stream)
        score = torch.special.ndtri(share.clamp(1e-4, 1 - 1e-4))
        conditions = torch.stack(exit_conditions(data.edges, data.outlets, time_bin, outlet))
        return Examples(windows.state, windows.context, conditions, torch.cat([moves, score[None].to(moves)]))

    def _off_the_wall(self, moves: Tensor, windows: Windows, outlet: Tensor, stream: np.random.Generator) -> Tensor:
        """Exits are projected onto their wall afterwards, so no effort should go into hitting it exactly."""
        faces = self.domain.faces("absorb")
        if len(axes := {self.domain.face_axes.get(face) for face in faces}) == 1 and not self.domain.curved:
            return moves * moves.new_tensor([[axis not in axes] for axis in range(len(moves))])
        ends = windows.state + moves
        noise = torch.from_numpy(stream.standard_normal(len(outlet))).to(moves)
        offset = torch.zeros_like(moves)
        for index, face in enumerate(faces):
            normal = self.domain.contact(ends, face).normal
            along = (outlet == index) * noise * BLUR * moves.square().sum(0).sqrt()
            offset = torch.stack(shifted(offset, along, normal))
        on_wall, back = (torch.stack(self.domain.project(x, outlet)) for x in (ends, ends + offset))
        return moves + offset * ((back - on_wall).abs().amax(0) <= 0.01 * offset.abs().amax(0))


def tasks_of(data: Dataset, simulator: Simulator | None) -> list[Task]:
    return [*(Moves(data, lag, simulator) for lag in data.lags), *([Exits(data)] if data.exits else [])]
