"""Monte Carlo simulation of a case's equation."""

import math
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from bounded_sde.core.case import Case
from bounded_sde.core.equations import ObjectEquation
from bounded_sde.core.hardware import pick_device
from bounded_sde.core.starts import read_law
from bounded_sde.core.streams import numpy_stream
from bounded_sde.core.timegrid import MAX_STEPS
from bounded_sde.errors import BsdeError
from bounded_sde.sampling.exploration import explore
from bounded_sde.sampling.fusion import Kernel, fuse
from bounded_sde.sampling.noise import seed_words
from bounded_sde.sampling.rollout import (
    Block,
    Cloud,
    Job,
    Sampler,
    compile_setting,
    drop,
    precision_for,
    take,
    where_true,
)
from bounded_sde.sampling.step import FAULT, INSIDE, Step

SWEEP_COST = {"cpu": 2, "cuda": 20}  # of removing exited particles, in steps


class Simulator(Sampler):
    """Euler-Maruyama, with an optional Heun corrector on the drift and a Brownian-bridge exit test."""

    purpose = "simulator"

    def __init__(self, case: Case, device: str | torch.device = "auto", compile: bool | str = "auto"):
        self.case, self.device, self.walls = case, pick_device(device), case.domain.walls
        self.compile = compile_setting(compile, "simulate.compile")
        bounded = np.isfinite(case.domain.high - case.domain.low)
        self.dtype = precision_for(case.domain.low[bounded], case.domain.high[bounded])
        if isinstance(case.equation, ObjectEquation):
            case.equation.place(self.device, self.dtype)
            case.equation.probe(*self._trial_points())
        self.context_names = (*case.vary, *(["t"] if case.equation.uses_time else []))
        self._step = Step(case, self.context_names)
        self._fused: Kernel | None = None
        self._start_box: np.ndarray | None = None

    def start_box(self) -> np.ndarray:
        if self._start_box is None:
            self._start_box = explore(self)
        return self._start_box

    def _trial_points(self) -> tuple[Tensor, dict[str, Tensor]]:
        """A few states in the domain, and a context for them."""
        domain = self.case.domain
        low = np.where(np.isfinite(domain.low), domain.low, np.minimum(domain.high, 1) - 2)
        high = np.where(np.isfinite(domain.high), domain.high, np.maximum(low, -1) + 2)
        law = read_law("uniform", self.case, "case.domain", lambda: np.array([low, high]))
        x = torch.from_numpy(law(61, numpy_stream(0, "trial")).T).to(self.device, self.dtype)
        return x, {name: torch.full_like(x[0], sum(ends) / 2) for name, ends in self.case.vary.items()}

    def begin(self, cloud: Cloud, block: Block) -> Cloud:
        if block.job.steps[-1] * self.case.substeps > MAX_STEPS:
            raise BsdeError(f"times: the last is over the limit of {MAX_STEPS:,} steps of case.dt")
        if (
            isinstance(self.case.equation, ObjectEquation)
            and "t" in self.context_names
            and cloud.context[-1].diff().any()
        ):
            raise BsdeError("params.t: a Python equation takes one t, so all paths must start at the same time")
        return replace(cloud, noise=seed_words(len(cloud), block.stream))

    def gains_by_compiling(self, job: Job) -> bool:
        return job.paths * job.steps[-1] * self.case.substeps >= (2e7 if job.paths >= 100_000 else 3e8)

    def as_for(self, job: Job) -> Simulator:
        """A simulator that compiles if `job` would, for work that comes in many small calls."""
        return Simulator(self.case, self.device, self.compiles(job))

    def advance(self, cloud: Cloud, start: int, end: int, block: Block) -> Cloud:
        cost = SWEEP_COST[self.device.type]
        step, last, length = start * self.case.substeps, end * self.case.substeps, 15.0 * cost
        while step < last and (before := len(cloud)):
            until = step + math.ceil((last - step) / max(round((last - step) / length), 1))
            cloud = self._sweep(cloud, step, until, block)
            # This length balances the cost of sweeping against that of stepping particles that have left.
            rate = (before - len(cloud) + 1) / before / (until - step)
            step, length = until, min(math.sqrt(2 * cost / rate), 50 * cost)
        return cloud

    def _sweep(self, cloud: Cloud, first: int, last: int, block: Block) -> Cloud:
        assert cloud.noise is not None
        count, outlets = len(cloud.state), max(len(self.case.domain.faces("absorb")), 1)
        # Four columns keep each clock on the 16-byte boundary that CUDA kernels are compiled for. It stays a
        # row of one, since the compiler takes a float64 scalar for a Python number and gives up.
        counts = torch.arange(last - first, device=self.device)[:, None].repeat(1, 4)
        ticks, elapsed = (counts + 1) * outlets, (counts + first).double() * self.case.dt
        clocks = list(zip(ticks.int()[:, :1], elapsed.to(self.dtype)[:, :1], strict=True))
        rows = [torch.full_like(cloud.noise[0], INSIDE), *cloud.state, *cloud.noise]
        context = list(cloud.context)
        step = self._kernel(block.compiled, [*clocks[0], *rows, *context])
        for clock in clocks:
            rows = step(*clock, *rows, *context)
        status = rows[0]
        words = torch.stack(rows[-4:])
        cloud = Cloud(cloud.index, torch.stack(rows[1 : count + 1]), cloud.context, words)
        leaves = status != INSIDE
        gone = where_true(leaves)
        if not len(gone):
            return cloud
        codes, landed = status[gone].long(), take(cloud.state, gone)
        if codes.min() == FAULT:
            state = self.case.describe(landed[:, codes.argmin()].cpu())
            raise BsdeError(
                f"the drift or diffusion is NaN or infinite at {state}, near t={first * self.case.dt:g}; "
                "mend the formula or the domain, or lower case.dt if the steps blew up"
            )
        outlet = codes % outlets
        on_wall = self.case.domain.project(landed, outlet)
        time = (first - 0.5 + (codes // outlets).double()) * self.case.dt  # the middle of its step
        block.record_exits(cloud.index[gone], time, self.case.domain.wall_at(on_wall, outlet), on_wall)
        return Cloud(*drop([cloud.index, cloud.state, cloud.context, words], leaves, gone))

    def _kernel(self, compiled: bool, inputs: list[Tensor]) -> Kernel:
        if not compiled or len(inputs[2]) == 1:  # PyTorch would compile again for a single particle
            return self._step
        if self._fused is None:
            # One size for every job, so that the compiler's cache serves them all.
            self._fused = fuse(self._step, [row[:1].repeat(65_536 if len(row) > 1 else 1) for row in inputs])
        return self._fused
