"""Labels: for anchors x and noises z, the displacement y that the reverse ODE gives."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import scipy
import torch
from torch import Tensor
from tqdm import tqdm

from bounded_sde.core.streams import numpy_stream, torch_stream
from bounded_sde.errors import BsdeError
from bounded_sde.learning.dataset import TRAIN
from bounded_sde.learning.reverse_ode import solve_as_published, solve_in_angle
from bounded_sde.learning.tasks import Examples, Task

NEIGHBOURS = 2048
NEIGHBOURS_AT_ONCE = {"cpu": 1 << 19, "cuda": 1 << 24}


def label_points(
    points: np.ndarray,
    periods: np.ndarray,
    targets: Tensor,
    anchors: np.ndarray,
    noise: Tensor,
    neighbours: int,
    settings: Mapping[str, Any],
) -> tuple[Tensor, np.ndarray]:
    """Labels [anchor, draw, output], and the radius of each anchor's neighbourhood.

    `points` [pair, axis] and `anchors` are in the metric of the search; `targets` is [pair, output].
    """
    published = settings["solver"] == "published"
    scale = torch.as_tensor(settings["scale"] or 1.0).to(targets)
    if scale.shape not in ((), targets.shape[1:]):
        raise BsdeError(f"label.scale: expected one number, or one for each of {targets.shape[1]} coordinates")
    tree = scipy.spatial.KDTree(
        _wrapped(points, periods), leafsize=64, balanced_tree=False, boxsize=periods if periods.any() else None
    )
    places, origins, lengths = (
        torch.from_numpy(a).to(targets.device, torch.float32) for a in (points, anchors, periods)
    )
    labels, radii = [], []
    chunk = max(NEIGHBOURS_AT_ONCE[targets.device.type] // neighbours, 1)
    for start in tqdm(range(0, len(anchors), chunk), desc="labels", leave=False, disable=None):
        part = slice(start, start + chunk)
        distance, found = tree.query(_wrapped(anchors[part], periods), neighbours, workers=torch.get_num_threads())
        index = torch.from_numpy(found).to(targets.device).view(-1)
        near = targets.index_select(0, index).view(-1, neighbours, targets.shape[1])
        if published:
            labels.append(solve_as_published(near * scale, noise[part], settings["steps"]) / scale)
        else:
            offsets = places.index_select(0, index).view(len(near), neighbours, -1) - origins[part, None]
            if periods.any():
                offsets -= lengths * (offsets / lengths.clamp(min=1e-9)).round()
            labels.append(solve_in_angle(_moved_to_anchor(near, offsets.to(near)), noise[part], settings["steps"]))
        radii.append(distance.reshape(len(near), -1)[:, -1])
    return torch.cat(labels), np.concatenate(radii)


def _wrapped(points: np.ndarray, periods: np.ndarray) -> np.ndarray:
    """Into [0, period), as SciPy demands. The second pass mends a tiny negative that rounded to the period."""
    divisor = np.where(periods > 0, periods, 1)
    return np.where(periods > 0, points % divisor % divisor, points)


def _moved_to_anchor(targets: Tensor, offsets: Tensor) -> Tensor:
    """The neighbours' targets, less their linear trend in the offset from the anchor."""
    centred = offsets - offsets.mean(1, keepdim=True)
    gram = (centred.mT @ centred).double()
    # The ridge is measured from the anchor, so an axis on which the neighbours bunch far from it gets no slope.
    ridge = torch.diag_embed(1e-3 * offsets.square().sum(1).double() + 1e-12)
    return targets - offsets @ torch.linalg.solve(gram + ridge, (centred.mT @ targets).double()).to(targets)


def neighbour_count(task: Task, settings: Mapping[str, Any]) -> int:
    pairs = min(task.data.count(task.lag, TRAIN), settings["pool"])
    asked = settings["neighbours"]
    if asked is None or task.lag != 1:
        return min(asked or NEIGHBOURS, max(pairs // 25, 32), pairs)
    if asked > pairs:
        raise BsdeError(
            f"too few pairs for label.neighbours={asked}: there are {pairs:,}; lower it, or raise simulate.paths"
        )
    return int(asked)


def make_labels(task: Task, settings: Mapping[str, Any]) -> dict[str, np.ndarray]:
    """One row for each label. Several noises share an anchor, and so one search for neighbours."""
    data = task.data
    picks = numpy_stream(data.seed, f"labels {task.name}")
    neighbours = neighbour_count(task, settings)
    if task.lag is None:  # the paper has no generator of exit states, so it has no recipe for one
        settings = {**settings, "solver": "angle", "steps": 5, "scale": None}
    pool = task.examples(data.draw(task.lag, TRAIN, settings["pool"], picks), picks)
    choose = data.draw if settings["solver"] == "published" else data.draw_balanced
    anchors = task.examples(choose(task.lag, TRAIN, min(settings["anchors"], pool.state.shape[1]), picks), picks)

    def place(examples: Examples) -> np.ndarray:
        # Conditions are stretched so that neighbours share them.
        rows = [*data.encoding.standardise(examples.state, examples.context), *(4 * examples.conditions)]
        return torch.stack(rows, 1).cpu().double().numpy()

    points = place(pool)
    periods, coordinates = np.zeros(points.shape[1]), len(pool.state)
    periods[:coordinates] = data.case.domain.periods / data.encoding.scale[:coordinates]
    shape = anchors.state.shape[1], settings["draws"], len(pool.target)
    noise = torch.randn(shape, generator=torch_stream(picks, data.device), device=data.device)
    y, radius = label_points(points, periods, pool.target.T.contiguous(), place(anchors), noise, neighbours, settings)
    rows = {"x": anchors.state, "context": anchors.context, "conditions": anchors.conditions}
    return {
        **{name: values.T.cpu().numpy().repeat(shape[1], axis=0) for name, values in rows.items()},
        "z": noise.flatten(0, 1).cpu().numpy(),
        "y": y.flatten(0, 1).cpu().numpy(),
        "radius": radius.repeat(shape[1]),
    }
