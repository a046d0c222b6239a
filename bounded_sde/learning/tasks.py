"""The two things that generators learn: where survivors are after a lag, and how the others left."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from bounded_sde.learning.dataset import TRAIN, Dataset, Windows
from bounded_sde.sampling.exits import exit_conditions, share_of_bin


@dataclass(frozen=True)
class Examples:
    """Each field is [row, example]."""

    state: Tensor
    context: Tensor
    conditions: Tensor  # what the generator is told beside the state and context
    target: Tensor


class Task(ABC):
    name: str
    lag: int | None

    def __init__(self, data: Dataset):
        self.data = data
        self.periods = data.case.domain.periods.tolist()  # of the targets

    @abstractmethod
    def examples(self, windows: Windows, stream: np.random.Generator) -> Examples: ...

    @abstractmethod
    def landing(self, state: Tensor, conditions: Tensor, output: Tensor) -> Tensor:
        """What a generator's output comes to once the surrogate has brought it into the domain."""

    def inputs(self, examples: Examples) -> Tensor:
        return torch.cat([self.data.encoding.features(examples.state, examples.context), examples.conditions])


class Moves(Task):
    lag: int

    def __init__(self, data: Dataset, lag: int):
        super().__init__(data)
        self.name, self.lag = str(lag), lag

    def examples(self, windows: Windows, stream: np.random.Generator) -> Examples:
        target = self.data.encoding.displacement(self.data.state_at(windows.row + self.lag), windows.state)
        return Examples(windows.state, windows.context, windows.state[:0].float(), target)

    def landing(self, state: Tensor, conditions: Tensor, output: Tensor) -> Tensor:
        data = self.data
        moved = data.encoding.displace(state, output)
        folded = data.case.domain.fold(moved, state, survivors=data.variant == "hybrid")
        return data.encoding.displacement(folded, state)


class Exits(Task):
    """Given the bin and outlet of an exit: the displacement to its state, then its share of the bin."""

    name, lag = "exit", None

    def __init__(self, data: Dataset):
        super().__init__(data)
        self.periods.append(0.0)

    def examples(self, windows: Windows, stream: np.random.Generator) -> Examples:
        data = self.data
        edges = torch.tensor([0, *data.edges], device=data.device)
        time_bin = torch.bucketize(windows.ahead + 1, edges[1:])
        delay = data.of_runs("exit_delay", windows.run)
        delay = torch.where(delay.isnan(), torch.from_numpy(stream.random(len(delay))).to(delay), delay)
        share = (windows.ahead + delay - edges[time_bin]) / edges.diff()[time_bin]
        wall = data.exit_wall[windows.run].long()
        outlet = data.case.domain.outlet_of(wall) if data.on_walls else wall
        moves = data.case.domain.difference(data.of_runs("exit_state", windows.run).T.to(data.dtype), windows.state)
        conditions = exit_conditions(data.edges, data.outlets, time_bin, outlet)
        return Examples(windows.state, windows.context, conditions, torch.stack([*moves, share.to(data.dtype)]))

    def landing(self, state: Tensor, conditions: Tensor, output: Tensor) -> Tensor:
        domain = self.data.case.domain
        outlet = torch.cat([torch.ones_like(conditions[:1]), conditions[2:]]).T.argmax(1)
        settled = domain.settle(state + output[:-1], state, outlet if self.data.on_walls else None)
        return torch.stack([*domain.difference(settled, state), share_of_bin(output[-1])])


def tasks_of(data: Dataset) -> list[Task]:
    exits = [Exits(data)] if data.exits and data.count(None, TRAIN) else []
    return [*(Moves(data, lag) for lag in data.lags), *exits]
