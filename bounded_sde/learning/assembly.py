"""Putting trained networks together as a model, and finding where each lag can be trusted."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import scipy
import torch

from bounded_sde.core.paths import Paths
from bounded_sde.core.statistics import Gap, kaplan_meier, risk_table, w1_gap
from bounded_sde.core.streams import numpy_stream
from bounded_sde.learning.dataset import SURVEY, TRAIN, VALIDATION, Dataset, Windows
from bounded_sde.learning.distillation import distilled
from bounded_sde.sampling.lags import Regions, extent_of
from bounded_sde.sampling.surrogate import Surrogate

SURVIVAL_TOLERANCE, W1_TOLERANCE = 0.005, 0.02  # for one jump in one region, beyond sampling noise
MIN_WINDOWS = 100  # of training data, for a lag to be used in a region
VALIDATION_WINDOWS = 400_000
SAMPLE = 20_000


def assemble(
    data: Dataset, exit_part: Mapping[str, Any], generator_parts: Mapping[str, Any], config: Mapping[str, Any]
) -> Surrogate:
    stream = numpy_stream(data.seed, "assembly")
    survey = data.draw(0, TRAIN, SURVEY, stream)
    balanced = data.draw_balanced(0, TRAIN, min(len(survey), 50_000), stream).points.cpu().numpy()
    regions = Regions.of(balanced, depth=int(np.clip(np.log2(len(survey) / 4000), 0, 6)))
    tracks = data.tracks
    firsts = tracks.state[tracks.first_row]
    ends = np.array([[column.min(), column.max()] for column in tracks.state.T], dtype=float).T
    context_ends = [*data.case.vary.values(), *([(tracks.start_time.min(), tracks.end_time)] if data.timed else [])]
    whole_range = np.hstack([ends, np.reshape(context_ends, (-1, 2)).T])
    tree = {
        "case": data.case.portable(),
        "variant": data.variant,
        "double": data.dtype == torch.float64,
        "walls": tracks.walls,
        "context_names": data.context_names,
        "seed": data.seed,
        "span": int(tracks.length.max()) - 1 if data.case.data else data.case.observations,
        "pairs": data.count(1, TRAIN),
        "first_time": float(tracks.start_time.min()),
        "end_time": tracks.end_time,
        "range": whole_range,
        "start_box": np.array([firsts.min(0), firsts.max(0)], dtype=float),
        "starts": firsts[stream.permutation(len(firsts))[:SAMPLE]],
        "visited": survey.state[:, :: max(len(survey) // SAMPLE, 1)].T.cpu().numpy(),
        "cover": None if "domain" in data.case.spec else _cover(data, survey),
        "encoding": data.encoding.tree,
        "regions": {"axis": regions.axis, "cut": regions.cut},
        "exit": exit_part["network"],
        "generators": {name: part["network"] for name, part in generator_parts.items()},
        "curves": {k: v for part in (exit_part, *generator_parts.values()) for k, v in part["curves"].items()},
        "lags": {},
    }
    tree = distilled(data, tree, config)
    for lag in data.lags:
        tree["lags"][str(lag)] = _validate(data, tree, regions, lag)
    return Surrogate(tree, data.device)


def _cover(data: Dataset, survey: Windows) -> dict[str, Any]:
    """Without a domain, the region that the data covers: all that lies near one of these points."""
    points = torch.stack(data.encoding.standardise(survey.state, survey.context)[: len(survey.state)], 1).cpu().numpy()
    kept = points[:: max(len(points) // SAMPLE, 1)]
    gaps, _ = scipy.spatial.KDTree(kept).query(points, 2)
    return {"points": kept, "radius": max(0.3, 1.5 * float(gaps[:, 1].max()))}


def _validate(data: Dataset, tree: dict[str, Any], regions: Regions, lag: int) -> dict[str, np.ndarray]:
    """One jump of `lag`, and the shorter lags in turn, against held-out windows, region by region.

    The lag is barred where it has too little data, or misses the tolerance and the shorter lags do better.
    """
    stream = numpy_stream(data.seed, f"validation {lag}")
    trained = data.draw(0, TRAIN, 4 * SURVEY, stream)
    # A window that is lost from sight early says nothing of this lag.
    known = (trained.ahead >= lag) | (data.exit_wall[trained.run] >= 0)
    trained = trained.take((known & (data.steps_to_end(trained) >= lag)).nonzero()[:, 0])
    population = torch.bincount(regions.locate(trained.points), minlength=len(regions)).cpu().numpy()
    population = population * max(data.count(0, TRAIN) / (4 * SURVEY), 1)
    record = {"usable": np.ones(len(regions), bool), "range": extent_of(trained.points), "windows": population}

    windows = data.draw(0, VALIDATION, VALIDATION_WINDOWS * min(lag, 8), stream)
    candidates = (data.steps_to_end(windows) >= lag).nonzero()[:, 0]
    windows = windows.take(candidates[:: max(len(candidates) // VALIDATION_WINDOWS, 1)])
    region = regions.locate(windows.points).cpu().numpy()
    routes = {"direct": {**tree["lags"], str(lag): record}, **({"composed": tree["lags"]} if lag > 1 else {})}
    excess = {}
    for route, lags in routes.items():
        errors = np.zeros((len(regions), 4))
        if len(windows):
            model = Surrogate({**tree, "lags": lags}, data.device, compile=False)
            params = dict(zip(data.context_names, windows.context, strict=True))
            paths = model.sample(windows.state.T, [lag * data.case.dt_obs], data.seed, params, extrapolate=True)
            errors = _errors(data, windows, lag, paths, region, len(regions))
        record[route] = errors
        survival, w1 = (np.maximum(np.abs(errors[:, i]) - 3.5 * errors[:, i + 1], 0) for i in (0, 2))
        excess[route] = np.maximum(survival / SURVIVAL_TOLERANCE, w1 / W1_TOLERANCE)
    if lag > 1:
        failed = (excess["direct"] > 1) & (excess["composed"] < excess["direct"])
        record["usable"] = ~failed & (population >= MIN_WINDOWS)
    return record


def _errors(data: Dataset, windows: Windows, lag: int, paths: Paths, region: np.ndarray, count: int) -> np.ndarray:
    """[region, 4]: the error in survival and its noise, then the worst W1 / sd of a displacement and its noise."""
    ahead, exited = windows.ahead.cpu().numpy(), (data.exit_wall[windows.run] >= 0).cpu().numpy()
    seen, kept = ahead >= lag, np.isinf(paths.exit_time)
    ends = data.state_at(windows.row + lag * (windows.ahead >= lag)), torch.from_numpy(paths.state[:, 0].T)
    observed, generated = (
        torch.stack(data.case.domain.difference(end.cpu(), windows.state.cpu())).numpy() for end in ends
    )
    scales = observed[:, seen].std(1) if seen.any() else np.ones(len(observed))
    stretch = (windows.run * 2**24 + (windows.row // lag) % 2**24).cpu().numpy()
    errors = np.zeros((count, 4))
    for index in np.unique(region):
        here = region == index
        # Overlapping windows share their future, so they count for fewer than they are.
        overlap = np.sqrt(here.sum() / len(np.unique(stretch[here]))) * (1.2 if lag > 1 else 1)
        survival, noise = kaplan_meier(*risk_table(0 * ahead[here], ahead[here], exited[here], lag))
        errors[index, :2] = kept[here].mean() - survival[-1], noise[-1] * np.hypot(overlap, 1)
        if min((here & seen).sum(), (here & kept).sum()) >= 30:
            rows = zip(generated[:, here & kept], observed[:, here & seen], scales, strict=True)
            gaps = (Gap(gap.size, gap.noise * overlap) for gap in (w1_gap(*row) for row in rows))
            errors[index, 2:] = max(gaps, key=lambda gap: gap.size - 3 * gap.noise)
    return errors
