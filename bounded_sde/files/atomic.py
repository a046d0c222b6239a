"""Files that appear whole or not at all, and the locks and disk space that writing them needs."""

import logging
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from bounded_sde.errors import BsdeError

log = logging.getLogger(__name__)


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A temporary name, which becomes `path` if the block ends well. The caller keeps other writers away."""
    partial = path.with_name(f".{path.name}.partial")
    try:
        yield partial
        with open(partial, "rb") as file:
            os.fsync(file.fileno())
        partial.replace(path)
    except OSError as error:
        error.filename = error.filename or str(path)
        raise
    finally:
        if partial.exists():
            partial.unlink()


@contextmanager
def locked(path: Path, what: str) -> Iterator[None]:
    """The kernel drops this lock when its holder dies, so none is ever stale."""
    lock = FileLock(path)
    try:
        lock.acquire(timeout=0)
    except Timeout:
        log.info("waiting for another job that is writing %s", what)
        lock.acquire(poll_interval=0.2)
    try:
        yield
    finally:
        lock.release()


def require_disk(folder: Path, size: float, advice: str) -> None:
    free = shutil.disk_usage(next(parent for parent in (folder, *folder.parents) if parent.exists())).free
    if size > free:
        raise BsdeError(
            f"this job needs about {size / 1e9:,.2f} GB on the disk of {folder}, which has "
            f"{free / 1e9:,.2f} GB free; {advice}"
        )
