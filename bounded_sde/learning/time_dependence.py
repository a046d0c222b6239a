"""Whether tracks need time as a context coordinate."""

import numpy as np
import scipy
import torch

from bounded_sde.core.case import Case
from bounded_sde.core.streams import numpy_stream
from bounded_sde.core.tracks import Tracks
from bounded_sde.errors import check_choice

PAIRS, NEIGHBOURS = 60_000, 24


def needs_time(case: Case, tracks: Tracks) -> bool:
    """As the equation or `data.time_context` says, or else whether neighbours in time too predict other
    tracks' steps better."""
    if case.data is None:
        return case.equation.uses_time
    setting = str(case.data.get("time_context", "auto")).lower()
    if check_choice(setting, ("auto", "true", "false"), "case.data.time_context") != "auto":
        return setting == "true"
    ends = np.cumsum(tracks.length - 1)
    if ends[-1] < 20 * NEIGHBOURS:
        return False
    rank = numpy_stream(0, "time dependence").choice(ends[-1], min(PAIRS, ends[-1]), replace=False)
    run = np.searchsorted(ends, rank, side="right")
    row = rank + run
    time = tracks.start_time[run] + (row - tracks.first_row[run]) * case.dt_obs
    start, end = (torch.from_numpy(tracks.state[rows].T) for rows in (row, row + 1))
    steps = _standardised(torch.stack(case.domain.difference(end, start), 1).numpy())
    targets = np.hstack([steps, np.abs(steps)])
    points = _standardised(np.column_stack([tracks.state[row], time]))
    asked = tracks.track[run] % 4 == 0
    if not asked.any() or (~asked).sum() < NEIGHBOURS:
        return False

    def squared_errors(places: np.ndarray) -> np.ndarray:
        _, near = scipy.spatial.KDTree(places[~asked]).query(places[asked], NEIGHBOURS)
        return (targets[~asked][near].mean(1) - targets[asked]) ** 2

    without = squared_errors(points[:, :-1])
    gain = without - squared_errors(points)
    return bool((gain.mean(0) > 0.01 * without.mean(0) + 4 * gain.std(0) / np.sqrt(len(gain))).any())


def _standardised(columns: np.ndarray) -> np.ndarray:
    centred = columns.astype(float) - columns.mean(0, dtype=float)
    return centred / np.maximum(centred.std(0), 1e-300)
