"""The loss that tunes a generator on observed pairs. Its least value is at the true conditional law.

It has two parts. The energy score compares two draws with one observation, start by start. On its own
it lets small errors line up over a whole region, so the energy distance also compares all draws with all
observations in a group of neighbouring starts. Both sides of a group have the same starts, so its width
causes no blur.

Draws are `values`, [output, branch, draw, example], with `chances`, [branch, draw, example]. Branches are
averaged over and not sampled, which is what gives their chances a gradient.
"""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional


def steepened(chances: Tensor) -> Tensor:
    """The same chances, without the fading slope of a sigmoid that would leave rare branches too likely."""
    fixed = chances.detach()
    return fixed + (chances - fixed) * (0.25 / (fixed * (1 - fixed) + 0.01))


def energy_score(values: Tensor, chances: Tensor, target: Tensor, weight: Tensor, periods: Sequence[float]) -> Tensor:
    """One for each example."""

    def distance(gaps: Tensor) -> Tensor:
        if any(periods):
            gaps = torch.stack(
                [row - p * (row / p).round() if p else row for row, p in zip(gaps, periods, strict=True)]
            )
        gaps = (gaps * weight[:, None, None]).float()
        # The joint distance ties the coordinates together; the separate ones sharpen each marginal.
        return (gaps.square().sum(0) + 1e-12).sqrt() + gaps.abs().sum(0)

    (one, other), (chance, other_chance) = values.unbind(2), chances.unbind(1)
    attraction = distance(values - target[:, None, None]) * chances
    repulsion = distance(one[:, :, None] - other[:, None]) * (chance[:, None] * other_chance)
    return attraction.sum((0, 1)) - repulsion.sum((0, 1))


def group_order(points: Tensor, size: int, stream: np.random.Generator) -> Tensor:
    """An order of `points`, [axis, point], in which each run of `size` is close together; the runs are shuffled."""
    bits = max(18 // len(points), 1)
    low, high = points.aminmax(dim=1, keepdim=True)
    shift = torch.from_numpy(stream.random((len(points), 1))).to(points)
    cells = (((points - low) / (high - low)).nan_to_num() * (2**bits - 1) + shift).int()
    key = torch.zeros_like(cells[0])
    for bit in reversed(range(bits)):  # Morton's order
        for axis in stream.permutation(len(points)):
            key = 2 * key + ((cells[axis] >> bit) & 1)
    groups = key.argsort(stable=True).view(-1, size)
    return groups[torch.from_numpy(stream.permutation(len(groups))).to(groups.device)].flatten()


def group_frame(start: Tensor, target: Tensor, weight: Tensor, size: int) -> list[Tensor]:
    """For examples in `group_order`: the offset and weight that take a value into its group's own units,
    and each group's targets in those units, sorted.

    The offset turns a displacement into an end point wherever that varies less, as after a long jump.
    """
    start, target, weight = (rows.view(len(rows), -1, size) for rows in (start, target, weight))
    offset = start - start.mean(2, keepdim=True)
    offset = offset * ((target + offset).var(2, keepdim=True) < target.var(2, keepdim=True))
    offset, weight = offset - target.mean(2, keepdim=True), weight.mean(2, keepdim=True).expand_as(target)
    return [offset.flatten(1), weight.flatten(1), ((target + offset) * weight).float().sort(2).values.flatten(1)]


def group_distance(values: Tensor, chances: Tensor, frame: Sequence[Tensor], size: int) -> Tensor:
    """The mean energy distance of the groups' marginals, less a constant. Sorting stands in for all pairs."""
    offset, weight, observed = frame
    values = ((values + offset[:, None, None]) * weight[:, None, None]).float()
    observed = observed.view(len(observed), -1, size)

    def by_group(rows: Tensor) -> Tensor:
        return rows.reshape(len(rows), -1, observed.shape[1], size).transpose(1, 2).flatten(2)

    drawn, order = by_group(values).sort(2)
    mass = by_group(chances[None] / (2 * size)).expand_as(drawn).gather(2, order)
    below = torch.searchsorted(observed, drawn.detach())
    sums = functional.pad(observed.cumsum(2), (1, 0))
    attraction = (drawn * (2 * below - size) + sums[..., -1:] - 2 * sums.gather(2, below)) / size
    repulsion = drawn * (2 * mass.cumsum(2) - mass - 1)
    distance = 2 * (mass * (attraction - repulsion)).sum() / observed.shape[1]
    # That paired each draw with itself. Pairing it with its twin instead removes the bias.
    pairs = (values[:, :, None, :, None] - values[:, None, :, None]).abs().sum(0)
    pairs = (pairs * chances[:, None, :, None] * chances[None, :, None]).sum((0, 1)).mean(-1)
    return distance + (2 * pairs.diagonal().sum() - pairs.sum()) / (4 * size)
