"""trajectories.h5 and samples.h5, written and read a block at a time."""

from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from bounded_sde.core.paths import PER_PATH, Paths
from bounded_sde.files.hdf5 import attributes, created, open_checked, put

KIND = "paths"
LABELS = ("names", "walls", "context_names")
BLOCK_BYTES = 1 << 25


def write_blocks(path: str | Path, blocks: Iterable[Paths], count: int, notes: Mapping[str, Any]) -> None:
    """`count` paths in all. `notes` is read last, so it may be filled in while the blocks are made."""
    done = 0
    with created(path, KIND) as file:
        for block in blocks:
            if not done:
                _lay_out(file, block, count)
            for name in PER_PATH:
                file[name][done : done + len(block)] = getattr(block, name)
            done += len(block)
        put(file, notes)


def _lay_out(file: h5py.File, block: Paths, count: int) -> None:
    put(file, {"times": block.times, **{name: getattr(block, name) for name in LABELS}})
    for name in PER_PATH:
        values = getattr(block, name)
        file.create_dataset(name, (count, *values.shape[1:]), values.dtype, track_times=False)


def write_paths(path: str | Path, paths: Paths) -> None:
    write_blocks(path, [paths], len(paths), {})


def read_blocks(path: str | Path, block_bytes: float = BLOCK_BYTES) -> Iterator[Paths]:
    with open_checked(path, KIND) as file:
        labels: dict[str, Any] = {name: tuple(value) for name, value in attributes(file).items() if name in LABELS}
        count = len(file["state"])
        size = int(min(max(block_bytes * count / max(file["state"].nbytes, 1), 1), count))
        for start in range(0, count, max(size, 1)):
            arrays = {name: file[name][start : start + size] for name in PER_PATH}
            yield Paths(times=file["times"][()], **arrays, **labels)


def read_paths(path: str | Path) -> Paths:
    """A whole trajectories.h5 or samples.h5."""
    (paths,) = read_blocks(path, np.inf)
    return paths
