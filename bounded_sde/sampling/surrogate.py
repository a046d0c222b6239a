"""The trained model: Algorithm 1 of the paper, over jumps of several lengths."""

from collections.abc import Collection
from typing import Any

import numpy as np
import scipy
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from bounded_sde.core.case import Case
from bounded_sde.core.hardware import pick_device
from bounded_sde.core.timegrid import count_steps
from bounded_sde.errors import BsdeError, ExtrapolationError
from bounded_sde.sampling.cushions import unstretched
from bounded_sde.sampling.encoding import Encoding
from bounded_sde.sampling.exits import ExitNetwork, exit_conditions, share_of_bin
from bounded_sde.sampling.generators import generator_from_tree
from bounded_sde.sampling.lags import Regions, beyond, fewest_jumps
from bounded_sde.sampling.rollout import Block, Cloud, Sampler, drop, take

MARGIN = 0.1  # how far past its trained range a model still goes, as a share of that range
LAG_MARGIN = 0.01  # the same for a long jump, which can leave the job to shorter ones
STRAY_SHARE = 1e-3  # a heavy tail always has a few paths beyond any range


class Surrogate(Sampler):
    """Built from `tree`, which is plain data: docs/formats.md describes it."""

    purpose = "surrogate"

    def __init__(self, tree: dict[str, Any], device: str | torch.device = "auto"):
        self.tree, self.device = tree, pick_device(device)
        self.case = Case(tree["case"])
        self.dtype = torch.float64 if tree["double"] else torch.float32
        self.walls, self.context_names = tuple(tree["walls"]), tuple(tree["context_names"])
        self.first_time, self._naive = tree["first_time"], tree["variant"] != "hybrid"
        self.encoding = Encoding(self.case, **tree["encoding"])
        self.regions = Regions(**tree["regions"])
        generators = {
            name: generator_from_tree(part, self.device, self.dtype) for name, part in tree["generators"].items()
        }
        self.exit_generator = generators.pop("exit", None)
        self.generators = {int(lag): generator for lag, generator in generators.items()}
        self.exits = None if tree["exit"] is None else ExitNetwork.from_tree(tree["exit"], self.device)
        self.lag_records = {int(lag): record for lag, record in tree["lags"].items()}

    @property
    def lags(self) -> tuple[int, ...]:
        """The jumps in use, in units of dt_obs."""
        return tuple(sorted(lag for lag, record in self.lag_records.items() if record["usable"].any()))

    @property
    def trained_range(self) -> dict[str, tuple[float, float]]:
        ends = self.tree["range"].T.tolist()
        return {name: (low, high) for name, (low, high) in zip(self._axes, ends, strict=True)}

    @property
    def _axes(self) -> tuple[str, ...]:
        return self.case.names + self.context_names

    def with_lags(self, lags: Collection[int]) -> "Surrogate":
        """The same model, using only single steps and `lags`."""
        records = {str(lag): record for lag, record in self.lag_records.items() if lag == 1 or lag in lags}
        return Surrogate({**self.tree, "lags": records}, self.device)

    def start_box(self) -> np.ndarray:
        return self.tree["start_box"]

    @torch.no_grad()
    def exit_probability(self, x: ArrayLike, time: float | None = None, params: Any = None) -> np.ndarray:
        """The exit network's chance of leaving within `time`, one of the lags; by default dt_obs."""
        lag = 1 if time is None else int(count_steps(time, self.case.dt_obs, "time")[0])
        if self.exits is None or lag not in self.exits.edges:
            raise BsdeError(f"time: this model has no exit network for a jump of {lag} x dt_obs")
        state = self._enter(np.asarray(x, dtype=float))
        context = torch.from_numpy(self.context_of(params, state.shape[1]).T).to(state)
        return self.exits.probability(self.encoding.features(state, context), lag).cpu().numpy()

    def begin(self, cloud: Cloud, block: Block) -> Cloud:
        if block.job.extrapolate:
            return cloud
        self._check_range(self._points(cloud, 0), 0, "starts at")
        if "t" in self.context_names:
            latest = float(cloud.context[-1].max()) + block.job.steps[-1] * self.case.dt_obs
            if latest > self.tree["end_time"] + self.case.dt_obs / 2:
                raise ExtrapolationError(
                    f"this model depends on time and was trained up to t={self.tree['end_time']:g}, not "
                    f"{latest:g}; ask for earlier times, or set extrapolate (generate.extrapolate=true)"
                )
        if (cover := self.tree["cover"]) is not None:
            points = torch.stack(self.encoding.standardise(cloud.state, cloud.context)[: len(cloud.state)])
            gaps, _ = scipy.spatial.KDTree(cover["points"]).query(points.T.cpu().numpy(), workers=-1)
            if gaps.max() > cover["radius"]:
                start = self.case.describe(cloud.state[:, gaps.argmax()].cpu())
                raise ExtrapolationError(
                    f"no track passes near the start {start}; start within the data, or set extrapolate "
                    "(generate.extrapolate=true)"
                )
        return cloud

    def advance(self, cloud: Cloud, start: int, end: int, block: Block, lags: tuple[int, ...] = ()) -> Cloud:
        lags = lags or self.lags
        for lag in fewest_jumps(end - start, lags):
            if not len(cloud):
                break
            unfit = self._unfit(cloud, start, lag, block)
            if unfit is None:
                cloud = self.jump(cloud, start, lag, block)
            else:
                shorter = lags[: lags.index(lag)]
                slow = self.advance(cloud.take(unfit.nonzero()[:, 0]), start, start + lag, block, shorter)
                fit = cloud.take((~unfit).nonzero()[:, 0])
                cloud = slow.joined(self.jump(fit, start, lag, block)) if len(fit) else slow
            start += lag
        return cloud

    def jump(self, cloud: Cloud, start: int, lag: int, block: Block) -> Cloud:
        """One pass of Algorithm 1: decide who leaves within `lag` observations, and move the rest."""
        features = self.encoding.features(cloud.state, self._context(cloud, start))
        if self.exits is not None:
            leaves, gone, time_bin, outlet = self.exits.sample(features, lag, block.stream)
            if len(gone):
                self._leave(cloud.take(gone), take(features, gone), start, time_bin, outlet, block)
                *rest, features = drop([cloud.index, cloud.state, cloud.context, features], leaves, gone)
                cloud = Cloud(*rest)
        if not len(cloud):
            return cloud
        cloud = Cloud(cloud.index, self.move(cloud.state, features, lag, block.stream), cloud.context)
        return self._kill_outside(cloud, start, block) if self._naive and self.walls else cloud

    def move(self, state: Tensor, features: Tensor, lag: int, stream: torch.Generator) -> Tensor:
        """Where particles are after `lag` observations, given that they have not left."""
        generator, domain = self.generators[lag], self.case.domain
        moved = self.encoding.displace(state, generator.sample(stream, features))
        moved = unstretched(domain, moved, generator.cushions)
        if len(generator.cushions) and not domain.curved:  # nothing is outside, so nothing needs a mirror
            return torch.stack(domain.confine(moved, state, generator.cushions[:, 0].astype(int).tolist()))
        return torch.stack(domain.fold(moved, state, survivors=not self._naive))

    def _leave(
        self, cloud: Cloud, features: Tensor, start: int, time_bin: Tensor, outlet: Tensor, block: Block
    ) -> None:
        assert self.exits is not None and self.exit_generator is not None
        conditions = exit_conditions(self.exits.edges, self.exits.outlets, time_bin, outlet)
        outputs = self.exit_generator.sample(block.stream, features, conditions)
        edges = torch.tensor([0, *self.exits.edges], dtype=torch.float64, device=self.device)
        opens, closes = edges.index_select(0, time_bin), edges[1:].index_select(0, time_bin)
        time = (start + opens.lerp_(closes, share_of_bin(outputs[-1]).double())) * self.case.dt_obs
        domain = self.case.domain
        on_walls = self.walls == domain.walls
        moved = self.encoding.displace(cloud.state, outputs[:-1])
        moved = unstretched(domain, moved, self.exit_generator.cushions)
        state = domain.settle(moved, cloud.state, outlet if on_walls else None)
        block.record_exits(cloud.index, time, domain.wall_at(state, outlet) if on_walls else outlet, state)

    def _kill_outside(self, cloud: Cloud, start: int, block: Block) -> Cloud:
        """How the naive variants, which have no exit network, lose particles."""
        domain = self.case.domain
        outside = domain.clearance(cloud.state, domain.faces("absorb")) <= 0
        gone = cloud.take(outside.nonzero()[:, 0])
        outlet = domain.nearest_outlet(gone.state)
        state = domain.project(gone.state, outlet)
        time = torch.full_like(outlet, (start + 0.5) * self.case.dt_obs, dtype=torch.float64)
        block.record_exits(gone.index, time, domain.wall_at(state, outlet), state)
        return cloud.take((~outside).nonzero()[:, 0])

    def _context(self, cloud: Cloud, step: int) -> Tensor:
        if "t" not in self.context_names:
            return cloud.context
        return torch.cat([cloud.context[:-1], cloud.context[-1:] + step * self.case.dt_obs])

    def _points(self, cloud: Cloud, step: int) -> Tensor:
        return torch.cat([cloud.state, self._context(cloud, step)]) if self.context_names else cloud.state

    def _unfit(self, cloud: Cloud, step: int, lag: int, block: Block) -> Tensor | None:
        """The particles for which `lag` was not trained, or failed validation; None if there are none."""
        points, record = self._points(cloud, step), self.lag_records[lag]
        if lag == 1:
            if not block.job.extrapolate:
                self._check_range(points, int(STRAY_SHARE * len(block.exit_time)) + 1, "reaches")
            return None
        unfit = beyond(points, record["range"], LAG_MARGIN)
        if not record["usable"].all() and (failed := self.regions.among(points, ~record["usable"])) is not None:
            unfit = failed if unfit is None else unfit | failed
        return unfit if unfit is not None and unfit.any() else None

    def _check_range(self, points: Tensor, allowed: int, verb: str) -> None:
        strays = beyond(points, self.tree["range"], MARGIN)
        if strays is None or strays.sum() <= allowed:
            return
        point = points[:, strays][:, 0].cpu().numpy()
        low, high = self.tree["range"]
        axis = int((np.maximum(low - point, point - high) / np.maximum(high - low, 1e-300)).argmax())
        raise ExtrapolationError(
            f"a path {verb} {self._axes[axis]}={point[axis]:.6g}, far outside the trained range "
            f"[{low[axis]:.6g}, {high[axis]:.6g}]; train over a wider range (case.train_start, case.vary), "
            "or set extrapolate (generate.extrapolate=true)"
        )
