"""Teaching the long jumps of a model of tracks by its own single steps.

Every observed pair informs the single step, but few long jumps begin near any one point. So, for a process
without memory, many single steps in a row are the better guide. Where there is memory the held-out tracks
prefer the weights as they were, and `fit` keeps those.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np

from bounded_sde.core.streams import numpy_stream
from bounded_sde.core.tracks import Tracks, tracks_from_paths
from bounded_sde.learning.dataset import TRAIN, Dataset, joined
from bounded_sde.learning.exit_training import retrain_exit
from bounded_sde.learning.generator_training import retune_generator
from bounded_sde.learning.tasks import tasks_of
from bounded_sde.sampling.surrogate import MARGIN, Surrogate

ROWS, BYTES = 20_000_000, 300_000_000  # generated, at most
MOST, FEWEST = 50, 4  # generated rows for each observed pair


def distilled(data: Dataset, tree: dict[str, Any], config: Mapping[str, Any]) -> dict[str, Any]:
    """The model's `tree`, with its networks retrained wherever that can gain."""
    if data.case.data is None or len(data.lags) == 1 or not config["learn"]["distil"]:
        return tree
    pairs = data.count(1, TRAIN)
    rows = min(MOST * pairs, ROWS, BYTES // (len(data.case.names) * data.dtype.itemsize))
    if rows < FEWEST * pairs:
        return tree
    teacher = Surrogate({**tree, "lags": {"1": {"usable": np.ones(1, bool)}}}, data.device)
    generated = data.with_generated(_generate(data, teacher, rows))
    parts = {
        task.name: retune_generator(tree["generators"][task.name], task, taught, config["generator"])
        for task, taught in zip(tasks_of(data, None), tasks_of(generated, None), strict=True)
        if task.lag != 1
    }
    exits = retrain_exit(tree["exit"], data, generated, config["exit"])
    curves = dict(tree["curves"])
    for name, more in (item for part in (exits, *parts.values()) for item in part["curves"].items()):
        curves[name] = np.vstack([curves[name], more[1:] + np.array([curves[name][-1, 0], 0, 0])])
    generators = tree["generators"] | {name: part["network"] for name, part in parts.items()}
    return {**tree, "exit": exits["network"], "generators": generators, "curves": curves}


def _generate(data: Dataset, teacher: Surrogate, rows: int) -> Tracks:
    """Runs as long as the longest lag, from observed states. Half favour those where paths fan out."""
    steps, stream = data.lags[-1], numpy_stream(data.seed, "distillation")
    ahead = (steps, steps) if data.timed else (0, 1)  # time must stay within the record
    starts = joined([data.draw_balanced(lag, TRAIN, rows // (steps + 1) // 2, stream) for lag in ahead])
    params, times = dict(zip(data.context_names, starts.context, strict=True)), np.arange(steps + 1) * data.case.dt_obs
    paths = teacher.sample(starts.state.T, times, int(stream.integers(2**62)), params, extrapolate=True)
    tracks = tracks_from_paths([paths], rows)
    low, high = teacher.tree["range"][:, : len(data.case.names)]
    for state in tracks.state, tracks.exit_state:  # a rare stray must not swamp the loss
        np.clip(state, low - MARGIN * (high - low), high + MARGIN * (high - low), out=state)
    return tracks
