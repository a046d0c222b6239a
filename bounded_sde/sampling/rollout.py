"""The loop around any way of advancing particles: blocks, seeds, exits and recording."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from bounded_sde.core.case import Case
from bounded_sde.core.hardware import keep_freed_memory, require_memory
from bounded_sde.core.paths import Paths
from bounded_sde.core.starts import Law, read_law
from bounded_sde.core.streams import numpy_stream, torch_stream
from bounded_sde.core.timegrid import recording_steps
from bounded_sde.errors import BsdeError, check_choice, suggest

BLOCK_PATHS = {"cpu": 1 << 18, "cuda": 1 << 20}
BLOCK_BYTES = {"cpu": 1 << 27, "cuda": 1 << 29}


def take(rows: Tensor, columns: Tensor) -> Tensor:
    """rows[:, columns], by the fastest of PyTorch's ways to say it."""
    return rows.gather(1, columns.expand(len(rows), -1))


def where_true(mask: Tensor) -> Tensor:
    """mask.nonzero() for a row. NumPy's does not branch, which makes it several times as fast."""
    return torch.from_numpy(mask.numpy().nonzero()[0]) if mask.is_cpu else mask.nonzero()[:, 0]


def drop(tensors: Sequence[Tensor], leaves: Tensor, gone: Tensor) -> list[Tensor]:
    """`tensors` without the columns `gone`, where `leaves` is true. The last columns move into the gaps, in
    place, so that the work is in proportion to the gaps."""
    count = len(leaves) - len(gone)
    fillers = where_true(~leaves[count:]).add_(count)
    for rows in tensors:
        shape = *rows.shape[:-1], -1
        rows.scatter_(-1, gone[: len(fillers)].expand(shape), rows.gather(-1, fillers.expand(shape)))
    return [rows[..., :count] for rows in tensors]


@dataclass
class Cloud:
    """The particles of a block that are still inside."""

    index: Tensor  # [particle], into the block
    state: Tensor  # [coordinate, particle]
    context: Tensor  # [context, particle]
    noise: Tensor | None = None  # [word, particle], where each particle has a random stream of its own

    def __len__(self) -> int:
        return len(self.index)

    def take(self, particles: Tensor) -> Cloud:
        return Cloud(self.index.index_select(0, particles), take(self.state, particles), take(self.context, particles))

    def joined(self, other: Cloud) -> Cloud:
        pairs = (self.index, other.index), (self.state, other.state), (self.context, other.context)
        return Cloud(*(torch.cat(pair, dim=-1) for pair in pairs))


@dataclass(frozen=True)
class Job:
    """What every block of one call shares."""

    paths: int
    steps: list[int]  # when to record, in units of dt_obs
    seed: int
    purpose: str
    block_paths: int
    extrapolate: bool

    @property
    def blocks(self) -> range:
        return range(-(-self.paths // self.block_paths))

    def span(self, block: int) -> slice:
        return slice(block * self.block_paths, min((block + 1) * self.block_paths, self.paths))


@dataclass
class Block:
    """One block's random stream, and its record of exits."""

    job: Job
    compiled: bool
    stream: torch.Generator
    exit_time: Tensor
    exit_wall: Tensor
    exit_state: Tensor

    def record_exits(self, index: Tensor, time: Tensor, wall: Tensor, state: list[Tensor]) -> None:
        self.exit_time.scatter_(0, index, time)
        self.exit_wall.scatter_(0, index, wall.to(self.exit_wall.dtype))
        for record, row in zip(self.exit_state, state, strict=True):
            record.scatter_(0, index, row)


class Sampler(ABC):
    """The simulator or a surrogate."""

    case: Case
    device: torch.device
    dtype: torch.dtype
    walls: tuple[str, ...]
    context_names: tuple[str, ...]  # the varied parameters, then "t" if time matters
    compile: str  # "true", "false", or "auto" for jobs that are large enough to gain by it
    purpose: str  # keeps a simulator's streams apart from a surrogate's
    first_time = 0.0

    @abstractmethod
    def advance(self, cloud: Cloud, start: int, end: int, block: Block) -> Cloud:
        """Move `cloud` from observation `start` to `end`, record who leaves, and return the rest."""

    @abstractmethod
    def start_box(self) -> np.ndarray:
        """[2, coordinate]: what a uniform start covers along open axes."""

    @abstractmethod
    def gains_by_compiling(self, job: Job) -> bool: ...

    def compiles(self, job: Job) -> bool:
        """Decided from the whole job, so that its blocks and shards all round alike."""
        return self.compile == "true" or (self.compile == "auto" and self.gains_by_compiling(job))

    def law(self, spec: Any, key: str = "start") -> Law:
        return read_law(spec, self.case, key, self.start_box)

    def starts(self, spec: Any, count: int, seed: int = 0) -> np.ndarray:
        """`count` states from a point, "uniform", {"maxwellian": T} or ranges such as {"x": [0, 1]}."""
        return self.law(spec)(count, numpy_stream(seed, "starts"))

    def sample(
        self,
        x0: ArrayLike | Tensor,
        times: ArrayLike,
        seed: int = 0,
        params: Mapping[str, Any] | None = None,
        extrapolate: bool = False,
    ) -> Paths:
        """Paths from the states `x0`, [path, coordinate], recorded at `times`.

        `params` gives each varied parameter one value, or one for each path; its key "t" is the time at
        which paths start. A surrogate refuses to go far from its training data unless told to `extrapolate`.
        """
        states = _as_array(x0, "x0")
        if states.ndim != 2 or states.shape[1] != len(self.case.names) or not len(states):
            raise BsdeError(
                f"x0: expected the shape [path, {len(self.case.names)}] with the columns "
                f"{', '.join(self.case.names)} and one or more paths, got {list(states.shape)}"
            )
        job = self.plan(len(states), times, seed, extrapolate)
        if self.device.type == "cpu":  # blocks go straight into the result, and take no memory of their own
            job = replace(job, block_paths=BLOCK_PATHS["cpu"])
        context = self.context_of(params, job.paths)
        require_memory(self.size_of(job), "sample fewer paths or times, or stream to disk with bsde generate")
        paths = self.allocate(job.paths, job)
        for number in job.blocks:
            span = job.span(number)
            self.run_block(states[span], context[span], job, number, paths[span])
        return paths

    def plan(self, paths: int, times: ArrayLike, seed: int, extrapolate: bool = False, key: str = "times") -> Job:
        steps = recording_steps(times, self.case.dt_obs, key)
        path_bytes = len(steps) * len(self.case.names) * self.dtype.itemsize
        block_paths = BLOCK_PATHS[self.device.type]
        while block_paths > 64 and block_paths * path_bytes > BLOCK_BYTES[self.device.type]:
            block_paths //= 2
        return Job(paths, steps, seed, self.purpose, block_paths, extrapolate)

    def size_of(self, job: Job) -> int:
        """The bytes that a job's paths take."""
        numbers = (len(job.steps) + 1) * len(self.case.names) + len(self.context_names)
        return job.paths * (numbers * self.dtype.itemsize + 10)

    def allocate(self, count: int, job: Job) -> Paths:
        """Unfilled paths. In memory the path is the fastest axis, which is how blocks are written."""
        numbers, coordinates = self._numbers, len(self.case.names)
        return Paths(
            times=np.array([float(f"{step * self.case.dt_obs:.15g}") for step in job.steps]),
            state=np.empty((len(job.steps), coordinates, count), numbers).transpose(2, 0, 1),
            exit_time=np.empty(count),
            exit_wall=np.empty(count, np.int16),
            exit_state=np.empty((coordinates, count), numbers).T,
            context=np.empty((len(self.context_names), count), numbers).T,
            names=self.case.names,
            walls=self.walls,
            context_names=self.context_names,
        )

    def context_of(self, params: Mapping[str, Any] | None, count: int) -> np.ndarray:
        """[path, context] from `params`, with the case's own values for what it leaves out."""
        for name in params or {}:
            if name not in self.context_names:
                hint = suggest(name, self.context_names)
                raise BsdeError(f"params: {name!r} is not under `vary` in the case; {hint}")
        values = {"t": self.first_time, **self.case.params, **(params or {})}
        context = np.empty((len(self.context_names), count))
        for row, name in zip(context, self.context_names, strict=True):
            if name not in values:
                raise BsdeError(f"params: give a value for {name!r}, which the case varies")
            value = _as_array(values[name], f"params.{name}")
            if value.shape not in ((), (count,)) or not np.isfinite(value).all():
                raise BsdeError(f"params.{name}: expected one finite number, or one for each of {count} paths")
            row[:] = value
        return context.T

    def begin(self, cloud: Cloud, block: Block) -> Cloud:
        """Check and complete a block's particles before they move."""
        return cloud

    @torch.no_grad()
    def run_block(self, x0: np.ndarray, context: np.ndarray, job: Job, number: int, into: Paths) -> None:
        """Fill `into` with block `number` of the job."""
        keep_freed_memory()
        into.context[:] = context
        arrays = into.state.transpose(1, 2, 0), into.exit_time, into.exit_wall, into.exit_state.T
        hosts = [torch.from_numpy(array) for array in arrays]
        records = [host if host.device == self.device else torch.empty_like(host, device=self.device) for host in hosts]
        for record, blank in zip(records[1:], (np.inf, -1, np.nan), strict=True):
            record.fill_(blank)
        stream = torch_stream(numpy_stream(job.seed, job.purpose, number), self.device)
        block = Block(job, self.compiles(job), stream, *records[1:])
        index = torch.arange(len(x0), device=self.device)
        cloud = Cloud(index, self._enter(x0), torch.tensor(into.context.T, device=self.device).contiguous())
        cloud = self.begin(cloud, block)
        for record, start, end in zip(records[0], [0, *job.steps], job.steps, strict=False):
            if len(cloud) and end > start:
                cloud = self.advance(cloud, start, end, block)
            record.fill_(np.nan).scatter_(1, cloud.index.expand_as(cloud.state), cloud.state)
        for host, record in zip(hosts, records, strict=True):
            host.copy_(record)

    def _enter(self, x0: np.ndarray) -> Tensor:
        """Starts on the device, checked against the domain."""
        domain = self.case.domain
        with np.errstate(over="ignore"):
            state = torch.from_numpy(x0.T.astype(self._numbers, order="C")).to(self.device)
        extremes = domain.extremes(state)
        rounding = domain.rounding(torch.float32 if x0.dtype == np.float32 else self.dtype)
        if not (domain.clearance(extremes).min() >= -2 * rounding and extremes.isfinite().all()):
            clearance = domain.clearance(state) + 0 * state.sum(0)  # a NaN or inf in any coordinate shows
            start = self.case.describe(x0[int(clearance.nan_to_num(-np.inf).argmin())])
            raise BsdeError(f"the start {start} is outside the domain of case {self.case.name!r}")
        if torch.stack(domain.confine(list(extremes), extremes, [])).equal(extremes):
            return state
        return torch.stack(domain.confine(list(state), state, []))

    @property
    def _numbers(self) -> type[np.floating]:
        return np.float64 if self.dtype == torch.float64 else np.float32


def compile_setting(value: bool | str, key: str) -> str:
    return check_choice(str(value).lower(), ("auto", "true", "false"), key)


def _as_array(values: Any, key: str) -> np.ndarray:
    try:
        array = np.asarray(values.detach().cpu() if isinstance(values, Tensor) else values)
        return array if array.dtype == np.float32 else array.astype(float, copy=False)
    except TypeError, ValueError:
        raise BsdeError(f"{key}: expected an array of numbers") from None


def precision_for(low: np.ndarray, high: np.ndarray) -> torch.dtype:
    """float32, unless a region lies so far out, or is of such a size, that steps in it would be rounded away."""
    size = high - low
    far_out = np.maximum(np.abs(low), np.abs(high)) > 8 * size
    return torch.float64 if (far_out | (size < 1e-8) | (size > 1e8)).any() else torch.float32
