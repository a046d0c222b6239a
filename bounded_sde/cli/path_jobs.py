"""Sampling to disk in parts, which serve as both shards and checkpoints."""

import math
import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from bounded_sde.core.paths import Paths
from bounded_sde.core.starts import Law
from bounded_sde.errors import BsdeError
from bounded_sde.files.atomic import require_disk
from bounded_sde.files.hdf5 import read_attributes
from bounded_sde.files.paths_file import KIND, read_blocks, write_blocks
from bounded_sde.files.store import Artifact, Store
from bounded_sde.sampling.batches import stream_blocks
from bounded_sde.sampling.rollout import Job, Sampler

PART_BYTES = 1e9
PART_STEPS = 5e9  # about a minute of simulation


@dataclass(frozen=True)
class PathJob:
    sampler: Sampler
    job: Job
    start: Law | np.ndarray
    params: Mapping[str, Any] | None
    steps: float  # of the simulator, over all paths


class PathStage:
    """Every block has its own random stream, so the result is the same however the blocks are shared out."""

    def __init__(
        self,
        store: Store,
        stage: str,
        settings: Mapping[str, Any],
        parents: Mapping[str, str],
        prepare: Callable[[], PathJob],
        shards: int,
    ):
        self._store, self._prepare, self._shards = store, prepare, shards
        self.artifact = Artifact(stage, settings, parents, self._join)

    def build_shard(self, shard: int) -> None:
        if shard >= self._shards:
            raise BsdeError(f"shard: {shard} is not below shards={self._shards}; shards count from 0")
        if not self._store.path(self.artifact).exists():
            work = self._prepare()
            self._require_room(work, 1 / self._shards)
            for part in self._parts(work)[shard]:
                self._store.get(part)

    def _parts(self, work: PathJob) -> list[list[Artifact]]:
        """For each shard, its runs of consecutive blocks. A job with few blocks leaves some shards none."""
        size = max(work.sampler.size_of(work.job) / PART_BYTES, work.steps / PART_STEPS)
        shards = np.array_split(work.job.blocks, self._shards)
        return [
            [
                replace(
                    self.artifact,
                    detail=f"blocks {blocks[0]} to {blocks[-1]}",
                    build=partial(self._write, work, blocks.tolist()),
                )
                for blocks in np.array_split(shard, math.ceil(size / self._shards))
                if len(blocks)
            ]
            for shard in shards
        ]

    def _require_room(self, work: PathJob, copies: float) -> None:
        advice = f"lower {self.artifact.stage}.paths, record fewer times, or choose another store="
        require_disk(self._store.root, copies * work.sampler.size_of(work.job), advice)

    def _write(self, work: PathJob, numbers: list[int], path: Path, notes: dict[str, Any]) -> None:
        def blocks() -> Iterator[Paths]:
            started = time.perf_counter()
            yield from stream_blocks(work.sampler, work.job, work.start, work.params, numbers)
            notes["seconds"] = time.perf_counter() - started

        write_blocks(path, blocks(), work.job.span(numbers[-1]).stop - work.job.span(numbers[0]).start, notes)

    def _join(self, path: Path, notes: dict[str, Any]) -> None:
        work = self._prepare()
        self._require_room(work, 1)
        parts = [part for shard in self._parts(work) for part in shard]
        if len(parts) == 1 and not self._store.path(parts[0]).exists():
            return parts[0].build(path, notes)
        self._require_room(work, 1 + sum(not self._store.path(part).exists() for part in parts) / len(parts))
        files = self._store.get_pieces(self.artifact, parts)
        notes["seconds"] = sum(read_attributes(file, KIND)["seconds"] for file in files)
        write_blocks(path, (block for file in files for block in read_blocks(file)), work.job.paths, notes)
