"""What one jump does to one particle. Each part takes noise and rows, and gives rows, so that it can be compiled."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from bounded_sde.sampling.cushions import unstretched
from bounded_sde.sampling.encoding import Encoding
from bounded_sde.sampling.exits import ExitNetwork, exit_conditions, share_of_bin
from bounded_sde.sampling.generators import Generator
from bounded_sde.sampling.noise import Draws


@dataclass(frozen=True)
class Jumps:
    encoding: Encoding
    exits: ExitNetwork | None
    generators: dict[int, Generator]
    exit_generator: Generator | None
    naive: bool  # as in the paper's baselines, where a move may end outside
    on_walls: bool  # whether the outlets are the domain's absorbing faces

    def decide(self, lag: int, noise: Draws, *point: Tensor) -> list[Tensor]:
        """Whether a particle leaves within `lag` observations, and if so its outcome."""
        assert self.exits is not None
        return self.exits.sample(self._see(point)[1], lag, noise)

    def move(self, lag: int, noise: Draws, *point: Tensor) -> list[Tensor]:
        """Where a particle is after `lag` observations, given that it has not left."""
        generator, domain = self.generators[lag], self.encoding.domain
        state, features = self._see(point)
        moved = self.encoding.displace(state, generator.sample(noise, features))
        moved = unstretched(domain, moved, generator.cushions)
        if len(generator.cushions) and not domain.curved:  # nothing is outside, so nothing needs a mirror
            return domain.confine(moved, state, generator.cushions[:, 0].astype(int).tolist())
        return domain.fold(moved, state, survivors=not self.naive)

    def leave(self, noise: Draws, outcome: Tensor, *point: Tensor) -> list[Tensor]:
        """The state in which a particle leaves, after how many observations, and by which wall."""
        assert self.exits is not None and self.exit_generator is not None
        domain, edges = self.encoding.domain, self.exits.edges
        state, features = self._see(point)
        time_bin, outlet = self.exits.bin_and_outlet(outcome)
        conditions = exit_conditions(edges, self.exits.outlets, time_bin, outlet)
        *steps, score = self.exit_generator.sample(noise, [*features, *conditions])
        ends = torch.tensor([0, *edges], dtype=torch.float64, device=outcome.device)
        delay = ends[:-1][time_bin] + ends.diff()[time_bin] * share_of_bin(score.float())
        moved = unstretched(domain, self.encoding.displace(state, steps), self.exit_generator.cushions)
        moved = domain.settle(moved, state, outlet if self.on_walls else None)
        return [*moved, delay, domain.wall_at(moved, outlet) if self.on_walls else outlet]

    def _see(self, point: Sequence[Tensor]) -> tuple[Sequence[Tensor], list[Tensor]]:
        """The state among the state and context, and the features of both."""
        count = len(self.encoding.domain.low)
        return point[:count], self.encoding.feature_rows(point[:count], point[count:])
