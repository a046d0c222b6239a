"""The two things that generators learn: where survivors are after a lag, and how the others left."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from bounded_sde.core.streams import numpy_stream
from bounded_sde.learning.dataset import TRAIN, Dataset, Windows
from bounded_sde.sampling.cushions import cushions_for, overshoot, stretched
from bounded_sde.sampling.exits import exit_conditions, share_of_bin


@dataclass(frozen=True)
class Examples:
    """Each field is [row, example]."""

    state: Tensor
    context: Tensor
    conditions: Tensor  # what the generator is told beside the state and context
    target: Tensor


class Task(ABC):
    name: str  # in files
    title: str  # in messages
    lag: int | None

    def __init__(self, data: Dataset):
        self.data, self.domain = data, data.case.domain
        self.periods = self.domain.periods.tolist()  # of the targets

    @abstractmethod
    def ends(self, windows: Windows) -> Tensor: ...

    @abstractmethod
    def examples(self, windows: Windows, stream: np.random.Generator) -> Examples: ...

    @abstractmethod
    def landing(self, state: Tensor, conditions: Tensor, output: Tensor) -> Tensor:
        """What a generator's output comes to once the surrogate has brought it into the domain."""

    @cached_property
    def cushions(self) -> np.ndarray:
        if self.data.encoding.reach is None or not self.domain.faces("clamp"):
            return np.zeros((0, 5))
        windows = self.data.draw(self.lag, TRAIN, 50_000, numpy_stream(self.data.seed, "travel"))
        travel = (self.ends(windows) - windows.state).square().mean(1).sqrt()
        return cushions_for(self.domain, self.data.encoding.reach, travel.cpu().numpy())

    def inputs(self, examples: Examples) -> Tensor:
        return torch.cat([self.data.encoding.features(examples.state, examples.context), examples.conditions])

    def scored(self, state: Tensor, output: Tensor) -> Tensor:
        """What tuning compares of a target or a landing."""
        return output

    def _displacements(self, windows: Windows, stream: np.random.Generator) -> Tensor:
        return self.data.encoding.displacement(stretched(self.ends(windows), self.cushions, stream), windows.state)

    def _landed(self, state: Tensor, moved: Tensor, folded: list[Tensor]) -> Tensor:
        displacement = self.data.encoding.displacement(folded, state)
        return displacement + overshoot(moved, self.cushions) if len(self.cushions) else displacement


class Moves(Task):
    lag: int

    def __init__(self, data: Dataset, lag: int):
        super().__init__(data)
        self.name, self.title, self.lag = str(lag), f"lag {lag}", lag

    def ends(self, windows: Windows) -> Tensor:
        return self.data.state_at(windows.row + self.lag)

    def examples(self, windows: Windows, stream: np.random.Generator) -> Examples:
        return Examples(windows.state, windows.context, windows.state[:0].float(), self._displacements(windows, stream))

    def landing(self, state: Tensor, conditions: Tensor, output: Tensor) -> Tensor:
        moved = self.data.encoding.displace(state, output)
        return self._landed(state, moved, self.domain.fold(moved, state, survivors=self.data.variant == "hybrid"))

    def scored(self, state: Tensor, output: Tensor) -> Tensor:
        """Also its nearness to absorbing walls: the next jump's exits hang on a layer too thin to show otherwise."""
        reach, faces = self.data.encoding.reach, self.domain.faces("absorb")
        if reach is None or not faces or self.data.variant != "hybrid":
            return output
        end = self.data.encoding.displace(state, output)
        nearness = [1 / (1 + self.domain.contact(end, face).distance.abs() / float(reach[face])) for face in faces]
        return torch.cat([output, sum(nearness[1:], nearness[0])[None]])


class Exits(Task):
    """Given the bin and outlet of an exit: the displacement to its state, then its share of the bin."""

    name, title, lag = "exit", "exit states", None

    def __init__(self, data: Dataset):
        super().__init__(data)
        self.periods.append(0.0)

    def ends(self, windows: Windows) -> Tensor:
        return self.data.of_runs("exit_state", windows.run).T.to(self.data.dtype)

    def examples(self, windows: Windows, stream: np.random.Generator) -> Examples:
        data = self.data
        edges = torch.tensor([0, *data.edges], device=data.device)
        time_bin = torch.bucketize(windows.ahead + 1, edges[1:])
        delay = data.of_runs("exit_delay", windows.run)
        # Where only the interval is known, any moment of it will do.
        delay = torch.where(delay < 1, delay, torch.from_numpy(stream.random(len(delay))).to(delay))
        share = (windows.ahead + delay - edges[time_bin]) / edges.diff()[time_bin]
        conditions = exit_conditions(data.edges, data.outlets, time_bin, data.outlet(windows))
        target = torch.cat([self._displacements(windows, stream), share[None].to(data.dtype)])
        return Examples(windows.state, windows.context, conditions, target)

    def landing(self, state: Tensor, conditions: Tensor, output: Tensor) -> Tensor:
        outlet = sum((index * (row > 0) for index, row in enumerate(conditions[2:], 1)), 0 * conditions[0]).long()
        moved = self.data.encoding.displace(state, output[:-1])
        settled = self.domain.settle(moved, state, outlet if self.data.on_walls else None)
        return torch.cat([self._landed(state, moved, settled), share_of_bin(output[-1:])])


def tasks_of(data: Dataset) -> list[Task]:
    return [*(Moves(data, lag) for lag in data.lags), *([Exits(data)] if data.exits else [])]
