"""The `out` folder, in which bsde replaces only what it wrote itself."""

import hashlib
import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from bounded_sde.errors import BsdeError
from bounded_sde.files.atomic import locked, replacing

LEDGER = ".bsde-written"
_SAMPLE = 1 << 20


class Results:
    """A ledger in the folder lists a fingerprint of each file that was written there."""

    def __init__(self, folder: str | Path):
        self.folder = Path(folder)

    @contextmanager
    def claimed(self, names: Iterable[str]) -> Iterator[None]:
        """Hold the folder for one command, refusing before any work if `names` are someone else's files."""
        self.folder.mkdir(parents=True, exist_ok=True)
        with locked(self.folder / ".bsde-lock", str(self.folder)):
            for name in names:
                self._require_ours(self.folder / name)
            yield

    @contextmanager
    def writing(self, name: str) -> Iterator[Path]:
        path = self.folder / name
        self._require_ours(path)
        path.parent.mkdir(parents=True, exist_ok=True)
        with replacing(path) as partial:
            yield partial
            # Entered before the file appears, so that a kill in between disowns nothing.
            with open(self.folder / LEDGER, "a") as ledger:
                ledger.write(f"{_fingerprint(partial)}\n")

    def write(self, name: str, content: str | bytes) -> None:
        with self.writing(name) as path:
            path.write_bytes(content.encode() if isinstance(content, str) else content)

    def copy(self, source: Path, name: str) -> None:
        """A real copy, so that the result outlives the store."""
        with self.writing(name) as path:
            shutil.copyfile(source, path)

    def _require_ours(self, path: Path) -> None:
        ledger = self.folder / LEDGER
        if os.path.lexists(path) and not (
            path.is_file() and ledger.exists() and _fingerprint(path) in ledger.read_text().split()
        ):
            raise BsdeError(f"{path} exists and is not as bsde wrote it there; move it, or choose another out=")


def _fingerprint(path: Path) -> str:
    """Of the size and both ends, which is quick for a file of any size."""
    size = path.stat().st_size
    with open(path, "rb") as file:
        head = file.read(_SAMPLE)
        file.seek(max(size - _SAMPLE, 0))
        return f"{size}:{hashlib.sha256(head + file.read()).hexdigest()[:24]}"
