"""The envelope of every HDF5 file that bsde writes, and nested plain data inside it."""

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from bounded_sde.errors import BsdeError

FORMAT, FORMAT_VERSION = "bounded-sde", 1
ENVELOPE = ("format", "format_version", "kind")


@contextmanager
def created(path: str | Path, kind: str) -> Iterator[h5py.File]:
    # Through a Python file, because HDF5's own driver does not recover from a full disk.
    with open(path, "w+b") as raw, h5py.File(raw, "w") as file:
        file.attrs.update(zip(ENVELOPE, (FORMAT, FORMAT_VERSION, kind), strict=True))
        yield file


@contextmanager
def open_checked(path: str | Path, kind: str) -> Iterator[h5py.File]:
    """The file, if it is whole, ours, of this kind, and no newer than this release."""
    if not Path(path).is_file():
        raise BsdeError(f"{path}: no such file")
    try:
        with h5py.File(path, "r", locking=False) as file:  # finished files never change
            if str(file.attrs.get("format")) != FORMAT:
                raise BsdeError(f"{path}: an HDF5 file, but not one that bsde wrote")
            if (version := file.attrs["format_version"]) > FORMAT_VERSION:
                raise BsdeError(
                    f"{path}: format version {version} is newer than this release reads ({FORMAT_VERSION}); "
                    "upgrade bounded-sde"
                )
            if file.attrs["kind"] != kind:
                raise BsdeError(f"{path}: holds {file.attrs['kind']!r}, where {kind!r} is needed")
            yield file
    except (OSError, KeyError, json.JSONDecodeError) as error:
        raise BsdeError(f"{path}: truncated, damaged or not HDF5 ({' '.join(str(error).split())})") from None


def put(group: h5py.Group, tree: Mapping[str, Any]) -> None:
    """Arrays become datasets, mappings that hold arrays become groups, and the rest JSON attributes."""
    for name, value in tree.items():
        if isinstance(value, np.ndarray):
            group.create_dataset(name, data=value, track_times=False)
        elif _holds_array(value):
            put(group.create_group(name), value)
        else:
            group.attrs[name] = value if type(value) is int and abs(value) < 2**63 else to_json(value)


def get(group: h5py.Group) -> dict[str, Any]:
    tree = attributes(group)
    for name in group:
        # Links and external storage would let a file read others on the machine.
        item = group[name] if isinstance(group.get(name, getlink=True), h5py.HardLink) else None
        if item is None or (isinstance(item, h5py.Dataset) and (item.external or item.is_virtual)):
            raise BsdeError(f"{group.file.filename}: {name!r} points outside the file, which bsde never writes")
        tree[name] = get(item) if isinstance(item, h5py.Group) else item[()]
    return tree


def attributes(group: h5py.Group) -> dict[str, Any]:
    hidden = ENVELOPE if group.name == "/" else ()
    return {k: json.loads(v) if isinstance(v, str) else int(v) for k, v in group.attrs.items() if k not in hidden}


def write_tree(path: str | Path, kind: str, tree: Mapping[str, Any]) -> None:
    with created(path, kind) as file:
        put(file, tree)


def read_tree(path: str | Path, kind: str) -> dict[str, Any]:
    with open_checked(path, kind) as file:
        return get(file)


def read_attributes(path: str | Path, kind: str) -> dict[str, Any]:
    with open_checked(path, kind) as file:
        return attributes(file)


def to_json(value: Any, **options: Any) -> str:
    return json.dumps(value, default=lambda item: item.tolist(), **options)


def _holds_array(value: Any) -> bool:
    return isinstance(value, np.ndarray) or (isinstance(value, Mapping) and any(map(_holds_array, value.values())))
