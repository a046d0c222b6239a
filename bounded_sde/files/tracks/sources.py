"""Which files a case names, and which reader each one needs."""

import glob
from collections.abc import Callable
from importlib import import_module
from pathlib import Path
from zipfile import BadZipFile

import h5py

from bounded_sde.core.case import Case
from bounded_sde.errors import BsdeError
from bounded_sde.files.tracks.settings import KEY, Settings
from bounded_sde.files.tracks.table import OWN_FORMAT, Table

# By a file's first bytes, since suffixes are often missing or wrong.
SIGNATURES = {b"PAR1": "parquet", b"\x93NUMPY": "arrays", b"PK\x03\x04": "arrays", b"CDF": "cf"}


def source_files(case: Case) -> list[Path]:
    """The files, or zarr folders, that `case.data.file` names or matches."""
    pattern = Path(Settings(case).file).expanduser()
    if pattern.exists():
        return [pattern]
    # A folder that exists is meant literally, brackets and all.
    root = next(folder for folder in pattern.parents if folder.exists())
    found = glob.glob(str(pattern.relative_to(root)), root_dir=root, recursive=True)
    if not found:
        raise BsdeError(f"{KEY}.file: no file matches {str(pattern)!r}; check the path")
    return sorted(root / name for name in found)


def read_table(path: Path, settings: Settings) -> Table:
    try:
        read: Callable[[Path, Settings], Table] = import_module(f"{__package__}.{_reader(path)}").read
        table = read(path, settings)
    except ImportError as error:
        raise BsdeError(
            f"{KEY}.file: reading {path.name} needs {error.name}; in the checkout, run pip install '.[tracks]'"
        ) from error
    except BsdeError as error:
        raise BsdeError(f"{path.name}: {error}") from None
    except (OSError, ValueError, KeyError, EOFError, RuntimeError, BadZipFile) as error:
        cause = " ".join(str(error).split())
        raise BsdeError(f"{KEY}.file: cannot read {path.name}: {cause}") from error
    if settings.format not in (None, table.format):
        raise BsdeError(f"{KEY}.format: {path.name} has the layout of {table.format}, not {settings.format}")
    return table


def _reader(path: Path) -> str:
    """The module whose `read` suits this file."""
    if path.is_dir():
        if not any((path / name).exists() for name in (".zgroup", "zarr.json")):
            raise BsdeError(f"{KEY}.file: this folder is no zarr store; name its files, as in {path}/*.csv")
        return "cf"
    if h5py.is_hdf5(path):
        with h5py.File(path, "r") as file:
            if str(file.attrs.get("format")) == OWN_FORMAT:
                return "own"
            return "korc" if any(name.isdigit() and f"{name}/time" in file for name in file) else "cf"
    with path.open("rb") as stream:
        start = stream.read(8)
    return next((reader for signature, reader in SIGNATURES.items() if start.startswith(signature)), "text")
