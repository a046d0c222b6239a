"""The trained model: Algorithm 1 of the paper, over jumps of several lengths."""

from collections.abc import Collection
from dataclasses import replace
from functools import partial
from itertools import pairwise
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
from bounded_sde.sampling.encoding import Encoding
from bounded_sde.sampling.exits import ExitNetwork
from bounded_sde.sampling.generators import generator_from_tree
from bounded_sde.sampling.jumps import Jumps
from bounded_sde.sampling.kernels import Kernel
from bounded_sde.sampling.lags import Regions, beyond, extent_of, fewest_jumps
from bounded_sde.sampling.rollout import Block, Cloud, Job, Sampler, compile_setting, drop, where_true

MARGIN = 0.1  # how far past its trained range a model still goes, as a share of that range
LAG_MARGIN = 0.01  # the same for a long jump, which can leave the job to shorter ones
STRAY_SHARE = 1e-3  # a heavy tail always has a few paths beyond any range
COMPILE_COST, JUMP_COST = 3e6, 5000  # of compiling, and of beginning an uncompiled jump, in jumps of one particle


class Surrogate(Sampler):
    """Built from `tree`, which is plain data: docs/formats.md describes it."""

    purpose = "surrogate"

    def __init__(self, tree: dict[str, Any], device: str | torch.device = "auto", compile: bool | str = "auto"):
        self.tree, self.device = tree, pick_device(device)
        self.compile = compile_setting(compile, "compile") if self.device.type == "cpu" else "false"
        self.case = Case(tree["case"])
        self.dtype = torch.float64 if tree["double"] else torch.float32
        self.walls, self.context_names = tuple(tree["walls"]), tuple(tree["context_names"])
        self.first_time = tree["first_time"]
        self.encoding = Encoding(self.case, **tree["encoding"])
        self.regions = Regions(**tree["regions"])
        generators = {
            name: generator_from_tree(part, self.device, self.dtype) for name, part in tree["generators"].items()
        }
        exit_generator = generators.pop("exit", None)
        self.exits = None if tree["exit"] is None else ExitNetwork.from_tree(tree["exit"], self.device)
        by_lag = {int(lag): generator for lag, generator in generators.items()}
        naive, on_walls = tree["variant"] != "hybrid", self.walls == self.case.domain.walls
        self.jumps = Jumps(self.encoding, self.exits, by_lag, exit_generator, naive, on_walls)
        self._decide = {lag: Kernel(partial(self.jumps.decide, lag)) for lag in by_lag}
        self._move = {lag: Kernel(partial(self.jumps.move, lag), len(self.case.names)) for lag in by_lag}
        self._leave = Kernel(self.jumps.leave)
        self.lag_records = {int(lag): record for lag, record in tree["lags"].items()}

    def __reduce__(self) -> tuple[Any, ...]:
        return Surrogate, (self.tree, self.device, self.compile)  # compiled loops cannot go to another process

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

    def with_lags(self, lags: Collection[int]) -> Surrogate:
        """The same model, using only single steps and `lags`."""
        records = {str(lag): record for lag, record in self.lag_records.items() if lag == 1 or lag in lags}
        return Surrogate({**self.tree, "lags": records}, self.device, self.compile)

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

    def repays_compiling(self, job: Job) -> bool:
        """Whether this job alone makes up for the time."""
        jumps = sum(len(fewest_jumps(end - start, self.lags)) for start, end in pairwise([0, *job.steps]))
        return jumps * (job.paths + JUMP_COST) >= COMPILE_COST

    def gains_by_compiling(self, job: Job) -> bool:
        """A large call is seldom the only one."""
        return job.paths >= 100_000 or self.repays_compiling(job)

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
                shorter, others = lags[: lags.index(lag)], where_true(unfit)
                slow = self.advance(cloud.take(others), start, start + lag, block, shorter)
                fit = Cloud(*drop([cloud.index, cloud.state, cloud.context], unfit, others))
                cloud = slow.joined(self.jump(fit, start, lag, block)) if len(fit) else slow
            start += lag
        return cloud

    def jump(self, cloud: Cloud, start: int, lag: int, block: Block) -> Cloud:
        """One pass of Algorithm 1: decide who leaves within `lag` observations, and move the rest."""
        compiled = block.compiled
        if self.exits is not None:
            leaves, outcome = self._decide[lag](block.stream, self._rows(cloud, start), compiled)
            if len(gone := where_true(leaves)):
                leavers = cloud.take(gone)
                rows = [outcome.index_select(0, gone), *self._rows(leavers, start)]
                *state, delay, wall = self._leave(block.stream, rows, compiled)
                block.record_exits(leavers.index, delay.add_(start).mul_(self.case.dt_obs), wall, state)
                cloud = Cloud(*drop([cloud.index, cloud.state, cloud.context], leaves, gone))
        if not len(cloud):
            return cloud
        cloud = replace(cloud, state=self._move[lag](block.stream, self._rows(cloud, start), compiled)[0])
        return self._kill_outside(cloud, start, block) if self.jumps.naive and self.walls else cloud

    def _kill_outside(self, cloud: Cloud, start: int, block: Block) -> Cloud:
        """How the naive variants, which have no exit network, lose particles."""
        domain = self.case.domain
        outside = domain.clearance(cloud.state, domain.faces("absorb")) <= 0
        gone = cloud.take(where_true(outside))
        outlet = domain.nearest_outlet(gone.state)
        state = domain.project(gone.state, outlet)
        time = torch.full_like(outlet, (start + 0.5) * self.case.dt_obs, dtype=torch.float64)
        block.record_exits(gone.index, time, domain.wall_at(state, outlet), state)
        return cloud.take(where_true(~outside))

    def _context(self, cloud: Cloud, step: int) -> Tensor:
        if "t" not in self.context_names:
            return cloud.context
        return torch.cat([cloud.context[:-1], cloud.context[-1:] + step * self.case.dt_obs])

    def _rows(self, cloud: Cloud, step: int) -> list[Tensor]:
        return [*cloud.state, *self._context(cloud, step)]

    def _points(self, cloud: Cloud, step: int) -> Tensor:
        return torch.cat([cloud.state, self._context(cloud, step)]) if self.context_names else cloud.state

    def _unfit(self, cloud: Cloud, step: int, lag: int, block: Block) -> Tensor | None:
        """The particles for which `lag` was not trained, or failed validation; None if there are none."""
        points, record = self._points(cloud, step), self.lag_records[lag]
        if lag == 1:
            if not block.job.extrapolate:
                self._check_range(points, int(STRAY_SHARE * len(block.exit_time)) + 1, "reaches")
            return None
        extent, barred = extent_of(points), ~record["usable"]
        unfit = beyond(points, extent, record["range"], LAG_MARGIN)
        if barred.any() and (failed := self.regions.among(points, extent, barred)) is not None:
            unfit = failed if unfit is None else unfit | failed
        return unfit if unfit is not None and unfit.any() else None

    def _check_range(self, points: Tensor, allowed: int, verb: str) -> None:
        strays = beyond(points, extent_of(points), self.tree["range"], MARGIN)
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
