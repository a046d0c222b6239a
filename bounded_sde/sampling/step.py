"""One time step of the simulator, written so that a compiler can fuse it into a single loop."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from bounded_sde.core.case import Case
from bounded_sde.core.vectors import Matrix, at_least_tiny, dot, noise_along, shifted
from bounded_sde.sampling.noise import Noise

INSIDE, FAULT = 0, -1  # any other status is an exit: the tick of its step plus its outlet


@dataclass(frozen=True)
class Step:
    case: Case
    context_names: tuple[str, ...]

    def __call__(self, tick: Tensor, elapsed: Tensor, status: Tensor, *rows: Tensor) -> list[Tensor]:
        """Advance one step. `rows` are the coordinates, the four words of noise, then the context.

        Returns the status, the coordinates and the words. A particle that has left stays where it landed,
        and one whose step is not finite stays where it was.
        """
        case, dt = self.case, self.case.dt
        count = len(case.names)
        x, noise = rows[:count], Noise(rows[count : count + 4], rows[0].dtype)
        context = dict(zip(self.context_names, rows[count + 4 :], strict=True))

        def at(time: Tensor) -> dict[str, Tensor]:
            return {**context, "t": context["t"] + time} if "t" in context else context

        drift, diffusion = case.equation.coefficients(x, at(elapsed))
        draws = noise.normals(len(diffusion[0]), dt)
        kicked = shifted(x, 1.0, [dot(row, draws) for row in diffusion])
        moved = shifted(kicked, dt, drift)
        if case.scheme == "heun":
            # Coefficients need not exist outside the domain, so the trial point is brought inside.
            trial = case.domain.fold(moved, x, diffusion, survivors=True)
            later, _ = case.equation.coefficients(trial, at(elapsed + dt), noise=False)
            moved = shifted(kicked, dt / 2, [a + b for a, b in zip(drift, later, strict=True)])
        finite = sum(moved[1:], moved[0]).abs() < math.inf
        moved = case.domain.fold(moved, x, diffusion)
        outcome = torch.where(finite, self._exits(x, moved, diffusion, noise, tick), FAULT)
        inside = status == INSIDE
        moving = inside & finite
        x_next = [torch.where(moving, new, old) for new, old in zip(moved, x, strict=True)]
        return [torch.where(inside, outcome, status), *x_next, *noise.words]

    def _exits(
        self, start: Sequence[Tensor], end: Sequence[Tensor], diffusion: Matrix, noise: Noise, tick: Tensor
    ) -> Tensor:
        """A Brownian bridge between distances a and b from a wall touches it with chance exp(-2ab / var).

        Only the likeliest wall is tested. Two compete only within one step's reach of a corner.
        """
        domain = self.case.domain
        margins = []  # not above 0 once beyond the wall
        for face in domain.faces("absorb"):
            margins.append(domain.contact(end, face).distance)
            if self.case.bridge:
                before, normal = domain.contact(start, face)
                along = noise_along(normal, diffusion)
                per_variance = 1 / at_least_tiny(dot(along, along) * (self.case.dt / 2), before)
                margins[-1] = margins[-1] * before * per_variance
        if not margins:
            return torch.zeros_like(start[0], dtype=torch.int32)
        least, code = margins[0], tick
        for outlet, margin in enumerate(margins[1:], 1):
            nearer = margin < least
            least, code = torch.where(nearer, margin, least), torch.where(nearer, tick + outlet, code)
        if not self.case.bridge:
            return torch.where(least <= 0, code, INSIDE)
        # The logarithm need not wait for the move, as an exponential of the margin would.
        return torch.where(least + noise.log_uniform() < 0, code, INSIDE)
