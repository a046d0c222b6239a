"""The store: each artifact kept under a hash of all that it depends on, and built once."""

import hashlib
import json
import logging
import re
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout
from xxhash import xxh3_128

from bounded_sde.files.atomic import locked, replacing

METHOD_VERSION = 7  # raise it whenever the same settings would give another result
_ENTRY = re.compile(r"\.?(?P<name>(?P<stage>[a-z-]+)-[0-9a-f]{20})\.h5(?P<partial>\.partial)?")

log = logging.getLogger(__name__)


def digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True, default=repr).encode()).hexdigest()[:20]


def digest_files(paths: Iterable[Path]) -> str:
    """Of the contents of files, and of every file inside folders."""
    digests = []
    for path in paths:
        for file in sorted(path.rglob("*")) if path.is_dir() else [path]:
            if file.is_file():
                with open(file, "rb") as stream:
                    digests.append(hashlib.file_digest(stream, xxh3_128).hexdigest())  # SHA-256 would slow an import
    return digest(digests)


@dataclass(frozen=True)
class Artifact:
    """A recipe. `build` writes to the path that it is given, and includes the provenance that it is given."""

    stage: str
    settings: Mapping[str, Any]
    parents: Mapping[str, str]  # their hashes
    build: Callable[[Path, dict[str, Any]], None]
    detail: str = ""

    @property
    def hash(self) -> str:
        return digest([METHOD_VERSION, self.stage, self.settings, self.parents, self.detail])


class Store:
    def __init__(self, root: str | Path):
        self.root = Path(root)
        self._announced: set[Path] = set()
        self._pieces: dict[Path, list[Path]] = {}

    def path(self, artifact: Artifact) -> Path:
        return self.root / f"{artifact.stage}-{artifact.hash}.h5"

    def get(self, artifact: Artifact) -> Path:
        """The artifact's file, built first if it is missing."""
        path = self.path(artifact)
        title = f"{artifact.stage} {artifact.detail}".strip()
        outcome = "reused"
        if not path.exists():
            (self.root / "locks").mkdir(parents=True, exist_ok=True)
            with locked(self._lock(path.stem), path.name):
                if not path.exists():
                    started = time.perf_counter()
                    provenance = {"config": artifact.settings, "parents": artifact.parents, "hash": artifact.hash}
                    with replacing(path) as partial:
                        artifact.build(partial, provenance)
                    for piece in self._pieces.pop(path, []):
                        piece.unlink(missing_ok=True)
                    outcome = f"built in {time.perf_counter() - started:.1f} s"
        if path not in self._announced:
            self._announced.add(path)
            log.info("%s: %s (%s)", title, outcome, path.name)
        return path

    def get_pieces(self, whole: Artifact, pieces: Iterable[Artifact]) -> list[Path]:
        """Checkpoints of `whole`: artifacts like any other, until `whole` is safely stored."""
        files = self._pieces[self.path(whole)] = [self.get(piece) for piece in pieces]
        return files

    def scratch_for(self, whole: Artifact) -> Path:
        """A file for the builder of `whole` to keep its progress in, until `whole` is safely stored."""
        path = self.path(replace(whole, detail="progress"))
        self._pieces[self.path(whole)] = [path]
        return path

    def entries(self) -> Iterator[tuple[Path, re.Match[str]]]:
        """Artifacts and the leavings of killed jobs. Nothing else in the folder is ever touched."""
        for path in sorted(self.root.glob("*")):
            if match := _ENTRY.fullmatch(path.name):
                yield path, match

    def prune(self, older_than_days: float) -> tuple[int, int]:
        """Delete what is old and not being built. Returns the number of files and their bytes."""
        sizes = []
        for path, match in self.entries():
            if match["partial"] or time.time() - path.stat().st_mtime >= older_than_days * 86_400:
                try:
                    with FileLock(self._lock(match["name"]), timeout=0):
                        sizes.append(path.stat().st_size)
                        path.unlink()
                except Timeout, FileNotFoundError:
                    continue
        return len(sizes), sum(sizes)

    def _lock(self, name: str) -> Path:
        return self.root / "locks" / f"{name}.lock"
